//! A repair's walk: it goes through the whole graph, so that failures are inherited as ever, and gives few a turn.

use petgraph::graph::NodeIndex;

use super::Walk;

impl Walk<'_> {
    /// What failed in the last full run, or was held back, fails again without a turn.
    pub(super) fn carry_in_failures(&mut self) {
        let Some(selection) = self.selection else { return };
        for &position in selection.repair.baseline.held.range(..self.model.members.len()) {
            self.count_as_failed(position);
        }
        for position in (0..self.model.members.len()).filter(|position| !selection.is_reachable[*position]) {
            self.states.retire(position);
        }
    }

    fn count_as_failed(&mut self, position: usize) {
        let failure = self.failure_sets.one(&self.model.index[position].to_string().into());
        self.add_failures(NodeIndex::new(position), vec![failure]);
    }

    pub(super) fn was_held(&self, position: usize) -> bool {
        self.selection.is_some_and(|selection| selection.repair.baseline.held.contains(&position))
    }

    pub(super) fn was_excluded(&self, position: usize) -> bool {
        let Some(selection) = self.selection else { return false };
        selection.repair.baseline.excluded.contains(&self.model.declaration_of(position))
    }

    /// Whether the resource may yet have a turn in this run.
    pub(super) fn is_reachable(&self, position: usize) -> bool {
        self.selection.is_none_or(|selection| selection.is_reachable[position])
    }

    /// Whether it has no turn, unless a refresh is still on its way to it.
    pub(super) fn is_left_out(&self, position: usize) -> bool {
        self.selection.is_some_and(|selection| !selection.is_chosen[position] && self.inbox[position].is_empty())
    }

    /// It leaves no status. If it is not known to be in sync, what depends on it is held back.
    pub(super) fn leave_out(&mut self, position: usize) {
        self.states.retire(position);
        let is_suspect = self.selection.is_some_and(|selection| selection.repair.suspects.contains(&position));
        if is_suspect || self.model.members[position].problem().is_some() {
            self.count_as_failed(position);
        }
    }
}

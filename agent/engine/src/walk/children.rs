//! The resources that only come to light in their parent's turn, such as the files of a tree.

use std::collections::BTreeMap;

use petgraph::graph::NodeIndex;
use ragent_api::{AnySpec, Child, Plan, stop};

use super::batch::Member;
use super::converge::Task;
use super::{Record, Signals, Walk};
use crate::report::FailureSet;

/// Children are let go of in portions, so that their memory serves the records of the later ones.
const PORTION: usize = 1024;

/// By position among the children: the failure for which a child's dependents must be skipped.
type Blame = BTreeMap<usize, FailureSet>;

struct Brood<'a> {
    signals: Signals,
    holds_back: &'a mut Blame,
    /// The batch before the open one. The disk works on it while the open one is planned.
    prepared: Group<'a>,
    open: Group<'a>,
}

/// Changes that wait to be made together, and the positions of their children.
#[derive(Default)]
struct Group<'a> {
    members: Vec<Member<'a>>,
    positions: Vec<usize>,
}

impl Walk<'_> {
    pub(super) fn converge_children(&mut self, parent: Task, mut children: Vec<Child<AnySpec>>) -> Signals {
        let (mut signals, mut holds_back) = (Signals::default(), Blame::new());
        self.statuses.reserve(children.len());
        children.iter().for_each(|child| self.foresee(parent.provider, &child.spec));
        children.reverse();
        for first in (0..children.len()).step_by(PORTION) {
            let portion = Vec::from_iter(children.drain(children.len().saturating_sub(PORTION)..).rev());
            children.shrink_to_fit();
            signals.add(self.converge_portion(parent, first, &portion, &mut holds_back));
        }
        self.add_failures(NodeIndex::new(parent.position), holds_back.into_values().collect());
        signals
    }

    fn converge_portion(
        &mut self,
        parent: Task,
        first: usize,
        children: &[Child<AnySpec>],
        holds_back: &mut Blame,
    ) -> Signals {
        let mut brood =
            Brood { signals: Signals::default(), holds_back, prepared: Group::default(), open: Group::default() };
        for (index, Child { title, spec, after }) in (first..).zip(children) {
            let is_waiting =
                |earlier| [&brood.prepared, &brood.open].iter().any(|it| it.positions.binary_search(&earlier).is_ok());
            if after.is_some_and(is_waiting) {
                self.flush_children(&mut brood);
            } else if brood.open.members.len() >= parent.provider.batch_limit().div_ceil(2) {
                self.advance_batches(&mut brood);
            }
            let kind = parent.provider.child_kind(spec).unwrap_or(self.model.index[parent.position].kind);
            let task = Task { spec, reads_alone: true, ..parent };
            let mut record = Record::new(self.model, parent.position, Some((kind, title)));
            record.status.provider_used = parent.provider.schema().providers.first().copied();
            if let Some(failures) = after.and_then(|earlier| brood.holds_back.get(&earlier).copied()) {
                brood.holds_back.insert(index, failures);
                record.hold_back(failures);
            }
            if record.status.held_back_by.is_some() || stop::requested() {
                record.status.skipped = true;
            } else {
                match self.plan(task, &mut record) {
                    Plan::Change(changes, step) if self.can_batch(task, &step) => {
                        if brood.open.members.first().is_some_and(|first| !first.goes_with(task, &step)) {
                            self.flush_children(&mut brood);
                        }
                        brood.open.members.push(Member { task, record, changes, step });
                        brood.open.positions.push(index);
                        continue;
                    }
                    plan => self.carry_out(task, &mut record, plan),
                }
            }
            self.finish_child(&mut brood, index, task, record);
        }
        self.flush_children(&mut brood);
        brood.signals
    }

    fn flush_children(&mut self, brood: &mut Brood) {
        self.advance_batches(brood);
        self.advance_batches(brood);
    }

    /// Makes the prepared changes, and prepares the open ones.
    fn advance_batches(&mut self, brood: &mut Brood) {
        let Group { members, positions } = std::mem::replace(&mut brood.prepared, std::mem::take(&mut brood.open));
        let attempt = self.attempt_together(&members);
        // Those that must be tried alone may need the room on the disk.
        if attempt.is_none_or(|(has_worked, _)| has_worked) {
            self.prepare_together(&mut brood.prepared.members);
        }
        for (member, index) in members.into_iter().zip(positions) {
            let (task, record) = self.settle(member, attempt);
            self.finish_child(brood, index, task, record);
        }
    }

    fn finish_child(&mut self, brood: &mut Brood, index: usize, task: Task, record: Record) {
        if !record.status.skipped {
            self.remember(task, &record);
        }
        brood.signals.add(record.signals());
        if record.status.failed() {
            brood.holds_back.insert(index, self.failure_sets.one(&record.status.reference));
        }
        self.statuses.push(record.status);
    }
}

//! Notes each refresh as owed before the change that calls for it, so that a run that is cut off loses none.

use std::collections::HashSet;

use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use ragent_api::Change;
use ragent_api::log::Level;

use super::{Signals, Walk};
use crate::model::Body;

/// The nodes whose subscribers have been noted. Each is followed once, however many changes lead to it.
#[derive(Default)]
pub struct Followed {
    foreseen: HashSet<NodeIndex>,
    incurred: HashSet<NodeIndex>,
}

impl Walk<'_> {
    /// What an earlier run still owes arrives like an event of this one.
    pub(super) fn inherit_debts(&mut self) {
        for reference in Vec::from_iter(self.memory.owed.resources().map(str::to_owned)) {
            let Some(position) = self.model.resolve(&reference) else { continue };
            if self.can_refresh(position) {
                self.inbox[position].add(Signals::of(1, false));
                self.model.subject(position).log(Level::Notice, None, "An earlier run left a refresh owing");
            } else if !self.is_invalid(position) {
                self.memory.owed.settle(&reference);
            }
        }
    }

    /// It has no provider yet, but may well refresh once it is mended.
    fn is_invalid(&self, position: usize) -> bool {
        matches!(self.model.members[position].body, Body::Broken(_))
    }

    /// Call this before a resource is changed or refreshed.
    pub(super) fn foresee_debts(&mut self, position: usize, changes: &[Change]) {
        self.foresee_debts_of_all([(position, changes)]);
    }

    /// One wait for the disk serves all.
    pub(super) fn foresee_debts_of_all<'a>(&mut self, all: impl IntoIterator<Item = (usize, &'a [Change])>) {
        let mut followed = std::mem::take(&mut self.followed.foreseen);
        let mut owed = Vec::new();
        for (position, changes) in all {
            owed.extend(self.subscribers(position, &mut followed));
            if changes.iter().any(|change| change.refreshes_self) {
                owed.push(self.model.index[position].to_string());
            }
        }
        self.followed.foreseen = followed;
        if !owed.is_empty() {
            self.memory.owed.foresee(owed);
        }
    }

    /// Call this once a resource has changed, even if it then failed.
    pub(super) fn incur_debts(&mut self, position: usize) {
        let mut followed = std::mem::take(&mut self.followed.incurred);
        self.subscribers(position, &mut followed).iter().for_each(|owed| self.memory.owed.incur(owed));
        self.followed.incurred = followed;
    }

    pub(super) fn can_refresh(&self, position: usize) -> bool {
        self.model.provider(position).is_some_and(|provider| provider.schema().refreshes)
    }

    /// The resources that an event of this one would refresh, through any containers between them.
    fn subscribers(&self, position: usize, followed: &mut HashSet<NodeIndex>) -> Vec<String> {
        let (mut pending, mut found) = (vec![NodeIndex::new(position)], Vec::new());
        while let Some(node) = pending.pop().filter(|_| self.memory.owed.is_kept()) {
            if !followed.insert(node) {
                continue;
            }
            for edge in self.graph.dag.edges(node).filter(|edge| edge.weight().refreshes) {
                let position = self.graph.dag[edge.target()].position;
                if self.excluded_by_tags(position).is_some() {
                    continue;
                } else if !self.is_marker(edge.target()) {
                    let is_owed = (self.can_refresh(position) || self.is_invalid(position)) && !self.is_noop(position);
                    found.extend(is_owed.then(|| self.model.index[position].to_string()));
                } else if !self.options.noop || !self.model.is_container(position) {
                    pending.push(edge.target());
                }
            }
        }
        found
    }
}

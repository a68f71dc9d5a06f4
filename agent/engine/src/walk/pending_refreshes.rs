//! Notes each refresh as pending before the change that calls for it, so that a run that is cut off loses none.

use std::collections::HashSet;

use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use ragent_base::log::Level;

use super::Walk;
use super::events::RefreshEvents;
use super::gate::Intent;
use crate::model::Body;

/// The nodes whose subscribers have been noted. Each is followed once, however many changes lead to it.
#[derive(Default)]
pub struct Followed {
    expected: HashSet<NodeIndex>,
    confirmed: HashSet<NodeIndex>,
}

impl Walk<'_> {
    /// What an earlier run left pending arrives like an event of this one.
    pub(super) fn inherit_refreshes(&mut self) {
        for reference in self.persisted.refreshes.resources() {
            let Some(position) = self.model.resolve(&reference) else { continue };
            if !self.is_reachable(position) {
                continue;
            }
            if self.model.can_refresh(position) {
                self.inbox[position].add(RefreshEvents::of(1, false));
                self.model.subject(position).log(Level::Notice, None, "An earlier run left a refresh owing");
            } else if !self.is_invalid(position) {
                self.persisted.refreshes.complete(&reference);
            }
        }
    }

    /// It has no provider yet, but may well refresh once it is mended.
    fn is_invalid(&self, position: usize) -> bool {
        matches!(self.model.members[position].body, Body::Invalid(_))
    }

    /// One wait for the disk serves all.
    pub(super) fn expect_refreshes(&mut self, intents: &[Intent]) {
        let mut followed = std::mem::take(&mut self.followed.expected);
        let mut references = Vec::new();
        for intent in intents {
            references.extend(self.subscribers(intent.position, &mut followed));
            if intent.changes.iter().any(|change| change.refreshes_self) {
                references.push(self.model.index[intent.position].to_string());
            }
        }
        self.followed.expected = followed;
        if !references.is_empty() {
            self.persisted.refreshes.expect(references);
        }
    }

    /// Call this once a resource has changed, even if it then failed.
    pub(super) fn confirm_refreshes(&mut self, position: usize) {
        let mut followed = std::mem::take(&mut self.followed.confirmed);
        for reference in self.subscribers(position, &mut followed) {
            self.persisted.refreshes.confirm(&reference);
        }
        self.followed.confirmed = followed;
    }

    /// The resources that an event of this one would refresh, through any containers between them.
    fn subscribers(&self, position: usize, followed: &mut HashSet<NodeIndex>) -> Vec<String> {
        let mut found = Vec::new();
        if !self.persisted.refreshes.is_kept() {
            return found;
        }
        let mut unvisited = vec![NodeIndex::new(position)];
        while let Some(node) = unvisited.pop() {
            if !followed.insert(node) {
                continue;
            }
            for edge in self.graph.dag.edges(node).filter(|edge| edge.weight().refreshes) {
                let position = self.graph.dag[edge.target()].position;
                if self.excluded_by_tags(position).is_some() {
                    continue;
                }
                if self.is_marker(edge.target()) {
                    if !self.options.mode.is_noop() || !self.model.is_container(position) {
                        unvisited.push(edge.target());
                    }
                } else if (self.model.can_refresh(position) || self.is_invalid(position)) && !self.is_noop(position) {
                    found.push(self.model.index[position].to_string());
                }
            }
        }
        found
    }
}

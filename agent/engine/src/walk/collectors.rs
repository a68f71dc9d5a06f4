//! A resource that collects others, as a file does its fragments, waits for whatever they wait for.
//!
//! The graph has no edges for this. The collected resources change nothing themselves, so to wait for their own turns
//! would only move the collector from its place in the manifest. And they may well come after it: a class that adds
//! a fragment often requires the class that has the file.

use std::collections::{BTreeSet, HashMap, HashSet};

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use ragent_api::Route;

use super::Walk;
use crate::report::FailureSet;

#[derive(Default)]
pub struct Collectors {
    /// Those that are waiting.
    parked: BTreeSet<NodeIndex>,
    /// By awaited node.
    waiters: HashMap<NodeIndex, Vec<NodeIndex>>,
    /// Collectors can wait for each other's dependents, and then one must go first.
    unparked: HashSet<NodeIndex>,
}

/// What lies upstream of some nodes.
#[derive(Default)]
struct Upstream {
    /// The nodes that have not had their turn.
    pending: HashSet<NodeIndex>,
    failures: Vec<FailureSet>,
    has_unsaved_edits: bool,
}

impl Walk<'_> {
    /// Returns true if the node has to wait. If not, it has inherited the failures upstream of what it collects.
    pub(super) fn park_collector(&mut self, node: NodeIndex) -> bool {
        let Some(member) = self.model.members.get(node.index()).filter(|it| !it.collects.is_empty()) else {
            return false;
        };
        if self.excluded_by_tags(node.index()).is_some() {
            return false;
        }
        self.flush_batch();
        let mut upstream = self.upstream_of(&member.collects, node);
        if upstream.has_unsaved_edits {
            self.save_edits();
            upstream = self.upstream_of(&member.collects, node);
        }
        let Upstream { mut pending, failures, .. } = upstream;
        self.add_failures(node, failures);
        self.remove_descendants(node, &mut pending);
        let is_inert = |other: NodeIndex| {
            self.is_marker(other)
                || member.collects.binary_search(&other.index()).is_ok()
                    && self.model.members[other.index()].route == Route::Native
        };
        pending.retain(|other| !is_inert(*other));
        if pending.is_empty() || self.collectors.unparked.contains(&node) {
            return false;
        }
        self.waiting_for[node.index()] = pending.len() as u32;
        self.collectors.parked.insert(node);
        for awaited in pending {
            self.collectors.waiters.entry(awaited).or_default().push(node);
        }
        true
    }

    fn upstream_of(&self, positions: &[usize], collector: NodeIndex) -> Upstream {
        let mut upstream = Upstream::default();
        let mut unseen: Vec<_> = positions.iter().copied().map(NodeIndex::new).collect();
        while let Some(node) = unseen.pop() {
            if self.is_released[node.index()] {
                upstream.failures.extend(self.failures[node.index()]);
                upstream.has_unsaved_edits |= self.edits.holds(node);
            } else if node != collector && upstream.pending.insert(node) {
                unseen.extend(self.graph.dag.neighbors_directed(node, Incoming));
            }
        }
        upstream
    }

    fn remove_descendants(&self, node: NodeIndex, nodes: &mut HashSet<NodeIndex>) {
        let mut reached = vec![node];
        while let Some(node) = reached.pop() {
            reached.extend(self.graph.dag.neighbors(node).filter(|next| nodes.remove(next)));
        }
    }

    pub(super) fn wake_collectors(&mut self, released: NodeIndex) {
        for waiter in self.collectors.waiters.remove(&released).unwrap_or_default() {
            if self.collectors.parked.contains(&waiter) {
                self.waiting_for[waiter.index()] -= 1;
                if self.waiting_for[waiter.index()] == 0 {
                    self.collectors.parked.remove(&waiter);
                    self.enqueue(waiter);
                }
            }
        }
    }

    /// For when nothing else can have its turn. Returns whether a collector was waiting.
    pub(super) fn unpark_a_collector(&mut self) -> bool {
        let Some(node) = self.collectors.parked.pop_first() else { return false };
        self.collectors.unparked.insert(node);
        self.enqueue(node);
        true
    }
}

//! The nodes of a run's graph that lie downstream of some others.

use std::collections::{HashMap, HashSet};

use ragent_undo::{Cause, Edge};

pub(super) struct Reach {
    successors: HashMap<usize, Vec<usize>>,
    reached: HashSet<usize>,
    followed: HashSet<usize>,
}

impl Reach {
    /// Along the edges that carry refreshes.
    pub fn of_events(edges: &[Edge]) -> Self {
        Self::new(edges.iter().filter(|Edge(_, _, refreshes)| *refreshes))
    }

    pub fn of_order(edges: &[Edge]) -> Self {
        Self::new(edges.iter())
    }

    fn new<'a>(edges: impl Iterator<Item = &'a Edge>) -> Self {
        let mut successors: HashMap<usize, Vec<usize>> = HashMap::new();
        for Edge(from, to, _) in edges {
            successors.entry(*from).or_default().push(*to);
        }
        Self { successors, reached: HashSet::new(), followed: HashSet::new() }
    }

    /// Adds what follows the node.
    pub fn add(&mut self, node: usize) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            if self.followed.insert(node) {
                let next = self.successors.get(&node).map(Vec::as_slice).unwrap_or_default();
                self.reached.extend(next);
                pending.extend(next);
            }
        }
    }

    pub fn add_changes(&mut self, causes: &[Cause]) {
        for cause in causes {
            if cause.refreshes_self { self.add_with_itself(cause.node) } else { self.add(cause.node) }
        }
    }

    pub fn add_with_itself(&mut self, node: usize) {
        self.reached.insert(node);
        self.add(node);
    }

    pub fn has(&self, node: usize) -> bool {
        self.reached.contains(&node)
    }
}

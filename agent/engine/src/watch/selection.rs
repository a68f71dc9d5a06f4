//! Which resources have a turn in a repair.

use std::collections::BTreeSet;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::Baseline;
use crate::graph::Graph;
use crate::model::Model;

/// A partial run on the catalog of the last full run. Resources are named by their position in that catalog.
pub struct Repair {
    pub baseline: Baseline,
    /// Those that may have drifted.
    pub targets: BTreeSet<usize>,
    /// Others that may be out of sync, or have failed in an earlier repair. A full run would see to them before what
    /// depends on them, so a repair does too.
    pub suspects: BTreeSet<usize>,
}

impl Repair {
    /// Whether what needs a plugin can stay dormant.
    pub(crate) fn can_do_without_plugins(&self) -> bool {
        self.targets.iter().chain(&self.suspects).all(|position| !self.baseline.need_everything.contains(position))
    }
}

pub(crate) struct Selection<'a> {
    pub repair: &'a Repair,
    /// By position: whether it has a turn. Any other only has one if it is sent a refresh.
    pub is_chosen: Vec<bool>,
    /// By node: whether it is chosen, or a refresh from one that is could reach it.
    pub is_reachable: Vec<bool>,
}

impl<'a> Selection<'a> {
    pub fn new(repair: &'a Repair, model: &Model, graph: &Graph) -> Self {
        let belongs_to = |declared: &BTreeSet<usize>, position| declared.contains(&model.declaration_of(position));
        let positions = 0..model.members.len();
        let mut is_chosen: Vec<_> = positions.map(|position| belongs_to(&repair.targets, position)).collect();
        if !repair.suspects.is_empty() {
            let is_upstream = upstream_of(reachable_from(&is_chosen, model, graph), model, graph);
            for (position, is_chosen) in is_chosen.iter_mut().enumerate() {
                *is_chosen |= is_upstream[model.declaration_of(position)] && belongs_to(&repair.suspects, position);
            }
        }
        Selection { repair, is_reachable: reachable_from(&is_chosen, model, graph), is_chosen }
    }
}

fn marked(by_index: &[bool]) -> Vec<NodeIndex> {
    (0..by_index.len()).filter(|index| by_index[*index]).map(NodeIndex::new).collect()
}

fn reachable_from(is_chosen: &[bool], model: &Model, graph: &Graph) -> Vec<bool> {
    let mut is_reachable = is_chosen.to_vec();
    is_reachable.resize(graph.dag.node_count(), false);
    let mut unvisited = marked(is_chosen);
    while let Some(node) = unvisited.pop() {
        for edge in graph.dag.edges(node).filter(|edge| edge.weight().refreshes) {
            let next = edge.target();
            if !is_reachable[next.index()] && graph.takes_events(next, model) {
                is_reachable[next.index()] = true;
                unvisited.push(next);
            }
        }
    }
    is_reachable
}

/// By node: whether it is one of those marked, or one of them waits for it.
fn upstream_of(mut is_marked: Vec<bool>, model: &Model, graph: &Graph) -> Vec<bool> {
    // A container that only passes a refresh on waits for much that no chosen resource does.
    for node in graph.dag.node_indices().filter(|node| graph.is_marker(*node, model)) {
        is_marked[node.index()] = false;
    }
    let mut unvisited = marked(&is_marked);
    while let Some(node) = unvisited.pop() {
        let parts = model.members.get(node.index()).into_iter().flat_map(|member| &member.collects);
        for earlier in graph.dag.neighbors_directed(node, Incoming).chain(parts.copied().map(NodeIndex::new)) {
            if !is_marked[earlier.index()] {
                is_marked[earlier.index()] = true;
                unvisited.push(earlier);
            }
        }
    }
    is_marked
}

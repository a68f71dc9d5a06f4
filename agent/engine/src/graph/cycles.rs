//! Drops the automatic edges that would close a cycle, and explains the cycles that remain.

use std::collections::{HashMap, HashSet, VecDeque};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{EdgeIndex, NodeIndex};
use petgraph::visit::EdgeRef;
use ragent_base::log::{Kind, Level};

use super::{Graph, Origin, located};
use crate::model::Model;

pub struct Cycle {
    /// The resources on it.
    pub positions: Vec<usize>,
    /// One way around it.
    pub edges: Vec<EdgeIndex>,
    /// Puppet's one-line form, then one edge a line.
    pub description: String,
}

impl Graph {
    pub(super) fn resolve_cycles(&mut self, model: &Model) -> Vec<Cycle> {
        let components = self.cyclic_components();
        if components.is_empty() {
            return Vec::new();
        }
        // Only an edge inside a component can be on a cycle. Those come out, and go back in one by one.
        let component_of: HashMap<_, _> = components
            .iter()
            .enumerate()
            .flat_map(|(component, nodes)| nodes.iter().map(move |node| (*node, component)))
            .collect();
        let same_component =
            |a: NodeIndex, b: NodeIndex| component_of.contains_key(&a) && component_of.get(&a) == component_of.get(&b);
        let doubtful: Vec<_> = self
            .dag
            .edge_references()
            .filter(|edge| {
                matches!(edge.weight().origin, Origin::Automatic(_)) && same_component(edge.source(), edge.target())
            })
            .map(|edge| (edge.id(), edge.source(), edge.target(), *edge.weight()))
            .collect();
        // Removing an edge renumbers the last one, so go from the back.
        for (id, ..) in doubtful.iter().rev() {
            self.dag.remove_edge(*id);
        }

        let real = self.cyclic_components();
        if !real.is_empty() {
            return real.iter().map(|component| self.describe_cycle(model, component)).collect();
        }
        let mut warned = HashSet::new();
        for (_, from, to, edge) in doubtful {
            let Some(opposing) = self.shortest_path(to, from, |node| same_component(node, from)) else {
                self.dag.add_edge(from, to, edge);
                continue;
            };
            self.dropped.push((from, to, edge));
            // A manifest that states the opposite order outright means it. One tidy warns once for all its files.
            let is_surprise = opposing.len() > 1 && warned.insert(model.declaration_of(edge.owner));
            let level = if is_surprise { Level::Warning } else { Level::Debug };
            if ragent_base::log::enabled(level) {
                let from = self.label(model, from);
                let to = self.label(model, to);
                let rule = edge.origin.name();
                let path = self.describe_edges(model, &opposing);
                let message = format!(
                    "Skipping automatic relationship {from} -> {to} ({rule}), which would close a cycle with:{path}"
                );
                model.subject(edge.owner).log_as(Kind::Run, level, None, &message);
            }
        }
        Vec::new()
    }

    /// The groups of nodes that can all reach each other, in catalog order.
    fn cyclic_components(&self) -> Vec<Vec<NodeIndex>> {
        if petgraph::algo::toposort(&self.dag, None).is_ok() {
            return Vec::new();
        }
        let mut components = kosaraju_scc(&self.dag);
        components.retain(|nodes| nodes.len() > 1 || self.dag.contains_edge(nodes[0], nodes[0]));
        for nodes in components.iter_mut() {
            nodes.sort_unstable();
        }
        components.sort_unstable();
        components
    }

    /// A path of at least one edge, through `allowed` nodes only.
    fn shortest_path(
        &self,
        from: NodeIndex,
        to: NodeIndex,
        allowed: impl Fn(NodeIndex) -> bool,
    ) -> Option<Vec<EdgeIndex>> {
        let mut reached_by = HashMap::new();
        let mut queue = VecDeque::from([from]);
        while !reached_by.contains_key(&to) {
            for edge in self.dag.edges(queue.pop_front()?).filter(|edge| allowed(edge.target())) {
                reached_by.entry(edge.target()).or_insert_with(|| {
                    queue.push_back(edge.target());
                    (edge.id(), edge.source())
                });
            }
        }
        let (last, mut node) = reached_by[&to];
        let mut path = vec![last];
        while node != from {
            let (edge, earlier) = reached_by[&node];
            path.push(edge);
            node = earlier;
        }
        path.reverse();
        Some(path)
    }

    fn describe_cycle(&self, model: &Model, component: &[NodeIndex]) -> Cycle {
        let start =
            component.iter().find(|node| !model.is_container(self.dag[**node].position)).unwrap_or(&component[0]);
        let edges =
            self.shortest_path(*start, *start, |node| component.binary_search(&node).is_ok()).unwrap_or_default();
        let nodes = edges.iter().filter_map(|edge| Some(self.dag.edge_endpoints(*edge)?.1));
        let names: Vec<_> =
            [*start].into_iter().chain(nodes).map(|node| model.index[self.dag[node].position].to_string()).collect();
        Cycle {
            positions: component.iter().filter(|node| !self.dag[**node].is_end).map(|node| node.index()).collect(),
            description: format!("({}){}", names.join(" => "), self.describe_edges(model, &edges)),
            edges,
        }
    }

    fn describe_edges(&self, model: &Model, edges: &[EdgeIndex]) -> String {
        let describe = |id: &EdgeIndex| {
            let (from, to) = self.dag.edge_endpoints(*id)?;
            let edge = self.dag[*id];
            let from = self.label(model, from);
            let to = self.label(model, to);
            let origin = edge.origin.name();
            let link = if matches!(edge.origin, Origin::Declared(_)) { "on" } else { "of" };
            Some(format!(
                "\n  {from} -> {to}: {origin} {link} {}{}",
                model.index[edge.owner],
                located(model, edge.owner)
            ))
        };
        edges.iter().filter_map(describe).collect()
    }
}

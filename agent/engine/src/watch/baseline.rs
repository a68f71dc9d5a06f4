//! What a repair carries in from the last full run. Resources are named by their position in that run's catalog.
//!
//! To start Ruby takes many times as long as a repair. So one that reaches no plugin, Deferred function or purge
//! leaves the resources that need Ruby dormant, and takes their names and automatic edges from here.

use std::collections::{BTreeSet, HashSet};

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use ragent_api::{Relationship, Route, is_metaparameter};
use serde::{Deserialize, Serialize};

use crate::graph::{Graph, Origin};
use crate::model::{Dormant, Model};
use crate::outline::Draft;

#[derive(Default, Serialize, Deserialize)]
pub struct Baseline {
    /// Those that failed, or were held back.
    pub(crate) held: BTreeSet<usize>,
    /// Those that the run's tags left out.
    pub(crate) excluded: BTreeSet<usize>,
    /// Those whose repair can't leave anything dormant.
    pub(crate) need_everything: BTreeSet<usize>,
    pub(crate) dormant: Vec<Dormant>,
    /// The automatic edges that are lost with those: the owner, its relationship, and the other.
    pub(crate) edges: Vec<(usize, Relationship, usize)>,
}

impl Baseline {
    /// Completes one that has what the walk knows.
    pub(crate) fn describe_plugins(&mut self, model: &Model, graph: &Graph, draft: &Draft) {
        let sleepers = sleepers(model, draft);
        let is_asleep = |position| sleepers.contains(&model.declaration_of(position));
        self.dormant =
            sleepers.iter().map(|&position| Dormant { position, identity: model.identity(position) }).collect();

        for edge in graph.dag.edge_references() {
            let Origin::Automatic(relationship) = edge.weight().origin else { continue };
            let owner = edge.weight().owner;
            let first = graph.dag[edge.source()].position;
            let other = if first == owner { graph.dag[edge.target()].position } else { first };
            let is_lost = is_asleep(owner) || is_asleep(other) && model.declaration_of(other) != other;
            if is_lost && model.declaration_of(owner) != model.declaration_of(other) {
                self.edges.push((model.declaration_of(owner), relationship, model.declaration_of(other)));
            }
        }

        let positions = 0..model.members.len();
        let needy: Vec<_> = positions.filter(|&position| is_asleep(position) || model.purges(position)).collect();
        let notifiers =
            notifiers_of(needy.iter().copied().filter(|&position| model.can_refresh(position)), model, graph);
        self.need_everything = needy.into_iter().chain(notifiers).map(|at| model.declaration_of(at)).collect();
    }
}

/// The declared resources that need a plugin, or are made of one that does.
fn sleepers(model: &Model, draft: &Draft) -> BTreeSet<usize> {
    let needs_plugin = |position: usize| {
        model.members[position].route != Route::Native || draft.deferred_parameters(position).next().is_some()
    };
    let parts: HashSet<_> = model.members.iter().flat_map(|member| member.collects.iter().copied()).collect();
    let mut sleepers = BTreeSet::new();
    for (position, member) in model.members.iter().enumerate() {
        let declared = model.declaration_of(position);
        let is_needy = needs_plugin(position) || member.collects.iter().any(|&part| needs_plugin(part));
        // Its place in the graph is only known once the function has been called.
        let shapes_graph = draft.deferred_parameters(declared).any(is_metaparameter);
        let may_sleep = parts.contains(&declared) || !model.serves_others(declared);
        if is_needy && may_sleep && !shapes_graph && !model.is_container(declared) {
            sleepers.insert(declared);
        }
    }
    sleepers
}

/// The resources from which a refresh can reach one of these.
fn notifiers_of(subscribers: impl Iterator<Item = usize>, model: &Model, graph: &Graph) -> Vec<usize> {
    let mut unvisited: Vec<_> = subscribers.map(NodeIndex::new).collect();
    let mut seen = HashSet::new();
    while let Some(node) = unvisited.pop() {
        for edge in graph.dag.edges_directed(node, Incoming).filter(|edge| edge.weight().refreshes) {
            if seen.insert(edge.source()) && graph.takes_events(edge.source(), model) {
                unvisited.push(edge.source());
            }
        }
    }
    seen.into_iter().map(|node| graph.dag[node].position).collect()
}

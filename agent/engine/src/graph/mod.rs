//! The order of a run. Every edge records where it came from.
//!
//! A resource is one node. A container, or a resource that generated others, has a second node for its end,
//! and what it holds lies between the two.

mod cycles;
mod dot;
mod focus;

use anyhow::{Context, Result, bail};
pub use cycles::Cycle;
pub use focus::Focus;
use petgraph::graph::{DiGraph, NodeIndex};
use ragent_api::{Reader, Relationship};

use crate::catalog::split_reference;
use crate::guard::guarded;
use crate::model::{Body, Model};
use ragent_api::capitalize;

pub struct Graph {
    pub dag: DiGraph<Node, Edge>,
    /// Each resource's last node. Its first has the index of its position.
    ends: Vec<NodeIndex>,
    /// Resources whose automatic edges could not be found, and why. Their place is unknown, so they must fail.
    pub unplaced: Vec<(usize, String)>,
    /// The automatic edges that would have closed a cycle.
    pub dropped: Vec<(NodeIndex, NodeIndex, Edge)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub position: usize,
    pub is_end: bool,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub origin: Origin,
    /// The resource whose declaration made the edge.
    pub owner: usize,
    /// Whether events travel along it.
    pub refreshes: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Declared(Relationship),
    Containment,
    /// A class lies in a run stage.
    Stage,
    Automatic(Relationship),
    Generated,
}

const RELATIONSHIPS: [(&str, Relationship); 4] = [
    ("require", Relationship::Require),
    ("subscribe", Relationship::Subscribe),
    ("before", Relationship::Before),
    ("notify", Relationship::Notify),
];

impl Origin {
    /// As against an edge between a resource and what holds it.
    pub fn is_relationship(self) -> bool {
        matches!(self, Self::Declared(_) | Self::Automatic(_))
    }

    pub fn name(self) -> String {
        let word = |wanted| RELATIONSHIPS.iter().find(|(_, known)| *known == wanted).map_or("", |(word, _)| word);
        match self {
            Self::Declared(relationship) => word(relationship).into(),
            Self::Automatic(relationship) => format!("auto{}", word(relationship)),
            Self::Containment => "containment".into(),
            Self::Stage => "stage".into(),
            Self::Generated => "generated".into(),
        }
    }
}

/// One relationship that a manifest declares on the resource at `owner`.
pub struct Declared {
    owner: usize,
    relationship: Relationship,
    other: usize,
    /// It stands for an automatic one that an earlier run found.
    is_recalled: bool,
}

impl Declared {
    pub fn recalled(owner: usize, relationship: Relationship, other: usize) -> Self {
        Declared { owner, relationship, other, is_recalled: true }
    }
}

/// Resolves the relationships of the resources from position `first` on.
pub fn declared_relationships(model: &mut Model, first: usize) -> Result<Vec<Declared>> {
    let mut declared = Vec::new();
    for owner in first..model.members.len() {
        for (name, relationship) in RELATIONSHIPS {
            let resource = &model.index[owner];
            for reference in resource.params.texts(name).with_context(|| resource.to_string())?.unwrap_or_default() {
                if let Some(other) = model.resolve(&reference) {
                    // A generated resource lies inside its generator, which is all the order that they need.
                    if model.members[owner].generated_by != Some(other) {
                        declared.push(Declared { owner, relationship, other, is_recalled: false });
                    }
                    continue;
                }
                handle_missing(model, owner, relationship, &reference)?;
            }
        }
    }
    Ok(declared)
}

/// Only its own provider knows every name of a type that is not built in. So such a reference may be sound, and only
/// what would have waited for it is held back.
fn handle_missing(model: &mut Model, owner: usize, relationship: Relationship, reference: &str) -> Result<()> {
    let kind = split_reference(reference).map(|(kind, _)| capitalize(kind)).unwrap_or_default();
    let is_foreign = model.index.of_kind(&kind).next().is_some_and(|(other, _)| model.is_foreign_type(other));
    let waits = matches!(relationship, Relationship::Require | Relationship::Subscribe);
    if !is_foreign && model.members[owner].generated_by.is_none() {
        let role = if waits { "dependency" } else { "dependent" };
        bail!("Could not find {role} {reference} for {}{}", model.index[owner], located(model, owner));
    }
    if waits {
        model.members[owner].missing_dependency = Some(format!("Could not find dependency {reference}"));
    }
    Ok(())
}

/// ` (file: site.pp, line: 3)`, or nothing if the catalog doesn't say.
fn located(model: &Model, position: usize) -> String {
    let resource = &model.index[model.declaration_of(position)];
    match (resource.file, resource.line) {
        (Some(file), Some(line)) => format!(" (file: {file}, line: {line})"),
        (Some(file), None) => format!(" (file: {file})"),
        (None, _) => String::new(),
    }
}

impl Graph {
    /// The graph has no automatic edge that closes a cycle. Any cycles returned are the manifests' own.
    pub fn build(model: &Model, declared: &[Declared], host: &Reader) -> (Self, Vec<Cycle>) {
        let count = model.members.len();
        let dag = DiGraph::with_capacity(count, 2 * count);
        let ends = Vec::with_capacity(count);
        let mut graph = Self { dag, ends, unplaced: Vec::new(), dropped: Vec::new() };
        for position in 0..count {
            graph.ends.push(graph.dag.add_node(Node { position, is_end: false }));
        }
        for (position, member) in model.members.iter().enumerate() {
            if model.is_container(position) {
                graph.open(position, Origin::Containment);
            }
            if let Some(parent) = member.generated_by.filter(|parent| graph.ends[*parent].index() == *parent) {
                graph.open(parent, Origin::Generated);
            }
        }
        for (position, member) in model.members.iter().enumerate() {
            for &container in &member.containers {
                let origin = if model.index[container].kind == "Stage" { Origin::Stage } else { Origin::Containment };
                graph.enclose(container, position, origin);
            }
            if let Some(parent) = member.generated_by {
                graph.enclose(parent, position, Origin::Generated);
            }
        }
        for &Declared { owner, relationship, other, is_recalled } in declared {
            let origin = if is_recalled { Origin::Automatic(relationship) } else { Origin::Declared(relationship) };
            graph.relate(owner, other, origin, relationship);
        }
        graph.add_automatic_edges(model, host);
        let cycles = graph.resolve_cycles(model);
        (graph, cycles)
    }

    fn open(&mut self, position: usize, origin: Origin) {
        self.ends[position] = self.dag.add_node(Node { position, is_end: true });
        // A container passes events on only through what it holds; a generator passes on its own.
        let edge = Edge { origin, owner: position, refreshes: origin == Origin::Generated };
        self.dag.add_edge(NodeIndex::new(position), self.ends[position], edge);
    }

    fn enclose(&mut self, outer: usize, inner: usize, origin: Origin) {
        let edge = Edge { origin, owner: inner, refreshes: true };
        self.dag.add_edge(
            NodeIndex::new(outer),
            NodeIndex::new(inner),
            Edge { refreshes: origin != Origin::Generated, ..edge },
        );
        self.dag.add_edge(self.ends[inner], self.ends[outer], edge);
    }

    fn relate(&mut self, owner: usize, other: usize, origin: Origin, relationship: Relationship) {
        let (first, second) = match relationship {
            Relationship::Require | Relationship::Subscribe => (other, owner),
            Relationship::Before | Relationship::Notify => (owner, other),
        };
        let refreshes = matches!(relationship, Relationship::Subscribe | Relationship::Notify);
        self.dag.add_edge(self.ends[first], NodeIndex::new(second), Edge { origin, owner, refreshes });
    }

    fn add_automatic_edges(&mut self, model: &Model, host: &Reader) {
        for (owner, member) in model.members.iter().enumerate() {
            let Body::Managed(provider, spec) = &member.body else { continue };
            let Some(provider) = &provider.relations else { continue };
            let relations = guarded(|| Ok(provider.relations(spec, &model.index, host))).unwrap_or_else(|error| {
                self.unplaced.push((owner, error.to_string()));
                Vec::new()
            });
            for relation in relations {
                let is_family = member.generated_by == Some(relation.other)
                    || model.members[relation.other].generated_by == Some(owner);
                if relation.other != owner && !is_family {
                    self.relate(owner, relation.other, Origin::Automatic(relation.relationship), relation.relationship);
                }
            }
        }
    }

    /// Whether the node only marks where a container or generator starts or ends.
    pub fn is_marker(&self, node: NodeIndex, model: &Model) -> bool {
        let Node { position, is_end } = self.dag[node];
        is_end || model.is_container(position)
    }

    /// Whether it refreshes or passes on the events that it is sent.
    pub fn takes_events(&self, node: NodeIndex, model: &Model) -> bool {
        self.is_marker(node, model) || model.can_refresh(self.dag[node].position)
    }

    /// How messages name a node.
    fn label(&self, model: &Model, node: NodeIndex) -> String {
        let Node { position, is_end } = self.dag[node];
        let resource = &model.index[position];
        match (is_end, model.is_container(position)) {
            (true, _) => format!("the end of {resource}"),
            (false, true) => format!("the start of {resource}"),
            (false, false) => resource.to_string(),
        }
    }
}

//! Tells the run's journal whose changes follow, and what an undo must refresh.

use petgraph::visit::EdgeRef;
use ragent_api::{Route, is_metaparameter, wire};
use ragent_undo::{Cause, Edge, Journal, Step, StoredResource};

use super::Walk;
use super::gate::{Intent, Purpose};

impl Walk<'_> {
    pub(super) fn begin_step(&self, purpose: Purpose, intents: &[Intent]) {
        let Some(mut journal) = self.host.journal() else { return };
        if matches!(purpose, Purpose::Preparation | Purpose::UnsavedEdit) {
            return journal.explain_commands();
        }
        let Some(first) = intents.first() else { return };
        journal.prepare(|| (self.draft.digest(self.model), self.draft.fingerprint.clone()));
        let mut step = Step { causes: intents.iter().map(|intent| self.cause(intent)).collect(), ..Step::default() };
        if purpose == Purpose::Refresh {
            journal.note_edges(|| self.edges());
            step.refreshed = Some(self.store_for_refresh(first.position, &mut journal));
            step.pending_since = self.persisted.refreshes.inherited_since(first.reference);
        }
        journal.begin_step(step);
        if self.model.members[first.position].route != Route::Native {
            journal.note_irreversible("it is the work of a plugin");
        }
    }

    fn cause(&self, intent: &Intent) -> Cause {
        let resource = &self.model.index[intent.position];
        let may_have_sources =
            resource.params.has("source") || !self.model.members[intent.position].collects.is_empty();
        let mut sources = Vec::new();
        if may_have_sources && !resource.params.is_sensitive("source") {
            sources = self.host.take_source_answers(&resource.to_string());
            sources.retain(|answer| answer.lookup.source.starts_with("puppet:"));
            sources.dedup();
        }
        Cause {
            resource: intent.reference.to_owned(),
            node: intent.position,
            refreshes_self: intent.changes.iter().any(|change| change.refreshes_self),
            sources,
        }
    }

    fn edges(&self) -> Vec<Edge> {
        let edge = |edge: petgraph::graph::EdgeReference<crate::graph::Edge>| {
            let target = edge.target();
            let takes_events = self.graph.takes_events(target, self.model);
            Edge(edge.source().index(), target.index(), edge.weight().refreshes && takes_events)
        };
        self.graph.dag.edge_references().map(edge).collect()
    }

    /// Without what ties it to the rest of the catalog.
    fn store_for_refresh(&self, position: usize, journal: &mut Journal) -> StoredResource {
        let mut resource = self.model.resource(position).clone();
        let own: Vec<_> = resource.params.iter().map(|(name, _)| name).filter(|name| !is_metaparameter(name)).collect();
        resource.params.retain(&own);
        let is_secret = !resource.params.sensitive_names().is_empty() || self.draft.calls_functions(position);
        journal.store_resource(wire::resource_json(&resource), is_secret)
    }
}

//! Sends events to subscribers, and refreshes a resource that has been sent some.

use std::time::Instant;

use anyhow::Result;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use ragent_api::AnyStep;
use ragent_base::log::{self, Level};
use ragent_base::stop;

use super::events::RefreshEvents;
use super::gate::{Intent, Purpose};
use super::recorder::Recorder;
use super::{Task, Walk};
use crate::graph::Node;

impl Walk<'_> {
    /// Answers the events that the resource has been sent. Returns the event that this is in turn.
    pub(super) fn refresh(&mut self, task: Task, recorder: &mut Recorder) -> RefreshEvents {
        let is_noop = self.is_noop(task.position);
        let mut events = std::mem::take(&mut self.inbox[task.position]);
        if !recorder.status.failed() {
            let own = recorder.changes.iter().filter(|change| change.refreshes_self).count();
            events.add(RefreshEvents::of(own, is_noop));
            if !events.is_empty() && recorder.changes.iter().any(|change| change.cancels_refresh) {
                recorder.log(Level::Info, &format!("Unscheduling refresh on {}", recorder.subject.reference));
                if !is_noop {
                    self.persisted.refreshes.complete(&recorder.subject.reference);
                }
                return RefreshEvents::default();
            }
        }
        if events.is_empty() {
            return events;
        }
        if is_noop || events.real == 0 {
            recorder.note_noop_refresh(events);
            return RefreshEvents::of(1, true);
        }
        let started = Instant::now();
        let result = self.make_refresh(task, recorder);
        recorder.spend(started.elapsed());
        recorder.note_refresh(events, result);
        RefreshEvents::of(1, false)
    }

    fn make_refresh(&mut self, task: Task, recorder: &Recorder) -> Result<()> {
        let reference = &recorder.subject.reference;
        let intents = [Intent::new(task, recorder, &[])];
        // Even a refresh with nothing to do is passed on.
        self.expect_refreshes(&intents);
        let mut result = Ok(());
        if let Some(step) = self.plan_refresh(task, recorder)? {
            self.persisted.refreshes.start(reference);
            let apply = |host: &mut ragent_api::Writer| task.provider.apply(&step, host);
            result = self.pass_gate(Purpose::Refresh, &intents, &recorder.subject, apply).result;
        }
        match &result {
            Ok(()) => self.persisted.refreshes.complete(reference),
            Err(_) if stop::requested() => {}
            Err(_) => self.persisted.refreshes.fail(reference),
        }
        result
    }

    fn plan_refresh(&mut self, task: Task, recorder: &Recorder) -> Result<Option<AnyStep>> {
        let Some(refresher) = &task.provider.refresh else { return Ok(None) };
        let read = || self.states.certain(task, self.model, self.host.reader());
        let state = self.host.for_resource(&recorder.subject, read)?;
        self.ask(recorder, |host| refresher.refresh(task.spec, &state, &recorder.changes, host))
    }

    /// Sends events along the node's refreshing edges, to whatever can use them.
    pub(super) fn send(&mut self, from: NodeIndex, mut events: RefreshEvents) {
        // In a repair an event earns its subscriber a turn, and so runs that one's checks.
        if self.selection.is_some() {
            events.noop = 0;
        }
        if events.is_empty() {
            return;
        }
        let edges = self.graph.dag.edges(from).filter(|edge| edge.weight().refreshes);
        let mut targets: Vec<_> = edges.map(|edge| edge.target()).collect();
        // petgraph lists the newest edge first.
        targets.reverse();
        for target in targets {
            let Node { position, is_end } = self.graph.dag[target];
            if !self.graph.takes_events(target, self.model) {
                continue;
            }
            self.inbox[target.index()].add(events);
            if !is_end && log::enabled(Level::Info) {
                let message = format!("Scheduling refresh of {}", self.model.index[position]);
                self.model.subject(self.graph.dag[from].position).log(Level::Info, None, &message);
            }
        }
    }

    pub(super) fn drop_events(&mut self, node: NodeIndex) {
        if !std::mem::take(&mut self.inbox[node.index()]).is_empty() {
            let subject = self.model.subject(self.graph.dag[node].position);
            subject.log(Level::Info, None, &format!("Unscheduling all events on {}", subject.reference));
        }
    }

    /// The turn of a node that marks a start or an end.
    pub(super) fn pass_through(&mut self, node: NodeIndex) {
        let Node { position, is_end } = self.graph.dag[node];
        if !is_end
            && !self.was_held(position)
            && let Some(problem) = &self.model.members[position].missing_dependency
        {
            let mut recorder = Recorder::new(self.model, position, None);
            recorder.fail(problem);
            self.finish(node, recorder);
        }
        let events = self.inbox[node.index()];
        if events.is_empty() {
            return;
        }
        if self.failures[node.index()].is_some() || self.excluded_by_tags(position).is_some() {
            return self.drop_events(node);
        }
        if !self.model.is_container(position) {
            return self.send(node, events.as_one());
        }
        let is_noop = events.real == 0 || self.options.mode.is_noop();
        if is_noop {
            let message = format!("Would have triggered {}", events.describe());
            self.model.subject(position).log(Level::Notice, None, &message);
        }
        self.send(node, RefreshEvents::of(1, is_noop));
    }
}

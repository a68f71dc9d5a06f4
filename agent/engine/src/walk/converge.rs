//! One resource's turn: plan, apply, its children, and its refresh.

use std::time::Instant;

use anyhow::Result;
use petgraph::graph::NodeIndex;
use ragent_api::{AnySpec, AnyStep, Change, Child, Conflict, Plan, StepNotes};
use ragent_base::log::Level;
use ragent_base::stop;

use super::gate::{Attempt, Intent, Purpose};
use super::recorder::{Outcome, Recorder};
use super::{Task, Walk};
use crate::report::EventStatus;

/// How often a change is planned again because another program has edited its file meanwhile.
const MOST_CONFLICTS: u32 = 100;

impl<'run> Walk<'run> {
    pub(super) fn converge(&mut self, task: Task<'run>, mut recorder: Recorder, may_batch: bool) {
        if self.options.evaltrace {
            let number = self.statuses.len() + 1;
            let total = self.model.members.len();
            recorder.log(Level::Info, &format!("Starting to evaluate the resource ({number} of {total})"));
        }
        self.audit(task, &mut recorder);
        match self.plan(task, &mut recorder) {
            Plan::Change(changes, step) if may_batch && self.can_batch(task, &step) => {
                self.add_to_batch(task, recorder, changes, step)
            }
            plan => {
                self.carry_out(task, &mut recorder, plan);
                self.conclude(task, recorder);
            }
        }
    }

    pub(super) fn try_to_plan(&mut self, task: Task, recorder: &Recorder) -> Result<Plan<AnyStep>> {
        self.take_watches(task, recorder);
        if self.options.only_refreshes {
            return Ok(Plan::InSync);
        }
        let plan =
            self.host.for_resource(&recorder.subject, || self.states.plan(task, self.model, self.host.reader()))?;
        if let Plan::Change(changes, _) = &plan {
            self.ensure_allowed(task.position, recorder, changes)?;
        }
        Ok(plan)
    }

    /// An error is recorded as the resource's failure, and leaves nothing to do.
    pub(super) fn plan(&mut self, task: Task, recorder: &mut Recorder) -> Plan<AnyStep> {
        let started = Instant::now();
        let plan = self.try_to_plan(task, recorder);
        recorder.spend(started.elapsed());
        plan.unwrap_or_else(|error| {
            recorder.note_planning_error(&error);
            Plan::InSync
        })
    }

    pub(super) fn carry_out(&mut self, task: Task, recorder: &mut Recorder, mut plan: Plan<AnyStep>) {
        for conflicts in 0.. {
            let Plan::Change(mut changes, step) = plan else { return };
            self.show_diffs(task, recorder, &mut changes);
            if self.is_noop(task.position) {
                self.mark_sensitive(task.position, &recorder.subject.reference, &mut changes);
                self.forecast_changes(recorder, &changes);
                let outcome = Outcome::Noop { as_change: self.options.words_noop_as_change };
                return self.record_changes(task, recorder, changes, &outcome);
            }
            let intent = Intent::new(task, recorder, &changes);
            let Attempt { result, notes, time } =
                self.pass_gate(Purpose::Change, &[intent], &recorder.subject, |host| task.provider.apply(&step, host));
            recorder.spend(time);
            drop(step);
            let is_conflict = result.as_ref().is_err_and(|error| error.is::<Conflict>());
            if !is_conflict || conflicts == MOST_CONFLICTS || stop::requested() {
                return self.record_attempt(task, recorder, changes, result, &notes);
            }
            plan = self.plan(task, recorder);
        }
    }

    fn record_attempt(
        &mut self,
        task: Task,
        recorder: &mut Recorder,
        mut changes: Vec<Change>,
        result: Result<()>,
        notes: &StepNotes,
    ) {
        for (property, message) in &notes.reworded {
            for change in changes.iter_mut().filter(|change| change.property == *property) {
                change.message = Some(message.clone());
            }
        }
        let Err(error) = result else { return self.record_changes(task, recorder, changes, &Outcome::Made) };

        if changes.iter().any(|change| notes.failure_of(change.property).is_some()) {
            for change in changes {
                let outcome = match notes.failure_of(change.property) {
                    Some(cause) => Outcome::Failed(cause.to_owned()),
                    None if notes.done.contains(&change.property) => Outcome::Made,
                    None => continue,
                };
                self.record_changes(task, recorder, vec![change], &outcome);
            }
            return;
        }
        let (mut made, unmade): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| notes.done.contains(&change.property));
        let blamed = unmade.into_iter().next().or_else(|| made.pop());
        self.record_changes(task, recorder, made, &Outcome::Made);
        match blamed {
            Some(change) => self.record_changes(task, recorder, vec![change], &Outcome::Failed(format!("{error:#}"))),
            None => recorder.fail_to_evaluate(&error),
        }
    }

    pub(super) fn show_diffs(&self, task: Task, recorder: &Recorder, changes: &mut [Change]) {
        if self.host.reader().settings().show_diff {
            self.mark_sensitive(task.position, &recorder.subject.reference, changes);
            recorder.show_diffs(changes);
        }
    }

    pub(super) fn record_changes(
        &self,
        task: Task,
        recorder: &mut Recorder,
        mut changes: Vec<Change>,
        outcome: &Outcome,
    ) {
        self.mark_sensitive(task.position, &recorder.subject.reference, &mut changes);
        let can_drift = !self.model.schema(task.position).is_never_in_sync;
        for change in changes {
            let is_corrective = match self.selection {
                Some(selection) => selection.is_chosen[task.position],
                None => self.persisted.values.is_corrective(&recorder.subject.reference, &change),
            };
            recorder.note(change, outcome, can_drift && is_corrective);
        }
    }

    pub(super) fn conclude(&mut self, task: Task, mut recorder: Recorder) {
        let node = NodeIndex::new(task.position);
        if recorder.is_on_hold {
            self.skip(node, &mut recorder);
            return self.finish(node, recorder);
        }
        let mut events = recorder.refresh_events();
        let children = self.find_children(task, &mut recorder);
        events.add(self.refresh(task, &mut recorder));
        self.remember(task, &recorder);
        if self.options.evaltrace {
            let seconds = recorder.status.evaluation_time.unwrap_or_default();
            recorder.log(Level::Info, &format!("Evaluated in {seconds:.2} seconds"));
        }
        self.finish(node, recorder);
        if !children.is_empty() {
            events.add(self.converge_children(task, children));
            events = events.as_one();
        }
        if events.real > 0 {
            self.confirm_refreshes(task.position);
        }
        if self.failures[node.index()].is_none() {
            self.send(node, events);
        }
    }

    fn find_children(&self, task: Task, recorder: &mut Recorder) -> Vec<Child<AnySpec>> {
        let Some(parent) = &task.provider.children else { return Vec::new() };
        if recorder.status.failed() {
            return Vec::new();
        }
        self.ask(recorder, |host| parent.children(task.spec, &self.model.index, host)).unwrap_or_else(|error| {
            recorder.fail(&format!("Failed to generate additional resources using 'eval_generate': {error:#}"));
            Vec::new()
        })
    }

    /// Notes what later runs need to know of this turn.
    pub(super) fn remember(&mut self, task: Task, recorder: &Recorder) {
        self.observe_changes(task, recorder);
        let reference = &recorder.subject.reference;
        let resource = self.model.resource(task.position);
        let params = &resource.params;
        let status = &recorder.status;
        let counts_as_checked = if params.has("schedule") {
            // A noop run would use up the schedule, and the real run would never come.
            // So would a repair that only finds the resource in sync.
            !self.options.mode.is_noop() && (self.selection.is_none() || status.changed())
        } else {
            // A tidy may remove new names in every run, and each would be kept until `statettl` is over.
            self.model.members[task.position].generated_by.is_none() || !recorder.removes()
        };
        if counts_as_checked {
            self.persisted.state.checked(&status.reference, status.time, status.changed());
        }
        // A rollback may yet bring the secret back.
        let may_go_back = status.changed() && self.host.journal().is_some_and(|journal| journal.is_on_probation());
        if !self.is_noop(task.position) && !status.failed() && !may_go_back {
            let is_replaced = |name: &str| !params.is_sensitive(name) && (params.has(name) || recorder.removes());
            self.persisted.secrets.remove_if(reference, is_replaced);
        }
        if self.persisted.values.is_kept() {
            let desired = self.ask(recorder, |host| Ok(task.provider.desired(resource, task.spec, host)));
            let mut desired = desired.unwrap_or_default();
            desired.retain(|(name, _)| !params.is_sensitive(name));
            let is_made = status.events.iter().all(|event| event.status == EventStatus::Success);
            self.persisted.values.record(reference, desired, &recorder.changes, is_made);
        }
    }
}

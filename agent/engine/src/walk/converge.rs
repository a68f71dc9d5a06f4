//! One resource's turn: plan, apply, its children, and its refresh.

use std::rc::Rc;
use std::time::Instant;

use petgraph::graph::NodeIndex;
use ragent_api::log::Level;
use ragent_api::{AnyProvider, AnySpec, AnyStep, Change, Conflict, Plan, stop};

use super::record::Outcome;
use super::{Record, Signals, Walk};
use crate::guard::guarded;

/// How often a change is planned again because another program has edited its file meanwhile.
const MOST_CONFLICTS: u32 = 100;

#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// For a child, the position of its parent.
    pub position: usize,
    pub provider: &'a AnyProvider,
    pub spec: &'a AnySpec,
    /// Its spec was not known when the state of its scope was read.
    pub reads_alone: bool,
}

impl<'run> Walk<'run> {
    pub(super) fn converge(&mut self, task: Task<'run>, mut record: Record, may_batch: bool) {
        if self.options.evaltrace {
            let (done, total) = (self.statuses.len() + 1, self.model.members.len());
            record.log(Level::Info, &format!("Starting to evaluate the resource ({done} of {total})"));
        }
        self.audit(task, &mut record);
        match self.plan(task, &mut record) {
            Plan::Change(changes, step) if may_batch && self.can_batch(task, &step) => {
                self.start_batch(task, record, changes, step)
            }
            plan => {
                self.carry_out(task, &mut record, plan);
                self.conclude(task, record);
            }
        }
    }

    /// An error is recorded as the resource's failure, and leaves nothing to do.
    pub(super) fn plan(&mut self, task: Task, record: &mut Record) -> Plan<AnyStep> {
        let started = Instant::now();
        self.host.attend_to(Rc::clone(&record.subject));
        let plan = self.states.plan(task, self.model, self.host.reader());
        record.spend(started.elapsed());
        plan.unwrap_or_else(|error| {
            record.fail_to_evaluate(&error);
            Plan::InSync
        })
    }

    /// The only place, beside batches and refreshes, where a provider is lent a writer.
    pub(super) fn carry_out(&mut self, task: Task, record: &mut Record, plan: Plan<AnyStep>) {
        self.carry_out_within(task, record, plan, MOST_CONFLICTS);
    }

    fn carry_out_within(&mut self, task: Task, record: &mut Record, plan: Plan<AnyStep>, conflicts_left: u32) {
        let Plan::Change(mut changes, step) = plan else { return };
        self.show_diffs(task, record, &mut changes);
        if self.is_noop(task.position) {
            let outcome = Outcome::HeldBack { as_change: self.options.words_noop_as_change };
            return self.note_all(task, record, changes, &outcome);
        }
        self.foresee_debts(task.position, &changes);
        let started = Instant::now();
        self.host.attend_to(Rc::clone(&record.subject));
        let mut writer = self.host.writer();
        let result = guarded(|| task.provider.apply(&step, &mut writer));
        record.spend(started.elapsed());
        if conflicts_left > 0 && !stop::requested() && result.as_ref().is_err_and(|error| error.is::<Conflict>()) {
            drop((writer, step));
            let plan = self.plan(task, record);
            return self.carry_out_within(task, record, plan, conflicts_left - 1);
        }
        for (property, message) in writer.reworded() {
            changes
                .iter_mut()
                .filter(|change| change.property == *property)
                .for_each(|change| change.message = Some(message.clone()));
        }
        let Err(error) = result else { return self.note_all(task, record, changes, &Outcome::Made) };

        if changes.iter().any(|change| writer.failure_of(change.property).is_some()) {
            for change in changes {
                let outcome = match writer.failure_of(change.property) {
                    Some(cause) => Outcome::Failed(cause.to_owned()),
                    None if writer.done_properties().contains(&change.property) => Outcome::Made,
                    None => continue,
                };
                self.note_all(task, record, vec![change], &outcome);
            }
            return;
        }
        let (mut made, mut unmade): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| writer.done_properties().contains(&change.property));
        let blamed = if unmade.is_empty() { made.pop() } else { Some(unmade.remove(0)) };
        self.note_all(task, record, made, &Outcome::Made);
        match blamed {
            Some(change) => self.note_all(task, record, vec![change], &Outcome::Failed(format!("{error:#}"))),
            None => record.fail_to_evaluate(&error),
        }
    }

    pub(super) fn show_diffs(&self, task: Task, record: &Record, changes: &mut [Change]) {
        if self.host.reader().settings().show_diff {
            self.mark_sensitive(task.position, &record.subject.reference, changes);
            record.show_diffs(changes);
        }
    }

    pub(super) fn note_all(&mut self, task: Task, record: &mut Record, mut changes: Vec<Change>, outcome: &Outcome) {
        self.mark_sensitive(task.position, &record.subject.reference, &mut changes);
        for change in changes {
            let corrective = self.memory.values.is_corrective(&record.subject.reference, &change);
            record.note(change, outcome, corrective);
        }
    }

    pub(super) fn conclude(&mut self, task: Task, mut record: Record) {
        let node = NodeIndex::new(task.position);
        let mut signals = record.signals();
        let mut children = Vec::new();
        if !record.status.failed() {
            self.host.attend_to(Rc::clone(&record.subject));
            match guarded(|| task.provider.children(task.spec, &self.model.index, self.host.reader())) {
                Ok(found) => children = found,
                Err(error) => {
                    record.fail(&format!("Failed to generate additional resources using 'eval_generate': {error:#}"))
                }
            }
        }
        signals.add(self.refresh(task, &mut record));
        self.remember(task, &record);
        if self.options.evaltrace {
            record.log(
                Level::Info,
                &format!("Evaluated in {:.2} seconds", record.status.evaluation_time.unwrap_or_default()),
            );
        }
        self.finish(node, record);
        if !children.is_empty() {
            signals.add(self.converge_children(task, children));
            signals = signals.as_one();
        }
        if signals.real > 0 {
            self.incur_debts(task.position);
        }
        if self.failures[node.index()].is_none() {
            self.send(node, signals);
        }
    }

    /// Answers the events that the resource has been sent. Returns the event that this is in turn.
    fn refresh(&mut self, task: Task, record: &mut Record) -> Signals {
        let noop = self.is_noop(task.position);
        let mut signals = std::mem::take(&mut self.inbox[task.position]);
        if !record.status.failed() {
            signals.add(Signals::of(record.changes.iter().filter(|change| change.refreshes_self).count(), noop));
            if !signals.is_empty() && record.changes.iter().any(|change| change.cancels_refresh) {
                record.log(Level::Info, &format!("Unscheduling refresh on {}", record.subject.reference));
                if !noop {
                    self.memory.owed.settle(&record.subject.reference);
                }
                return Signals::default();
            }
        }
        if signals.is_empty() {
            return signals;
        } else if noop || signals.real == 0 {
            record.note_noop_refresh(signals);
            return Signals::of(1, true);
        }
        self.foresee_debts(task.position, &[]);
        let (owed, reference) = (&mut self.memory.owed, &record.subject.reference);
        let (started, reader) = (Instant::now(), self.host.reader());
        self.host.attend_to(Rc::clone(&record.subject));
        let result = self.states.certain(task, self.model, reader).and_then(|state| {
            let step = guarded(|| task.provider.refresh(task.spec, &state, &record.changes, reader))?;
            let result = step.map_or(Ok(()), |step| {
                owed.start_paying(reference);
                guarded(|| task.provider.apply(&step, &mut self.host.writer()))
            });
            match &result {
                Ok(()) => owed.settle(reference),
                Err(_) if stop::requested() => {}
                Err(_) => owed.fail_to_pay(reference),
            }
            result
        });
        record.spend(started.elapsed());
        record.note_refresh(signals, result);
        Signals::of(1, false)
    }

    pub(super) fn remember(&mut self, task: Task, record: &Record) {
        let (reference, resource) = (&record.subject.reference, self.model.resource(task.position));
        let is_scheduled = resource.params.has("schedule");
        // A tidy may remove new names in every run, and each would be read and written again until `statettl` is over.
        let is_passing = !is_scheduled && self.model.members[task.position].generated_by.is_some() && record.removes();
        // A noop run that counted as a check would use up the schedule, and the real run would never come.
        if !(is_passing || is_scheduled && self.options.noop) {
            self.memory.state.checked(&record.status.reference, record.status.time, record.status.changed());
        }
        if !self.is_noop(task.position) && !record.status.failed() {
            let params = &resource.params;
            let is_replaced = |name: &str| !params.is_sensitive(name) && (params.has(name) || record.removes());
            self.memory.secrets.remove_if(reference, is_replaced);
        }
        if self.memory.values.is_kept() {
            let desired =
                guarded(|| Ok(task.provider.desired(resource, task.spec, self.host.reader()))).unwrap_or_default();
            let public = desired.into_iter().filter(|(name, _)| !resource.params.is_sensitive(name));
            let made = record.status.events.iter().all(|event| event.status == crate::EventStatus::Success);
            self.memory.values.record(reference, public.collect(), &record.changes, made);
        }
    }
}

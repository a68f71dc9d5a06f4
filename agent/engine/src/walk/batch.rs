//! Makes neighbouring changes together, such as package installs, where no resource can tell the difference.
//!
//! A batch stays open for as long as the next node of the walk is of the same type and has no path from any
//! node in it. So the order of everything outside a batch is just what it would have been without.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use ragent_api::{AnyBatching, AnyStep, Change, Plan, Writer};
use ragent_base::log::{self, Subject, SubjectDetails};
use ragent_base::stop;

use super::gate::{Attempt, Intent, Purpose};
use super::recorder::{Outcome, Recorder};
use super::{Task, Walk};
use crate::guard::guarded;

#[derive(Default)]
pub struct Batch<'run> {
    queue: Vec<Queued<'run>>,
    /// Nodes that the walk has passed, and whose turn comes right after the batch.
    postponed: Vec<NodeIndex>,
    /// Both of the above.
    unfinished: HashSet<NodeIndex>,
}

/// A planned change that waits for its batch.
pub(super) struct Queued<'run> {
    pub task: Task<'run>,
    pub recorder: Recorder,
    pub changes: Vec<Change>,
    pub step: AnyStep,
}

impl Queued<'_> {
    pub fn goes_with(&self, task: Task, step: &AnyStep) -> bool {
        batch_key(self.task, &self.step) == batch_key(task, step)
    }
}

#[derive(Clone, Copy)]
pub(super) struct BatchResult {
    pub has_worked: bool,
    time_for_each: Duration,
}

fn batch_key(task: Task, step: &AnyStep) -> Option<String> {
    let batching = task.provider.batching.as_ref()?;
    guarded(|| Ok(batching.batch_key(step))).unwrap_or_default()
}

impl<'run> Walk<'run> {
    /// A resource with a refresh due stays out, since the refresh belongs between it and the next one.
    pub(super) fn can_batch(&self, task: Task, step: &AnyStep) -> bool {
        !self.options.never_batch
            && !self.is_noop(task.position)
            && self.inbox[task.position].is_empty()
            && batch_key(task, step).is_some()
    }

    pub(super) fn add_to_batch(&mut self, task: Task<'run>, recorder: Recorder, changes: Vec<Change>, step: AnyStep) {
        self.batch.unfinished.insert(NodeIndex::new(task.position));
        self.batch.queue.push(Queued { task, recorder, changes, step });
    }

    /// Returns true if the open batch has taken charge of the node. If it is in the way, the batch is applied.
    pub(super) fn try_to_join_batch(&mut self, node: NodeIndex) -> bool {
        if self.batch.queue.is_empty() {
            return false;
        }
        let mut predecessors = self.graph.dag.neighbors_directed(node, Incoming);
        let waits = predecessors.any(|before| self.batch.unfinished.contains(&before));
        if self.is_marker(node) {
            return waits && self.postpone(node);
        }
        let has_joined = !waits && self.join(node);
        if !has_joined {
            self.flush_batch();
        }
        has_joined
    }

    fn postpone(&mut self, node: NodeIndex) -> bool {
        self.batch.postponed.push(node);
        self.batch.unfinished.insert(node)
    }

    fn join(&mut self, node: NodeIndex) -> bool {
        let position = node.index();
        if self.is_left_out(position) {
            return self.postpone(node);
        }
        let Some(task) = self.task(position) else { return false };
        let Some(batching) = &task.provider.batching else { return false };
        if !std::ptr::eq(task.provider, self.batch.queue[0].task.provider)
            || self.batch.unfinished.len() >= batching.batch_limit()
            || self.model.index[position].params.has("audit")
            || self.model.is_late(position)
            || !self.model.members[position].collects.is_empty()
        {
            return false;
        }
        let mut recorder = Recorder::new(self.model, position, None);
        self.inherit_failures(node);
        if self.failures[position].is_some() || self.reason_to_skip(position, &recorder) != Ok(None) {
            return self.postpone(node);
        }
        if self.check_suitability(task, &mut recorder).is_err() {
            return false;
        }
        let (plan, messages) = log::buffered(|| self.try_to_plan(task, &recorder));
        match plan {
            // The batch may yet put it out of sync, so it is looked at again afterwards.
            Ok(Plan::InSync) if self.inbox[position].is_empty() && !batching.affects_neighbours() => {
                self.postpone(node)
            }
            Ok(Plan::Change(changes, step))
                if self.can_batch(task, &step) && self.batch.queue[0].goes_with(task, &step) =>
            {
                for message in messages {
                    log::deliver(message);
                }
                self.add_to_batch(task, recorder, changes, step);
                true
            }
            _ => false,
        }
    }

    /// Returns whether there was one.
    pub(super) fn flush_batch(&mut self) -> bool {
        let Some(first) = self.batch.queue.first() else { return false };
        let affects_neighbours = first.task.provider.batching.as_ref().is_some_and(|it| it.affects_neighbours());
        let Batch { queue, postponed, .. } = std::mem::take(&mut self.batch);
        if affects_neighbours {
            self.apply_in_parts(queue);
        } else {
            self.apply_queue(queue);
        }
        for node in postponed {
            self.visit(node, false);
        }
        true
    }

    pub(super) fn apply_queue(&mut self, queue: Vec<Queued<'run>>) {
        let result = self.apply_together(&queue);
        for queued in queue {
            let (task, recorder) = self.settle(queued, result);
            self.conclude(task, recorder);
        }
    }

    /// Takes the steps of a queue through the gate as one. Messages and the error are cleared of the secrets of all.
    pub(super) fn pass_gate_together(
        &mut self,
        purpose: Purpose,
        queue: &[Queued],
        work: impl FnOnce(&AnyBatching, &[&AnyStep], &mut Writer) -> Result<()>,
    ) -> Attempt {
        let steps: Vec<_> = queue.iter().map(|queued| &queued.step).collect();
        let intents: Vec<_> = queue.iter().map(|it| Intent::new(it.task, &it.recorder, &it.changes)).collect();
        let secrets = queue.iter().flat_map(|queued| queued.recorder.subject.secrets.iter().cloned()).collect();
        let subject = Rc::new(Subject::new(SubjectDetails { secrets, ..SubjectDetails::default() }));
        let mut attempt = self.pass_gate(purpose, &intents, &subject, |host| {
            work(queue[0].task.provider.batching.as_deref().context("its type has no batches")?, &steps, host)
        });
        attempt.result = attempt.result.map_err(|error| anyhow::anyhow!(subject.redact(&format!("{error:#}"))));
        attempt
    }

    /// `None`, with nothing done, for fewer than two.
    pub(super) fn apply_together(&mut self, queue: &[Queued]) -> Option<BatchResult> {
        let count = u32::try_from(queue.len()).ok().filter(|count| *count > 1)?;
        let attempt =
            self.pass_gate_together(Purpose::Change, queue, |batching, steps, host| batching.apply_batch(steps, host));
        if let Err(error) = &attempt.result {
            let kind = queue[0].task.provider.schema().kind.to_lowercase();
            log::info!("Changing {count} {kind} resources together failed; trying each alone");
            log::debug!("{error:#}");
        }
        Some(BatchResult { has_worked: attempt.result.is_ok(), time_for_each: attempt.time / count })
    }

    /// It is only a head start, so what goes wrong can wait for [`Walk::apply_together`].
    pub(super) fn prepare_together(&mut self, queue: &mut [Queued]) {
        let Some(count) = u32::try_from(queue.len()).ok().filter(|count| *count > 1) else { return };
        let attempt = self.pass_gate_together(Purpose::Preparation, queue, |batching, steps, host| {
            batching.prepare_batch(steps, host);
            Ok(())
        });
        for queued in queue {
            queued.recorder.spend(attempt.time / count);
        }
    }

    /// Records a queued change, and makes it alone if the batch has not.
    pub(super) fn settle<'a>(&mut self, queued: Queued<'a>, result: Option<BatchResult>) -> (Task<'a>, Recorder) {
        let Queued { task, mut recorder, mut changes, step } = queued;
        let Some(BatchResult { has_worked, time_for_each }) = result else {
            self.carry_out(task, &mut recorder, Plan::Change(changes, step));
            return (task, recorder);
        };
        recorder.spend(time_for_each);
        let remaining = if has_worked { Plan::InSync } else { self.plan(task, &mut recorder) };
        match remaining {
            // Also after a batch that failed part-way, but got this far.
            Plan::InSync if !recorder.blocks_dependents() => {
                self.show_diffs(task, &recorder, &mut changes);
                self.record_changes(task, &mut recorder, changes, &Outcome::Made);
            }
            Plan::Change(..) if stop::requested() => recorder.status.skipped = true,
            plan => self.carry_out(task, &mut recorder, plan),
        }
        (task, recorder)
    }
}

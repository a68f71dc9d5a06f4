//! Makes neighbouring changes together, such as package installs, where no resource can tell the difference.
//!
//! A batch stays open for as long as the next node of the walk is of the same type and has no path from any
//! node in it. So the order of everything outside a batch is just what it would have been without.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use ragent_api::log::{self, Level};
use ragent_api::{AnyStep, Change, Plan, stop};

use super::converge::Task;
use super::record::Outcome;
use super::{Record, Walk};
use crate::guard::guarded;
use crate::model::Body;

#[derive(Default)]
pub struct Batch<'run> {
    members: Vec<Member<'run>>,
    /// Nodes that the walk has passed, and whose turn comes right after the batch.
    postponed: Vec<NodeIndex>,
    /// Both of the above.
    unfinished: HashSet<NodeIndex>,
}

pub(super) struct Member<'run> {
    pub task: Task<'run>,
    pub record: Record,
    pub changes: Vec<Change>,
    pub step: AnyStep,
}

impl Member<'_> {
    pub fn goes_with(&self, task: Task, step: &AnyStep) -> bool {
        batch_key(self.task, &self.step) == batch_key(task, step)
    }
}

/// Whether a batch worked, and each member's share of its time. `None` for a batch of one.
pub(super) type Attempt = Option<(bool, Duration)>;

fn batch_key(task: Task, step: &AnyStep) -> Option<String> {
    guarded(|| Ok(task.provider.batch_key(step))).unwrap_or_default()
}

impl<'run> Walk<'run> {
    /// A resource with a refresh due stays out, since the refresh belongs between it and the next one.
    pub(super) fn can_batch(&self, task: Task, step: &AnyStep) -> bool {
        let is_plain = !self.is_noop(task.position) && self.inbox[task.position].is_empty();
        self.options.batch_changes && is_plain && batch_key(task, step).is_some()
    }

    pub(super) fn start_batch(&mut self, task: Task<'run>, record: Record, changes: Vec<Change>, step: AnyStep) {
        self.batch.unfinished.insert(NodeIndex::new(task.position));
        self.batch.members.push(Member { task, record, changes, step });
    }

    /// Returns true if the open batch has taken charge of the node. If it is in the way, the batch is applied.
    pub(super) fn try_to_join_batch(&mut self, node: NodeIndex) -> bool {
        if self.batch.members.is_empty() {
            return false;
        }
        let waits =
            self.graph.dag.neighbors_directed(node, Incoming).any(|before| self.batch.unfinished.contains(&before));
        if self.is_marker(node) {
            return waits && self.postpone(node);
        }
        let joined = !waits && self.join(node);
        if !joined {
            self.flush_batch();
        }
        joined
    }

    fn postpone(&mut self, node: NodeIndex) -> bool {
        self.batch.postponed.push(node);
        self.batch.unfinished.insert(node)
    }

    fn join(&mut self, node: NodeIndex) -> bool {
        let (model, position, first) = (self.model, node.index(), &self.batch.members[0]);
        let Body::Managed(provider, spec) = &model.members[position].body else { return false };
        if !std::ptr::eq(*provider, first.task.provider)
            || self.batch.unfinished.len() >= provider.batch_limit()
            || model.index[position].params.has("audit")
            || model.is_late(position)
            || !model.members[position].collects.is_empty()
        {
            return false;
        }
        let task = Task { position, provider, spec, reads_alone: false };
        let mut record = Record::new(model, position, None);
        self.host.attend_to(Rc::clone(&record.subject));
        self.inherit_failures(node);
        if self.failures[position].is_some() || self.reason_to_skip(position, &record) != Ok(None) {
            return self.postpone(node);
        }
        let Ok(name) = guarded(|| provider.usable(spec, self.host.reader())) else { return false };
        record.status.provider_used = name;
        let (plan, messages) = log::holding_back(|| self.states.plan(task, model, self.host.reader()));
        match plan {
            // The batch may yet put it out of sync, so it is looked at again afterwards.
            Ok(Plan::InSync) if self.inbox[position].is_empty() && !provider.minds_order() => self.postpone(node),
            Ok(Plan::Change(changes, step))
                if self.can_batch(task, &step) && self.batch.members[0].goes_with(task, &step) =>
            {
                messages.into_iter().for_each(log::emit);
                self.start_batch(task, record, changes, step);
                true
            }
            _ => false,
        }
    }

    /// Returns whether there was one.
    pub(super) fn flush_batch(&mut self) -> bool {
        if self.batch.members.is_empty() {
            return false;
        }
        let Batch { members, postponed, .. } = std::mem::take(&mut self.batch);
        if members[0].task.provider.minds_order() {
            self.apply_in_parts(members);
        } else {
            self.apply_members(members);
        }
        for node in postponed {
            self.visit(node, false);
        }
        true
    }

    pub(super) fn apply_members(&mut self, members: Vec<Member<'run>>) {
        let attempt = self.attempt_together(&members);
        for member in members {
            let (task, record) = self.settle(member, attempt);
            self.conclude(task, record);
        }
    }

    pub(super) fn attempt_together(&mut self, members: &[Member]) -> Attempt {
        let (count, started) = (u32::try_from(members.len()).ok().filter(|count| *count > 1)?, Instant::now());
        self.foresee_debts_of_all(members.iter().map(|member| (member.task.position, &member.changes[..])));
        Some((self.apply_together(members), started.elapsed() / count))
    }

    /// It is only a head start, so what goes wrong can wait for [`Walk::attempt_together`].
    pub(super) fn prepare_together(&self, members: &mut [Member]) {
        let Some(count) = u32::try_from(members.len()).ok().filter(|count| *count > 1) else { return };
        let (started, steps) = (Instant::now(), Vec::from_iter(members.iter().map(|member| &member.step)));
        self.attend_to_all(members);
        let _ = guarded(|| {
            members[0].task.provider.prepare_batch(&steps, &mut self.host.writer());
            Ok(())
        });
        let share = started.elapsed() / count;
        members.iter_mut().for_each(|member| member.record.spend(share));
    }

    pub(super) fn attend_to_all(&self, members: &[Member]) {
        let secrets = members.iter().flat_map(|member| member.record.subject.secrets.iter().cloned()).collect();
        self.host.attend_to(Rc::new(log::Subject { secrets, ..log::Subject::default() }));
    }

    /// Records a member's changes, and makes them alone if the batch has not.
    pub(super) fn settle<'a>(&mut self, member: Member<'a>, attempt: Attempt) -> (Task<'a>, Record) {
        let Member { task, mut record, mut changes, step } = member;
        let Some((has_worked, share)) = attempt else {
            self.carry_out(task, &mut record, Plan::Change(changes, step));
            return (task, record);
        };
        record.spend(share);
        match if has_worked { Plan::InSync } else { self.plan(task, &mut record) } {
            // Also after a batch that failed part-way, but got this far.
            Plan::InSync if !record.status.failed() => {
                self.show_diffs(task, &record, &mut changes);
                self.note_all(task, &mut record, changes, &Outcome::Made);
            }
            Plan::Change(..) if stop::requested() => record.status.skipped = true,
            plan => self.carry_out(task, &mut record, plan),
        }
        (task, record)
    }

    fn apply_together(&self, members: &[Member]) -> bool {
        self.attend_to_all(members);
        let (provider, steps) = (members[0].task.provider, Vec::from_iter(members.iter().map(|member| &member.step)));
        let result = guarded(|| provider.apply_batch(&steps, &mut self.host.writer()));
        if let Err(error) = &result {
            let (count, kind) = (members.len(), provider.schema().kind.to_lowercase());
            self.host
                .reader()
                .log(Level::Info, format_args!("Changing {count} {kind} resources together failed; trying each alone"));
            self.host.reader().log(Level::Debug, format_args!("{error:#}"));
        }
        result.is_ok()
    }
}

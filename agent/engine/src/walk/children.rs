//! The resources that only come to light in their parent's turn, such as the files of a tree.

use std::collections::BTreeMap;

use petgraph::graph::NodeIndex;
use ragent_api::{AnySpec, Child, Plan};
use ragent_base::stop;

use super::batch::Queued;
use super::events::RefreshEvents;
use super::recorder::Recorder;
use super::{Task, Walk};
use crate::report::FailureSet;

/// Children are let go of in portions, so that their memory serves the statuses of the later ones.
const PORTION: usize = 1024;

/// What has become of a parent's children so far.
#[derive(Default)]
struct Results {
    events: RefreshEvents,
    /// By index among the children: the failure for which a child's dependents must be skipped.
    failures: BTreeMap<usize, FailureSet>,
}

/// The disk works on the prepared batch while the open one is planned.
#[derive(Default)]
struct Pipeline<'a> {
    prepared: ChildBatch<'a>,
    open: ChildBatch<'a>,
}

#[derive(Default)]
struct ChildBatch<'a> {
    queue: Vec<Queued<'a>>,
    indexes: Vec<usize>,
}

impl Pipeline<'_> {
    fn holds(&self, index: usize) -> bool {
        self.prepared.indexes.binary_search(&index).is_ok() || self.open.indexes.binary_search(&index).is_ok()
    }
}

impl Walk<'_> {
    pub(super) fn converge_children(&mut self, parent: Task, mut children: Vec<Child<AnySpec>>) -> RefreshEvents {
        let mut results = Results::default();
        self.statuses.reserve(children.len());
        for child in &children {
            self.hint_downloads(Task { spec: &child.spec, ..parent });
        }
        children.reverse();
        for first in (0..children.len()).step_by(PORTION) {
            let portion: Vec<_> = children.drain(children.len().saturating_sub(PORTION)..).rev().collect();
            children.shrink_to_fit();
            self.converge_portion(parent, first, &portion, &mut results);
        }
        self.add_failures(NodeIndex::new(parent.position), results.failures.into_values().collect());
        results.events
    }

    fn converge_portion(&mut self, parent: Task, first: usize, children: &[Child<AnySpec>], results: &mut Results) {
        let batch_limit = parent.provider.batching.as_ref().map_or(usize::MAX, |batching| batching.batch_limit());
        let mut pipeline = Pipeline::default();
        for (index, Child { title, spec, after }) in (first..).zip(children) {
            if after.is_some_and(|earlier| pipeline.holds(earlier)) {
                self.flush_pipeline(&mut pipeline, results);
            } else if pipeline.open.queue.len() >= batch_limit.div_ceil(2) {
                self.advance_pipeline(&mut pipeline, results);
            }
            let own_kind = parent.provider.children.as_ref().and_then(|children| children.child_kind(spec));
            let kind = own_kind.unwrap_or(self.model.index[parent.position].kind);
            let task = Task { spec, reads_alone: true, ..parent };
            let mut recorder = Recorder::new(self.model, parent.position, Some((kind, title)));
            recorder.status.provider_used = parent.provider.schema().providers.first().copied();
            if let Some(failures) = after.and_then(|earlier| results.failures.get(&earlier).copied()) {
                results.failures.insert(index, failures);
                recorder.hold_back(failures);
            }
            if recorder.status.held_back_by.is_some() || stop::requested() {
                recorder.status.skipped = true;
            } else {
                match self.plan(task, &mut recorder) {
                    Plan::Change(changes, step) if self.can_batch(task, &step) => {
                        if pipeline.open.queue.first().is_some_and(|first| !first.goes_with(task, &step)) {
                            self.flush_pipeline(&mut pipeline, results);
                        }
                        pipeline.open.queue.push(Queued { task, recorder, changes, step });
                        pipeline.open.indexes.push(index);
                        continue;
                    }
                    plan => self.carry_out(task, &mut recorder, plan),
                }
            }
            self.finish_child(results, index, task, recorder);
        }
        self.flush_pipeline(&mut pipeline, results);
    }

    fn flush_pipeline(&mut self, pipeline: &mut Pipeline, results: &mut Results) {
        self.advance_pipeline(pipeline, results);
        self.advance_pipeline(pipeline, results);
    }

    /// Makes the prepared changes, and prepares the open ones.
    fn advance_pipeline(&mut self, pipeline: &mut Pipeline, results: &mut Results) {
        let open = std::mem::take(&mut pipeline.open);
        let ChildBatch { queue, indexes } = std::mem::replace(&mut pipeline.prepared, open);
        let result = self.apply_together(&queue);
        // Those that must be tried alone may need the room on the disk.
        if result.is_none_or(|result| result.has_worked) {
            self.prepare_together(&mut pipeline.prepared.queue);
        }
        for (queued, index) in queue.into_iter().zip(indexes) {
            let (task, recorder) = self.settle(queued, result);
            self.finish_child(results, index, task, recorder);
        }
    }

    fn finish_child(&mut self, results: &mut Results, index: usize, task: Task, recorder: Recorder) {
        if !recorder.status.skipped {
            self.remember(task, &recorder);
        }
        self.observe_status(task.position, &recorder.status);
        results.events.add(recorder.refresh_events());
        self.forecast_turn(task.position, &recorder);
        if recorder.blocks_dependents() {
            results.failures.insert(index, self.failure_sets.one(&recorder.status.reference));
        }
        self.statuses.push(recorder.status);
    }
}

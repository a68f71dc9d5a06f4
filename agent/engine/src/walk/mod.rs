//! Walks the graph on one thread, always taking the ready node that is earliest in the catalog.

mod audit;
mod batch;
mod children;
mod collectors;
mod converge;
mod edits;
mod events;
mod forecasting;
mod gate;
mod journal;
mod observe;
mod partial;
mod parts;
mod pending_refreshes;
mod recorder;
mod refresh;
mod restraints;
mod secrets;
mod skipping;
mod states;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;
use jiff::Timestamp;
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use ragent_api::{AnyProvider, AnySpec, Host, Reader};
use ragent_base::log::{self, Level};
use ragent_base::stop;

use self::events::RefreshEvents;
pub use self::recorder::Recorder;
use crate::graph::Graph;
use crate::guard::guarded;
use crate::model::{Body, Model};
use crate::options::{Forecasting, Options};
use crate::outline::Draft;
use crate::persisted::Persisted;
use crate::report::{FailureSet, FailureSets, Progress, Report, Status};
use crate::watch::Selection;

/// A resource that is ready for its provider.
#[derive(Clone, Copy)]
struct Task<'a> {
    /// For a child, the position of its parent.
    position: usize,
    provider: &'a AnyProvider,
    spec: &'a AnySpec,
    /// Its spec was not known when the state of its scope was read.
    reads_alone: bool,
}

/// What sets a repair, and any run whose resources are to be watched, apart.
pub struct Scope<'run> {
    pub draft: &'run Draft,
    pub selection: Option<&'run Selection<'run>>,
    /// When the run first read the host.
    pub observes_since: Option<Timestamp>,
}

struct Walk<'run> {
    model: &'run Model<'run>,
    graph: &'run Graph,
    draft: &'run Draft,
    host: &'run Host,
    options: &'run Options,
    selection: Option<&'run Selection<'run>>,
    observer: Option<observe::Observer>,
    persisted: &'run mut Persisted,
    statuses: &'run mut Vec<Status>,
    failure_sets: &'run mut FailureSets,
    states: states::States,
    batch: batch::Batch<'run>,
    collectors: collectors::Collectors,
    edits: edits::Edits<'run>,
    followed: pending_refreshes::Followed,
    forecaster: Option<forecasting::Forecaster>,
    secret_finder: Option<aho_corasick::AhoCorasick>,
    ready: BinaryHeap<Reverse<(usize, NodeIndex)>>,
    /// By node: how many of its predecessors have not had their turn.
    waiting_for: Vec<u32>,
    /// By node: whether the walk has passed it.
    is_released: Vec<bool>,
    /// By node: the failed resources at it or upstream of it.
    failures: Vec<Option<FailureSet>>,
    /// By node: the events sent to it.
    inbox: Vec<RefreshEvents>,
}

pub fn walk(
    model: &Model,
    graph: &Graph,
    host: &Host,
    options: &Options,
    scope: Scope,
    persisted: &mut Persisted,
    report: &mut Report,
) {
    let Report { statuses, failure_sets, .. } = report;
    let count = graph.dag.node_count();
    let mut waiting_for = vec![0; count];
    for edge in graph.dag.raw_edges().iter() {
        waiting_for[edge.target().index()] += 1;
    }
    statuses.reserve(model.members.len());
    let mut walk = Walk {
        model,
        graph,
        draft: scope.draft,
        host,
        options,
        selection: scope.selection,
        observer: scope.observes_since.map(observe::Observer::new),
        persisted,
        statuses,
        failure_sets,
        states: states::States::new(model.members.len()),
        batch: batch::Batch::default(),
        collectors: collectors::Collectors::default(),
        edits: edits::Edits::default(),
        followed: pending_refreshes::Followed::default(),
        forecaster: matches!(options.forecasting, Forecasting::Make).then(Default::default),
        secret_finder: secrets::finder(model),
        ready: BinaryHeap::new(),
        waiting_for,
        is_released: vec![false; count],
        failures: vec![None; count],
        inbox: vec![RefreshEvents::default(); count],
    };
    for node in graph.dag.externals(Incoming) {
        walk.enqueue(node);
    }
    let positions = 0..model.members.len();
    Progress::start(positions.len(), positions.clone().filter(|at| !model.is_container(*at)).count());
    walk.carry_in_failures();
    walk.inherit_refreshes();
    if options.only_refreshes {
        walk.inbox[0] = RefreshEvents::of(1, false);
    }
    let expected = positions.filter(|at| walk.is_reachable(*at) && walk.excluded_by_tags(*at).is_none());
    for task in expected.filter_map(|at| walk.task(at)) {
        walk.hint_downloads(task);
    }
    walk.note_secrets();
    walk.run();
    if options.observes && !stop::requested() {
        report.baseline = walk.baseline();
        report.observations = walk.observations();
    }
    if let Some(forecasting::Forecaster { mut forecast, .. }) = walk.forecaster {
        forecast.sources = host.take_all_source_answers();
        report.forecast = Some(forecast);
    }
    Progress::end();
    if stop::requested() {
        log::warning!("The run was asked to stop, so the remaining resources were skipped");
    }
    report.transaction_completed = !stop::requested();
}

impl<'run> Walk<'run> {
    /// `None` for a container and for an invalid resource.
    fn task(&self, position: usize) -> Option<Task<'run>> {
        match &self.model.members[position].body {
            Body::Managed(provider, spec) => Some(Task { position, provider, spec, reads_alone: false }),
            Body::Container | Body::Invalid(_) | Body::Dormant => None,
        }
    }

    /// Makes a provider call that can only look at the host.
    fn ask<T>(&self, recorder: &Recorder, call: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        self.host.for_resource(&recorder.subject, || guarded(|| call(self.host.reader())))
    }

    /// It is only a hint, so a panic can wait for the resource's turn.
    fn hint_downloads(&self, task: Task) {
        let Some(downloads) = &task.provider.downloads else { return };
        let _ = guarded(|| {
            downloads.hint_downloads(task.spec, self.host.reader());
            Ok(())
        });
    }

    fn check_suitability(&self, task: Task, recorder: &mut Recorder) -> Result<()> {
        recorder.status.provider_used = self.ask(recorder, |host| task.provider.usable(task.spec, host))?;
        Ok(())
    }

    fn run(&mut self) {
        // Resources whose provider can't work yet, perhaps because a later resource installs its tools.
        let mut unusable = Vec::new();
        loop {
            let mut progressed = false;
            while let Some(Reverse((_, node))) = self.ready.pop() {
                if self.park_collector(node) {
                    continue;
                }
                if self.try_to_hold(node) || self.try_to_join_batch(node) || self.visit(node, true) {
                    self.release(node);
                    progressed = true;
                } else {
                    unusable.push(node);
                }
            }
            self.flush_batch();
            self.save_edits();
            if unusable.is_empty() && !self.unpark_a_collector() {
                return;
            }
            for node in std::mem::take(&mut unusable) {
                if progressed {
                    self.enqueue(node);
                } else {
                    self.visit(node, false);
                    self.release(node);
                }
            }
        }
    }

    /// A generated resource has the rank of the one that generated it.
    fn enqueue(&mut self, node: NodeIndex) {
        self.ready.push(Reverse((self.model.declaration_of(self.graph.dag[node].position), node)));
    }

    fn release(&mut self, node: NodeIndex) {
        self.is_released[node.index()] = true;
        self.wake_collectors(node);
        for next in self.graph.dag.neighbors(node) {
            self.waiting_for[next.index()] -= 1;
            if self.waiting_for[next.index()] == 0 {
                self.enqueue(next);
            }
        }
    }

    fn is_marker(&self, node: NodeIndex) -> bool {
        self.graph.is_marker(node, self.model)
    }

    /// Gives a node its turn. Returns false, with nothing done, if it `may_wait` and has to.
    fn visit(&mut self, node: NodeIndex, may_wait: bool) -> bool {
        self.inherit_failures(node);
        let model = self.model;
        let position = self.graph.dag[node].position;
        if self.is_marker(node) {
            self.pass_through(node);
            return true;
        }
        if self.is_left_out(position) {
            self.leave_out(position);
            return true;
        }
        let mut recorder = Recorder::new(model, position, None);
        match self.reason_to_skip(position, &recorder) {
            Ok(Some(reason)) => {
                recorder.log(Level::Debug, &reason);
                if !stop::requested() {
                    self.persisted.refreshes.waive(&recorder.subject.reference);
                }
                self.skip(node, &mut recorder);
            }
            _ if self.failures[node.index()].is_some() => {
                self.explain_skip(node, &mut recorder);
                self.skip(node, &mut recorder);
            }
            Err(problem) => recorder.fail(&problem),
            Ok(None) => return self.take_turn(node, recorder, may_wait),
        }
        self.finish(node, recorder);
        true
    }

    fn take_turn(&mut self, node: NodeIndex, mut recorder: Recorder, may_wait: bool) -> bool {
        let model = self.model;
        let position = node.index();
        if let Some(problem) = model.invalid_part(position) {
            recorder.fail(&problem);
            self.finish(node, recorder);
            return true;
        }
        let is_late = model.is_late(position);
        let admitted = model.spec_now(position);
        if is_late {
            // Its functions may have returned secrets.
            recorder = Recorder::new(model, position, None);
            model.mark_late_secrets(position, self.host.reader());
            self.persisted.secrets.add(&recorder.subject.reference, model.resource(position).params.sensitive_names());
        }
        match admitted.map(|(provider, spec)| Task { position, provider, spec, reads_alone: is_late }) {
            Err(problem) => recorder.fail(problem),
            Ok(task) => match self.check_suitability(task, &mut recorder) {
                Err(_) if may_wait => return false,
                Err(error) => recorder.fail(&format!("{error:#}")),
                Ok(()) => {
                    self.converge(task, recorder, may_wait);
                    return true;
                }
            },
        }
        self.finish(node, recorder);
        true
    }

    /// This is what holds back everything downstream of a failure, through containers and skipped resources alike.
    fn inherit_failures(&mut self, node: NodeIndex) {
        let predecessors = self.graph.dag.neighbors_directed(node, Incoming);
        self.add_failures(node, predecessors.filter_map(|before| self.failures[before.index()]).collect());
    }

    fn add_failures(&mut self, node: NodeIndex, mut failures: Vec<FailureSet>) {
        failures.extend(self.failures[node.index()]);
        self.failures[node.index()] = self.failure_sets.union(failures);
    }

    fn is_noop(&self, position: usize) -> bool {
        self.options.mode.is_noop_for(&self.model.index[position].params)
    }

    fn explain_skip(&mut self, node: NodeIndex, recorder: &mut Recorder) {
        let Some(failures) = self.failures[node.index()] else { return };
        for failed in self.failure_sets.take_new(failures) {
            recorder.log(Level::Notice, &format!("Dependency {failed} has failures: true"));
        }
        recorder.hold_back(failures);
    }

    fn skip(&mut self, node: NodeIndex, recorder: &mut Recorder) {
        recorder.status.skipped = true;
        self.drop_events(node);
        self.persisted.values.keep(&recorder.subject.reference);
    }

    fn finish(&mut self, node: NodeIndex, recorder: Recorder) {
        self.states.retire(node.index());
        self.observe_status(node.index(), &recorder.status);
        self.forecast_turn(self.graph.dag[node].position, &recorder);
        if recorder.blocks_dependents() {
            let failure = self.failure_sets.one(&recorder.status.reference);
            self.add_failures(node, vec![failure]);
        }
        self.statuses.push(recorder.status);
    }
}

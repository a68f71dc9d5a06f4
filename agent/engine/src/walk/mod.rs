//! Walks the graph on one thread, always taking the ready node that is earliest in the catalog.

mod audit;
mod batch;
mod children;
mod collectors;
mod converge;
mod debts;
mod edits;
mod parts;
mod record;
mod secrets;
mod signals;
mod states;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use jiff::Zoned;
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use ragent_api::log::Level;
use ragent_api::{AnyProvider, AnySpec, Host, log, stop};
pub use record::Record;
use signals::Signals;

use crate::graph::{Graph, Node};
use crate::guard::guarded;
use crate::memory::Memory;
use crate::model::{Body, Model};
use crate::report::{FailureSet, FailureSets};
use crate::types::Schedule;
use crate::{Options, Report, Status};

struct Walk<'run> {
    model: &'run Model<'run>,
    graph: &'run Graph,
    host: &'run Host,
    options: &'run Options,
    memory: &'run mut Memory,
    statuses: &'run mut Vec<Status>,
    failure_sets: &'run mut FailureSets,
    states: states::States,
    batch: batch::Batch<'run>,
    collectors: collectors::Collectors,
    edits: edits::Edits<'run>,
    followed: debts::Followed,
    secret_finder: Option<aho_corasick::AhoCorasick>,
    ready: BinaryHeap<Reverse<(usize, NodeIndex)>>,
    /// By node: how many of its predecessors have not had their turn.
    waiting_for: Vec<u32>,
    /// By node: whether the walk has passed it.
    is_released: Vec<bool>,
    /// By node: the failed resources at it or upstream of it.
    failures: Vec<Option<FailureSet>>,
    /// By node: the events sent to it.
    inbox: Vec<Signals>,
}

/// Returns whether every resource had its turn, as against the run being stopped.
pub fn walk(
    model: &Model,
    graph: &Graph,
    host: &Host,
    options: &Options,
    memory: &mut Memory,
    report: &mut Report,
) -> bool {
    let Report { statuses, failure_sets, .. } = report;
    let count = graph.dag.node_count();
    let mut waiting_for = vec![0; count];
    graph.dag.raw_edges().iter().for_each(|edge| waiting_for[edge.target().index()] += 1);
    statuses.reserve(model.members.len());
    let mut walk = Walk {
        model,
        graph,
        host,
        options,
        memory,
        statuses,
        failure_sets,
        states: states::States::new(model.members.len()),
        batch: batch::Batch::default(),
        collectors: collectors::Collectors::default(),
        edits: edits::Edits::default(),
        followed: debts::Followed::default(),
        secret_finder: secrets::finder(model),
        ready: BinaryHeap::new(),
        waiting_for,
        is_released: vec![false; count],
        failures: vec![None; count],
        inbox: vec![Signals::default(); count],
    };
    graph.dag.externals(Incoming).for_each(|node| walk.enqueue(node));
    walk.inherit_debts();
    walk.announce_needs();
    walk.note_secrets();
    walk.run();
    if stop::requested() {
        log::warning("The run was asked to stop, so the remaining resources were skipped");
    }
    !stop::requested()
}

impl<'run> Walk<'run> {
    fn announce_needs(&self) {
        for (position, member) in self.model.members.iter().enumerate() {
            if let Body::Managed(provider, spec) = &member.body
                && self.excluded_by_tags(position).is_none()
            {
                self.foresee(provider, spec);
            }
        }
    }

    /// It is only a hint, so a panic can wait for the resource's turn.
    fn foresee(&self, provider: &AnyProvider, spec: &AnySpec) {
        let _ = guarded(|| {
            provider.foresee(spec, self.host.reader());
            Ok(())
        });
    }

    fn run(&mut self) {
        // Resources whose provider can't work yet, perhaps because a later resource installs its tools.
        let mut unusable = Vec::new();
        loop {
            let mut progressed = false;
            while let Some(Reverse((_, node))) = self.ready.pop() {
                if self.park_collector(node) {
                    continue;
                } else if self.try_to_hold(node) || self.try_to_join_batch(node) || self.visit(node, true) {
                    self.release(node);
                    progressed = true;
                } else {
                    unusable.push(node);
                }
            }
            self.flush_batch();
            self.save_edits();
            if unusable.is_empty() && !self.hurry_a_collector() {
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

    /// Whether the node only marks where a container or generator starts or ends.
    fn is_marker(&self, node: NodeIndex) -> bool {
        let Node { position, is_end } = self.graph.dag[node];
        is_end || self.model.is_container(position)
    }

    /// Gives a node its turn. Returns false, with nothing done, if it `may_wait` and has to.
    fn visit(&mut self, node: NodeIndex, may_wait: bool) -> bool {
        self.inherit_failures(node);
        let (model, position) = (self.model, self.graph.dag[node].position);
        if self.is_marker(node) {
            self.pass_through(node);
            return true;
        }
        let mut record = Record::new(model, position, None);
        match self.reason_to_skip(position, &record) {
            Ok(Some(reason)) => {
                record.log(Level::Debug, &reason);
                if !stop::requested() {
                    self.memory.owed.waive(&record.subject.reference);
                }
                self.skip(node, &mut record);
            }
            _ if self.failures[node.index()].is_some() => {
                self.explain_skip(node, &mut record);
                self.skip(node, &mut record);
            }
            Err(problem) => record.fail(&problem),
            Ok(None) => return self.take_turn(node, record, may_wait),
        }
        self.finish(node, record);
        true
    }

    fn take_turn(&mut self, node: NodeIndex, mut record: Record, may_wait: bool) -> bool {
        let (model, position) = (self.model, node.index());
        if let Some(problem) = model.invalid_part(position) {
            record.fail(&problem);
            self.finish(node, record);
            return true;
        }
        let is_late = model.is_late(position);
        let admitted = model.spec_now(position);
        if is_late {
            // Its functions may have returned secrets.
            record = Record::new(model, position, None);
            model.mark_late_secrets(position, self.host.reader());
            self.memory.secrets.add(&record.subject.reference, model.resource(position).params.sensitive_names());
        }
        self.host.attend_to(Rc::clone(&record.subject));
        match admitted {
            Err(problem) => record.fail(problem),
            Ok((provider, spec)) => match guarded(|| provider.usable(spec, self.host.reader())) {
                Err(_) if may_wait => return false,
                Err(error) => record.fail(&format!("{error:#}")),
                Ok(name) => {
                    record.status.provider_used = name;
                    self.converge(converge::Task { position, provider, spec, reads_alone: is_late }, record, may_wait);
                    return true;
                }
            },
        }
        self.finish(node, record);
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

    /// An error is a reason to fail instead.
    fn reason_to_skip(&self, position: usize, record: &Record) -> Result<Option<String>, String> {
        if stop::requested() {
            return Ok(Some("Transaction canceled, skipping".into()));
        } else if let Some(reason) = self.excluded_by_tags(position) {
            return Ok(Some(reason));
        } else if let Some(unmet) = &self.model.members[position].unmet {
            return Err(unmet.clone());
        }
        let name = self.model.index[position].params.text("schedule").unwrap_or_default();
        let Some(name) = name.filter(|_| !self.options.ignore_schedules) else { return Ok(None) };
        let schedule = match self.model.index.find("Schedule", &name).map(|at| self.model.spec_now(at)) {
            Some(Ok((_, spec))) => spec.downcast_ref::<Schedule>(),
            Some(_) => return Err(format!("Its schedule {name} is not valid")),
            None => None,
        };
        let schedule = schedule.ok_or_else(|| format!("Could not find schedule {name}"))?;
        let is_due = schedule.matches(self.memory.state.last_checked(&record.subject.reference), &Zoned::now());
        Ok((!is_due).then(|| "Not scheduled".into()))
    }

    fn excluded_by_tags(&self, position: usize) -> Option<String> {
        let (own, Options { tags, skip_tags, .. }) = (&self.model.index[position].tags, self.options);
        let has_any = |wanted: &[String]| wanted.iter().any(|tag| own.contains(&tag.to_lowercase().as_str()));
        if has_any(skip_tags) {
            return Some(format!("Skipping with skip tags {}", skip_tags.join(", ")));
        }
        (!tags.is_empty() && !has_any(tags)).then(|| format!("Not tagged with {}", tags.join(", ")))
    }

    fn is_noop(&self, position: usize) -> bool {
        match self.model.index[position].params.flag("noop").unwrap_or_default() {
            Some(false) => self.options.noop && !self.options.resources_may_opt_out_of_noop,
            Some(true) => true,
            None => self.options.noop,
        }
    }

    fn explain_skip(&mut self, node: NodeIndex, record: &mut Record) {
        let Some(failures) = self.failures[node.index()] else { return };
        for failed in self.failure_sets.take_new(failures) {
            record.log(Level::Notice, &format!("Dependency {failed} has failures: true"));
        }
        record.hold_back(failures);
    }

    fn skip(&mut self, node: NodeIndex, record: &mut Record) {
        record.status.skipped = true;
        self.drop_signals(node);
        self.memory.values.keep(&record.subject.reference);
    }

    fn finish(&mut self, node: NodeIndex, record: Record) {
        self.states.retire(node.index());
        if record.status.failed() {
            let failure = self.failure_sets.one(&record.status.reference);
            self.add_failures(node, vec![failure]);
        }
        self.statuses.push(record.status);
    }
}

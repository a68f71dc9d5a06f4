//! Events on their way to the resources that they refresh.

use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use ragent_api::log::{self, Level};

use super::Walk;
use crate::graph::Node;

#[derive(Clone, Copy, Default)]
pub struct Signals {
    pub real: u32,
    /// Events of changes that noop held back.
    pub noop: u32,
}

impl Signals {
    pub fn of(count: usize, noop: bool) -> Self {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        if noop { Self { real: 0, noop: count } } else { Self { real: count, noop: 0 } }
    }

    pub fn is_empty(self) -> bool {
        self.real == 0 && self.noop == 0
    }

    pub fn add(&mut self, other: Self) {
        *self = Self { real: self.real.saturating_add(other.real), noop: self.noop.saturating_add(other.noop) };
    }

    /// What a container makes of all the events inside it.
    pub fn as_one(self) -> Self {
        Self::of(usize::from(!self.is_empty()), self.real == 0)
    }

    /// `'refresh' from 2 events`
    pub fn describe(self) -> String {
        let count = self.real.saturating_add(self.noop);
        format!("'refresh' from {count} event{}", if count == 1 { "" } else { "s" })
    }
}

impl Walk<'_> {
    /// Sends events along the node's refreshing edges, to whatever can use them.
    pub(super) fn send(&mut self, from: NodeIndex, signals: Signals) {
        if signals.is_empty() {
            return;
        }
        let mut targets: Vec<_> =
            self.graph.dag.edges(from).filter(|edge| edge.weight().refreshes).map(|edge| edge.target()).collect();
        // petgraph lists the newest edge first.
        targets.reverse();
        for target in targets {
            let Node { position, is_end } = self.graph.dag[target];
            if !self.can_refresh(position) && !self.is_marker(target) {
                continue;
            }
            self.inbox[target.index()].add(signals);
            if !is_end && log::enabled(Level::Info) {
                let message = format!("Scheduling refresh of {}", self.model.index[position]);
                self.model.subject(self.graph.dag[from].position).log(Level::Info, None, &message);
            }
        }
    }

    pub(super) fn drop_signals(&mut self, node: NodeIndex) {
        if !std::mem::take(&mut self.inbox[node.index()]).is_empty() {
            let subject = self.model.subject(self.graph.dag[node].position);
            subject.log(Level::Info, None, &format!("Unscheduling all events on {}", subject.reference));
        }
    }

    /// The turn of a node that marks a start or an end.
    pub(super) fn pass_through(&mut self, node: NodeIndex) {
        let Node { position, is_end } = self.graph.dag[node];
        if let Some(unmet) = self.model.members[position].unmet.as_ref().filter(|_| !is_end) {
            let mut record = super::Record::new(self.model, position, None);
            record.fail(unmet);
            self.finish(node, record);
        }
        let signals = self.inbox[node.index()];
        if signals.is_empty() {
            return;
        } else if self.failures[node.index()].is_some() || self.excluded_by_tags(position).is_some() {
            return self.drop_signals(node);
        } else if !self.model.is_container(position) {
            return self.send(node, signals.as_one());
        }
        let held_back = signals.real == 0 || self.options.noop;
        if held_back {
            self.model.subject(position).log(
                Level::Notice,
                None,
                &format!("Would have triggered {}", signals.describe()),
            );
        }
        self.send(node, Signals::of(1, held_back));
    }
}

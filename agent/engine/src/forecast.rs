//! What a noop run would change, in a form that a later run can be held to.

use std::collections::{BTreeMap, HashSet};

use ragent_api::Change;
use ragent_base::checksum::Algorithm;
use ragent_undo::SourceAnswer;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Forecast {
    /// By reference.
    steps: BTreeMap<String, ForecastStep>,
    /// The resources in sync now that the steps before them may put out of sync.
    pub uncertain_count: usize,
    /// Those, and the steps that noop can't foresee.
    #[serde(skip)]
    pub(crate) uncertain: HashSet<String>,
    #[serde(skip)]
    pub sources: Vec<SourceAnswer>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ForecastStep {
    pub(crate) turn: usize,
    /// Of its changes with their secrets. `None` if it has none.
    pub(crate) digest: Option<String>,
    pub refreshes: bool,
    /// It failed under noop, or was held back by something that did.
    pub fails: bool,
    /// Redacted, as the diffs are.
    pub messages: Vec<String>,
    pub diffs: Vec<String>,
    /// Why the real run may do something else.
    pub unforeseeable: Option<String>,
}

impl ForecastStep {
    fn is_like(&self, other: &Self) -> bool {
        self.digest == other.digest && self.refreshes == other.refreshes && self.fails == other.fails
    }

    fn summary(&self) -> String {
        self.messages.join("; ")
    }
}

pub(crate) fn digest_of(changes: &[Change]) -> String {
    let mut hasher = Algorithm::Sha256.hasher();
    for Change { property, previous, desired, shown, message, .. } in changes {
        let parts = serde_json::json!([property, previous.to_string(), desired.to_string(), shown, message]);
        hasher.update(parts.to_string().as_bytes());
    }
    hasher.finish().value
}

impl Forecast {
    pub(crate) fn add(&mut self, reference: &str, step: ForecastStep) {
        self.steps.insert(reference.to_owned(), step);
    }

    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn foresees(&self, reference: &str, changes: &[Change]) -> bool {
        self.steps.get(reference).is_some_and(|step| step.digest.as_ref() == Some(&digest_of(changes)))
    }

    /// In the order of the run.
    pub fn steps(&self) -> Vec<(&str, &ForecastStep)> {
        let mut steps: Vec<_> = self.steps.iter().map(|(reference, step)| (reference.as_str(), step)).collect();
        steps.sort_by_key(|(_, step)| step.turn);
        steps
    }

    /// A line for each resource that `now` has otherwise.
    pub fn differences(&self, now: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for (reference, step) in now.steps() {
            match self.steps.get(reference) {
                Some(planned) if planned.is_like(step) => {}
                Some(_) => lines.push(format!("{reference} would change in another way now: {}", step.summary())),
                None => lines.push(format!("{reference} is not in the plan: {}", step.summary())),
            }
        }
        for (reference, _) in self.steps().into_iter().filter(|(reference, _)| !now.steps.contains_key(*reference)) {
            lines.push(format!("{reference} is in the plan, but would no longer change"));
        }
        lines
    }
}

//! What forbids a change that a provider has planned: a hold after an undo, or a plan that does not have it.

use anyhow::{Error, Result, bail};
use ragent_api::Change;
use ragent_base::log::Level;

use super::{Recorder, Walk};
use crate::options::Forecasting;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    /// The resource is skipped, with all that depends on it.
    #[error("{0}")]
    Skip(String),
    #[error("{0}")]
    Fail(String),
}

impl Walk<'_> {
    pub(super) fn ensure_allowed(&self, position: usize, recorder: &Recorder, changes: &[Change]) -> Result<()> {
        let reference = &recorder.subject.reference;
        if let Some(hold) = self.options.holds.iter().find(|hold| hold.resources.contains(reference)) {
            let reason = hold.reason.clone();
            bail!(if hold.fails { Refusal::Fail(reason) } else { Refusal::Skip(reason) });
        }
        let Forecasting::Follow(plan) = &self.options.forecasting else { return Ok(()) };
        if self.is_noop(position) || plan.foresees(reference, changes) {
            return Ok(());
        }
        if !plan.uncertain.contains(&self.model.index[position].to_string()) {
            bail!(Refusal::Fail("Not changed: it would now change in another way than the plan shows".to_owned()));
        }
        recorder.log(Level::Notice, "This differs from the plan, which could not foresee it");
        Ok(())
    }
}

impl Recorder {
    pub(super) fn note_planning_error(&mut self, error: &Error) {
        match error.downcast_ref() {
            Some(Refusal::Skip(reason)) => {
                self.log(Level::Warning, reason);
                self.status.skipped = true;
                self.is_on_hold = true;
            }
            Some(Refusal::Fail(reason)) => self.fail(reason),
            None => self.fail_to_evaluate(error),
        }
    }
}

//! The one gate through which every change passes. Nothing else in the engine lends a provider a [`Writer`].

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use ragent_api::{Change, StepNotes, Writer};
use ragent_base::log::Subject;

use super::{Recorder, Task, Walk};
use crate::guard::guarded;

/// One resource's part in what a writer is lent for.
#[derive(Clone, Copy)]
pub struct Intent<'a> {
    pub position: usize,
    pub reference: &'a str,
    pub changes: &'a [Change],
}

impl<'a> Intent<'a> {
    pub(super) fn new(task: Task, recorder: &'a Recorder, changes: &'a [Change]) -> Self {
        Self { position: task.position, reference: &recorder.subject.reference, changes }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Change,
    Refresh,
    /// What nobody can see yet, such as staged files or a dry run.
    Preparation,
    /// An edit to a shared file that stays in memory. Saving it is a change of its own.
    UnsavedEdit,
}

pub struct Attempt {
    pub result: Result<()>,
    pub notes: StepNotes,
    pub time: Duration,
}

impl Walk<'_> {
    pub(super) fn pass_gate(
        &mut self,
        purpose: Purpose,
        intents: &[Intent],
        subject: &Rc<Subject>,
        work: impl FnOnce(&mut Writer) -> Result<()>,
    ) -> Attempt {
        if intents.iter().any(|intent| self.is_noop(intent.position)) {
            let result = Err(anyhow!("A change was to be made under noop; this is a bug in ragent"));
            return Attempt { result, notes: StepNotes::default(), time: Duration::ZERO };
        }
        if purpose == Purpose::Change {
            self.expect_refreshes(intents);
        }
        self.begin_step(purpose, intents);
        let started = Instant::now();
        let mut writer = match purpose {
            Purpose::Change | Purpose::Refresh | Purpose::Preparation => self.host.writer(),
            Purpose::UnsavedEdit => self.host.deferring_writer(),
        };
        let result = self.host.for_resource(subject, || guarded(|| work(&mut writer)));
        Attempt { result, notes: writer.into_notes(), time: started.elapsed() }
    }
}

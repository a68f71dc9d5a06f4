//! The resource that the walk is on, for another thread to look at now and then. Noting it makes no system call.

use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// Empty until the first resource has its turn.
    pub resource: String,
    /// How many resources have begun their turn. A directory's files don't count.
    pub begun: usize,
    pub total: usize,
    pub is_over: bool,
}

struct Tracker {
    progress: Progress,
    /// By position, since a resource may have several turns.
    has_begun: Vec<bool>,
}

static TRACKER: Mutex<Option<Tracker>> = Mutex::new(None);

fn tracker() -> MutexGuard<'static, Option<Tracker>> {
    TRACKER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Progress {
    /// `None` before the walk.
    pub fn now() -> Option<Self> {
        tracker().as_ref().map(|tracker| tracker.progress.clone())
    }

    pub(crate) fn start(positions: usize, total: usize) {
        let progress = Progress { resource: String::new(), begun: 0, total, is_over: false };
        *tracker() = Some(Tracker { progress, has_begun: vec![false; positions] });
    }

    pub(crate) fn enter(position: usize, reference: &str) {
        let mut tracker = tracker();
        let Some(Tracker { progress, has_begun }) = tracker.as_mut() else { return };
        reference.clone_into(&mut progress.resource);
        if has_begun.get(position) == Some(&false) {
            has_begun[position] = true;
            progress.begun = progress.total.min(progress.begun + 1);
        }
    }

    pub(crate) fn end() {
        for tracker in tracker().iter_mut() {
            tracker.progress.is_over = true;
        }
    }
}

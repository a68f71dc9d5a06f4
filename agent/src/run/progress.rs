//! A thread that shows what a run is on: to `status`, and on a terminal. A short run ends before it does anything.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ragent_engine::Progress;

use crate::clock::now;
use crate::logging;
use crate::state::live::{LiveStatus, RunStatus};

const STATUS_PERIOD: Duration = Duration::from_secs(1);
const TERMINAL_PERIOD: Duration = Duration::from_millis(200);
/// In seconds.
const SHORTEST_WAIT_SHOWN: i64 = 2;

pub(super) struct ProgressReporter {
    stop: Sender<()>,
    /// Without the thread, the run is only harder to follow.
    thread: Option<JoinHandle<()>>,
}

impl ProgressReporter {
    pub fn start(live: LiveStatus, command: &'static str, noop: bool) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || report_until(&stopped, &live, command, noop));
        ProgressReporter { stop, thread: thread.ok() }
    }
}

impl Drop for ProgressReporter {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn report_until(stopped: &Receiver<()>, live: &LiveStatus, command: &str, noop: bool) {
    let period = if logging::shows_progress() { TERMINAL_PERIOD } else { STATUS_PERIOD };
    let time = Some(now());
    let stage = Some("preparing".to_owned());
    let mut status =
        RunStatus { pid: std::process::id(), time, noop: Some(noop), since: time, stage, ..RunStatus::default() };
    let mut published = None;
    let mut published_at = Instant::now();
    while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
        if let Some(progress) = Progress::now() {
            update(&mut status, progress);
        }
        logging::show_progress(&terminal_line(&status));
        if published.as_ref() != Some(&status) && published_at.elapsed() >= STATUS_PERIOD {
            live.publish_run(command, &status);
            published = Some(status.clone());
            published_at = Instant::now();
        }
    }
    logging::show_progress("");
    live.withdraw_run(command);
}

fn update(status: &mut RunStatus, progress: Progress) {
    let stage = Some(if progress.is_over { "reporting" } else { "applying" }.to_owned());
    let resource = if progress.is_over { None } else { Some(progress.resource) };
    if status.resource != resource || status.stage != stage {
        status.since = Some(now());
    }
    status.stage = stage;
    status.resource = resource;
    status.begun = Some(progress.begun);
    status.total = Some(progress.total);
}

fn terminal_line(status: &RunStatus) -> String {
    let seconds = status.since.map_or(0, |since| now() - since);
    let waited = if seconds >= SHORTEST_WAIT_SHOWN { format!(" {seconds} s") } else { String::new() };
    match (&status.resource, status.begun, status.total) {
        (Some(resource), Some(begun), Some(total)) => format!("[{begun}/{total}{waited}] {resource}"),
        _ => format!("[{}{waited}]", status.stage.as_deref().unwrap_or_default()),
    }
}

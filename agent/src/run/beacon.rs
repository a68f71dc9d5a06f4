//! A thread that shows what a run is on: to `status`, and on a terminal. A short run ends before it does anything.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ragent_config::Config;
use ragent_engine::Progress;

use crate::history::live::Running;
use crate::logging;
use crate::wording::now;

const FOR_STATUS: Duration = Duration::from_secs(1);
const FOR_TERMINAL: Duration = Duration::from_millis(200);

pub(super) struct Beacon(Option<(Sender<()>, JoinHandle<()>)>);

impl Beacon {
    /// Without the thread, the run is only harder to follow.
    pub fn start(config: &Arc<Config>, command: &'static str) -> Self {
        let (alive, ended) = mpsc::channel();
        let config = Arc::clone(config);
        let shine = move || {
            let period = if logging::shows_progress() { FOR_TERMINAL } else { FOR_STATUS };
            let pid = std::process::id();
            let time = Some(now());
            let noop = Some(config.noop);
            let mut note =
                Running { pid, time, noop, since: time, stage: Some("preparing".into()), ..Running::default() };
            let mut published = None;
            let mut published_at = Instant::now();
            while ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                note = advanced(note, Progress::now());
                logging::show_progress(&line(&note));
                if published.as_ref() != Some(&note) && published_at.elapsed() >= FOR_STATUS {
                    note.publish(&config, command);
                    published = Some(note.clone());
                    published_at = Instant::now();
                }
            }
            logging::show_progress("");
            Running::withdraw(&config, command);
        };
        Beacon(std::thread::Builder::new().spawn(shine).ok().map(|thread| (alive, thread)))
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            let _ = thread.join();
        }
    }
}

fn advanced(last: Running, progress: Option<Progress>) -> Running {
    let Some(Progress { resource, begun, total, is_over }) = progress else { return last };
    let (stage, resource) = if is_over { ("reporting", None) } else { ("applying", Some(resource)) };
    let has_moved = last.resource != resource || last.stage.as_deref() != Some(stage);
    let since = if has_moved { Some(now()) } else { last.since };
    Running { stage: Some(stage.into()), resource, since, begun: Some(begun), total: Some(total), ..last }
}

fn line(note: &Running) -> String {
    let waited = note.since.map(|since| now() - since).filter(|waited| *waited >= 2);
    let waited = waited.map(|seconds| format!(" {seconds} s")).unwrap_or_default();
    match (&note.resource, note.begun.zip(note.total)) {
        (Some(resource), Some((begun, total))) => format!("[{begun}/{total}{waited}] {resource}"),
        (None, Some(_)) => format!("[reporting{waited}]"),
        _ => format!("[preparing{waited}]"),
    }
}

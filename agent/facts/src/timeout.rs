//! Runs jobs that may block for ever, such as statvfs on a dead NFS mount.
//!
//! A thread that is stuck in the kernel can't be stopped, only left behind. One worker does all
//! the jobs while they are quick, and another joins whenever none has finished for a moment.

use std::collections::VecDeque;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// With no job finished for this long, another worker is started.
const STALL_TIME: Duration = Duration::from_millis(10);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum JobError {
    #[error("no answer within {} s", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error("internal error")]
    Panicked,
}

type Queue<J> = Arc<Mutex<VecDeque<(usize, J)>>>;

/// The jobs' results, in order. Returns within `timeout`.
pub(crate) fn run_all<T, J>(jobs: impl IntoIterator<Item = J>, timeout: Duration) -> Vec<Result<T, JobError>>
where
    T: Send + 'static,
    J: FnOnce() -> T + Send + 'static,
{
    let started = Instant::now();
    let jobs: VecDeque<_> = jobs.into_iter().enumerate().collect();
    let mut results: Vec<_> = jobs.iter().map(|_| Err(JobError::TimedOut(timeout))).collect();
    let mut pending = jobs.len();
    let queue = Arc::new(Mutex::new(jobs));
    let (sender, receiver) = mpsc::channel();
    let mut stalled = true;
    while pending > 0 && started.elapsed() < timeout {
        let left = timeout.saturating_sub(started.elapsed());
        let has_queued_jobs = !lock(&queue).is_empty();
        if stalled && has_queued_jobs {
            let queue = Arc::clone(&queue);
            let sender = sender.clone();
            // A thread that can't be had now is asked for again after the next pause.
            let _ = thread::Builder::new().name("facts".into()).spawn(move || work(&queue, &sender));
        }
        let wait = if has_queued_jobs { left.min(STALL_TIME) } else { left };
        let answer = receiver.recv_timeout(wait);
        stalled = answer.is_err();
        if let Ok((index, result)) = answer {
            results[index] = result;
            pending -= 1;
        }
    }
    lock(&queue).clear();
    for (index, result) in receiver.try_iter() {
        results[index] = result;
    }
    results
}

pub(crate) fn run_one<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
    timeout: Duration,
) -> Result<T, JobError> {
    run_all([job], timeout).remove(0)
}

fn work<T, J: FnOnce() -> T>(queue: &Queue<J>, sender: &Sender<(usize, Result<T, JobError>)>) {
    loop {
        let Some((index, job)) = lock(queue).pop_front() else { return };
        let result = catch_unwind(AssertUnwindSafe(job)).map_err(|_| JobError::Panicked);
        if sender.send((index, result)).is_err() {
            return;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_hangs_or_panics_costs_only_its_own_result() {
        let timeout = Duration::from_secs(3);
        let jobs = (0..5).map(|number| {
            move || match number {
                0 | 1 => loop {
                    thread::park();
                },
                3 => panic!("on purpose"),
                _ => number,
            }
        });
        let hung = || Err(JobError::TimedOut(timeout));
        assert_eq!(run_all(jobs, timeout), [hung(), hung(), Ok(2), Err(JobError::Panicked), Ok(4)]);
    }
}

//! The request to end a run after the resource at hand.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// Safe to call from a signal handler.
pub fn request() {
    REQUESTED.store(true, Ordering::Relaxed);
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

/// Sleeps until the time is over or a stop is requested. Returns whether the run may go on.
pub fn sleep(time: Duration) -> bool {
    const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
    let started = Instant::now();
    while !requested() && started.elapsed() < time {
        std::thread::sleep(time.saturating_sub(started.elapsed()).min(BETWEEN_LOOKS));
    }
    !requested()
}

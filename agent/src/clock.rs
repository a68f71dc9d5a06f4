//! Times in whole seconds.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// How far a correction of the clock may have put a recent time in the future.
const CLOCK_CORRECTION: i64 = 300;

/// Since the epoch.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// The seconds since then. `None` if it is dated in the future, and so may be of any age.
pub fn age(time: i64) -> Option<i64> {
    let age = now().saturating_sub(time);
    (age >= -CLOCK_CORRECTION).then_some(age.max(0))
}

/// The monotonic clock, which all processes share and no one can set.
pub fn monotonic() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default()
}

//! Tells systemd how the daemon is doing. Without `NOTIFY_SOCKET` it does nothing.

use std::time::{Duration, Instant};

use ragent_api::log;
use sd_notify::NotifyState;

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(false, states) {
        log::debug(format_args!("Could not notify systemd: {error}"));
    }
}

pub fn ready() {
    notify(&[NotifyState::Ready, NotifyState::MainPid(std::process::id())]);
}

pub fn status(text: &str) {
    notify(&[NotifyState::Status(&text.replace('\n', " "))]);
}

pub fn reloading() {
    notify(&Vec::from_iter(
        [Some(NotifyState::Reloading), NotifyState::monotonic_usec_now().ok()].into_iter().flatten(),
    ));
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

pub struct Heartbeat {
    period: Duration,
    pub due: Instant,
}

impl Heartbeat {
    /// `None` unless systemd watches this process.
    pub fn new() -> Option<Self> {
        let is_for_us = std::env::var("WATCHDOG_PID").map_or(true, |pid| pid == std::process::id().to_string());
        let limit = std::env::var("WATCHDOG_USEC").ok()?.parse::<u64>().ok().filter(|&limit| is_for_us && limit > 0)?;
        Some(Heartbeat { period: Duration::from_micros(limit / 2), due: Instant::now() })
    }

    pub fn beat_if_due(&mut self) {
        if Instant::now() >= self.due {
            notify(&[NotifyState::Watchdog]);
            self.due = Instant::now() + self.period;
        }
    }
}

//! Signals as events that a loop can wait for.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

/// The signals that Puppet's agent answers.
pub const HANDLED_SIGNALS: [Signal; 5] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2];

pub struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    /// Catches these signals, including any that were blocked across a restart.
    pub fn catch(signals: &[Signal]) -> Result<Self> {
        let (read, write) = UnixStream::pair()?;
        let delivery = SignalDelivery::with_pipe(read, write, SignalOnly, signals.iter().map(|&signal| signal as i32));
        let delivery = delivery.context("Could not catch signals")?;
        SigSet::empty().thread_set_mask()?;
        Ok(Signals(delivery))
    }

    /// Sleeps until a signal comes, one of `others` is ready, or the deadline passes. It may return early.
    pub fn wait(&mut self, deadline: Option<Instant>, others: &[PollFd]) -> Vec<Signal> {
        let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
            let milliseconds = deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
            PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)
        });
        let mut sources = vec![PollFd::new(self.0.get_read().as_fd(), PollFlags::POLLIN)];
        sources.extend_from_slice(others);
        // An interrupted wait is only an early return.
        let _ = poll(&mut sources, timeout);
        self.0.pending().filter_map(|number| Signal::try_from(number).ok()).collect()
    }
}

/// `TERM` for SIGTERM, as in Puppet's messages.
pub fn short_name(signal: Signal) -> &'static str {
    signal.as_str().trim_start_matches("SIG")
}

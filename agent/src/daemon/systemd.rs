//! Tells systemd how the daemon is doing. Without `NOTIFY_SOCKET` it does nothing.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use ragent_base::log;
use sd_notify::NotifyState;

/// A manager that stops reading must not stop the daemon.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// sd-notify's own sender has no timeout, and takes the `@` of an abstract socket for part of a path.
fn send(states: &[NotifyState]) -> io::Result<()> {
    let Some(name) = std::env::var_os("NOTIFY_SOCKET") else { return Ok(()) };
    let address = match name.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(&name)?,
    };
    let message: String = states.iter().map(|state| format!("{state}\n")).collect();
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
    socket.send_to_addr(message.as_bytes(), &address).map(drop)
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = send(states) {
        log::debug!("Could not notify systemd: {error}");
    }
}

pub fn ready() {
    notify(&[NotifyState::Ready, NotifyState::MainPid(std::process::id())]);
}

pub fn status(text: &str) {
    notify(&[NotifyState::Status(&text.replace('\n', " "))]);
}

pub fn reloading() {
    let mut states = vec![NotifyState::Reloading];
    states.extend(NotifyState::monotonic_usec_now());
    notify(&states);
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

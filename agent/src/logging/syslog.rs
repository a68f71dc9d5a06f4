//! Syslog's datagram socket.

use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ragent_base::log::{Entry, Level};

use super::{Destination, IDENTIFIER, WRITE_TIMEOUT, source_prefix};
use crate::display::printable_message;

pub const SOCKET: &str = "/dev/log";

/// A longer line goes in parts that each fit a datagram.
const MAX_MESSAGE_LENGTH: usize = 64 << 10;
const FACILITIES: &str = "kern user mail daemon auth syslog lpr news uucp cron authpriv ftp - - - - \
    local0 local1 local2 local3 local4 local5 local6 local7";

pub struct Syslog {
    socket: UnixDatagram,
    path: PathBuf,
    facility: usize,
}

pub fn facility_number(name: &str) -> Result<usize> {
    let position = FACILITIES.split_whitespace().position(|known| known.eq_ignore_ascii_case(name));
    position.with_context(|| format!("Invalid syslog facility {name}"))
}

pub fn severity(level: Level) -> usize {
    match level {
        Level::Emerg => 0,
        Level::Alert => 1,
        Level::Crit => 2,
        Level::Err => 3,
        Level::Warning => 4,
        Level::Notice => 5,
        Level::Info => 6,
        Level::Debug => 7,
    }
}

impl Syslog {
    /// The socket need not exist yet: each message is addressed anew, so a restart of the receiver loses little.
    pub fn open(path: &Path, facility: usize) -> Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        Ok(Syslog { socket, path: path.to_owned(), facility })
    }

    /// A receiver that has stalled is waited for once, and then no more until it takes a message again.
    fn send(&self, datagram: &[u8]) {
        let has_stalled = self.socket.send_to(datagram, &self.path).is_err();
        let _ = self.socket.set_nonblocking(has_stalled);
    }
}

fn parts(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let (part, rest) = text.split_at(text.floor_char_boundary(MAX_MESSAGE_LENGTH));
        parts.push(part);
        text = rest;
    }
    parts
}

impl Destination for Syslog {
    fn write(&mut self, entry: &Entry) {
        let time = jiff::Zoned::now().strftime("%b %e %H:%M:%S");
        let pid = std::process::id();
        let priority = self.facility * 8 + severity(entry.level);
        let source = source_prefix(entry);
        // Here a line that starts with a bracket would seem to be about a resource.
        for line in printable_message(&entry.message).replace("\n(", "\n  (").lines().flat_map(parts) {
            self.send(format!("<{priority}>{time} {IDENTIFIER}[{pid}]: {source}{line}").as_bytes());
        }
    }
}

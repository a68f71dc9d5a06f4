//! Syslog and the journal, each a datagram socket.

use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ragent_api::log::Level;

use super::{Destination, RUN_ID, Record};

pub const SYSLOG_SOCKET: &str = "/dev/log";
pub const JOURNALD_SOCKET: &str = "/run/systemd/journal/socket";

/// Puppet's, so that a site's filters keep working.
const IDENTIFIER: &str = "puppet-agent";
/// A longer message, such as a diff, goes in parts that each fit a datagram.
const LONGEST_MESSAGE: usize = 64 << 10;
const FACILITIES: &str = "kern user mail daemon auth syslog lpr news uucp cron authpriv ftp - - - - \
    local0 local1 local2 local3 local4 local5 local6 local7";

pub enum Protocol {
    Syslog,
    Journald,
}

pub struct SystemLog {
    protocol: Protocol,
    socket: UnixDatagram,
    path: PathBuf,
    facility: usize,
}

/// Whether systemd has connected standard error to the journal.
pub fn console_is_journal() -> bool {
    let stream = |it: nix::sys::stat::FileStat| format!("{}:{}", it.st_dev, it.st_ino);
    std::env::var("JOURNAL_STREAM").is_ok_and(|named| nix::sys::stat::fstat(std::io::stderr()).map(stream) == Ok(named))
}

impl SystemLog {
    /// The socket need not exist yet: each message is addressed anew, so a restart of the receiver loses little.
    pub fn open(protocol: Protocol, path: &Path, facility: &str) -> Result<Self> {
        let facility = (FACILITIES.split_whitespace().position(|name| name.eq_ignore_ascii_case(facility)))
            .with_context(|| format!("Invalid syslog facility {facility}"))?;
        let socket = UnixDatagram::unbound()?;
        socket.set_write_timeout(Some(Duration::from_secs(1)))?;
        Ok(SystemLog { protocol, socket, path: path.to_owned(), facility })
    }

    /// A receiver that has stalled is waited for once, and then no more until it takes a message again.
    fn send(&self, datagram: &[u8]) {
        let _ = self.socket.set_nonblocking(self.socket.send_to(datagram, &self.path).is_err());
    }

    fn to_syslog(&self, record: &Record, severity: usize) {
        let (time, pid) = (jiff::Zoned::now().strftime("%b %e %H:%M:%S"), std::process::id());
        let source =
            record.source.as_ref().map(|source| format!("({}) ", source.replace('\n', " "))).unwrap_or_default();
        for line in record.message.lines().flat_map(parts) {
            self.send(
                format!("<{}>{time} {IDENTIFIER}[{pid}]: {source}{line}", self.facility * 8 + severity).as_bytes(),
            );
        }
    }

    fn to_journal(&self, record: &Record, severity: usize) {
        let source = record.source.as_ref().map(|source| format!("({source}) ")).unwrap_or_default();
        for part in parts(&record.message) {
            let fields = [
                ("MESSAGE", Some(format!("{source}{part}"))),
                ("PRIORITY", Some(severity.to_string())),
                ("SYSLOG_FACILITY", Some(self.facility.to_string())),
                ("SYSLOG_IDENTIFIER", Some(IDENTIFIER.to_owned())),
                ("PUPPET_RUN", RUN_ID.get().cloned()),
                ("PUPPET_RESOURCE", record.resource.clone()),
                ("PUPPET_SOURCE", record.source.clone()),
                ("PUPPET_MANIFEST", record.manifest.clone()),
                ("PUPPET_MANIFEST_LINE", record.line.map(|line| line.to_string())),
            ];
            let mut datagram = Vec::new();
            for (name, value) in
                fields.iter().filter_map(|(name, value)| Some((name.as_bytes(), value.as_ref()?.as_bytes())))
            {
                // A value with a newline is sent by length, or its second line would pass for a field.
                datagram.extend(match value.contains(&b'\n') {
                    true => [name, b"\n", &(value.len() as u64).to_le_bytes(), value, b"\n"].concat(),
                    false => [name, b"=", value, b"\n"].concat(),
                });
            }
            self.send(&datagram);
        }
    }
}

fn parts(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let part;
        (part, text) = text.split_at(text.floor_char_boundary(LONGEST_MESSAGE));
        Some(part).filter(|part| !part.is_empty())
    })
}

impl Destination for SystemLog {
    fn write(&mut self, record: &Record) {
        let severity = match record.level() {
            Level::Emerg => 0,
            Level::Alert => 1,
            Level::Crit => 2,
            Level::Err => 3,
            Level::Warning => 4,
            Level::Notice => 5,
            Level::Info => 6,
            Level::Debug => 7,
        };
        match self.protocol {
            Protocol::Syslog => self.to_syslog(record, severity),
            Protocol::Journald => self.to_journal(record, severity),
        }
    }
}

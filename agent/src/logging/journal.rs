//! The journal, through tracing-journald.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;

use ragent_base::log::{self, Entry};
use tracing::Dispatch;
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::layer::SubscriberExt;

use super::{Destination, IDENTIFIER, WRITE_TIMEOUT, source_of, source_prefix, syslog};
use crate::display::printable;

/// Where tracing-journald sends.
pub const SOCKET: &str = "/run/systemd/journal/socket";

/// By severity.
const PRIORITIES: [Priority; 8] = [
    Priority::Emergency,
    Priority::Alert,
    Priority::Critical,
    Priority::Error,
    Priority::Warning,
    Priority::Notice,
    Priority::Informational,
    Priority::Debug,
];

pub struct Journal {
    facility: usize,
    /// Puppet has eight levels and tracing five, so each priority has a layer, made on first use.
    layers: Arc<Mutex<[Option<Dispatch>; 8]>>,
    /// The sender of a message that journald has not taken yet.
    stalled: Option<JoinHandle<()>>,
}

/// Whether systemd has connected standard error to the journal.
pub fn is_the_console() -> bool {
    let Ok(stream) = std::env::var("JOURNAL_STREAM") else { return false };
    nix::sys::stat::fstat(std::io::stderr()).is_ok_and(|found| stream == format!("{}:{}", found.st_dev, found.st_ino))
}

impl Journal {
    pub fn new(facility: usize) -> Self {
        Journal { facility, layers: Arc::default(), stalled: None }
    }
}

/// `None` while journald is away.
fn layer(priority: Priority, facility: usize) -> Option<Dispatch> {
    let layer = tracing_journald::layer()
        .ok()?
        .with_syslog_identifier(IDENTIFIER.to_owned())
        .with_field_prefix(Some("PUPPET".to_owned()))
        .with_custom_fields([("SYSLOG_FACILITY", facility.to_string())])
        .with_priority_mappings(PriorityMappings { info: priority, ..PriorityMappings::new() });
    Some(Dispatch::new(tracing_subscriber::registry().with(layer)))
}

/// The crate takes events only, and must see a message after its secrets were cut out. So it gets one of its own.
fn emit(entry: &Entry) {
    let source = source_prefix(entry);
    tracing::info!(
        message = source + &printable(&entry.message),
        run = log::run_id(),
        resource = entry.resource,
        source = source_of(entry),
        manifest = entry.file,
        manifest_line = entry.line,
    );
}

impl Destination for Journal {
    /// The layer blocks for as long as journald does, which would keep even `runtimeout` from ending a run. So
    /// another thread sends, and once it has stalled, messages are dropped until it is through.
    fn write(&mut self, entry: &Entry) {
        if self.stalled.as_ref().is_some_and(|sender| !sender.is_finished()) {
            return;
        }
        let layers = Arc::clone(&self.layers);
        let facility = self.facility;
        let entry = entry.clone();
        let (done, awaited) = mpsc::channel();
        let sender = std::thread::Builder::new().spawn(move || {
            let severity = syslog::severity(entry.level);
            let slot = &mut layers.lock().unwrap_or_else(PoisonError::into_inner)[severity];
            if slot.is_none() {
                *slot = layer(PRIORITIES[severity], facility);
            }
            if let Some(layer) = slot {
                tracing::dispatcher::with_default(layer, || emit(&entry));
            }
            let _ = done.send(());
        });
        self.stalled = sender.ok();
        if awaited.recv_timeout(WRITE_TIMEOUT).is_ok()
            && let Some(sender) = self.stalled.take()
        {
            // The caller may go on to fork, which is sound only with no other thread.
            let _ = sender.join();
        }
    }
}

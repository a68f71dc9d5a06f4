//! The host as a run sees it. [`Reader`] can only look; [`Writer`] can change things.

mod accounts;
mod attributes;
mod links;
mod reader;
mod recording;
mod restoring;
mod safe_path;
mod secret_files;
mod sources;
mod unsaved;
mod writer;

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;

pub use accounts::{Group, User};
use anyhow::{Context, Result};
pub use ragent_base::atomic::Attributes;
pub use ragent_base::stat::{FileKind, Stamp, Stat};
pub use safe_path::SafePath;
pub use unsaved::{Conflict, Unsaved, names_accounts};
pub use writer::StepNotes;

use ragent_base::checksum::Algorithm;
use ragent_base::log::Subject;
use ragent_base::remote::{Metadata, Remote};
use ragent_undo::Journal;

use self::accounts::Accounts;
use self::safe_path::Directories;
use self::secret_files::SecretFiles;
use self::sources::Sources;
use self::unsaved::Queue;
use crate::Mode;

/// The settings that providers honour.
#[derive(Clone, Debug, Default)]
pub struct HostSettings {
    pub show_diff: bool,
    /// The environment whose file server is asked, for messages.
    pub environment: String,
    /// `digest_algorithm`
    pub digest: Algorithm,
    /// `clientbucketdir`
    pub bucket_directory: PathBuf,
    /// Where providers may keep scratch files.
    pub vardir: PathBuf,
    /// Whether a file's `content` is written even if it looks like the checksum of something in a bucket.
    pub takes_content_literally: bool,
    /// An earlier run is being taken back. Files then get older times, and packages may be gone.
    pub is_undo: bool,
}

/// What has happened on the host since a state was read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disturbance {
    /// Only the operator's own checks have run (`unless`, a status command), which should change nothing.
    Probe,
    Write,
}

/// A moment in the run, counted in probes and writes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Epoch {
    probes: u64,
    writes: u64,
}

impl Epoch {
    pub fn since(self, earlier: Self) -> Option<Disturbance> {
        if self.writes != earlier.writes {
            Some(Disturbance::Write)
        } else {
            (self.probes != earlier.probes).then_some(Disturbance::Probe)
        }
    }

    /// Whether another program has had a turn, be it a check or a change.
    pub fn ran_commands_since(self, earlier: Self) -> bool {
        self.probes != earlier.probes
    }
}

/// Methods that take a `Path` follow symlinks; those that take a [`SafePath`] don't.
/// What does not exist is `None`. What can't be read is an error, never taken for empty.
#[derive(Default)]
pub struct Reader {
    settings: HostSettings,
    mode: Mode,
    remote: Option<Rc<dyn Remote>>,
    /// When `remote` was last used. This host may be its own server, or share that one's files.
    remote_epoch: Cell<Epoch>,
    static_files: HashMap<String, Metadata>,
    static_trees: StaticTrees,
    sources: RefCell<Sources>,
    journal: Option<RefCell<Journal>>,
    subject: RefCell<Rc<Subject>>,
    epoch: Cell<Epoch>,
    directories: Directories,
    unsynced: RefCell<Vec<Rc<OwnedFd>>>,
    sync_error: Cell<Option<anyhow::Error>>,
    accounts: Accounts,
    unsaved: RefCell<Queue>,
    secret_files: RefCell<SecretFiles>,
    changed_names: RefCell<Option<Vec<OsString>>>,
    caches: RefCell<HashMap<TypeId, Rc<dyn Any>>>,
}

/// Also a [`Reader`].
pub struct Writer<'host> {
    reader: &'host Reader,
    notes: StepNotes,
    defers_saves: bool,
}

/// The engine's handle, from which it lends a reader or a writer. It is made anew for each run.
pub struct Host {
    reader: Reader,
}

impl Host {
    pub fn new(settings: HostSettings, remote: Option<Rc<dyn Remote>>) -> Self {
        Self { reader: Reader { settings, remote, ..Reader::default() } }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Lends a writer. Whatever was read before counts as stale afterwards.
    pub fn writer(&self) -> Writer<'_> {
        Writer { reader: &self.reader, notes: StepNotes::default(), defers_saves: false }
    }

    /// Lends a writer that leaves edits to shared files for [`Host::take_unsaved`].
    pub fn deferring_writer(&self) -> Writer<'_> {
        Writer { reader: &self.reader, notes: StepNotes::default(), defers_saves: true }
    }

    /// The files whose edits were left unsaved. The caller must save each.
    pub fn take_unsaved(&self) -> Vec<Rc<dyn Unsaved>> {
        self.reader.unsaved.take().files
    }

    /// Does `work` inside the resource's span. What providers log meanwhile is about that resource.
    pub fn for_resource<T>(&self, subject: &Rc<Subject>, work: impl FnOnce() -> T) -> T {
        let outer = self.reader.subject.replace(Rc::clone(subject));
        let result = subject.span().in_scope(work);
        self.reader.subject.replace(outer);
        result
    }

    pub fn set_mode(&mut self, mode: Mode) {
        self.reader.mode = mode;
    }

    /// Takes a static catalog's metadata, by the title of the File resource.
    pub fn set_static_metadata(&mut self, single: HashMap<String, Metadata>, recursive: StaticTrees) {
        self.reader.static_files = single;
        self.reader.static_trees = recursive;
    }

    /// Makes the renames and removals so far durable. It happens by itself before each command.
    pub fn sync(&self) -> Result<()> {
        self.reader.sync_directories();
        self.reader.sync_error.take().map_or(Ok(()), Err).context("Could not make changed files durable")
    }
}

/// Listings by the title of the File resource, then by source.
pub type StaticTrees = HashMap<String, HashMap<String, Vec<Metadata>>>;

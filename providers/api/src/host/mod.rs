//! The host as a run sees it. [`Reader`] can only look; [`Writer`] can change things.

mod accounts;
mod links;
mod place;
mod reader;
mod secret_files;
mod stat;
mod unsaved;
mod writer;

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

pub use accounts::{Group, User};
use anyhow::{Context, Result};
pub use place::Place;
pub use reader::Reader;
pub use stat::{FileKind, Stamp, Stat};
pub use unsaved::{Conflict, Unsaved, names_accounts};
pub use writer::{Attributes, Writer};

use crate::checksum::Algorithm;
use crate::log::Subject;
use crate::remote::{Metadata, Remote};

/// The settings that providers honour.
#[derive(Clone, Debug, Default)]
pub struct HostSettings {
    pub show_diff: bool,
    /// The environment whose file server is asked, for messages.
    pub environment: String,
    /// `digest_algorithm`
    pub digest: Algorithm,
    /// `clientbucketdir`
    pub bucket_folder: PathBuf,
    /// Where providers may keep scratch files.
    pub vardir: PathBuf,
    /// Whether a file's `content` is written even if it looks like the checksum of something in a bucket.
    pub takes_content_literally: bool,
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

/// The engine's handle, from which it lends a reader or a writer. It is made anew for each run.
pub struct Host {
    reader: Reader,
}

impl Host {
    pub fn new(settings: HostSettings, remote: Option<Rc<dyn Remote>>) -> Self {
        Self { reader: Reader::new(settings, remote) }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Lends a writer. Whatever was read before counts as stale afterwards.
    pub fn writer(&self) -> Writer<'_> {
        Writer::new(&self.reader)
    }

    /// Lends a writer that leaves edits to shared files for [`Host::take_unsaved`].
    pub fn deferring_writer(&self) -> Writer<'_> {
        Writer::deferring(&self.reader)
    }

    /// The files whose edits were left unsaved. The caller must save each.
    pub fn take_unsaved(&self) -> Vec<Rc<dyn Unsaved>> {
        self.reader.unsaved.take().files
    }

    /// Says which resource the coming messages are about.
    pub fn attend_to(&self, subject: Rc<Subject>) {
        self.reader.subject.replace(subject);
    }

    /// Takes a static catalog's metadata, by the title of the File resource.
    pub fn set_static_metadata(&mut self, single: HashMap<String, Metadata>, recursive: StaticTrees) {
        (self.reader.static_files, self.reader.static_trees) = (single, recursive);
    }

    /// Makes the renames and removals so far durable. It happens by itself before each command.
    pub fn sync(&self) -> Result<()> {
        self.reader.sync_folders();
        self.reader.sync_error.take().map_or(Ok(()), Err).context("Could not make changed files durable")
    }
}

/// Listings by the title of the File resource, then by source.
pub type StaticTrees = HashMap<String, HashMap<String, Vec<Metadata>>>;

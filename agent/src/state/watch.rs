//! What a full run leaves for watching, and the notes that the daemon and a repair pass each other.
//!
//! The list of watches is removed before a run applies anything, and written after all else. Nothing is synced, since
//! none of it counts after the host has restarted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ragent_base::{atomic, limits};
use ragent_config::ManagedPath;
use ragent_engine::watch::{Baseline, Observation};
use ragent_store::FileStore;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::versioned::{Document, FORMAT, decode};

const LIST: &str = "watches.jsonl";
const CATALOG: &str = "catalog.json";
const FULL_RUN: &str = "full_run.json";
const REQUEST: &str = "request.json";
const ANSWER: &str = "answer.json";

/// The last full run, as a repair needs it.
#[derive(Serialize, Deserialize)]
pub struct FullRun {
    /// Its `transaction_uuid`.
    pub id: String,
    /// When it ended.
    pub time: i64,
    pub node: String,
    pub environment: String,
    pub noop: bool,
    pub baseline: Baseline,
    /// By question, what the servers said of the catalog's sources.
    pub sources: BTreeMap<String, serde_json::Value>,
}

pub struct WatchList {
    /// That of the full run.
    pub run: String,
    /// In the order of their positions.
    pub resources: Vec<Observation>,
}

/// The list's first line. Each resource has one of its own.
#[derive(Serialize, Deserialize)]
struct ListHeader {
    format: u32,
    run: String,
    boot: String,
    resources: usize,
}

/// What the daemon asks of a repair. Resources are named by their position in the catalog.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub run: String,
    pub targets: BTreeSet<usize>,
    pub suspects: BTreeSet<usize>,
    /// A check has just found drift, so the hooks are worth running.
    pub is_confirmed: bool,
    /// How the last repair ended, if it could not record itself.
    pub last_crash: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Answer {
    Checked {
        observations: Vec<Observation>,
        /// A source no longer has what the full run saw.
        has_lost_source: bool,
    },
    /// There is drift, and a repair with hooks is to follow.
    Confirmed,
    /// Nothing was checked. The reason completes "Waiting, because ...".
    Postponed { reason: String },
    /// Nothing was checked, since the catalog is too old or is lost.
    NeedsFullRun { reason: String },
    /// The repair did not reach its end, and has recorded that.
    Aborted,
}

pub struct WatchStore {
    pub(super) store: FileStore,
    pub(super) directory: ManagedPath,
}

impl WatchStore {
    pub fn list_path(&self) -> PathBuf {
        self.directory.join(LIST)
    }

    /// No repair must undo a newer catalog, even one that is only applied in part.
    pub fn discard(&self) -> Result<()> {
        ragent_store::remove(&self.list_path())?;
        match fs::remove_dir_all(&self.directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other.with_context(|| format!("Could not remove {}", self.directory.display())),
        }
    }

    /// For a run that is about to apply this catalog.
    pub fn begin(&self, document: &[u8]) -> Result<()> {
        ragent_store::remove(&self.list_path())?;
        self.store.directory(&self.directory)?;
        atomic::write_unsynced(&self.directory.join(CATALOG), document, 0o600)
    }

    pub fn complete(&self, run: &FullRun, resources: &[Observation]) -> Result<()> {
        self.write(FULL_RUN, run)?;
        let header = ListHeader { format: FORMAT, run: run.id.clone(), boot: boot_id(), resources: resources.len() };
        atomic::write_unsynced_with(&self.list_path(), 0o600, |out| {
            serde_json::to_writer(&mut *out, &header)?;
            for resource in resources {
                out.write_all(b"\n")?;
                serde_json::to_writer(&mut *out, resource)?;
            }
            out.write_all(b"\n")
        })
    }

    /// `None` unless a full run has left one since the host started.
    pub fn list(&self) -> Result<Option<WatchList>> {
        let path = self.list_path();
        let read = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.map_err(Into::into).and_then(|file| read_list(BufReader::new(file))),
        };
        read.with_context(|| format!("Could not read {}", path.display()))
    }

    /// `None` once another run has begun to apply its catalog.
    pub fn full_run(&self) -> Result<Option<FullRun>> {
        if !self.list_path().exists() {
            return Ok(None);
        }
        self.read(FULL_RUN)?
            .with_context(|| format!("{} is missing", self.directory.join(FULL_RUN).display()))
            .map(Some)
    }

    pub fn catalog(&self) -> Result<Vec<u8>> {
        limits::CATALOG.read_file(&self.directory.join(CATALOG))
    }

    pub fn ask(&self, request: &Request) -> Result<()> {
        ragent_store::remove(&self.directory.join(ANSWER))?;
        self.write(REQUEST, request)
    }

    pub fn request(&self) -> Result<Option<Request>> {
        self.read(REQUEST)
    }

    pub fn reply(&self, answer: &Answer) -> Result<()> {
        self.write(ANSWER, answer)
    }

    pub fn answer(&self) -> Result<Option<Answer>> {
        self.read(ANSWER)
    }

    fn write(&self, name: &str, body: impl Serialize) -> Result<()> {
        let document = Document { format: FORMAT, body };
        atomic::write_unsynced_with(&self.directory.join(name), 0o600, |out| Ok(serde_json::to_writer(out, &document)?))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.directory.join(name);
        let Some(bytes) = ragent_store::read(&path)? else { return Ok(None) };
        decode(&bytes).map(Some).with_context(|| format!("Could not read {}", path.display()))
    }
}

pub fn read_list(input: impl BufRead) -> Result<Option<WatchList>> {
    let mut lines = input.lines();
    let header: ListHeader = decode(lines.next().context("it is empty")??.as_bytes())?;
    if header.boot != boot_id() {
        return Ok(None);
    }
    let mut resources = Vec::new();
    for line in lines {
        let mut resource: Observation = serde_json::from_str(&line?)?;
        resource.watches.shrink_to_fit();
        resources.push(resource);
    }
    ensure!(resources.len() == header.resources, "it is cut short");
    ensure!(resources.is_sorted_by_key(|resource| resource.position), "it is out of order");
    Ok(Some(WatchList { run: header.run, resources }))
}

fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

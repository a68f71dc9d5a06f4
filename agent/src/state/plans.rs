//! Saved plans, and the tickets by which a host knows its own and applies each only once.
//!
//! A plan's file has a line with `format` and the `checksum` of all that follows, a line of JSON, and then the catalog
//! as the server sent it. Its ticket is an empty file that is named after the checksum.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::checksum::Algorithm;
use ragent_base::{atomic, limits};
use ragent_config::ManagedPath;
use ragent_engine::Forecast;
use ragent_store::FileStore;
use serde::{Deserialize, Serialize};

use super::versioned::{FORMAT, decode};

const MAX_AGE: Duration = Duration::from_secs(30 * 86_400);

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    checksum: String,
}

#[derive(Serialize, Deserialize)]
pub struct PlanDetails {
    /// That of the noop run.
    pub id: String,
    pub time: i64,
    pub certname: String,
    /// Tells clones of one image apart.
    pub machine: String,
    /// The node that the catalog is for.
    pub node: String,
    pub server: String,
    pub environment: String,
    pub version: String,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub forecast: Forecast,
}

pub struct Plan {
    pub details: PlanDetails,
    pub catalog: Vec<u8>,
    checksum: String,
}

/// A digest, since the id itself is meant to stay on the host.
pub fn machine() -> String {
    let id = fs::read("/etc/machine-id").unwrap_or_default();
    Algorithm::Sha256.of(&[b"ragent plan ", id.trim_ascii()].concat()).value
}

fn split_line(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    let end = bytes.iter().position(|byte| *byte == b'\n').context("it is no plan, or is cut short")?;
    Ok((&bytes[..end], &bytes[end + 1..]))
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&limits::CATALOG.read_file(path)?);
        read().with_context(|| format!("Could not read the plan {}", path.display()))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (first, rest) = split_line(bytes)?;
        let Envelope { checksum, .. } = decode(first).map_err(|error| {
            if error.is::<atomic::UnknownFormat>() { error } else { anyhow::anyhow!("it is no plan, or is damaged") }
        })?;
        ensure!(Algorithm::Sha256.of(rest).value == checksum, "it is damaged or was edited: its checksum differs");
        let (details, catalog) = split_line(rest)?;
        Ok(Plan { details: serde_json::from_slice(details)?, catalog: catalog.to_vec(), checksum })
    }
}

pub struct Plans {
    pub(super) store: FileStore,
    pub(super) tickets: ManagedPath,
    pub(super) certname: String,
}

impl Plans {
    pub fn save(&self, path: &Path, details: &PlanDetails, catalog: &[u8]) -> Result<()> {
        let is_replaceable = path.symlink_metadata().map_or(true, |found| found.is_file());
        ensure!(is_replaceable, "{} exists, and is not a regular file", path.display());
        let body = [&serde_json::to_vec(details)?[..], b"\n", catalog].concat();
        let checksum = Algorithm::Sha256.of(&body).value;
        self.store.directory(&self.tickets)?;
        self.remove_old_tickets();
        atomic::write(&self.tickets.join(&checksum), b"", 0o600)?;
        let envelope = serde_json::to_vec(&Envelope { format: FORMAT, checksum })?;
        atomic::write_private(path, &[&envelope[..], b"\n", &body].concat())
    }

    fn remove_old_tickets(&self) {
        for entry in fs::read_dir(&self.tickets).into_iter().flatten().flatten() {
            if entry.metadata().is_ok_and(|ticket| is_old(&ticket)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn ticket(&self, plan: &Plan) -> PathBuf {
        self.tickets.join(&plan.checksum)
    }

    /// Fails unless this host made the plan, and has not applied it.
    pub fn ensure_usable(&self, plan: &Plan) -> Result<()> {
        let PlanDetails { certname, machine: maker, .. } = &plan.details;
        ensure!(*certname == self.certname, "it was made on {certname}, and this is {}", self.certname);
        ensure!(*maker == machine(), "it was made on another machine with the same certname");
        ensure!(!self.ticket(plan).with_extension("used").exists(), "it has been applied already");
        match self.ticket(plan).metadata() {
            Ok(ticket) if !is_old(&ticket) => Ok(()),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context("its ticket can't be read"),
            _ => bail!("it was not made on this host, or is more than 30 days old"),
        }
    }

    /// Call this before its first change.
    pub fn use_up(&self, plan: &Plan) -> Result<()> {
        let ticket = self.ticket(plan);
        let renamed = fs::rename(&ticket, ticket.with_extension("used"));
        let synced = renamed.and_then(|()| atomic::sync_directory(fs::File::open(&self.tickets)?));
        synced.with_context(|| format!("Could not mark {} as used", ticket.display()))
    }
}

fn is_old(ticket: &fs::Metadata) -> bool {
    ticket.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|age| age > MAX_AGE)
}

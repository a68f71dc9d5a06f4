//! Gets reports to the server. One that can't be delivered waits on disk, and a later run sends it in its turn.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::{AccessFlags, access};
use ragent_base::atomic::UnknownFormat;
use ragent_base::{log, stop};
use ragent_config::ManagedPath;
use ragent_engine::Report;
use ragent_net::{Client, Failure};
use ragent_store::FileStore;
use serde::{Deserialize, Serialize};

use crate::display::counted;

const FORMAT: u32 = 1;
/// So that a fleet doesn't bury a server that has only just come back.
const MAX_PER_RUN: usize = 10;
const MAX_REFUSALS: u32 = 5;

/// The first line of a spooled file. The report follows, as the server gets it.
#[derive(Serialize, Deserialize)]
pub struct SpoolHeader {
    format: u32,
    node: String,
    environment: String,
}

/// A file named `SEQUENCE.REFUSALS.report`. The count is in the name so that raising it needs no free space.
struct Waiting {
    sequence: u64,
    refusals: u32,
    size: u64,
}

pub struct Spool {
    pub(super) store: FileStore,
    pub(super) directory: ManagedPath,
    pub(super) max_size: u64,
}

/// The reports that were in the spool when it was listed.
struct Queue<'a> {
    spool: &'a Spool,
    /// Oldest first.
    waiting: Vec<Waiting>,
}

impl Spool {
    pub fn deliver(&self, client: &Client, report: &Report) -> Result<()> {
        let mut queue = self.list();
        let body = report.to_json();
        if !queue.waiting.is_empty() {
            if queue.add(report, &body, 0).is_ok() {
                return queue.drain(client);
            }
            // On a full disk this makes room. From a read-only one, the same reports would go out with every run.
            if access(&self.directory.path, AccessFlags::W_OK).is_ok() {
                if let Err(error) = queue.drain(client) {
                    log::debug!("{error:#}");
                }
                queue = self.list();
            }
        }
        let body = Arc::new(body);
        let Err(failure) = client.put_report(&report.host, &report.environment, Arc::clone(&body)) else {
            return Ok(());
        };
        let refusals = if is_refusal(&failure) { 1 } else { 0 };
        match queue.add(report, &body, refusals) {
            Ok(()) => Err(anyhow!("{failure}; it is kept for a later run")),
            Err(error) => Err(anyhow!("{failure}; it is not kept for a later run: {error:#}")),
        }
    }

    fn list(&self) -> Queue<'_> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut waiting: Vec<_> = entries.filter_map(Waiting::of).collect();
        waiting.sort_by_key(|waiting| waiting.sequence);
        Queue { spool: self, waiting }
    }
}

impl Waiting {
    fn of(entry: fs::DirEntry) -> Option<Self> {
        let name = entry.file_name();
        let (sequence, refusals) = name.to_str()?.strip_suffix(".report")?.split_once('.')?;
        let size = entry.metadata().ok()?.len();
        Some(Waiting { sequence: sequence.parse().ok()?, refusals: refusals.parse().ok()?, size })
    }
}

fn remove_or_warn(path: &Path) {
    if let Err(error) = ragent_store::remove(path) {
        log::warning!("{error:#}");
    }
}

/// Whether the server is there, and objects.
fn is_refusal(failure: &Failure) -> bool {
    matches!(failure, Failure::Status { code, .. } if !matches!(code, 408 | 429 | 502 | 503 | 504))
}

impl Queue<'_> {
    fn path(&self, Waiting { sequence, refusals, .. }: &Waiting) -> PathBuf {
        self.spool.directory.join(format!("{sequence:010}.{refusals}.report"))
    }

    /// The oldest reports give way.
    fn add(&mut self, report: &Report, body: &[u8], refusals: u32) -> Result<()> {
        let header = SpoolHeader { format: FORMAT, node: report.host.clone(), environment: report.environment.clone() };
        let header = serde_json::to_string(&header)? + "\n";
        let size = (header.len() + body.len()) as u64;
        let room = self.spool.max_size;
        ensure!(size <= room, "it is larger than report_spool_size");
        let sequence = self.waiting.last().map_or(1, |last| last.sequence.saturating_add(1));
        let new = Waiting { sequence, refusals, size };
        self.spool.store.directory(&self.spool.directory)?;
        self.spool.store.write_with(&ManagedPath::with_mode(self.path(&new), 0o600), |out| {
            out.write_all(header.as_bytes())?;
            out.write_all(body)
        })?;
        self.waiting.push(new);
        let mut used: u64 = self.waiting.iter().map(|waiting| waiting.size).sum();
        while used > room {
            let oldest = self.waiting.remove(0);
            used -= oldest.size;
            self.discard(&oldest, "the reports that wait fill report_spool_size");
        }
        Ok(())
    }

    fn discard(&self, waiting: &Waiting, reason: &str) {
        let path = self.path(waiting);
        log::warning!("Dropping the unsent report {}: {reason}", path.display());
        remove_or_warn(&path);
    }

    /// Sends reports in order. It is an error if the server could not be reached, or refused the newest.
    fn drain(&self, client: &Client) -> Result<()> {
        let Some((newest, older)) = self.waiting.split_last() else { return Ok(()) };
        let mut sent = 0;
        let mut suspects = Vec::new();
        for waiting in older {
            if sent == MAX_PER_RUN - 1 || stop::requested() {
                log::notice!("Sent {sent} reports of earlier runs; the rest, and this run's, wait their turn");
                return Ok(());
            }
            match self.send(waiting, client) {
                Ok(()) => sent += 1,
                Err(failure) if is_refusal(&failure) => self.count_refusal(waiting, &failure),
                // Either the server is away, or this very report breaks the connection. The newest tells which.
                Err(failure) => {
                    suspects.push((waiting, failure));
                    if waiting.refusals == 0 || suspects.len() > MAX_REFUSALS as usize {
                        break;
                    }
                }
            }
        }
        if sent > 0 {
            log::notice!("Sent {} of earlier runs", counted(sent, "report"));
        }
        let outcome = self.send(newest, client);
        match &outcome {
            Ok(()) => {
                for (waiting, failure) in &suspects {
                    self.count_refusal(waiting, failure);
                }
            }
            Err(failure) if is_refusal(failure) => self.count_refusal(newest, failure),
            Err(_) => {}
        }
        outcome.map_err(|failure| anyhow!("{failure}; it is kept for a later run"))
    }

    /// A report that can't be read counts as dealt with.
    fn send(&self, waiting: &Waiting, client: &Client) -> Result<(), Failure> {
        let path = self.path(waiting);
        match fs::read(&path).map_err(Into::into).and_then(decode) {
            Ok((header, body)) => {
                client.put_report(&header.node, &header.environment, body.into())?;
                remove_or_warn(&path);
            }
            Err(error) if error.is::<UnknownFormat>() => {
                let kept = path.with_extension("unknown");
                log::warning!("Not sending {}, now {}: {error}", path.display(), kept.display());
                let _ = fs::rename(&path, kept);
            }
            // They share one name, so that damaged reports can't pile up.
            Err(error) => ragent_base::atomic::set_aside_as(&path, &self.spool.directory.join("report.bad"), &error),
        }
        Ok(())
    }

    fn count_refusal(&self, waiting: &Waiting, failure: &Failure) {
        let path = self.path(waiting);
        let refusals = waiting.refusals.saturating_add(1);
        if refusals >= MAX_REFUSALS {
            return self.discard(waiting, &format!("the server refused it {refusals} times: {failure}"));
        }
        log::warning!("The server did not take the report {}: {failure}", path.display());
        // If this fails, the report is only tried once more.
        let _ = fs::rename(&path, self.path(&Waiting { refusals, ..*waiting }));
    }
}

pub fn decode(mut bytes: Vec<u8>) -> Result<(SpoolHeader, Vec<u8>)> {
    let body = bytes.split_off(1 + bytes.iter().position(|&byte| byte == b'\n').context("it is cut short")?);
    let header: serde_json::Value = serde_json::from_slice(&bytes)?;
    UnknownFormat::check(&header["format"], FORMAT)?;
    let header = SpoolHeader::deserialize(header)?;
    serde_json::from_slice::<serde::de::IgnoredAny>(&body)?;
    Ok((header, body))
}

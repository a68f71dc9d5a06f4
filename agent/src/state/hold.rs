//! The resources that must not change again after an undo, for as long as the catalog stays the same.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ragent_base::log;
use ragent_config::ManagedPath;
use ragent_store::FileStore;
use ragent_undo::{Record, SourceAnswer};
use serde::{Deserialize, Serialize};

use super::history::History;
use super::versioned::{FORMAT, decode};
use crate::clock;
use crate::display::counted;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    #[serde(flatten)]
    pub summary: HoldSummary,
    pub command: String,
    pub environment: String,
    /// The digest of the run's catalog.
    pub catalog: String,
    /// The outline of the catalog that was in use at the undo, if that was another by then.
    pub later_outline: Option<String>,
    pub sources: Vec<SourceAnswer>,
    /// The last run was in another environment.
    pub is_dormant: bool,
}

/// What `status` shows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HoldSummary {
    /// The id of the run that was taken back.
    pub run: String,
    pub run_number: Option<u64>,
    pub since: i64,
    /// Why the run took itself back. `None` if an operator did that.
    pub rollback: Option<String>,
    pub resources: BTreeSet<String>,
}

impl Hold {
    pub fn of(record: &Record, history: &History, rollback: Option<String>) -> Self {
        let header = &record.header;
        let changes = record.steps.iter().filter(|it| !it.entries.is_empty() && it.step.refreshed.is_none());
        let causes: Vec<_> = changes.flat_map(|recorded| &recorded.step.causes).collect();
        let is_later = |run: &super::history::RunRecord| run.time >= header.time && run.command == header.command;
        let mut later_runs = history.runs(false).filter(|run| is_later(run) && run.environment == header.environment);
        let latest_outline = if rollback.is_some() { None } else { later_runs.find_map(|run| run.catalog) };
        Hold {
            summary: HoldSummary {
                run: header.id.clone(),
                run_number: history.find(&header.id).ok().map(|run| run.number),
                since: clock::now(),
                rollback,
                resources: causes.iter().map(|cause| cause.resource.clone()).collect(),
            },
            command: header.command.clone(),
            environment: header.environment.clone(),
            catalog: header.catalog.clone(),
            later_outline: latest_outline.filter(|outline| *outline != header.outline),
            sources: causes.iter().flat_map(|cause| cause.sources.iter().cloned()).collect(),
            is_dormant: false,
        }
    }
}

/// A run by its number in the history, or else by the start of its id.
pub fn run_name(number: Option<u64>, id: &str) -> String {
    const SHORT_ID: usize = 8;
    number.map_or_else(|| id.chars().take(SHORT_ID).collect(), |number| number.to_string())
}

impl HoldSummary {
    pub fn cause(&self) -> String {
        let run = run_name(self.run_number, &self.run);
        match &self.rollback {
            Some(reason) => format!("run {run} was rolled back ({reason})"),
            None => format!("run {run} was undone"),
        }
    }

    pub fn describe(&self) -> String {
        let count = counted(self.resources.len(), "resource");
        format!("{count} on hold until the catalog changes or `ragent undo --lift`, since {}", self.cause())
    }
}

#[derive(Serialize, Deserialize)]
struct HoldFile {
    format: u32,
    holds: Vec<Hold>,
}

/// An empty file beside the run's summary, by which a user without root can see that there is a hold.
pub(super) fn public_marker(summary: &Path) -> PathBuf {
    summary.with_file_name("ragent_on_hold")
}

pub struct Holds {
    pub(super) store: FileStore,
    pub(super) file: ManagedPath,
    pub(super) marker: ManagedPath,
}

impl Holds {
    /// A file that can't be read is an error: to pass over it would redo what was undone.
    pub fn load(&self) -> Result<Vec<Hold>> {
        let bytes = match fs::read(&self.file) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Vec::new());
            }
            other => other.with_context(|| format!("Could not read {}", self.file.display()))?,
        };
        let advice = || format!("Could not read {}; `ragent undo --lift` removes it", self.file.display());
        Ok(decode::<HoldFile>(&bytes).with_context(advice)?.holds)
    }

    pub fn save(&self, holds: Vec<Hold>) -> Result<()> {
        let is_on_hold = holds.iter().any(|hold| !hold.is_dormant);
        if holds.is_empty() {
            ragent_store::remove(&self.file)?;
        } else {
            self.store.write(&self.file, &serde_json::to_vec(&HoldFile { format: FORMAT, holds })?)?;
        }
        // The marker is only for monitoring, and must not stop an undo.
        if let Err(error) = self.mark(is_on_hold) {
            log::warning!("{error:#}");
        }
        Ok(())
    }

    fn mark(&self, is_on_hold: bool) -> Result<()> {
        if is_on_hold { self.store.write(&self.marker, b"") } else { ragent_store::remove(&self.marker).map(drop) }
    }

    /// An undo that is made again adds nothing.
    pub fn add(&self, hold: Hold) -> Result<()> {
        let mut holds = self.load()?;
        if hold.summary.resources.is_empty() && hold.summary.rollback.is_none()
            || holds.iter().any(|known| known.summary.run == hold.summary.run)
        {
            return Ok(());
        }
        holds.push(hold);
        self.save(holds)
    }
}

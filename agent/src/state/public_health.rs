//! The agent's health as far as a user without root can see it: from the summary that each run leaves.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::health::{HealthState, Problem, Thresholds, rank};
use super::hold::public_marker;
use super::versioned::FORMAT;
use crate::display::counted;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    resources: Option<Resources>,
    time: Times,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    total: u64,
    changed: u64,
    failed: u64,
    failed_to_restart: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Times {
    last_run: i64,
}

#[derive(Serialize)]
pub struct PublicHealth {
    format: u32,
    pub state: HealthState,
    pub problems: Vec<String>,
    /// The file that this comes from.
    pub summary: PathBuf,
    pub time: i64,
    pub changed: u64,
}

impl PublicHealth {
    /// `interval` is `runinterval` in seconds.
    pub fn read(path: PathBuf, thresholds: Thresholds, interval: u64) -> Result<Self> {
        let parse = || anyhow::Ok(serde_saphyr::from_str::<Summary>(&std::fs::read_to_string(&path)?)?);
        let summary = parse().with_context(|| format!("{} could not be read", path.display()))?;
        let resources = summary.resources.unwrap_or_default();
        let failed = resources.failed.max(resources.failed_to_restart);

        let mut problems = Vec::new();
        if resources.total == 0 {
            problems.push(Problem::critical("the last run applied no catalog"));
        } else if failed > 0 {
            problems.push(Problem::critical(format!("{} failed", counted(failed, "resource"))));
        }
        if public_marker(&path).exists() {
            problems.push(Problem::warning("resources are on hold since an undo"));
        }
        let time = summary.time.last_run;
        if let Some(late) = thresholds.lateness(time, interval) {
            problems.push(late);
        }
        let (state, problems) = rank(problems);
        Ok(PublicHealth { format: FORMAT, state, problems, summary: path, time, changed: resources.changed })
    }
}

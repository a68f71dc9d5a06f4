//! The agent's health as far as a user without root can see it: from the summary that each run leaves.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::FORMAT;
use super::health::{DATED_AHEAD, State, Thresholds};
use crate::wording::{age, counted, span};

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
    pub state: State,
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
            problems.push((State::Critical, "the last run applied no catalog".to_owned()));
        } else if failed > 0 {
            problems.push((State::Critical, format!("{} failed", counted(failed, "resource"))));
        }
        problems.extend(match age(summary.time.last_run) {
            Some(age) => thresholds.lateness(age, interval).map(|state| (state, format!("no run for {}", span(age)))),
            None => Some((State::Warning, DATED_AHEAD.to_owned())),
        });
        Ok(PublicHealth {
            format: FORMAT,
            state: problems.first().map_or(State::Ok, |(state, _)| *state),
            problems: problems.into_iter().map(|(_, problem)| problem).collect(),
            summary: path,
            time: summary.time.last_run,
            changed: resources.changed,
        })
    }
}

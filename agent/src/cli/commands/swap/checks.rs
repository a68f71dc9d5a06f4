//! What is looked at around a swap: the check's verdict, and whatever else starts Puppet.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use ragent_base::log;
use serde::Deserialize;

use crate::cli::arguments::Arguments;
use crate::cli::commands::check::starts_puppet;

const JOB_FILES: [&str; 3] = ["/etc/crontab", "/var/spool/cron/root", "/var/spool/cron/crontabs/root"];
const JOB_DIRECTORIES: [&str; 4] = ["/etc/cron.d", "/etc/cron.hourly", "/etc/cron.daily", "/etc/systemd/system"];

/// A part of what `ragent check --json` prints.
#[derive(Deserialize)]
pub struct CheckResult {
    problems: Vec<String>,
    error: Option<String>,
    notes: Vec<String>,
    pub puppet_service: Option<bool>,
}

/// The check gets a process of its own, because it takes over the signals and the time limit of a run.
pub fn check(line: &Arguments) -> Result<CheckResult> {
    let settings = line.settings.iter().map(|(name, value)| format!("--{name}={value}"));
    let levels = ["debug", "verbose"].into_iter().filter(|level| line.has(level)).map(|level| format!("--{level}"));
    log::notice!("Checking this host's catalog");
    let mut command = Command::new(std::env::current_exe().context("Could not find this program")?);
    let output = command.args(["check", "--json"]).args(settings.chain(levels)).stderr(Stdio::inherit()).output()?;
    serde_json::from_slice(&output.stdout).ok().context("The check failed, so nothing was changed")
}

impl CheckResult {
    /// Returns whether the swap is safe.
    pub fn announce(&self) -> bool {
        for warning in &self.notes {
            log::warning!("{warning}");
        }
        let obstacles: Vec<_> = self.problems.iter().chain(&self.error).map(String::as_str).collect();
        if !obstacles.is_empty() {
            let listed = obstacles.join("; ");
            log::error!("Nothing was changed: {listed}. `ragent check` has the details");
        }
        obstacles.is_empty()
    }
}

pub fn warn_of_other_starters() {
    let in_directories =
        JOB_DIRECTORIES.iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let is_starter = |path: &Path| {
        path.is_file() && std::fs::read(path).is_ok_and(|bytes| starts_puppet(&String::from_utf8_lossy(&bytes)))
    };
    for path in JOB_FILES.iter().map(PathBuf::from).chain(in_directories).filter(|path| !path.is_symlink()) {
        if is_starter(&path) {
            log::warning!("{} seems to start `puppet agent`, so ragent runs from there too", path.display());
        }
    }
}

//! The directory that takes whatever the two agents write during a check.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::statvfs::{FsFlags, statvfs};
use ragent_api::Command;
use ragent_base::{log, process};
use ragent_config::{Config, Overrides};

/// The places that a run writes to, each with its substitute. `vardir` stays, since manifests read it as a fact.
const DIVERTED: [(&str, &str); 16] = [
    ("libdir", "lib"),
    ("plugindest", "lib"),
    ("pluginfactdest", "facts.d"),
    ("localedest", "locales"),
    ("client_datadir", "client_data"),
    ("clientbucketdir", "clientbucket"),
    ("pidfile", "state/agent.pid"),
    ("statedir", "state"),
    ("statefile", "state/state.yaml"),
    ("transactionstorefile", "state/transactionstore.yaml"),
    ("lastrunfile", "state/last_run_summary.yaml"),
    ("lastrunreport", "state/last_run_report.yaml"),
    ("agent_disabled_lockfile", "state/agent_disabled.lock"),
    ("graphdir", "state/graphs"),
    ("publicdir", "public"),
    ("rundir", "run"),
];

/// Whatever would reach beyond the scratch directory, or put an old catalog in the place of the server's.
const TURNED_OFF: [(&str, &str); 14] = [
    ("report", "false"),
    ("resubmit_facts", "false"),
    ("graph", "false"),
    ("summarize", "false"),
    ("show_diff", "false"),
    ("write_catalog_summary", "false"),
    ("manage_internal_file_permissions", "false"),
    ("use_cached_catalog", "false"),
    ("usecacheonfailure", "false"),
    ("ignore_plugin_errors", "false"),
    ("prerun_command", ""),
    ("postrun_command", ""),
    ("prometheus_file", ""),
    ("logdest", "console"),
];

/// Only its owner can enter it, and it is removed when dropped.
pub struct Scratch<'a> {
    path: PathBuf,
    real: &'a Config,
}

impl<'a> Scratch<'a> {
    pub fn new(real: &'a Config) -> Result<Self> {
        // External facts are executed where they were synced to, and hardened hosts mount /tmp with noexec.
        let runs_programs = |directory: &&PathBuf| {
            statvfs(*directory).is_ok_and(|it| !it.flags().intersects(FsFlags::ST_NOEXEC | FsFlags::ST_RDONLY))
        };
        let choices = [std::path::absolute(std::env::temp_dir())?, "/var/tmp".into(), real.vardir.path.clone()];
        let parent = choices.iter().find(runs_programs).unwrap_or(&choices[0]);
        let path = nix::unistd::mkdtemp(&parent.join("ragent-check.XXXXXX"))
            .with_context(|| format!("Could not make a scratch directory in {}; set TMPDIR", parent.display()))?;
        Ok(Scratch { path, real })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds the settings that keep a run inside this directory. They beat any that were typed.
    pub fn divert(&self, overrides: &mut Overrides, compares: bool) {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        for (name, substitute) in DIVERTED {
            overrides.set(name, &text(&self.path.join(substitute)));
        }
        for (name, value) in TURNED_OFF {
            overrides.set(name, value);
        }
        overrides.set("agent_catalog_run_lockfile", &text(&self.real.agent_catalog_run_lockfile));

        let synced = [self.real.libdir.join("facter"), self.real.plugindest.join("facter")];
        let substitute = |directory| if synced.contains(&directory) { self.path.join("lib/facter") } else { directory };
        let fact_directories: Vec<_> =
            std::env::split_paths(&self.real.factpath).map(|directory| text(&substitute(directory))).collect();
        overrides.set("factpath", &fact_directories.join(":"));
        if compares {
            overrides.set("noop", "true");
        } else {
            // A function may do anything, so it is only looked up unless the graph depends on its result.
            overrides.set("preprocess_deferred", "false");
        }
    }

    /// Starts from the plugins that the host has, so that only what has changed is downloaded.
    pub fn copy_plugins(&self) -> Result<()> {
        for (place, substitute) in [(&self.real.plugindest, "lib"), (&self.real.pluginfactdest, "facts.d")] {
            if place.is_dir() {
                let copy = Command::new("cp").args(["-RPp", "--"]).arg(place.join(".")).arg(self.path.join(substitute));
                process::run(&copy)?.checked().with_context(|| format!("Could not copy {}", place.display()))?;
            }
        }
        Ok(())
    }

    /// Gives the next run the host's last environment, schedules and last values, and nothing of the run before.
    pub fn copy_state(&self) -> Result<()> {
        let state = self.path.join("state");
        if state.exists() {
            fs::remove_dir_all(&state)?;
        }
        fs::create_dir(&state)?;
        let kept = [
            (&self.real.statefile, "state.yaml"),
            (&self.real.transactionstorefile, "transactionstore.yaml"),
            (&self.real.lastrunfile, "last_run_summary.yaml"),
        ];
        for (place, substitute) in kept {
            if let Some(content) = ragent_store::read(place)? {
                fs::write(state.join(substitute), content)?;
            }
        }
        Ok(())
    }

    /// A message as a real run would word it.
    pub fn as_if_real(&self, message: &str) -> String {
        message.replace(&*self.path.join("lib").to_string_lossy(), &self.real.plugindest.to_string_lossy())
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.path) {
            log::warning!("Could not remove {}: {error}", self.path.display());
        }
    }
}

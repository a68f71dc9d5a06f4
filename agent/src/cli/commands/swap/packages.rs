//! Keeps a swap in force while Puppet's package is upgraded, replaced or removed.
//!
//! That package's scripts stop and disable `puppet.service`, which by then is ragent. The unit notes such a stop, and a
//! trigger of ragent's package undoes it afterwards.

use std::path::Path;

use anyhow::{Result, bail};
use ragent_base::process::Status;

use super::before::BeforeSwap;
use super::units::{self, DAEMON, systemctl};
use super::{launcher, switch_units};

pub const FLAG: &str = "for-package";

const STOPPED_BY_PACKAGE: &str = "/run/ragent-stopped-by-package";
/// What the path of a package's script holds while dpkg or rpm runs it.
const SCRIPT_PATHS: [&str; 2] = ["/var/lib/dpkg/info/", "/rpm-tmp."];

pub fn react(event: &str) -> Result<()> {
    match event {
        "removing" => launcher::give_back(),
        "stopped" | "changed" if BeforeSwap::load()?.is_none() => Ok(()),
        "stopped" if is_package_stopping_puppet() => {
            ragent_base::atomic::write(Path::new(STOPPED_BY_PACKAGE), b"", 0o600)
        }
        "stopped" => ragent_store::remove(Path::new(STOPPED_BY_PACKAGE)).map(drop),
        "changed" => launcher::repair().and_then(|()| resume()),
        _ => bail!("--{FLAG} has no event '{event}'"),
    }
}

fn resume() -> Result<()> {
    if !Path::new(STOPPED_BY_PACKAGE).exists() {
        return Ok(());
    }
    systemctl(&["daemon-reload"])?;
    switch_units(DAEMON, units::require_free_name().is_ok())?;
    systemctl(&["start", DAEMON])?;
    ragent_store::remove(Path::new(STOPPED_BY_PACKAGE)).map(drop)
}

/// `systemctl` waits for the unit to stop, so it is still there while the unit's last command runs.
fn is_package_stopping_puppet() -> bool {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    processes.any(|pid| stops_puppet(&arguments_of(pid)) && is_below_package_script(pid))
}

fn stops_puppet(arguments: &[String]) -> bool {
    let has = |words: [&str; 2]| arguments.iter().any(|argument| words.contains(&argument.as_str()));
    let is_systemctl = arguments.first().is_some_and(|program| Path::new(program).ends_with("systemctl"));
    is_systemctl && has(["stop", "disable"]) && has(["puppet", units::PUPPET])
}

fn is_below_package_script(pid: i32) -> bool {
    let ancestors = std::iter::successors(Some(pid), |pid| Some(Status::of(*pid)?.parent));
    ancestors.flat_map(arguments_of).any(|argument| SCRIPT_PATHS.iter().any(|path| argument.contains(path)))
}

fn arguments_of(pid: i32) -> Vec<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split('\0').map(str::to_owned).collect()
}

//! The systemd units of the two agents.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ragent_api::Command;
use ragent_base::process;

pub const PUPPET: &str = "puppet.service";
pub const DAEMON: &str = "ragent.service";
pub const TIMER: &str = "ragent.timer";

/// A link here outweighs Puppet's own unit file, which stays as it is.
const ALIAS: &str = "/etc/systemd/system/puppet.service";
const PUPPETS_FILES: [&str; 3] =
    ["/lib/systemd/system/puppet.service", "/usr/lib/systemd/system/puppet.service", "/etc/init.d/puppet"];

pub fn require_systemd() -> Result<()> {
    ensure!(
        Path::new("/run/systemd/system").is_dir(),
        "This host does not run systemd. Replace `puppet agent` with `ragent agent` in whatever starts it"
    );
    Ok(())
}

fn ask(arguments: &[&str]) -> Result<String> {
    Ok(process::run(&Command::new("systemctl").args(arguments))?.checked()?.text())
}

pub fn systemctl(arguments: &[&str]) -> Result<()> {
    ask(arguments).map(drop)
}

pub struct Unit {
    /// Neither missing nor masked.
    pub is_loaded: bool,
    pub is_enabled: bool,
    /// Running, or on its way there.
    pub is_active: bool,
    has_failed: bool,
    file: String,
    command: String,
}

impl Unit {
    pub fn read(name: &str) -> Result<Self> {
        let shown = ask(&["show", "--property=LoadState,ActiveState,FragmentPath,ExecStart", name])?;
        // `show` has this too, but from a cache that misses links made since the last reload.
        let enablement = process::run(&Command::new("systemctl").args(["is-enabled", name]))?.text();
        Ok(Self::described(&shown, &enablement))
    }

    pub fn described(shown: &str, enablement: &str) -> Self {
        let field = |key: &str| shown.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
        Unit {
            is_loaded: field("LoadState=") == "loaded",
            is_enabled: enablement.trim() == "enabled",
            is_active: matches!(field("ActiveState="), "active" | "activating" | "reloading"),
            has_failed: field("ActiveState=") == "failed",
            file: field("FragmentPath=").to_owned(),
            command: field("ExecStart=").split(" ; ignore_errors").next().unwrap_or_default().to_owned(),
        }
    }
}

/// Stops and disables a unit, whatever state it is in. A run that it began goes on to its end.
pub fn stop_and_disable(name: &str) -> Result<()> {
    let unit = Unit::read(name)?;
    if unit.is_active {
        systemctl(&["stop", name])?;
    }
    if unit.is_enabled {
        systemctl(&["disable", name])?;
    }
    if unit.has_failed {
        systemctl(&["reset-failed", name])?;
    }
    Ok(())
}

fn has_puppets_name() -> bool {
    std::fs::read_link(ALIAS).is_ok_and(|target| target.ends_with(DAEMON))
}

pub fn require_free_name() -> Result<()> {
    ensure!(
        has_puppets_name() || Path::new(ALIAS).symlink_metadata().is_err(),
        "{ALIAS} is this site's own, so ragent cannot take that name. Move it away, and swap again"
    );
    Ok(())
}

pub fn take_puppets_name() -> Result<()> {
    let before = Unit::read(DAEMON)?;
    std::os::unix::fs::symlink(&before.file, ALIAS).with_context(|| format!("Could not make the link {ALIAS}"))?;
    systemctl(&["daemon-reload"])?;
    // The drop-ins of each name apply to the unit.
    ensure!(
        Unit::read(DAEMON)?.command == before.command,
        "A file in {ALIAS}.d sets ExecStart, which would replace ragent's"
    );
    Ok(())
}

pub fn return_puppets_name() -> Result<()> {
    if has_puppets_name() {
        ragent_store::remove(Path::new(ALIAS))?;
        systemctl(&["daemon-reload"])?;
    }
    Ok(())
}

/// Goes by the files, since systemd answers for ragent while that has the name.
pub fn puppet_is_installed() -> bool {
    PUPPETS_FILES.iter().any(|path| Path::new(path).exists()) || Path::new(ALIAS).is_file() && !has_puppets_name()
}

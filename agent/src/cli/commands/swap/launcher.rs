//! Puts a link to ragent in the place of the `puppet` command, and takes it away again.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ragent_api::Command;
use ragent_base::process;
use ragent_release::Installation;

/// The vendors' /opt/puppetlabs/bin/puppet is a wrapper that ends in the first of these.
const LAUNCHERS: [&str; 2] = ["/opt/puppetlabs/puppet/bin/puppet", "/usr/bin/puppet"];
const DIVERT: &str = "/usr/bin/dpkg-divert";

/// Where Puppet's own file is meanwhile.
fn kept(launcher: &Path) -> PathBuf {
    launcher.with_extension("distrib")
}

fn leads_to_ragent(launcher: &Path) -> bool {
    let is_ragent =
        |target: PathBuf| target.ends_with("ragent") || std::env::current_exe().is_ok_and(|it| it == target);
    fs::read_link(launcher).is_ok_and(is_ragent)
}

/// dpkg then writes a new version of the file to where it is kept. rpm has nothing like it: see [`repair`].
fn divert(action: &str, launcher: &Path) -> Result<()> {
    if Path::new(DIVERT).exists() {
        let command = Command::new(DIVERT).args(["--quiet", "--local", "--no-rename", action]).arg(launcher);
        process::run(&command)?.checked()?;
    }
    Ok(())
}

/// Gives the path, if the host has such a command.
pub fn take() -> Result<Option<PathBuf>> {
    let Some(agent) = Installation::find(Path::new("/")) else { return Ok(None) };
    let launcher = agent.ruby.with_file_name("puppet");
    put_link(&launcher).with_context(|| format!("Could not link {} to ragent", launcher.display()))?;
    Ok(leads_to_ragent(&launcher).then_some(launcher))
}

fn put_link(launcher: &Path) -> Result<()> {
    if launcher.exists() && !leads_to_ragent(launcher) {
        divert("--add", launcher)?;
        fs::rename(launcher, kept(launcher))?;
    }
    if kept(launcher).exists() && !launcher.is_symlink() {
        std::os::unix::fs::symlink(std::env::current_exe()?, launcher)?;
    }
    Ok(())
}

pub fn give_back() -> Result<()> {
    for launcher in LAUNCHERS.map(Path::new) {
        restore(launcher).with_context(|| format!("Could not put {} back", launcher.display()))?;
    }
    Ok(())
}

fn restore(launcher: &Path) -> Result<()> {
    let was_taken = leads_to_ragent(launcher);
    if was_taken {
        fs::remove_file(launcher)?;
    }
    let is_restorable = kept(launcher).exists() && launcher.symlink_metadata().is_err();
    if is_restorable {
        fs::rename(kept(launcher), launcher)?;
    }
    if was_taken || is_restorable { divert("--remove", launcher) } else { Ok(()) }
}

/// rpm writes over the link when it upgrades Puppet, and removes the link with Puppet.
pub fn repair() -> Result<()> {
    let taken = LAUNCHERS.map(Path::new).into_iter().filter(|launcher| kept(launcher).exists());
    for launcher in taken {
        if launcher.symlink_metadata().is_ok() {
            take()?;
        } else {
            ragent_store::remove(&kept(launcher))?;
        }
    }
    Ok(())
}

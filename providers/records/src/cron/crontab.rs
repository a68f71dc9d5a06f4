//! Users' crontabs, read and installed by the `crontab` command, which also tells the daemon.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use ragent_api::{Command, FileKind, Reader, User, Writer};

use crate::file::{Patch, Snapshot};

/// Debian's, SUSE's and Red Hat's.
pub const SPOOLS: [&str; 3] = ["/var/spool/cron/crontabs", "/var/spool/cron/tabs", "/var/spool/cron"];

pub fn program(host: &Reader) -> Result<PathBuf> {
    host.which("crontab").context("Command crontab is missing")
}

fn command(user: &User, host: &Reader) -> Result<Command> {
    let command = Command::new(program(host)?).env("CRONTAB_NOHEADER", "Y");
    Ok(if user.uid == Uid::current() { command } else { command.args(["-u", &user.name]) })
}

/// The snapshot's path is the user's name. One who does not exist yet has an empty crontab.
pub fn read(name: &str, host: &Reader) -> Result<Rc<Snapshot>> {
    let Some(user) = host.user(name)? else { return Ok(Snapshot::new(Path::new(name), None)) };
    let output = host.query(&command(&user, host)?.arg("-l"))?;
    if !output.succeeded() && String::from_utf8_lossy(&output.stderr).contains("no crontab for") {
        return Ok(Snapshot::new(Path::new(name), None));
    }
    let output = output.checked().with_context(|| format!("Could not read crontab for {name}"))?;
    Ok(Snapshot::new(Path::new(name), Some(output.stdout)))
}

pub fn write(patch: &Patch, host: &mut Writer) -> Result<()> {
    let name = patch.file.path.to_string_lossy();
    let user = host.user(&name)?;
    let user = user.with_context(|| format!("Cannot write the {name} user's crontab: The user does not exist"))?;
    // To cron, a carriage return is part of the command.
    let content = patch.file.document.print_with("\n", &patch.edits)?;
    let unchanged = read(&name, host)?.bytes == patch.file.bytes;
    ensure!(unchanged, "The crontab of {name} was changed by another program meanwhile, and is left as it is");
    let install = command(&user, host)?.arg("-").input(content);
    host.run(&install)?.checked().map(drop)
}

/// Where the crontab of `name` is kept, if it has one and the agent may look.
pub fn spool_file(name: &str, host: &Reader) -> Option<PathBuf> {
    let is_file = |path: &PathBuf| host.stat(path).is_ok_and(|stat| stat.is_some_and(|it| it.kind == FileKind::File));
    SPOOLS.iter().map(|spool| Path::new(spool).join(name)).find(is_file)
}

/// The users who have a crontab, as far as the agent may look.
pub fn owners(host: &Reader) -> Vec<String> {
    let names = SPOOLS.iter().filter_map(|spool| host.list(spool).ok()?).flatten();
    names.filter_map(|name| name.into_string().ok()).filter(|name| spool_file(name, host).is_some()).collect()
}

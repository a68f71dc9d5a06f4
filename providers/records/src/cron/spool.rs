//! Users' crontabs, read and installed by the `crontab` command, which also tells the daemon.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use ragent_api::{Command, Conflict, FileKind, Reader, Stamp, User, Writer};

use crate::shared::{Rewrite, SharedFile, Store};

/// Debian's, SUSE's and Red Hat's.
pub const SPOOLS: [&str; 3] = ["/var/spool/cron/crontabs", "/var/spool/cron/tabs", SPOOL_ROOT];
const SPOOL_ROOT: &str = "/var/spool/cron";

pub fn program(host: &Reader) -> Result<PathBuf> {
    host.which("crontab").context("Command crontab is missing")
}

fn command(user: &User, host: &Reader) -> Result<Command> {
    let command = Command::new(program(host)?).env("CRONTAB_NOHEADER", "Y");
    Ok(if user.uid == Uid::current() { command } else { command.args(["-u", &user.name]) })
}

/// The crontab of the user with this name. One who does not exist yet has an empty one.
struct CrontabStore(String);

pub fn open(name: &str, host: &Reader) -> Result<SharedFile> {
    let path = spool_file(name, host).unwrap_or_else(|| Path::new(SPOOLS[0]).join(name));
    SharedFile::open(Path::new(name), path, CrontabStore(name.to_owned()), host)
}

impl Store for CrontabStore {
    fn access(&self) -> String {
        "crontab".into()
    }

    fn read(&self, path: &Path, host: &Reader) -> Result<Option<Vec<u8>>> {
        let Self(name) = self;
        let Some(user) = host.user(name)? else { return Ok(None) };
        let output = host.query(&command(&user, host)?.arg("-l"))?;
        if !output.succeeded() && String::from_utf8_lossy(&output.stderr).contains("no crontab for") {
            return Ok(None);
        }
        let listed = output.checked().and_then(|output| unescaped(output.stdout, path, &user, host));
        listed.map(Some).with_context(|| format!("Could not read crontab for {name}"))
    }

    fn write(&self, path: &Path, content: Rewrite, host: &mut Writer) -> Result<()> {
        let Self(name) = self;
        let user = host.user(name)?;
        let user = user.with_context(|| format!("Cannot write the {name} user's crontab: The user does not exist"))?;
        let _lock = host.lock_directory(Path::new(SPOOL_ROOT));
        ensure!(self.read(path, host)?.as_deref() == content.before, Conflict(format!("The crontab of {name}")));
        let install = command(&user, host)?.arg("-").input(content.after.to_vec());
        host.run(&install)?.checked().map(drop)
    }

    fn stamp(&self, path: &Path, host: &Reader) -> Option<Stamp> {
        host.stamp(path).ok().filter(|_| host.exists(path))
    }

    /// To cron, a carriage return is part of the command.
    fn fixed_ending(&self) -> Option<&'static str> {
        Some("\n")
    }
}

/// From Debian 13 on, `crontab -l` shows a carriage return as `\r`, just as it shows those two characters.
/// The lines themselves are in the spool file below its header, and in what an editor is given.
fn unescaped(listed: Vec<u8>, spool_file: &Path, user: &User, host: &Reader) -> Result<Vec<u8>> {
    if !listed.windows(2).any(|pair| pair == br"\r") {
        return Ok(listed);
    }
    let raw = match host.read(spool_file) {
        Ok(Some(raw)) => raw,
        _ => host.query(&command(user, host)?.env("VISUAL", "cat").arg("-e"))?.checked()?.stdout,
    };
    let count = listed.split_inclusive(|byte| *byte == b'\n').count();
    let lines: Vec<_> = raw.split_inclusive(|byte| *byte == b'\n').collect();
    Ok(lines[lines.len().saturating_sub(count)..].concat())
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

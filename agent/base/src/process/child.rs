//! Makes a command's process, in a session of its own.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Gid, Uid, setgid, setgroups, setsid, setuid};

use super::Command;

/// The user's identity, which would be wrong for another user, and the agent's line to systemd.
const NEVER_INHERITED: [&str; 6] = ["HOME", "USER", "LOGNAME", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

pub(super) struct Child(u32);

impl Child {
    /// `standard` are its input, output and errors.
    pub fn spawn(command: &Command, standard: [OwnedFd; 3]) -> Result<Self> {
        let environment = environment(command);
        spawn_without_copy(command, &environment, &standard).map_or_else(|| fork(command, environment, standard), Ok)
    }

    pub fn id(&self) -> u32 {
        self.0
    }

    /// `None` while it runs. For one that a signal ended, 128 plus the signal.
    pub fn exit_code(&self) -> io::Result<Option<i32>> {
        let mut status = 0;
        // SAFETY: the pointer is to a live integer. nix's own call refuses the status of a real-time signal.
        let ended = Errno::result(unsafe { libc::waitpid(self.0.cast_signed(), &mut status, libc::WNOHANG) })?;
        let code = if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) };
        Ok((ended != 0).then_some(code))
    }
}

fn environment(command: &Command) -> BTreeMap<OsString, OsString> {
    let mut all = BTreeMap::from_iter(std::env::vars_os());
    all.retain(|name, _| NEVER_INHERITED.iter().all(|own| name != own) && (command.keeps_locale || name != "LANGUAGE"));
    if !command.keeps_locale {
        all.extend(["LANG", "LC_ALL"].map(|name| (name.into(), "C".into())));
    }
    all.extend(command.environment.iter().cloned());
    all
}

/// A fork copies the agent's page tables, which costs more than a small command does.
/// `None` leaves it to [`fork`], which also names what is wrong, and hands a script without `#!` to the shell.
fn spawn_without_copy(
    command: &Command,
    environment: &BTreeMap<OsString, OsString>,
    standard: &[OwnedFd; 3],
) -> Option<Child> {
    let Command { argv, cwd: None, uid: None, gid: None, groups: None, umask: None, .. } = command else { return None };
    let program = argv.first().filter(|program| program.as_bytes().starts_with(b"/"))?;
    let arguments: Vec<_> = argv.iter().map(|word| CString::new(word.as_bytes()).ok()).collect::<Option<_>>()?;
    let pair =
        |(name, value): (&OsString, &OsString)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')).ok();
    let pairs: Vec<_> = environment.iter().map(pair).collect::<Option<_>>()?;

    let mut actions = PosixSpawnFileActions::init().ok()?;
    let mut attributes = PosixSpawnAttr::init().ok()?;
    for (number, source) in (0..).zip(standard) {
        actions.add_dup2(source.as_raw_fd(), number).ok()?;
    }
    attributes.set_sigmask(&SigSet::empty()).ok()?;
    attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE)).ok()?;
    let own_session = PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into());
    attributes
        .set_flags(own_session | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)
        .ok()?;
    let pid = posix_spawn(program.as_os_str(), &actions, &attributes, &arguments, &pairs).ok()?;
    Some(Child(pid.as_raw().cast_unsigned()))
}

fn fork(command: &Command, environment: BTreeMap<OsString, OsString>, standard: [OwnedFd; 3]) -> Result<Child> {
    let (program, arguments) = command.argv.split_first().context("the command is empty")?;
    let [input, output, errors] = standard;
    let mut process = std::process::Command::new(program);
    process.args(arguments).env_clear().envs(environment).stdin(input).stdout(output).stderr(errors);
    if let Some(cwd) = &command.cwd {
        ensure!(cwd.is_dir(), "Working directory {} does not exist!", cwd.display());
        process.current_dir(cwd);
    }
    let uid = command.uid.map(Uid::from_raw);
    let gid = command.gid.map(Gid::from_raw);
    let mask = command.umask;
    let groups: Option<Vec<_>> = command.groups.as_ref().map(|ids| ids.iter().copied().map(Gid::from_raw).collect());
    let prepare = move || {
        setsid()?;
        SigSet::empty().thread_set_mask()?;
        if let Some(mask) = mask {
            umask(Mode::from_bits_truncate(mask));
        }
        if let Some(groups) = &groups {
            setgroups(groups)?;
        }
        if let Some(gid) = gid {
            setgid(gid)?;
        }
        if let Some(uid) = uid {
            setuid(uid)?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor locks.
    unsafe { process.pre_exec(prepare) };
    Ok(Child(process.spawn()?.id()))
}

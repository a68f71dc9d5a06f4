//! The pid file, and leaving the terminal.

use std::fs::File;
use std::io::{Read, Write};

use anyhow::{Context, Result, bail};
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};
use ragent_config::Settings;
use ragent_store::{FileStore, PidLock};

const READY: &str = "ready";

pub fn take_pid_file(settings: &Settings) -> Result<PidLock> {
    FileStore::new(settings).directory(&settings.rundir)?;
    PidLock::acquire(&settings.pidfile)?
        .with_context(|| format!("Could not create PID file: {}: another agent is running", settings.pidfile.display()))
}

/// Goes on in a background process. The first one exits once that holds the pid file, or fails with its error.
pub fn detach(settings: &Settings) -> Result<PidLock> {
    let (mut from_child, mut to_parent) = std::io::pipe()?;
    // SAFETY: no other thread is running, so the child inherits no lock that is held.
    if let ForkResult::Parent { .. } = unsafe { fork() }.context("Could not go into the background")? {
        drop(to_parent);
        let mut answer = String::new();
        from_child.read_to_string(&mut answer)?;
        if answer == READY {
            std::process::exit(0);
        }
        bail!("Could not start the agent: {answer}");
    }
    let outcome = leave_terminal(settings);
    let answer = match &outcome {
        Ok(_) => READY.to_owned(),
        Err(error) => format!("{error:#}"),
    };
    // A parent that is gone needs no answer.
    let _ = to_parent.write_all(answer.as_bytes());
    Ok(outcome.unwrap_or_else(|_| std::process::exit(1)))
}

fn leave_terminal(settings: &Settings) -> Result<PidLock> {
    setsid()?;
    let pid_file = take_pid_file(settings)?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    dup2_stderr(&null)?;
    Ok(pid_file)
}

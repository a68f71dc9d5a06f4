//! A child process that exchanges JSON lines on its standard input and output.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ragent_base::process::kill_tree;
use serde_json::Value as Json;

/// How often to check that a silent child is still there. Its own children may hold the line open.
const PULSE: Duration = Duration::from_millis(250);
const LONGEST_LINE: u64 = 256 << 20;

pub struct Channel {
    /// `None` for a recording.
    child: Option<Child>,
    line: BufReader<UnixStream>,
    /// What it has written to standard error. If nobody listens for long, lines are dropped.
    chatter: Receiver<String>,
}

/// The child gave no answer in time, as against having died or talked nonsense.
#[derive(Debug)]
pub struct Hung(pub Duration);

impl std::fmt::Display for Hung {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "gave no answer within {} seconds (plugin_timeout)", self.0.as_secs())
    }
}

impl std::error::Error for Hung {}

impl Channel {
    pub fn open(mut command: Command) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let (errors, errors_end) = io::pipe()?;
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(errors_end);
        for name in ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"] {
            command.env_remove(name);
        }
        // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        let child =
            command.spawn().with_context(|| format!("{} could not be started", command.get_program().display()))?;
        drop(command);

        let (sender, chatter) = sync_channel(256);
        std::thread::Builder::new().spawn(move || {
            let mut errors = BufReader::new(errors);
            let mut line = Vec::new();
            while errors.by_ref().take(4096).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
                let _ = sender.try_send(String::from_utf8_lossy(&line).trim_end().to_owned());
                line.clear();
            }
        })?;
        ours.set_read_timeout(Some(PULSE))?;
        Ok(Self { child: Some(child), line: BufReader::new(ours), chatter })
    }

    /// A line with no process behind it.
    pub fn to_recording(line: UnixStream) -> Self {
        Self { child: None, line: BufReader::new(line), chatter: sync_channel(0).1 }
    }

    fn is_running(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    pub fn send(&mut self, message: &Json, timeout: Option<Duration>) -> Result<()> {
        let mut text = serde_json::to_vec(message)?;
        text.push(b'\n');
        self.line.get_ref().set_write_timeout(timeout)?;
        match (self.line.get_mut().write_all(&text), timeout) {
            (Ok(()), _) => Ok(()),
            (Err(error), Some(timeout)) if error.kind() == ErrorKind::WouldBlock => bail!(Hung(timeout)),
            (Err(_), _) => bail!(self.ending()),
        }
    }

    pub fn receive(&mut self, deadline: Option<(Instant, Duration)>) -> Result<Json> {
        let mut text = Vec::new();
        loop {
            if let Some((_, timeout)) = deadline.filter(|(start, timeout)| start.elapsed() > *timeout) {
                bail!(Hung(timeout));
            }
            match self.line.by_ref().take(LONGEST_LINE - text.len() as u64).read_until(b'\n', &mut text) {
                // The line itself is not quoted: it could hold a secret.
                Ok(_) if text.ends_with(b"\n") => {
                    return serde_json::from_slice(&text).ok().context("wrote a line that is not JSON");
                }
                Ok(_) if text.len() as u64 >= LONGEST_LINE => {
                    bail!("wrote a line of more than {} MiB", LONGEST_LINE >> 20)
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock && self.is_running() => {}
                _ => bail!(self.ending()),
            }
        }
    }

    pub fn chatter(&self) -> impl Iterator<Item = String> {
        self.chatter.try_iter()
    }

    /// How a child that has closed the line ended, with its last words.
    fn ending(&mut self) -> String {
        let how = self
            .wait(Duration::from_secs(1))
            .map_or("closed its output".into(), |status| format!("ended unexpectedly ({status})"));
        let said: Vec<_> =
            std::iter::from_fn(|| self.chatter.recv_timeout(Duration::from_millis(50)).ok()).take(256).collect();
        said.iter().rfind(|line| !line.is_empty()).map_or(how.clone(), |last| format!("{how} after writing: {last}"))
    }

    fn wait(&mut self, patience: Duration) -> Option<std::process::ExitStatus> {
        let started = Instant::now();
        loop {
            match self.child.as_mut()?.try_wait() {
                Ok(None) if started.elapsed() < patience => std::thread::sleep(Duration::from_millis(2)),
                other => return other.ok().flatten(),
            }
        }
    }

    /// Closing its input asks the child to exit. What it has started on purpose, such as a daemon, stays.
    pub fn close(mut self) {
        let _ = self.line.get_ref().shutdown(std::net::Shutdown::Write);
        if self.wait(Duration::from_secs(2)).is_none() {
            self.kill();
        }
    }

    pub fn kill(mut self) {
        if self.is_running() {
            for child in self.child.iter() {
                kill_tree(child.id());
            }
            self.wait(Duration::from_secs(2));
        }
    }
}

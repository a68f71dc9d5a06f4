//! A child process that exchanges JSON lines on its standard input and output.

use std::fmt::{self, Display, Formatter};
use std::io::{self, BufRead, BufReader, ErrorKind, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail};
use ragent_base::process::kill_tree;
use serde_json::Value as Json;

/// How often to check that a silent child is still there. Its own children may hold the socket open.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_MESSAGE_BYTES: u64 = 256 << 20;
const MAX_STDERR_LINE_BYTES: u64 = 4096;
/// If nobody reads them for long, further lines are dropped.
const MAX_STDERR_LINES: usize = 256;

/// The way to a plugin. The fuzzer has one that plays back answers.
pub trait Channel {
    fn send_bytes(&mut self, bytes: &[u8]) -> Result<()>;

    fn send(&mut self, message: &Json) -> Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.send_bytes(&line)
    }

    /// The timeout counts from `since`.
    fn receive(&mut self, since: Instant) -> Result<Json>;

    /// The lines that have arrived on standard error.
    fn take_stderr(&self) -> Vec<String> {
        Vec::new()
    }

    /// Asks the plugin to exit. What it has started on purpose, such as a daemon, stays.
    fn close(&mut self) {}

    fn kill(&mut self) {}
}

/// The child gave no answer in time, as against having died or talked nonsense.
#[derive(Debug)]
pub struct TimedOut(Duration);

impl Display for TimedOut {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "gave no answer within {} seconds (plugin_timeout)", self.0.as_secs())
    }
}

impl std::error::Error for TimedOut {}

struct ProcessChannel {
    child: Child,
    socket: BufReader<UnixStream>,
    stderr: Receiver<String>,
    timeout: Option<Duration>,
}

pub fn spawn(mut command: Command, timeout: Option<Duration>) -> Result<Box<dyn Channel>> {
    let (ours, theirs) = UnixStream::pair()?;
    let (stderr_reader, stderr_writer) = io::pipe()?;
    command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(stderr_writer);
    for name in ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"] {
        command.env_remove(name);
    }
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    let child = command.spawn().with_context(|| format!("{} could not be started", command.get_program().display()))?;
    // It holds the child's ends, which would hide the child's exit.
    drop(command);

    let (sender, stderr) = sync_channel(MAX_STDERR_LINES);
    std::thread::Builder::new().spawn(move || forward_lines(stderr_reader, &sender))?;
    ours.set_read_timeout(Some(POLL_INTERVAL))?;
    ours.set_write_timeout(timeout)?;
    Ok(Box::new(ProcessChannel { child, socket: BufReader::new(ours), stderr, timeout }))
}

fn forward_lines(pipe: PipeReader, sender: &SyncSender<String>) {
    let mut pipe = BufReader::new(pipe);
    let mut line = Vec::new();
    while let Ok(1..) = pipe.by_ref().take(MAX_STDERR_LINE_BYTES).read_until(b'\n', &mut line) {
        let _ = sender.try_send(String::from_utf8_lossy(&line).trim_end().to_owned());
        line.clear();
    }
}

impl Channel for ProcessChannel {
    fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        match (self.socket.get_mut().write_all(bytes), self.timeout) {
            (Ok(()), _) => Ok(()),
            (Err(error), Some(timeout)) if error.kind() == ErrorKind::WouldBlock => bail!(TimedOut(timeout)),
            (Err(_), _) => Err(self.exit_error()),
        }
    }

    fn receive(&mut self, since: Instant) -> Result<Json> {
        let mut line = Vec::new();
        loop {
            if let Some(timeout) = self.timeout.filter(|timeout| since.elapsed() > *timeout) {
                bail!(TimedOut(timeout));
            }
            let room = MAX_MESSAGE_BYTES - line.len() as u64;
            match self.socket.by_ref().take(room).read_until(b'\n', &mut line) {
                // The line itself is not quoted: it could hold a secret.
                Ok(_) if line.ends_with(b"\n") => {
                    return serde_json::from_slice(&line).ok().context("wrote a line that is not JSON");
                }
                Ok(count) if count as u64 == room => bail!("wrote a line of more than {} MiB", MAX_MESSAGE_BYTES >> 20),
                Err(error) if error.kind() == ErrorKind::WouldBlock && self.is_running() => {}
                _ => return Err(self.exit_error()),
            }
        }
    }

    fn take_stderr(&self) -> Vec<String> {
        self.stderr.try_iter().collect()
    }

    fn close(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Write);
        if self.wait(EXIT_TIMEOUT).is_none() {
            self.kill();
        }
    }

    fn kill(&mut self) {
        if self.is_running() {
            kill_tree(self.child.id());
            self.wait(EXIT_TIMEOUT);
        }
    }
}

impl ProcessChannel {
    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// How a child that has closed the socket ended, with its last line on standard error.
    fn exit_error(&mut self) -> Error {
        let how = match self.wait(Duration::from_secs(1)) {
            Some(status) => format!("ended unexpectedly ({status})"),
            None => "closed its output".into(),
        };
        let lines = std::iter::from_fn(|| self.stderr.recv_timeout(Duration::from_millis(50)).ok());
        match lines.take(MAX_STDERR_LINES).filter(|line| !line.is_empty()).last() {
            Some(last) => anyhow!("{how} after writing: {last}"),
            None => anyhow!(how),
        }
    }

    fn wait(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        while self.is_running() && started.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.child.try_wait().ok()?
    }
}

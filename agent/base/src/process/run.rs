//! Starts a command and gathers its output until it exits.

use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::child::Child;
use super::{Command, Output, kill_tree};
use crate::limits;

/// How often to look for the exit on kernels that can't announce it (before Linux 5.3).
const EXIT_CHECK: Duration = Duration::from_millis(2);

const CHUNK: usize = 16 << 10;
const LARGEST_PIPE: usize = 1 << 20;

/// Runs a command to its end. A non-zero exit is no error; failing to start and timing out are.
/// Children that it leaves in the background are neither awaited nor harmed.
pub fn run(command: &Command) -> Result<Output> {
    let (child, mut streams) = start(command).with_context(|| format!("Could not execute '{command}'"))?;
    let exit_notice = exit_notice(&child);
    let limit = command.output_limit.unwrap_or(limits::COMMAND_OUTPUT.get());
    let deadline = command.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let code = loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            kill_tree(child.id());
            // A process stuck in the kernel can't be waited for, and must not hold up the run.
            wait_for_activity(&[], exit_notice.as_ref(), Some(Duration::from_secs(5)));
            child.exit_code()?;
            bail!(io::Error::new(io::ErrorKind::TimedOut, "Command exceeded timeout"));
        }
        wait_for_activity(&streams, exit_notice.as_ref(), left);
        let code = child.exit_code()?;
        for stream in &mut streams {
            stream.drain(limit);
        }
        if let Some(code) = code {
            break code;
        }
    };
    let truncated = streams.iter().any(|stream| stream.truncated);
    let mut kept = streams.into_iter().map(Stream::finish);
    Ok(Output {
        code,
        stdout: kept.next().unwrap_or_default(),
        stderr: kept.next().unwrap_or_default(),
        truncated,
        shown: command.to_string(),
        sensitive: command.sensitive,
    })
}

fn start(command: &Command) -> Result<(Child, Vec<Stream>)> {
    let input = match &command.input {
        Some(bytes) => in_memory_file(bytes)?,
        None => File::open("/dev/null")?,
    };
    let (output, output_end) = io::pipe()?;
    let mut streams = vec![Stream::new(output)?];
    let errors_end = if command.combined {
        output_end.try_clone()?
    } else {
        let (errors, errors_end) = io::pipe()?;
        streams.push(Stream::new(errors)?);
        errors_end
    };
    Ok((Child::spawn(command, [input.into(), output_end.into(), errors_end.into()])?, streams))
}

/// Input from memory can't block us, and a secret in it reaches no disk.
fn in_memory_file(bytes: &[u8]) -> Result<File> {
    // glibc has no function for this before 2.27.
    // SAFETY: the name is a C string, and the result is an error or a descriptor that nothing else owns.
    let mut file = unsafe {
        let made = libc::syscall(libc::SYS_memfd_create, c"input".as_ptr(), libc::MFD_CLOEXEC);
        File::from_raw_fd(nix::errno::Errno::result(made)?.try_into()?)
    };
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

/// A descriptor that becomes readable when the child exits.
fn exit_notice(child: &Child) -> Option<OwnedFd> {
    // SAFETY: pidfd_open takes two integers and touches no memory.
    let descriptor = unsafe { libc::syscall(libc::SYS_pidfd_open, child.id(), 0) };
    // SAFETY: the descriptor is new, and nothing else owns it.
    (descriptor >= 0).then(|| unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}

fn wait_for_activity(streams: &[Stream], exit_notice: Option<&OwnedFd>, limit: Option<Duration>) {
    let open = streams.iter().filter_map(|stream| Some(stream.pipe.as_ref()?.as_fd()));
    let mut watched: Vec<_> =
        open.chain(exit_notice.map(AsFd::as_fd)).map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let limit = if exit_notice.is_some() { limit } else { Some(EXIT_CHECK) };
    let timeout = limit.map_or(PollTimeout::NONE, |limit| {
        PollTimeout::try_from(limit + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX)
    });
    // An interrupted wait only means that the caller looks again early.
    let _ = poll(&mut watched, timeout);
}

struct Stream {
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    kept: Vec<u8>,
    truncated: bool,
}

impl Stream {
    fn new(pipe: PipeReader) -> Result<Self> {
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { pipe: Some(pipe), kept: Vec::new(), truncated: false })
    }

    /// Reads what is waiting, but no more than a pipe can hold, so that an endless writer can't keep us here.
    fn drain(&mut self, limit: usize) {
        let mut chunk = [0; CHUNK];
        for _ in 0..=LARGEST_PIPE / CHUNK {
            let Some(pipe) = &mut self.pipe else { return };
            match pipe.read(&mut chunk) {
                Ok(0) => self.pipe = None,
                Ok(count) => {
                    let room = limit.saturating_sub(self.kept.len());
                    self.truncated |= count > room;
                    self.kept.extend_from_slice(&chunk[..count.min(room)]);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) => return,
            }
        }
    }

    /// A background child may still hold the pipe, and would die of SIGPIPE on its next write if we closed
    /// it. So a `cat` takes over, and discards the output for as long as that child lives.
    fn finish(self) -> Vec<u8> {
        if let Some(pipe) = self.pipe
            && fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty())).is_ok()
        {
            let mut cat = std::process::Command::new("/bin/cat");
            cat.stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/").process_group(0);
            drop(cat.spawn());
        }
        self.kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gathers_both_streams_and_the_code() {
        let output = run(&Command::shell("cat; echo oops >&2; exit 3").input("in")).unwrap();
        assert_eq!((output.code, &output.stdout[..], &output.stderr[..]), (3, &b"in"[..], &b"oops\n"[..]));
    }

    #[test]
    fn both_ways_to_start_give_the_same_process() {
        // The C library's own two signals are left out, since it treats them as it likes.
        let script = "grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -c 18-; ls /proc/self/fd; \
            env | sort | cksum; env | grep -E '^(A|LANG)='; \
            set -- $(cat /proc/$$/stat); test $6 = $$ || exit 1; kill -9 $$";
        let command = Command::shell(script).env("LANG", "own").env("A", "1").env("A", "2");
        let quick = run(&command).unwrap();
        let forked = run(&command.umask(0o022)).unwrap();
        assert_eq!((quick.code, quick.text()), (forked.code, forked.text()));
        assert!(quick.code == 137 && quick.text().contains("\nA=2\n") && quick.text().contains("\nLANG=own\n"));
    }

    #[test]
    fn output_past_the_limit_is_dropped_and_flagged() {
        let output = run(&Command::shell("head -c 300000 /dev/zero").output_limit(10)).unwrap();
        assert_eq!((output.stdout.len(), output.truncated), (10, true));
        assert!(output.checked().is_err());
    }

    #[test]
    fn an_endless_writer_still_times_out() {
        let error = run(&Command::new("yes").output_limit(10).timeout(Duration::from_millis(50))).err().unwrap();
        assert_eq!(error.to_string(), "Command exceeded timeout");
    }

    #[test]
    fn a_sensitive_command_shows_in_no_error() {
        let error = run(&Command::shell("echo plum; false").sensitive(true)).unwrap().checked().err().unwrap();
        assert!(!error.to_string().contains("plum"));
    }
}

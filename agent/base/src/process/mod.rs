//! Running commands. Providers describe a [`Command`] and hand it to the host.

mod child;
mod run;
mod status;
mod tree;

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
pub use run::run;
pub use status::Status;
pub use tree::{kill_descendants, kill_tree};

use crate::limits;

/// By default a command runs in a session of its own and in the C locale, with no input, no time limit,
/// and without `HOME`, `USER` and `LOGNAME`, as under Puppet.
#[derive(Clone, Default)]
pub struct Command {
    argv: Vec<OsString>,
    /// How messages show the command, where that is not its arguments.
    label: Option<String>,
    environment: Vec<(OsString, OsString)>,
    cwd: Option<PathBuf>,
    uid: Option<u32>,
    gid: Option<u32>,
    groups: Option<Vec<u32>>,
    umask: Option<u32>,
    timeout: Option<Duration>,
    input: Option<Vec<u8>>,
    output_limit: Option<usize>,
    combined: bool,
    keeps_locale: bool,
    sensitive: bool,
}

impl Command {
    /// No shell is involved, so each argument stays text.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::default().arg(program)
    }

    /// A command line that the operator wrote. Like Ruby, this starts a shell only if the line needs one.
    pub fn line(line: &str) -> Self {
        const SHELL_WORDS: &str = "! . : alias bg break case cd command continue do done elif else esac eval exec exit \
            export fc fg fi for getopts hash if in jobs read readonly return set shift then times trap type ulimit \
            umask unalias unset until wait while";
        let words: Vec<_> = line.split([' ', '\t']).filter(|word| !word.is_empty()).collect();
        let needs_shell = line.contains(|c| "*?{}[]<>()~&|\\$;'`\"\n#".contains(c))
            || words.first().is_none_or(|first| first.contains('=') || SHELL_WORDS.split(' ').any(|w| w == *first));
        if needs_shell { Self::shell(line) } else { Self::default().args(words) }
    }

    pub fn shell(line: &str) -> Self {
        Self { label: Some(line.to_owned()), ..Self::new("/bin/sh").args(["-c", line]) }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.argv.push(argument.as_ref().to_owned());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn cwd(self, directory: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(directory.into()), ..self }
    }

    /// Runs as another user, with these supplementary groups.
    pub fn user(self, uid: u32, groups: Vec<u32>) -> Self {
        Self { uid: Some(uid), groups: Some(groups), ..self }
    }

    pub fn group(self, gid: u32) -> Self {
        Self { gid: Some(gid), ..self }
    }

    pub fn umask(self, mask: u32) -> Self {
        Self { umask: Some(mask), ..self }
    }

    /// Past this the command is killed with its children, and running it is an error.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    pub fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(bytes.into()), ..self }
    }

    /// In place of `max_command_output`: output past this many bytes is dropped, and [`Output::truncated`] says so.
    pub fn output_limit(self, bytes: usize) -> Self {
        Self { output_limit: Some(bytes), ..self }
    }

    /// Standard error joins standard output.
    pub fn combined(self) -> Self {
        Self { combined: true, ..self }
    }

    pub fn keep_locale(self) -> Self {
        Self { keeps_locale: true, ..self }
    }

    /// Messages show neither the command nor its output.
    pub fn sensitive(self, sensitive: bool) -> Self {
        Self { sensitive, ..self }
    }
}

impl Display for Command {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.sensitive {
            return out.write_str("[redacted]");
        }
        match &self.label {
            Some(label) => out.write_str(label),
            None => out.write_str(&self.argv.join(OsStr::new(" ")).to_string_lossy()),
        }
    }
}

pub struct Output {
    /// The exit code; for a command that a signal ended, 128 plus the signal, as in a shell.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub truncated: bool,
    shown: String,
    sensitive: bool,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == 0
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// An error that names the command and quotes its output, unless it succeeded and nothing was cut.
    pub fn checked(self) -> Result<Self> {
        let shown = &self.shown;
        let code = self.code;
        if self.truncated {
            return Err(limits::COMMAND_OUTPUT.refusal(&format!("Execution of '{shown}' printed")));
        }
        if self.succeeded() {
            return Ok(self);
        }
        if self.sensitive {
            bail!("Execution of '{shown}' returned {code}: [output redacted]");
        }
        let said = [&self.stdout[..], &self.stderr].concat();
        bail!("Execution of '{shown}' returned {code}: {}", String::from_utf8_lossy(&said).trim())
    }
}

//! Starts the installed binary anew, with the daemon's own arguments.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;

use crate::signals::HANDLED_SIGNALS;

/// Wrappers take one of Puppet's locks for stale unless its holder's command line has this word. After the program's
/// name it means nothing.
pub const COMMAND_LINE_MARKER: &str = "puppet";

/// Why a daemon started a process. A binary that was upgraded must still understand the running daemon's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// To make one run.
    Run,
    /// To make one that reuses no catalog.
    FreshRun,
    /// To check what may have drifted, and to repair it.
    Repair,
    /// To print the deploy stamp.
    Poll,
    /// To record the run that died, with this reason.
    RecordCrash(String),
    /// To take the daemon's place.
    Resume,
}

impl Role {
    pub const FLAG: &str = "for-daemon";
    const CRASH_PREFIX: &str = "mourn:";

    pub fn is_full_run(&self) -> bool {
        matches!(self, Role::Run | Role::FreshRun)
    }

    fn word(&self) -> String {
        match self {
            Role::Run => "run".to_owned(),
            Role::FreshRun => "fresh-run".to_owned(),
            Role::Repair => "repair".to_owned(),
            Role::Poll => "poll".to_owned(),
            Role::RecordCrash(reason) => format!("{}{reason}", Self::CRASH_PREFIX),
            Role::Resume => "resume".to_owned(),
        }
    }

    pub fn parse(word: &str) -> Result<Self> {
        Ok(match word {
            "run" => Role::Run,
            "fresh-run" => Role::FreshRun,
            "repair" => Role::Repair,
            "poll" => Role::Poll,
            "resume" => Role::Resume,
            _ => Role::RecordCrash(word.strip_prefix(Self::CRASH_PREFIX).context("Unknown role")?.to_owned()),
        })
    }
}

pub struct Launcher {
    program: PathBuf,
    arguments: Vec<String>,
    /// Where the daemon was started, which relative paths in its arguments count from.
    directory: Option<PathBuf>,
}

impl Launcher {
    pub fn new(arguments: &[String]) -> Result<Self> {
        let role_flag = format!("--{}=", Role::FLAG);
        let arguments = arguments.iter().filter(|argument| !argument.starts_with(&role_flag)).cloned().collect();
        // The path as it was typed follows an upgrade that swaps a symlink.
        let typed = std::env::args_os().next().map(PathBuf::from).filter(|path| path.components().count() > 1);
        // The link named `puppet` may lead to Puppet again.
        let typed = typed.filter(|path| !path.ends_with("puppet"));
        let program =
            typed.map_or_else(std::env::current_exe, std::path::absolute).context("Could not find this program")?;
        Ok(Launcher { program, arguments, directory: std::env::current_dir().ok() })
    }

    /// Goes back to the starting directory, for as long as the settings are read.
    pub fn within_directory<T>(&self, work: impl FnOnce() -> T) -> T {
        // Without the directory, only relative paths are affected, and they fail by name.
        if let Some(directory) = &self.directory {
            let _ = std::env::set_current_dir(directory);
        }
        let result = work();
        leave_directory();
        result
    }

    fn command(&self, role: &Role) -> Command {
        let mut command = Command::new(&self.program);
        command.args([COMMAND_LINE_MARKER, "agent"]).arg(format!("--{}={}", Role::FLAG, role.word()));
        command.args(&self.arguments).stdin(Stdio::null());
        if let Some(directory) = self.directory.as_ref().filter(|directory| directory.is_dir()) {
            command.current_dir(directory);
        }
        command
    }

    pub fn spawn(&self, role: &Role) -> Result<Child> {
        let mut command = self.command(role);
        // Commands such as systemctl would otherwise talk to systemd in the daemon's name.
        command.env_remove("NOTIFY_SOCKET").env_remove("WATCHDOG_USEC").env_remove("WATCHDOG_PID");
        if *role == Role::Poll {
            command.stdout(Stdio::piped());
        }
        command.spawn().with_context(|| format!("Could not start {}", self.program.display()))
    }

    /// Replaces this process, and returns only if that fails.
    pub fn restart(&self) -> anyhow::Error {
        // Blocked until the new image has its handlers, since unhandled they would end it.
        let blocked: SigSet = HANDLED_SIGNALS.into_iter().collect();
        let _ = blocked.thread_block();
        let error = self.command(&Role::Resume).exec();
        let _ = blocked.thread_unblock();
        anyhow::Error::new(error).context(format!("Could not restart as {}", self.program.display()))
    }
}

/// A daemon must not keep a file system from being unmounted.
pub(super) fn leave_directory() {
    let _ = std::env::set_current_dir("/");
}

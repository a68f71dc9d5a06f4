//! Starts the installed binary anew, with the daemon's own arguments.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;

use crate::commands::Role;
use crate::signals::ANSWERED;

pub struct Launcher {
    program: PathBuf,
    arguments: Vec<String>,
    /// Where the daemon was started, which relative paths in its arguments count from.
    directory: Option<PathBuf>,
}

impl Launcher {
    pub fn new(arguments: Vec<String>) -> Result<Self> {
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
        let _ = self.directory.as_ref().map(std::env::set_current_dir);
        let result = work();
        let _ = std::env::set_current_dir("/");
        result
    }

    fn command(&self, role: &Role) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("agent").arg(role.flag()).args(&self.arguments).stdin(Stdio::null());
        if let Some(directory) = self.directory.as_ref().filter(|directory| directory.is_dir()) {
            command.current_dir(directory);
        }
        command
    }

    pub fn spawn(&self, role: &Role) -> Result<Child> {
        let mut command = self.command(role);
        // Commands such as systemctl would otherwise talk to systemd in the daemon's name.
        command.env_remove("NOTIFY_SOCKET").env_remove("WATCHDOG_USEC").env_remove("WATCHDOG_PID");
        command.spawn().with_context(|| format!("Could not start {}", self.program.display()))
    }

    /// Replaces this process, and returns only if that fails.
    pub fn restart(&self) -> anyhow::Error {
        // Held back until the new image has its handlers, since unhandled they would end it.
        let held = SigSet::from_iter(ANSWERED);
        let _ = held.thread_block();
        let error = self.command(&Role::Resume).exec();
        let _ = held.thread_unblock();
        anyhow::Error::new(error).context(format!("Could not restart as {}", self.program.display()))
    }
}

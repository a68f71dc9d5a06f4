//! Standing in for the `puppet` command.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::anyhow;
use ragent_release::Installation;

use crate::daemon::COMMAND_LINE_MARKER;

/// A command, action or option that ragent lacks, and that Puppet may have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);

/// What every packaged launcher of Puppet comes to. The launcher itself may have been replaced by a link to ragent.
const LAUNCHER: &str = "Process.setproctitle(['puppet', *ARGV].join(' ')); require 'puppet/util/command_line'; \
    Puppet::Util::CommandLine.new('puppet', ARGV).execute";

fn program() -> OsString {
    std::env::args_os().next().unwrap_or_default()
}

/// Whether this process was started under the name `puppet`.
pub fn is_standing_in() -> bool {
    Path::new(&program()).file_name().is_some_and(|name| name == "puppet")
}

pub fn can_hand_over() -> bool {
    is_standing_in() && Installation::find(Path::new("/")).is_some()
}

pub fn installed_version() -> String {
    Installation::find(Path::new("/")).map(|agent| agent.release).unwrap_or_default().label
}

/// Replaces this process with the installed agent, and returns only if that fails.
pub fn hand_over(arguments: &[String]) -> anyhow::Error {
    let Some(agent) = Installation::find(Path::new("/")) else {
        return anyhow!("No Puppet or OpenVox is installed to take this over");
    };
    super::environment::follow_vendors_wrapper(&agent);
    let error = Command::new(&agent.ruby).args(["-e", LAUNCHER, "--"]).args(arguments).exec();
    anyhow!(error).context(format!("Could not start {}", agent.ruby.display()))
}

/// Starts the program again with [`COMMAND_LINE_MARKER`], and returns only if that is not possible.
pub fn mark_command_line(command: &str, arguments: &[String]) {
    let Ok(binary) = std::env::current_exe() else { return };
    let Ok(binary) = CString::new(binary.into_os_string().into_vec()) else { return };
    let mut words = vec![program(), COMMAND_LINE_MARKER.into(), command.into()];
    words.extend(arguments.iter().map(OsString::from));
    let words: Result<Vec<_>, _> = words.into_iter().map(|word| CString::new(word.into_vec())).collect();
    // The standard library's exec would hand a binary that only an emulator can run to the shell.
    if let Ok(words) = words {
        let _ = nix::unistd::execv(&binary, &words);
    }
}

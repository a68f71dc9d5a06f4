//! Standing in for the `puppet` command.

use std::convert::Infallible;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use ragent_release::Installation;

/// It follows the program's name in the command line of a process that holds one of Puppet's locks, and means nothing.
pub const MARKER: &str = "puppet";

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

/// Replaces this process with the installed agent.
pub fn hand_over(arguments: &[String]) -> Result<Infallible> {
    let agent = Installation::find(Path::new("/")).context("No Puppet or OpenVox is installed to take this over")?;
    super::environment::follow_vendors_wrapper(&agent);
    let error = Command::new(&agent.ruby).args(["-e", LAUNCHER, "--"]).args(arguments).exec();
    Err(error).with_context(|| format!("Could not start {}", agent.ruby.display()))
}

/// Wrappers take a lock for stale unless its holder's command line says "puppet", so this starts the program again
/// with that word. It returns only if that is not possible.
pub fn mark_command_line(command: &str, arguments: &[String]) {
    let Ok(binary) = std::env::current_exe() else { return };
    let words = [MARKER, command].into_iter().chain(arguments.iter().map(String::as_str));
    let line = [program()].into_iter().chain(words.map(OsString::from));
    let line = line.map(|word| CString::new(word.into_vec())).collect::<Result<Vec<_>, _>>();
    // The standard library's exec would hand a binary that only an emulator can run to the shell.
    if let (Ok(binary), Ok(line)) = (CString::new(binary.into_os_string().into_vec()), line) {
        let _ = nix::unistd::execv(&binary, &line);
    }
}

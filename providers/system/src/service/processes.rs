//! Finding and ending a service by its line in the process table.

use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ragent_api::{Context, Reader, Result, Writer};
use ragent_base::pattern::ruby_regex;
use ragent_base::process::Status;

/// The process as `ps -ef` shows it, with fixed times. One that has ended has no line.
fn line(pid: i32, host: &Reader) -> Option<String> {
    let read = |file| host.read(format!("/proc/{pid}/{file}")).ok()?;
    let Status { name, parent, .. } = Status::parse(&read("stat")?).filter(|status| status.runs)?;
    let arguments = String::from_utf8_lossy(&read("cmdline")?).trim_end_matches('\0').replace(['\0', '\n'], " ");
    let command = if arguments.is_empty() { format!("[{name}]") } else { arguments };
    let uid = host.stat(format!("/proc/{pid}")).ok()??.uid.to_string();
    let user = host.user(&uid).ok().flatten().map_or(uid, |user| user.name);
    Some(format!("{user:<8} {pid:>7} {parent:>7}  0 00:00 ?        00:00:00 {command}"))
}

/// The lowest process that matches, other than the agent.
pub fn find(pattern: &str, host: &Reader) -> Result<Option<i32>> {
    let regex = ruby_regex(pattern)?;
    let names = host.list("/proc")?.filter(|names| !names.is_empty()).context("/proc is not mounted")?;
    let mut pids: Vec<i32> = names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect();
    pids.sort_unstable();
    for pid in pids.into_iter().filter(|pid| *pid != Pid::this().as_raw()) {
        if line(pid, host).map(|line| regex.is_match(&line)).transpose()? == Some(true) {
            return Ok(Some(pid));
        }
    }
    Ok(None)
}

/// Gives the process five seconds to go, so that a restart doesn't find its port still taken.
pub fn terminate(pid: i32, host: &mut Writer) -> nix::Result<()> {
    match kill(Pid::from_raw(pid), Signal::SIGTERM) {
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(error) => return Err(error),
    }
    for _ in (0..250).take_while(|_| line(pid, host).is_some()) {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

//! Finding and ending a service by its line in the process table.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ragent_api::{Context, Reader, Result, Writer};
use ragent_base::pattern::ruby_regex;
use ragent_base::process::Status;

/// A process gets this long to go, so that a restart doesn't find its port still taken.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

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
        if let Some(line) = line(pid, host)
            && regex.is_match(&line)?
        {
            return Ok(Some(pid));
        }
    }
    Ok(None)
}

pub fn terminate(pid: i32, host: &mut Writer) -> nix::Result<()> {
    match kill(Pid::from_raw(pid), Signal::SIGTERM) {
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(error) => return Err(error),
    }
    let start = Instant::now();
    while line(pid, host).is_some() && start.elapsed() < STOP_TIMEOUT {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

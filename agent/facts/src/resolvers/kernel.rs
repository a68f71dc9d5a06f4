//! Small facts about the running kernel.

use anyhow::Result;
use nix::unistd::{SysconfVar, sysconf};
use serde_json::json;

use super::virtualization::is_docker;
use crate::host::Host;
use crate::resolver::Legacy::Alias;
use crate::resolver::{Output, Resolver};

pub(super) const VERSION: Resolver =
    Resolver::new(&["kernel", "kernelmajversion", "kernelrelease", "kernelversion"], version);
pub(super) const FILESYSTEMS: Resolver = Resolver::new(&["filesystems"], filesystems);
pub(super) const FIPS: Resolver = Resolver::new(&["fips_enabled"], fips);
pub(super) const LOAD: Resolver = Resolver::new(&["load_averages"], load);
pub(super) const UPTIME: Resolver = Resolver {
    name: "system_uptime",
    provides: &["system_uptime"],
    legacy: &[
        Alias("uptime", "system_uptime.uptime"),
        Alias("uptime_days", "system_uptime.days"),
        Alias("uptime_hours", "system_uptime.hours"),
        Alias("uptime_seconds", "system_uptime.seconds"),
    ],
    resolve: uptime,
};

fn version(host: &Host, out: &mut Output) -> Result<()> {
    let release = host.kernel.release.as_str();
    let numbers = release.split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty());
    out.set("kernel", host.kernel.name.as_str());
    out.set("kernelrelease", release);
    out.set("kernelversion", numbers.take(3).collect::<Vec<_>>().join("."));
    out.set("kernelmajversion", release.split('.').take(2).collect::<Vec<_>>().join("."));
    Ok(())
}

fn filesystems(host: &Host, out: &mut Output) -> Result<()> {
    let Some(text) = host.read("/proc/filesystems") else { return Ok(()) };
    let on_a_device = text.lines().filter(|line| !line.starts_with("nodev")).map(str::trim);
    let mut names: Vec<_> = on_a_device.filter(|name| *name != "fuseblk").collect();
    names.sort_unstable();
    out.set("filesystems", names.join(","));
    Ok(())
}

fn fips(host: &Host, out: &mut Output) -> Result<()> {
    out.set("fips_enabled", host.value("/proc/sys/crypto/fips_enabled").as_deref() == Some("1"));
    Ok(())
}

fn load(host: &Host, out: &mut Output) -> Result<()> {
    let text = host.read("/proc/loadavg").unwrap_or_default();
    let loads: Vec<f64> = text.split_whitespace().map_while(|word| word.parse().ok()).collect();
    if let [one, five, fifteen, ..] = loads[..] {
        out.set("load_averages", json!({"1m": one, "5m": five, "15m": fifteen}));
    }
    Ok(())
}

fn uptime(host: &Host, out: &mut Output) -> Result<()> {
    let since_boot = host.value("/proc/uptime").and_then(|text| text.split('.').next()?.parse::<u64>().ok());
    let Some(since_boot) = since_boot else { return Ok(()) };
    let start = if is_docker(host) { init_start(host).unwrap_or(0) } else { 0 };
    let seconds = since_boot.saturating_sub(start);
    let hours = seconds / 3600;
    let days = seconds / 86400;
    let text = match days {
        0 => format!("{hours}:{:02} hours", seconds / 60 % 60),
        1 => "1 day".to_owned(),
        _ => format!("{days} days"),
    };
    out.set("system_uptime", json!({"days": days, "hours": hours, "seconds": seconds, "uptime": text}));
    Ok(())
}

/// When process 1 started, in seconds since boot.
fn init_start(host: &Host) -> Option<u64> {
    const STARTTIME_FIELD: usize = 19;
    let stat = host.read("/proc/1/stat")?;
    let (_, after_name) = stat.rsplit_once(") ")?;
    let ticks: u64 = after_name.split(' ').nth(STARTTIME_FIELD)?.parse().ok()?;
    let ticks_per_second = sysconf(SysconfVar::CLK_TCK).ok()??;
    ticks.checked_div(ticks_per_second.try_into().ok()?)
}

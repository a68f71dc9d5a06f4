//! The small facts of modules for one program each, mostly its version.

use anyhow::{Context as _, Result, ensure};

use super::{Context, capture};
use crate::host::is_executable;

const THREE_NUMBERS: &str = r"(\d+\.\d+\.\d+)";

/// For files that only have something to say on Windows.
pub(super) fn nothing(_: &mut Context) -> Result<()> {
    Ok(())
}

pub(super) fn apache(context: &mut Context) -> Result<()> {
    context.define("apache_version", |host| {
        let ways = [("httpd", "-V"), ("apache2", "-V"), ("apachectl", "-v"), ("apache2ctl", "-v")];
        let way = ways.iter().find(|(program, _)| host.is("kernel", &["Linux"]) && host.which(program).is_some());
        let Some((program, flag)) = way else { return Ok(None) };
        capture(host.all_output(program, &[flag])?.as_deref(), r"(?m)^Server version: Apache/(\d+.\d+(?:.\d+)?)")
    })
}

fn netfilter_tool(context: &mut Context, program: &str) -> Result<()> {
    context.define(&format!("{program}_version"), |host| {
        let banner = if host.is("kernel", &["Linux"]) { host.output(program, &["--version"])? } else { None };
        Ok(capture(banner.as_deref(), THREE_NUMBERS)?.or(banner.map(|_| String::new())))
    })
}

pub(super) fn iptables(context: &mut Context) -> Result<()> {
    netfilter_tool(context, "iptables")
}

pub(super) fn ip6tables(context: &mut Context) -> Result<()> {
    netfilter_tool(context, "ip6tables")
}

pub(super) fn iptables_persistent(context: &mut Context) -> Result<()> {
    context.define("iptables_persistent_version", |host| {
        if !host.is("operatingsystem", &["Debian", "Ubuntu"]) {
            return Ok(None);
        }
        let major = host.text("operatingsystemrelease").and_then(|release| release.split('.').next()?.parse().ok());
        let renamed_in = if host.is("operatingsystem", &["Debian"]) { 9 } else { 15 };
        ensure!(major >= Some(renamed_in), "the package may have its older name on this release");
        let version = host.output("dpkg-query", &["-Wf", "${Version}", "netfilter-persistent"])?;
        let version = version.filter(|version| !version.is_empty());
        Ok(capture(version.as_deref(), r"(\d\.\d)")?.and(version))
    })
}

pub(super) fn haproxy(context: &mut Context) -> Result<()> {
    context.define("haproxy_version", |host| {
        let banner = host.all_output("haproxy", &["-v"])?;
        capture(banner.as_deref(), r"\A.*?HA?.Proxy.*?version.*?((?:\d+\.){2,}\d+)")
    })
}

pub(super) fn mysql_server_id(context: &mut Context) -> Result<()> {
    context.define("mysql_server_id", |host| {
        let Some(address) = host.text("macaddress") else { return Ok(None) };
        let bytes = address.split(':').map(|byte| u64::from_str_radix(byte, 16)).collect::<Result<Vec<_>, _>>()?;
        ensure!(bytes.len() == 6, "the MAC address is not one of Ethernet");
        Ok(Some(bytes[2..].iter().fold(0, |id, byte| id * 64 + byte)))
    })
}

pub(super) fn mysql(context: &mut Context) -> Result<()> {
    context.define("mysql_version", |host| capture(host.output("mysql", &["--version"])?.as_deref(), THREE_NUMBERS))
}

pub(super) fn mysqld(context: &mut Context) -> Result<()> {
    context.define("mysqld_version", |host| host.output("mysqld", &["--no-defaults", "-V"]))
}

pub(super) fn redis(context: &mut Context) -> Result<()> {
    context.define("redis_server_version", |host| {
        capture(host.output("redis-server", &["-v"])?.as_deref(), r"Redis server (?:v=|version )([\w.]+).")
    })
}

/// The client's facts too come from the server's program.
fn openssh(context: &mut Context, side: &str) -> Result<()> {
    let name = |part: &str| format!("ssh_{side}_version_{part}");
    context.define(&name("full"), |host| {
        let banner = host.all_output("sshd", &["-V"])?.unwrap_or_default();
        let version = banner.lines().find_map(|line| line.strip_prefix("OpenSSH_")?.split_whitespace().next());
        Ok(version.map(str::to_owned))
    })?;
    let Some(full) = context.text(&name("full")).map(str::to_owned) else { return Ok(()) };
    let is_number_next = |(at, _): &(usize, char)| full[at + 1..].starts_with(|next: char| next.is_ascii_digit());
    let ends = Vec::from_iter(full.char_indices().filter(|(_, letter)| !letter.is_ascii_digit()));
    let dots = ends.iter().take_while(|end| end.1 == '.' && end.0 > 0 && is_number_next(end)).count();
    let numbers =
        |most: usize| ends.get(dots.min(most - 1)).filter(|_| dots > 0).map_or(&*full, |(at, _)| &full[..*at]);
    context.set(&name("major"), numbers(2));
    context.set(&name("release"), numbers(3));
    Ok(())
}

pub(super) fn ssh_client(context: &mut Context) -> Result<()> {
    openssh(context, "client")
}

pub(super) fn ssh_server(context: &mut Context) -> Result<()> {
    openssh(context, "server")
}

fn ssh_version(context: &Context, program: &str) -> Result<Option<String>> {
    ensure!(context.is("kernel", &["Linux"]), "the kernel is not Linux");
    let Some(banner) = context.all_output(program, &["-V"])? else { return Ok(None) };
    capture(Some(&banner), r"(?m)^(?:OpenSSH|Sun_SSH)_([^ ,\r\n]+)")?.context("it names no version").map(Some)
}

/// The file's other two facts have a confine that never holds.
pub(super) fn ssh_client_14(context: &mut Context) -> Result<()> {
    context.define("ssh_client_version_full", |host| ssh_version(host, "ssh"))
}

pub(super) fn ssh_server_14(context: &mut Context) -> Result<()> {
    context.define("ssh_server_version_full", |host| ssh_version(host, "sshd"))?;
    for (name, pattern) in
        [("ssh_server_version_major", r"^(\d+)\."), ("ssh_server_version_release", r"^(\d+\.\d+(?:\.\d+)?)")]
    {
        context.define(name, |host| {
            let Some(full) = host.text("ssh_server_version_full") else { return Ok(None) };
            capture(Some(full), pattern)?.context("the version is of an unknown form").map(Some)
        })?;
    }
    Ok(())
}

pub(super) fn nginx(context: &mut Context) -> Result<()> {
    context.define("nginx_version", |host| {
        ensure!(host.fact("os").is_some(), "the os fact is blocked");
        let program = if host.which("nginx").is_some() { "nginx" } else { "openresty" };
        let Some(banner) = host.all_output(program, &["-v"])? else { return Ok(None) };
        capture(Some(&banner), r"nginx version: (?:nginx|openresty)/([\w.]+)")?.context("it names no version").map(Some)
    })
}

pub(super) fn sudo(context: &mut Context) -> Result<()> {
    context.define("sudoversion", |host| {
        ensure!(host.fact("os").is_some(), "the os fact is blocked");
        if let Some(banner) = host.all_output("sudo", &["-V"])? {
            capture(Some(&banner), r"(?m)^Sudo version ([\w.]+)")?.context("it names no version").map(Some)
        } else if host.which("rpm").is_some() {
            host.output("rpm", &["-q", "sudo", "--qf", "%{VERSION}"])
        } else {
            host.output("dpkg-query", &["-W", "-f=${Version}\n", "sudo"])
        }
    })
}

pub(super) fn subversion(context: &mut Context) -> Result<()> {
    context.define("vcsrepo_svn_ver", |host| {
        let Some(printed) = host.output("svn", &["--version", "--quiet"])? else { return Ok(String::new()) };
        capture(Some(&printed), r"\A([1-9]\d*(?:\.\d+)+)\z")?.context("the version is of an unknown form")
    })
}

pub(super) fn staging(context: &mut Context) -> Result<()> {
    context.define("staging_http_get", |host| {
        let is_on_path =
            |program: &&str| host.search_path().any(|dir| is_executable(&host.host.path(dir).join(program)));
        Ok(["powershell", "curl", "wget"].into_iter().find(is_on_path))
    })
}

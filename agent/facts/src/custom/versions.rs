//! The small facts of modules for one program each, mostly its version.

use anyhow::{Context as _, Result, ensure};

use super::context::{Context, capture};

const DPKG_DATABASE: &[&str] = &["/var/lib/dpkg"];
const THREE_NUMBERS: &str = r"(\d+\.\d+\.\d+)";

/// For files that only have something to say on Windows.
pub(super) fn nothing(_: &mut Context) -> Result<()> {
    Ok(())
}

pub(super) fn apache(context: &mut Context) -> Result<()> {
    context.define("apache_version", |context| {
        if !context.fact_is("kernel", &["Linux"]) {
            return Ok(None);
        }
        let commands = [("httpd", "-V"), ("apache2", "-V"), ("apachectl", "-v"), ("apache2ctl", "-v")];
        let installed = commands.iter().find(|(program, _)| context.which(program).is_some());
        let Some((program, flag)) = installed else { return Ok(None) };
        capture(
            context.combined_banner(program, &[flag])?.as_deref(),
            r"(?m)^Server version: Apache/(\d+.\d+(?:.\d+)?)",
        )
    })
}

fn netfilter_tool(context: &mut Context, program: &str) -> Result<()> {
    context.define(&format!("{program}_version"), |context| {
        if !context.fact_is("kernel", &["Linux"]) {
            return Ok(None);
        }
        let Some(banner) = context.banner(program, &["--version"])? else { return Ok(None) };
        Ok(Some(capture(Some(&banner), THREE_NUMBERS)?.unwrap_or_default()))
    })
}

pub(super) fn iptables(context: &mut Context) -> Result<()> {
    netfilter_tool(context, "iptables")
}

pub(super) fn ip6tables(context: &mut Context) -> Result<()> {
    netfilter_tool(context, "ip6tables")
}

pub(super) fn iptables_persistent(context: &mut Context) -> Result<()> {
    context.define("iptables_persistent_version", |context| {
        if !context.fact_is("operatingsystem", &["Debian", "Ubuntu"]) {
            return Ok(None);
        }
        let major = context.text("operatingsystemrelease").and_then(|release| release.split('.').next()?.parse().ok());
        let renamed_in = if context.fact_is("operatingsystem", &["Debian"]) { 9 } else { 15 };
        ensure!(major >= Some(renamed_in), "the package may have its older name on this release");
        let version =
            context.stable_output("dpkg-query", &["-Wf", "${Version}", "netfilter-persistent"], DPKG_DATABASE)?;
        let is_version = capture(version.as_deref(), r"(\d\.\d)")?.is_some();
        Ok(if is_version { version } else { None })
    })
}

pub(super) fn haproxy(context: &mut Context) -> Result<()> {
    context.define("haproxy_version", |context| {
        let banner = context.combined_banner("haproxy", &["-v"])?;
        capture(banner.as_deref(), r"\A.*?HA?.Proxy.*?version.*?((?:\d+\.){2,}\d+)")
    })
}

pub(super) fn mysql_server_id(context: &mut Context) -> Result<()> {
    context.define("mysql_server_id", |context| {
        let Some(address) = context.text("macaddress") else { return Ok(None) };
        let bytes = address.split(':').map(|byte| u64::from_str_radix(byte, 16)).collect::<Result<Vec<_>, _>>()?;
        ensure!(bytes.len() == 6, "the MAC address is not one of Ethernet");
        Ok(Some(bytes[2..].iter().fold(0, |id, byte| id * 64 + byte)))
    })
}

pub(super) fn mysql(context: &mut Context) -> Result<()> {
    context
        .define("mysql_version", |context| capture(context.banner("mysql", &["--version"])?.as_deref(), THREE_NUMBERS))
}

pub(super) fn mysqld(context: &mut Context) -> Result<()> {
    context.define("mysqld_version", |context| context.banner("mysqld", &["--no-defaults", "-V"]))
}

pub(super) fn redis(context: &mut Context) -> Result<()> {
    context.define("redis_server_version", |context| {
        capture(context.banner("redis-server", &["-v"])?.as_deref(), r"Redis server (?:v=|version )([\w.]+).")
    })
}

/// The client's facts too come from the server's program.
fn openssh(context: &mut Context, side: &str) -> Result<()> {
    let name = |part: &str| format!("ssh_{side}_version_{part}");
    context.define(&name("full"), |context| {
        let banner = context.combined_banner("sshd", &["-V"])?.unwrap_or_default();
        let version = banner.lines().find_map(|line| line.strip_prefix("OpenSSH_")?.split_whitespace().next());
        Ok(version.map(str::to_owned))
    })?;
    let Some(full) = context.text(&name("full")).map(str::to_owned) else { return Ok(()) };
    context.set(&name("major"), leading_numbers(&full, 2));
    context.set(&name("release"), leading_numbers(&full, 3));
    Ok(())
}

/// Up to `count` dotted numbers from the start of a version: two of "9.2p1" are "9.2". A version that does not start
/// with two is left whole.
fn leading_numbers(version: &str, count: usize) -> &str {
    let separators = version.char_indices().filter(|(_, letter)| !letter.is_ascii_digit());
    for (numbers, (at, separator)) in (1..).zip(separators) {
        let number_follows =
            separator == '.' && at > 0 && version[at + 1..].starts_with(|next: char| next.is_ascii_digit());
        if !number_follows || numbers == count {
            return if numbers > 1 { &version[..at] } else { version };
        }
    }
    version
}

/// The first group of the pattern. Text that doesn't match leaves the file to Ruby.
fn required_version(text: &str, pattern: &str) -> Result<Option<String>> {
    capture(Some(text), pattern)?.context("it names no version of a known form").map(Some)
}

pub(super) fn ssh_client(context: &mut Context) -> Result<()> {
    openssh(context, "client")
}

pub(super) fn ssh_server(context: &mut Context) -> Result<()> {
    openssh(context, "server")
}

fn ssh_version(context: &Context, program: &str) -> Result<Option<String>> {
    ensure!(context.fact_is("kernel", &["Linux"]), "the kernel is not Linux");
    let Some(banner) = context.combined_banner(program, &["-V"])? else { return Ok(None) };
    required_version(&banner, r"(?m)^(?:OpenSSH|Sun_SSH)_([^ ,\r\n]+)")
}

/// The file's other two facts have a confine that never holds.
pub(super) fn ssh_client_from_own_program(context: &mut Context) -> Result<()> {
    context.define("ssh_client_version_full", |context| ssh_version(context, "ssh"))
}

pub(super) fn ssh_server_with_short_major(context: &mut Context) -> Result<()> {
    context.define("ssh_server_version_full", |context| ssh_version(context, "sshd"))?;
    let Some(full) = context.text("ssh_server_version_full").map(str::to_owned) else { return Ok(()) };
    context.define("ssh_server_version_major", |_| required_version(&full, r"^(\d+)\."))?;
    context.define("ssh_server_version_release", |_| required_version(&full, r"^(\d+\.\d+(?:\.\d+)?)"))
}

pub(super) fn nginx(context: &mut Context) -> Result<()> {
    context.define("nginx_version", |context| {
        ensure!(context.fact("os").is_some(), "the os fact is blocked");
        ensure!(!context.fact_is("operatingsystem", &["nexus"]), "releases of the file differ on Nexus");
        let program = if context.which("nginx").is_some() { "nginx" } else { "openresty" };
        let Some(banner) = context.combined_banner(program, &["-v"])? else { return Ok(None) };
        required_version(&banner, r"nginx version: (?:nginx|openresty)/([\w.]+)")
    })
}

pub(super) fn sudo(context: &mut Context) -> Result<()> {
    context.define("sudoversion", |context| {
        ensure!(context.fact("os").is_some(), "the os fact is blocked");
        if let Some(banner) = context.combined_banner("sudo", &["-V"])? {
            required_version(&banner, r"(?m)^Sudo version ([\w.]+)")
        } else if context.which("rpm").is_some() {
            // Installing sudo brings the program, and so leads to the branch above.
            context.stable_output("rpm", &["-q", "sudo", "--qf", "%{VERSION}"], &[])
        } else {
            context.stable_output("dpkg-query", &["-W", "-f=${Version}\n", "sudo"], DPKG_DATABASE)
        }
    })
}

pub(super) fn subversion(context: &mut Context) -> Result<()> {
    context.define("vcsrepo_svn_ver", |context| {
        let Some(printed) = context.banner("svn", &["--version", "--quiet"])? else { return Ok(String::new()) };
        capture(Some(&printed), r"\A([1-9]\d*(?:\.\d+)+)\z")?.context("the version is of an unknown form")
    })
}

pub(super) fn staging(context: &mut Context) -> Result<()> {
    context.define("staging_http_get", |context| {
        let is_on_path = |program: &&str| context.host.find_program(program, context.search_path()).is_some();
        Ok(["powershell", "curl", "wget"].into_iter().find(is_on_path))
    })
}

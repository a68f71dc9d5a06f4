//! The facts of the stdlib and systemd modules.

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;

use super::context::{Context, capture};
use crate::host::is_executable;
use crate::tree::Tree;

impl Context {
    fn has_programs(&self, paths: &[&str]) -> bool {
        paths.iter().all(|path| is_executable(&self.host.path(path)))
    }

    fn major_release(&self) -> u32 {
        let release = self.text("operatingsystemmajrelease").and_then(|text| text.split('.').next()?.parse().ok());
        release.unwrap_or_default()
    }

    /// The major release of RHEL and its rebuilds. Amazon's defaults differ between versions of Puppet.
    fn enterprise_linux(&self) -> Option<u32> {
        let is_rhel = self.fact_is("osfamily", &["RedHat"]) && !self.fact_is("operatingsystem", &["Amazon", "Fedora"]);
        is_rhel.then(|| self.major_release())
    }

    fn ensure_no_module_default(&self, kind: &str) -> Result<()> {
        ensure!(!self.agent.contested_types.contains(&kind), "a module brings a default provider for {kind}");
        Ok(())
    }
}

const APT_TOOLS: [&str; 7] = [
    "/usr/bin/apt-get",
    "/usr/bin/apt-cache",
    "/usr/bin/apt-mark",
    "/usr/bin/debconf-set-selections",
    "/usr/bin/dpkg",
    "/usr/bin/dpkg-deb",
    "/usr/bin/dpkg-query",
];

pub(super) fn package_provider(context: &mut Context) -> Result<()> {
    context.define("package_provider", |context| {
        context.ensure_no_module_default("package")?;
        let has_rpm_and = |program| context.which(program).is_some() && context.which("rpm").is_some();
        Ok(match context.enterprise_linux() {
            None if context.fact_is("osfamily", &["Debian"]) && context.has_programs(&APT_TOOLS) => "apt",
            Some(7) if has_rpm_and("yum") => "yum",
            Some(8..) if has_rpm_and("dnf") => "dnf",
            _ => bail!("Puppet's default package provider on this system is not known"),
        })
    })
}

pub(super) fn service_provider(context: &mut Context) -> Result<()> {
    context.define("service_provider", |context| {
        context.ensure_no_module_default("service")?;
        let is_named = |name| context.fact_is("operatingsystem", &[name]);
        // Debian's testing release has a name in place of a number.
        let is_debian = is_named("Debian") && !(5..=7).contains(&context.major_release())
            || is_named("Ubuntu") && context.major_release() >= 15;
        if context.host.read("/proc/1/comm").is_some_and(|name| name.contains("systemd")) {
            let is_default = is_debian || matches!(context.enterprise_linux(), Some(7..=9));
            ensure!(is_default && context.which("systemctl").is_some(), "systemd is not known to be the default here");
            return Ok("systemd");
        }
        // With no default, Puppet takes the most derived provider that can work, and these would tie or win.
        let has_rival = ["/sbin/chkconfig", "/usr/bin/sv", "/sbin/initctl"].iter().any(|it| context.host.exists(it));
        let has_tools = context.has_programs(&["/usr/sbin/update-rc.d", "/usr/sbin/invoke-rc.d", "/usr/sbin/service"]);
        ensure!(is_debian && has_tools && !has_rival, "Puppet's default service provider here is not known");
        Ok("debian")
    })
}

pub(super) fn pe_version(context: &mut Context) -> Result<()> {
    context.define("pe_version", |context| match context.fact("pe_build") {
        Some(Value::String(build)) => Ok(Some(build.clone())),
        Some(_) => bail!("pe_build is not text"),
        None => {
            let edition = context.text("puppetversion").filter(|version| version.contains("Enterprise"));
            capture(edition, r"Puppet Enterprise (\d+\.\d+\.\d+)")
        }
    })?;
    let version = context.text("pe_version").unwrap_or_default().to_owned();
    context.set("is_pe", !version.is_empty());
    if context.is_true("is_pe") {
        let parts = version.trim_end_matches('.').split('.');
        for (name, part) in ["pe_major_version", "pe_minor_version", "pe_patch_version"].into_iter().zip(parts) {
            context.set(name, part);
        }
    }
    Ok(())
}

pub(super) fn puppet_settings(context: &mut Context) -> Result<()> {
    context.set("puppet_vardir", context.agent.vardir.clone());
    context.set("puppet_environmentpath", context.agent.environmentpath.clone());
    context.set("puppet_server", context.agent.server.clone());
    Ok(())
}

pub(super) fn root_home(context: &mut Context) -> Result<()> {
    context.define("root_home", |_| {
        Ok(nix::unistd::User::from_name("root")?.map(|root| root.dir.to_string_lossy().into_owned()))
    })
}

const UNIT_DIRECTORIES: [&str; 6] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

pub(super) fn systemd(context: &mut Context) -> Result<()> {
    let provider = context.text("service_provider").context("the service_provider fact is not known")?;
    context.set("systemd", context.fact_is("kernel", &["Linux"]).then_some(provider == "systemd"));
    if !context.is_true("systemd") {
        return Ok(());
    }
    context.define("systemd_version", |context| {
        let banner = context.banner("systemctl", &["--version"])?.unwrap_or_default();
        let lines = banner.lines().filter(|line| line.contains("systemd"));
        let versions: Vec<_> = lines.map(|line| line.split_whitespace().nth(1).unwrap_or_default()).collect();
        Ok(versions.join("\n"))
    })?;
    context.define("systemd_internal_services", |context| {
        let states = "--state=enabled,disabled,enabled-runtime,indirect";
        let arguments = ["list-unit-files", "--no-legend", "--no-pager", "systemd-*", "-t", "service", states];
        let listing = context.stable_output("systemctl", &arguments, &UNIT_DIRECTORIES)?.unwrap_or_default();
        let entry = |line: &str| {
            let mut words = line.split_whitespace();
            Some((words.next()?.to_owned(), Value::from(words.next()?)))
        };
        Ok(listing.lines().filter_map(entry).collect::<Tree>())
    })
}

//! `os`.

mod distribution;
mod lsb;
mod release_files;
mod selinux;

use anyhow::Result;
use ragent_release::FactChange;
use serde_json::json;

use self::distribution::{Distribution, Family, Release};
use self::lsb::Lsb;
use self::release_files::OsRelease;
use crate::host::Host;
use crate::resolver::Legacy::{Alias, Free, Tied};
use crate::resolver::{Output, Resolver};

pub(super) const RESOLVER: Resolver = Resolver {
    name: "os",
    provides: &["os"],
    legacy: &[
        Alias("architecture", "os.architecture"),
        Alias("hardwaremodel", "os.hardware"),
        Alias("lsbrelease", "os.distro.specification"),
        Alias("operatingsystem", "os.name"),
        Tied("operatingsystemmajrelease", "os.release.major"),
        Tied("operatingsystemrelease", "os.release.full"),
        Alias("osfamily", "os.family"),
        Alias("selinux", "os.selinux.enabled"),
        Alias("selinux_config_mode", "os.selinux.config_mode"),
        Alias("selinux_config_policy", "os.selinux.config_policy"),
        Alias("selinux_current_mode", "os.selinux.current_mode"),
        Alias("selinux_enforced", "os.selinux.enforced"),
        Alias("selinux_policyversion", "os.selinux.policy_version"),
        Tied("lsbdistrelease", "os.distro.release"),
        Tied("lsbmajdistrelease", "os.distro.release"),
        Tied("lsbminordistrelease", "os.distro.release"),
        Free("lsbdistcodename"),
        Free("lsbdistdescription"),
        Free("lsbdistid"),
    ],
    resolve,
};

fn resolve(host: &Host, out: &mut Output) -> Result<()> {
    let file = OsRelease::read(host);
    let mut distribution = Distribution::detect(host, &file);
    out.or_default(distribution.ask_rpm_if_needed());
    let lsb = out.or_default(Lsb::read(host, &file));
    let machine = host.kernel.machine.as_str();
    let architecture = match machine {
        "x86_64" if distribution.known_family == Family::Debian => "amd64",
        "i386" | "i486" | "i586" | "i686" | "pentium" => "i386",
        other => other,
    };
    out.set("os.architecture", architecture);
    out.set("os.hardware", machine);
    out.set("os.name", distribution.name());
    out.set("os.family", distribution.family());
    describe_release(&distribution, out);
    if host.has(FactChange::SupportEnd) {
        out.set("os.support.end", file.get("SUPPORT_END"));
    }
    if distribution.name().is_none() {
        out.warn("/etc/os-release is missing or has no NAME, so the distribution is unknown");
    }
    describe_distro(&distribution, lsb, out);
    selinux::describe(host, out);
    Ok(())
}

fn describe_release(distribution: &Distribution, out: &mut Output) {
    let Some(release) = distribution.release() else {
        // Manifests index into this hash, so it is there even if Facter has nothing to put in it.
        if distribution.is_generic() {
            out.set("os.release", json!({"full": "", "major": ""}));
        }
        return;
    };
    out.set("os.release", release.clone());
    if !distribution.is_rolling() {
        out.set_legacy("operatingsystemmajrelease", release.major);
        out.set_legacy("operatingsystemrelease", release.full);
    }
}

fn describe_distro(distribution: &Distribution, lsb: Lsb, out: &mut Output) {
    let labels = distribution.labels(&lsb);
    let release = distribution.distro_release(&lsb);
    out.set("os.distro.id", labels.id);
    out.set("os.distro.description", labels.description);
    out.set("os.distro.codename", labels.codename);
    out.set("os.distro.release", release.clone());
    if distribution.known_family == Family::Other && release.as_ref().is_some_and(|release| release.minor.is_none()) {
        out.set("os.distro.release.minor", "");
    }
    out.set("os.distro.specification", lsb.specification);

    out.set_legacy("lsbdistid", lsb.id);
    out.set_legacy("lsbdistdescription", lsb.description);
    out.set_legacy("lsbdistcodename", lsb.codename);
    let lsb_release = if distribution.is_ubuntu() { lsb.release.map(ubuntu_lsb_release) } else { release };
    if let Some(release) = lsb_release {
        out.set_legacy("lsbdistrelease", release.full);
        out.set_legacy("lsbmajdistrelease", release.major);
        out.set_legacy("lsbminordistrelease", release.minor);
    }
}

fn ubuntu_lsb_release(full: String) -> Release {
    let mut parts = full.split('.');
    let major = parts.by_ref().take(2).collect::<Vec<_>>().join(".");
    Release { major, minor: parts.next().map(String::from), patch: None, full }
}

/// Whether this is Debian itself, whose tools differ from its derivatives' in small ways.
pub(super) fn is_debian(host: &Host) -> bool {
    OsRelease::read(host).id() == Some("debian")
}

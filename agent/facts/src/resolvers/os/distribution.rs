//! Which distribution this is, and its release.

use anyhow::Result;
use ragent_release::FactChange;
use serde_json::Value;

use super::lsb::Lsb;
use super::release_files::{OsRelease, ReleaseLine, capitalize};
use crate::host::Host;
use crate::tree;

/// The distributions that have rules of their own. Any other goes by the first of these in its ID_LIKE.
const KNOWN: &[(&str, Family)] = &[
    ("debian", Family::Debian),
    ("elementary", Family::Debian),
    ("raspbian", Family::Debian),
    ("devuan", Family::Debian),
    ("ubuntu", Family::Debian),
    ("linuxmint", Family::Debian),
    ("rhel", Family::RedHat),
    ("fedora", Family::RedHat),
    ("amzn", Family::RedHat),
    ("centos", Family::RedHat),
    ("ol", Family::RedHat),
    ("scientific", Family::RedHat),
    ("meego", Family::RedHat),
    ("oel", Family::RedHat),
    ("ovs", Family::RedHat),
    ("azurelinux", Family::RedHat),
    ("sles", Family::Suse),
    ("opensuse", Family::Suse),
    ("sled", Family::Suse),
    ("archlinux", Family::Other),
    ("gentoo", Family::Other),
    ("alpine", Family::Other),
    ("photon", Family::Other),
    ("slackware", Family::Other),
    ("mageia", Family::Other),
    ("openwrt", Family::Other),
    ("mariner", Family::Other),
];

/// For the other distributions, the words in ID_LIKE or ID that give the family. "Redhat" is Facter's spelling here.
const FAMILIES: &[(&str, &str)] = &[
    (
        "Redhat",
        "redhat rhel fedora centos scientific ascendos cloudlinux psbm oraclelinux ovs oel amazon xenserver xcp-ng \
         virtuozzo photon mariner azurelinux",
    ),
    ("Debian", "debian ubuntu huaweios linuxmint devuan kde"),
    ("Suse", "sles sled suse"),
    ("Gentoo", "gentoo"),
    ("Archlinux", "arch manjaro"),
    ("Mandrake", "mandrake mandriva mageia"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Debian,
    RedHat,
    Suse,
    Other,
}

#[derive(Clone)]
pub(super) struct Release {
    pub full: String,
    pub major: String,
    pub minor: Option<String>,
    pub patch: Option<String>,
}

impl Release {
    pub fn dotted(full: String) -> Release {
        let mut parts = full.split('.').map(String::from);
        let major = parts.next().unwrap_or_default();
        let minor = parts.next().filter(|minor| !minor.is_empty());
        Release { full, major, minor, patch: None }
    }

    /// Ubuntu's major release is "24.04".
    fn whole(full: String) -> Release {
        Release { major: full.clone(), minor: None, patch: None, full }
    }
}

impl From<Release> for Value {
    fn from(release: Release) -> Value {
        let Release { full, major, minor, patch } = release;
        tree::compact([
            ("full", full.into()),
            ("major", major.into()),
            ("minor", minor.into()),
            ("patch", patch.into()),
        ])
        .into()
    }
}

/// `os.distro`, but for its release.
#[derive(Default)]
pub(super) struct Labels {
    pub id: Option<String>,
    pub description: Option<String>,
    pub codename: Option<String>,
}

pub(super) struct Distribution<'a> {
    host: &'a Host,
    file: &'a OsRelease,
    red_hat: Option<ReleaseLine>,
    /// An entry of [`KNOWN`], or "linux".
    rules: &'static str,
    pub known_family: Family,
    /// The version of the rpm that owns os-release, where Facter goes by that.
    packaged_version: Option<String>,
}

impl<'a> Distribution<'a> {
    pub fn detect(host: &'a Host, file: &'a OsRelease) -> Self {
        let red_hat = ReleaseLine::read(host, "/etc/redhat-release");
        let id = if host.has(FactChange::ArchRelease) && host.exists("/etc/arch-release") {
            Some("archlinux")
        } else if host.exists("/etc/devuan_version") {
            Some("devuan")
        } else if file.id().is_none() && red_hat.is_some() {
            Some("rhel")
        } else {
            file.id()
        };
        let known = |id: &str| KNOWN.iter().find(|(name, _)| name.eq_ignore_ascii_case(id)).copied();
        let mut similar_ids = file.get("ID_LIKE").unwrap_or_default().split_whitespace();
        let (rules, known_family) = match id.and_then(known).or_else(|| similar_ids.find_map(known)) {
            Some(("mariner", _)) if host.has(FactChange::MarinerIsRedHat) => ("mariner", Family::RedHat),
            Some(("archlinux", _)) if !host.has(FactChange::ArchRelease) => ("linux", Family::Other),
            found => found.unwrap_or(("linux", Family::Other)),
        };
        Distribution { host, file, red_hat, rules, known_family, packaged_version: None }
    }

    pub fn ask_rpm_if_needed(&mut self) -> Result<()> {
        let is_needed = self.rules == "amzn" && self.host.has(FactChange::AmazonReleaseFromRpm);
        if is_needed && let Some(rpm) = self.host.which("rpm") {
            let printed = self.host.run(&rpm, &["-q", "--qf", "%{VERSION}", "-f", "/etc/os-release"])?;
            self.packaged_version = Some(printed.trim().to_owned()).filter(|it| it.starts_with(char::is_numeric));
        }
        Ok(())
    }

    /// Whether `os.release` is the kernel's, and has no legacy facts.
    pub fn is_rolling(&self) -> bool {
        self.rules == "archlinux"
    }

    /// Whether Facter has no rules for it.
    pub fn is_generic(&self) -> bool {
        self.rules == "linux"
    }

    pub fn is_ubuntu(&self) -> bool {
        matches!(self.rules, "ubuntu" | "linuxmint")
    }

    pub fn name(&self) -> Option<String> {
        match self.rules {
            "linuxmint" => self.file.id().map(capitalize),
            _ => self.file.name().or_else(|| self.red_hat.as_ref().map(ReleaseLine::name)),
        }
    }

    pub fn family(&self) -> Option<String> {
        match self.known_family {
            Family::Debian => Some("Debian".into()),
            Family::RedHat => Some("RedHat".into()),
            Family::Suse => Some("Suse".into()),
            Family::Other => {
                let like = self.file.get("ID_LIKE").filter(|like| !like.is_empty()).or(self.file.id())?.to_lowercase();
                let family = FAMILIES.iter().find(|(_, words)| words.split(' ').any(|word| like.contains(word)));
                Some(family.map_or_else(|| capitalize(&like), |(name, _)| (*name).to_owned()))
            }
        }
    }

    /// `os.release`.
    pub fn release(&self) -> Option<Release> {
        let after = |path: &str, label: &str| ReleaseLine::read(self.host, path)?.number_after(label);
        let version = match self.rules {
            "ubuntu" | "linux" => return self.file.version().map(Release::whole),
            "debian" | "elementary" | "raspbian" => return self.debian_release(),
            "devuan" => self.host.value("/etc/devuan_version"),
            "linuxmint" => after("/etc/linuxmint/info", "RELEASE=").map(|number| Release::dotted(number).major),
            "rhel" | "fedora" | "centos" | "scientific" => self.red_hat.as_ref().and_then(ReleaseLine::version),
            "amzn" => self.amazon_version(),
            "archlinux" => Some(self.host.kernel.release.clone()),
            "azurelinux" => after("/etc/azurelinux-release", "AZURELINUX_BUILD_NUMBER="),
            "ol" => after("/etc/oracle-release", "release "),
            "oel" => after("/etc/enterprise-release", "release "),
            "ovs" | "meego" | "gentoo" | "mageia" => after(&format!("/etc/{}-release", self.rules), "release "),
            "alpine" => self.host.value("/etc/alpine-release"),
            "photon" => after("/etc/lsb-release", "DISTRIB_RELEASE=\""),
            "slackware" => after("/etc/slackware-version", "Slackware "),
            "mariner" => after("/etc/mariner-release", "CBL-Mariner "),
            "openwrt" => self.host.value("/etc/openwrt_version").filter(|text| text.starts_with(char::is_numeric)),
            _ => None,
        };
        version.or_else(|| self.file.version()).map(Release::dotted)
    }

    fn amazon_version(&self) -> Option<String> {
        let line = ReleaseLine::read(self.host, "/etc/system-release")?;
        let version = line.number_after("release ").or_else(|| line.number_after("Amazon Linux "))?;
        let is_used = version == "2" || !self.host.has(FactChange::AmazonReleaseWithoutFile);
        if is_used { Some(version) } else { self.packaged_version.clone() }
    }

    fn debian_release(&self) -> Option<Release> {
        let mut release = Release::dotted(self.host.value("/etc/debian_version")?);
        if let Some(minor) = release.minor.as_mut().filter(|minor| minor.len() > 1 && minor.starts_with('0')) {
            minor.remove(0);
        }
        Some(release)
    }

    /// `os.distro.release`.
    pub fn distro_release(&self, lsb: &Lsb) -> Option<Release> {
        if self.rules == "devuan" || self.known_family == Family::Other {
            return lsb.release.clone().map(Release::dotted);
        }
        if self.is_ubuntu() {
            return self.file.version().map(Release::whole);
        }
        if self.known_family == Family::RedHat && self.rules != "amzn" {
            let version = self.red_hat.as_ref().and_then(ReleaseLine::version);
            return version.or_else(|| self.file.version()).map(Release::dotted);
        }
        let mut release = self.release()?;
        if self.rules == "amzn" && self.host.has(FactChange::AmazonReleaseWithoutFile) {
            release.patch = release.full.split('.').nth(2).map(String::from);
        }
        Some(release)
    }

    pub fn labels(&self, lsb: &Lsb) -> Labels {
        let field = |key: &str| self.file.get(key).map(String::from);
        let from_line = |line: &ReleaseLine| Labels {
            id: Some(line.distributor()),
            description: Some(line.0.clone()),
            codename: line.codename(),
        };
        let or_na = |codename: Option<String>| codename.filter(|name| !name.is_empty()).or_else(|| Some("n/a".into()));
        match self.known_family {
            Family::Debian => Labels {
                id: self.file.id().map(capitalize),
                description: field("PRETTY_NAME"),
                codename: field("VERSION_CODENAME").or_else(|| codename_in_version(self.file.get("VERSION")?)),
            },
            Family::RedHat if self.rules == "amzn" => {
                let labels = ReleaseLine::read(self.host, "/etc/system-release").as_ref().map(from_line);
                labels.map(|labels| Labels { codename: or_na(labels.codename), ..labels }).unwrap_or_default()
            }
            Family::RedHat if self.rules == "ol" && self.host.has(FactChange::OracleLabels) => Labels {
                id: self.file.id().map(capitalize),
                description: field("PRETTY_NAME"),
                codename: self.red_hat.as_ref().and_then(ReleaseLine::codename),
            },
            Family::RedHat => self.red_hat.as_ref().map(from_line).unwrap_or_default(),
            Family::Suse => Labels {
                id: self.file.version().map(|version| suse_id(&version).into()),
                description: field("PRETTY_NAME"),
                codename: or_na(field("VERSION_CODENAME")),
            },
            Family::Other => {
                Labels { id: lsb.id.clone(), description: lsb.description.clone(), codename: lsb.codename.clone() }
            }
        }
    }
}

/// From "8 (jessie)" or "14.04.6 LTS, Trusty Tahr".
fn codename_in_version(version: &str) -> Option<String> {
    match version.strip_suffix(')') {
        Some(rest) => rest.split_once('(').map(|(_, codename)| codename.to_owned()),
        None => version.split_once(", ")?.1.split(' ').next().map(str::to_lowercase),
    }
}

fn suse_id(version: &str) -> &'static str {
    if version.starts_with("12") { "SUSE LINUX" } else { "SUSE" }
}

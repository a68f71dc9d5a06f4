//! What is installed, whichever database says so.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use ragent_api::{Reader, Result, Stamp};

use super::dpkg_status::{self, Status};
use super::rpm_database::{self, Database};
use super::spec::{Ensure, Manager, Spec};
use super::version::Scheme;

/// One package as it is on the host.
#[derive(Clone, Debug)]
pub struct Found {
    /// The name to give to the tools. For a virtual package it is that of the real one.
    pub name: String,
    /// The name without an architecture or a version.
    pub plain_name: String,
    /// Empty unless the package is fully installed. Only rpms can have several.
    pub versions: Vec<String>,
    /// Whether dpkg has anything left to purge.
    pub has_remains: bool,
    pub held: bool,
    /// Where dpkg stopped, if the package is neither fully installed nor removed.
    pub unfinished: Option<&'static str>,
    /// Only a deb of another architecture has the name, which was given without one.
    pub is_foreign: bool,
    /// Those of all installed rpms.
    pub architectures: Rc<[String]>,
}

impl Found {
    pub fn nothing(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            plain_name: name.to_owned(),
            versions: Vec::new(),
            has_remains: false,
            held: false,
            unfinished: None,
            is_foreign: false,
            architectures: Rc::default(),
        }
    }

    pub fn is_installed(&self) -> bool {
        !self.versions.is_empty()
    }

    /// An rpm's version may be given as `1.0-1.x86_64`.
    pub fn without_architecture<'a>(&self, version: &'a str) -> &'a str {
        let split = version.rsplit_once('.').filter(|(_, end)| self.architectures.iter().any(|known| known == end));
        split.map_or(version, |(version, _)| version)
    }

    /// The current value of `ensure`.
    pub fn state(&self, manager: Manager) -> String {
        match self.is_installed() {
            true => self.versions.join("; "),
            false if self.has_remains || manager == Manager::Rpm => "absent".into(),
            false => "purged".into(),
        }
    }

    /// For `latest`, this only says whether any version is installed.
    pub fn satisfies(&self, ensure: &Ensure, spec: &Spec, manager: Manager) -> bool {
        match ensure {
            Ensure::Present | Ensure::Latest => self.is_installed(),
            Ensure::Absent => !self.is_installed() && self.unfinished.is_none(),
            Ensure::Disabled => false,
            Ensure::Purged => !self.is_installed() && !self.has_remains,
            Ensure::Version(_) if self.versions.len() > 1 && !spec.install_only => false,
            Ensure::Version(wanted) if wanted.is_exact() => {
                let wanted = self.without_architecture(&wanted.text);
                self.versions.iter().any(|version| manager.scheme().compare_wanted(wanted, version).is_eq())
            }
            Ensure::Version(wanted) => self.versions.iter().any(|version| wanted.admits(manager.scheme(), version)),
        }
    }
}

enum Packages {
    Debian(Status),
    Rpm(Database),
}

pub struct Installed {
    packages: Packages,
    stamps: Vec<(PathBuf, Option<Stamp>)>,
}

/// An empty file counts as none: merely reading rpm's database touches its empty write-ahead log.
fn stamp(path: &Path, host: &Reader) -> Result<Option<Stamp>> {
    host.stat(path)?.filter(|stat| stat.size > 0).map(|_| host.stamp(path)).transpose()
}

impl Installed {
    pub fn read(scheme: Scheme, host: &Reader) -> Result<Self> {
        let in_directory = |directory: &&str| rpm_database::FILES.map(|file| Path::new(directory).join(file));
        let files: Vec<PathBuf> = match scheme {
            Scheme::Debian => vec![dpkg_status::STATUS.into(), dpkg_status::JOURNAL.into()],
            Scheme::Rpm => rpm_database::DIRECTORIES.iter().flat_map(in_directory).collect(),
        };
        let stamps =
            files.into_iter().map(|path| stamp(&path, host).map(|stamp| (path, stamp))).collect::<Result<_>>()?;
        let packages = match scheme {
            Scheme::Debian => Packages::Debian(Status::read(host)?),
            Scheme::Rpm => Packages::Rpm(Database::read(host)?),
        };
        Ok(Self { packages, stamps })
    }

    /// False also where the database is in a place that we don't know.
    pub fn is_unchanged(&self, host: &Reader) -> bool {
        let matches = |(path, before): &(PathBuf, Option<Stamp>)| match (before, stamp(path, host)) {
            (Some(before), Ok(Some(now))) => before.still_matches(&now),
            (None, Ok(None)) => true,
            _ => false,
        };
        self.stamps.iter().any(|(_, stamp)| stamp.is_some()) && self.stamps.iter().all(matches)
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = match &self.packages {
            Packages::Debian(status) => status.names().collect(),
            Packages::Rpm(database) => database.names().cloned().collect(),
        };
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn find(&self, name: &str, allow_virtual: bool, host: &Reader) -> Result<Found> {
        let real = match &self.packages {
            Packages::Debian(status) => status.find(name),
            Packages::Rpm(database) => database.find(name),
        };
        if !allow_virtual || real.is_installed() || real.unfinished.is_some() {
            return Ok(real);
        }
        Ok(self.provider_of(name, host)?.unwrap_or(real))
    }

    /// The package of the host's own architecture, in place of a foreign one.
    pub fn native(&self, found: &Found) -> Found {
        match &self.packages {
            Packages::Debian(status) => status.find(&format!("{}:{}", found.plain_name, status.architecture())),
            Packages::Rpm(_) => found.clone(),
        }
    }

    pub fn provider_of(&self, name: &str, host: &Reader) -> Result<Option<Found>> {
        match &self.packages {
            Packages::Debian(status) => Ok(status.provider_of(name)),
            Packages::Rpm(database) => database.provider_of(name, host),
        }
    }
}

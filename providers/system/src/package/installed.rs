//! What is installed, whichever database says so.

use std::path::{Path, PathBuf};

use ragent_api::{Reader, Result, Stamp};

use super::dpkg_status::{self, DpkgStatus};
use super::found::Found;
use super::rpm_database::{self, RpmDatabase};
use super::version::Scheme;

enum PackageDatabase {
    Debian(DpkgStatus),
    Rpm(RpmDatabase),
}

pub struct Installed {
    packages: PackageDatabase,
    stamps: Vec<(PathBuf, Option<Stamp>)>,
}

impl Installed {
    pub fn read(scheme: Scheme, host: &Reader) -> Result<Self> {
        let in_directory = |directory: &&str| rpm_database::FILES.map(|file| Path::new(directory).join(file));
        let files: Vec<PathBuf> = match scheme {
            Scheme::Debian => vec![dpkg_status::STATUS.into(), dpkg_status::JOURNAL.into()],
            Scheme::Rpm => rpm_database::DIRECTORIES.iter().flat_map(in_directory).collect(),
        };
        let mut stamps = Vec::new();
        for path in files {
            let stamp = stamp(&path, host)?;
            stamps.push((path, stamp));
        }
        let packages = match scheme {
            Scheme::Debian => PackageDatabase::Debian(DpkgStatus::read(host)?),
            Scheme::Rpm => PackageDatabase::Rpm(RpmDatabase::read(host)?),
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
            PackageDatabase::Debian(status) => status.names().collect(),
            PackageDatabase::Rpm(database) => database.names().cloned().collect(),
        };
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn find(&self, name: &str, allow_virtual: bool, host: &Reader) -> Result<Found> {
        let real = match &self.packages {
            PackageDatabase::Debian(status) => status.find(name),
            PackageDatabase::Rpm(database) => database.find(name),
        };
        if !allow_virtual || real.is_installed() || real.unfinished.is_some() {
            return Ok(real);
        }
        Ok(self.provider_of(name, host)?.unwrap_or(real))
    }

    /// The package of the host's own architecture, in place of a foreign one.
    pub fn native(&self, found: &Found) -> Found {
        match &self.packages {
            PackageDatabase::Debian(status) => status.find(&format!("{}:{}", found.plain_name, status.architecture())),
            PackageDatabase::Rpm(_) => found.clone(),
        }
    }

    pub fn provider_of(&self, name: &str, host: &Reader) -> Result<Option<Found>> {
        match &self.packages {
            PackageDatabase::Debian(status) => Ok(status.provider_of(name)),
            PackageDatabase::Rpm(database) => database.provider_of(name, host),
        }
    }
}

/// An empty file counts as none: merely reading rpm's database touches its empty write-ahead log.
fn stamp(path: &Path, host: &Reader) -> Result<Option<Stamp>> {
    match host.stat(path)? {
        Some(stat) if stat.size > 0 => host.stamp(path).map(Some),
        _ => Ok(None),
    }
}

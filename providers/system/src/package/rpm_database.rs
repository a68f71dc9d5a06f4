//! rpm's database, read with one query.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use ragent_api::{Command, Context, Reader, Result, ensure};

use super::found::Found;
use crate::tools::tool;

pub const DIRECTORIES: [&str; 2] = ["/var/lib/rpm", "/usr/lib/sysimage/rpm"];
/// The files that hold the headers, in rpm's three formats.
pub const FILES: [&str; 4] = ["rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages", "Packages.db"];

const FORMAT: &str = r"%{NAME} %|EPOCH?{%{EPOCH}}:{0}| %{VERSION} %{RELEASE} %{ARCH}[\t%{PROVIDENAME}]\n";

struct RpmEntry {
    name: String,
    /// `[epoch:]version-release`
    version: String,
    /// Separated by tabs.
    provides: String,
}

#[derive(Default)]
pub struct RpmDatabase {
    entries: Vec<RpmEntry>,
    /// By each spelling that `rpm -q` takes: the name, with its version, release and architecture or without.
    by_label: HashMap<String, Vec<usize>>,
    /// The first entry that provides each name.
    providers: OnceCell<HashMap<String, usize>>,
    architectures: Rc<[String]>,
}

fn query(host: &Reader) -> Result<Command> {
    Ok(tool(host, "rpm")?.args(["-q", "--nosignature", "--nodigest", "--qf", FORMAT]))
}

impl RpmDatabase {
    pub fn read(host: &Reader) -> Result<Self> {
        let output = host.query(&query(host)?.arg("-a"))?.checked().context("Failed to list packages")?;
        // rpm exits with 0 even when it could not open its database.
        let complaint = String::from_utf8_lossy(&output.stderr);
        let broken = output.stdout.is_empty() && complaint.contains("error:");
        ensure!(!broken, "Failed to list packages: {}", complaint.trim());
        Ok(Self::parse(&output.text()))
    }

    pub fn parse(listing: &str) -> Self {
        let mut database = Self::default();
        let mut lines = listing.lines().collect::<Vec<_>>();
        let mut architectures = BTreeSet::new();
        lines.sort_unstable();
        for line in lines {
            let (head, provides) = line.split_once('\t').unwrap_or((line, ""));
            let [name, epoch, version, release, architecture] = head.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            architectures.insert(architecture);
            for label in [name.to_owned(), format!("{name}-{version}"), format!("{name}-{version}-{release}")] {
                for label in [format!("{label}.{architecture}"), label] {
                    database.by_label.entry(label).or_default().push(database.entries.len());
                }
            }
            let epoch = if epoch == "0" { String::new() } else { format!("{epoch}:") };
            let version = format!("{epoch}{version}-{release}");
            database.entries.push(RpmEntry { name: name.to_owned(), version, provides: provides.to_owned() });
        }
        database.architectures = architectures.into_iter().map(str::to_owned).collect();
        database
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().map(|entry| &entry.name)
    }

    pub fn find(&self, label: &str) -> Found {
        let mut found = Found { architectures: Rc::clone(&self.architectures), ..Found::nothing(label) };
        for &position in self.by_label.get(label).into_iter().flatten() {
            let RpmEntry { name, version, .. } = &self.entries[position];
            found.plain_name.clone_from(name);
            if !found.versions.contains(version) {
                found.versions.push(version.clone());
            }
        }
        found
    }

    /// The first installed package that provides `name`, which may be a file.
    pub fn provider_of(&self, name: &str, host: &Reader) -> Result<Option<Found>> {
        let providers = self.providers.get_or_init(|| {
            let entries = self.entries.iter().enumerate().rev();
            entries.flat_map(|(at, entry)| entry.provides.split('\t').map(move |item| (item.to_owned(), at))).collect()
        });
        let provider = providers.get(name).map(|position| &self.entries[*position]);
        if provider.is_some() || !name.starts_with('/') {
            return Ok(provider.map(|entry| self.find(&entry.name)));
        }
        let output = host.query(&query(host)?.args(["--whatprovides", name]))?;
        if !output.succeeded() {
            return Ok(None);
        }
        Ok(Self::parse(&output.text()).names().next().map(|owner| self.find(owner)))
    }
}

/// The version of the package in a file or at a URL.
pub fn version_in(source: &str, sensitive: bool, host: &Reader) -> Result<String> {
    let output = host.query(&query(host)?.args(["-p", source]).sensitive(sensitive))?.checked()?;
    RpmDatabase::parse(&output.text()).entries.pop().map(|entry| entry.version).context("The source holds no package")
}

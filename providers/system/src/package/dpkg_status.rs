//! dpkg's database, read from its files.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use ragent_api::{Context, Reader, Result};

use super::found::Found;

pub const STATUS: &str = "/var/lib/dpkg/status";
/// Entries that a running or interrupted dpkg has not yet merged into the status file.
pub const JOURNAL: &str = "/var/lib/dpkg/updates";
pub const HALF_INSTALLED: &str = "half-installed";
const UNFINISHED: [&str; 3] = [HALF_INSTALLED, "unpacked", "half-configured"];

#[derive(Default)]
struct DpkgEntry {
    architecture: String,
    version: String,
    provides: String,
    held: bool,
    installed: bool,
    /// dpkg knows the name, but nothing of the package is on the host.
    purged: bool,
    unfinished: Option<&'static str>,
    /// `Multi-Arch: foreign`
    serves_any_architecture: bool,
}

impl DpkgEntry {
    /// The package's name and entry, from the numbered first lines of its fields.
    fn parse<'a>(origin: &str, lines: &[(usize, &'a str)]) -> Result<(&'a str, Self)> {
        let mut name = None;
        let mut status = None;
        let mut entry = Self::default();
        for (number, line) in lines {
            let (field, value) =
                line.split_once(':').with_context(|| format!("{origin}, line {number}: this is no field"))?;
            match field {
                "Package" => name = Some(value.trim()),
                "Status" => status = Some(value.trim()),
                "Architecture" => entry.architecture = value.trim().to_owned(),
                "Version" => entry.version = value.trim().to_owned(),
                "Provides" => entry.provides = value.to_owned(),
                "Multi-Arch" => entry.serves_any_architecture = value.trim() == "foreign",
                _ => {}
            }
        }
        let incomplete = || format!("{origin}, line {}: the entry lacks Package or Status", lines[0].0);
        let status = status.with_context(incomplete)?;
        let stage = status.split_whitespace().next_back();
        entry.held = status.starts_with("hold");
        entry.installed = matches!(stage, Some("installed" | "triggers-awaited" | "triggers-pending"));
        entry.purged = stage == Some("not-installed");
        entry.unfinished = UNFINISHED.into_iter().find(|known| stage == Some(known));
        Ok((name.with_context(incomplete)?, entry))
    }
}

#[derive(Default)]
pub struct DpkgStatus {
    /// One entry for each architecture of a name.
    entries: HashMap<String, Vec<DpkgEntry>>,
    /// For each virtual name, the installed packages that provide it, as name and position.
    providers: OnceCell<HashMap<String, Vec<(String, usize)>>>,
}

impl DpkgStatus {
    pub fn read(host: &Reader) -> Result<Self> {
        let mut status = Self::default();
        status.merge(STATUS, &host.read(STATUS)?.with_context(|| format!("{STATUS} is missing"))?)?;
        for name in host.list(JOURNAL)?.unwrap_or_default() {
            if name.as_encoded_bytes().iter().all(u8::is_ascii_digit) {
                let path = Path::new(JOURNAL).join(name);
                status.merge(&path.to_string_lossy(), &host.read(&path)?.unwrap_or_default())?;
            }
        }
        Ok(status)
    }

    pub fn merge(&mut self, origin: &str, content: &[u8]) -> Result<()> {
        let content = String::from_utf8_lossy(content);
        let mut paragraph = Vec::new();
        for (number, line) in (1..).zip(content.trim_start_matches('\u{feff}').lines().chain([""])) {
            if line.is_empty() && !paragraph.is_empty() {
                let (name, entry) = DpkgEntry::parse(origin, &paragraph)?;
                let entries = self.entries.entry(name.to_owned()).or_default();
                entries.retain(|known| known.architecture != entry.architecture);
                entries.push(entry);
                paragraph.clear();
            } else if !line.is_empty() && !line.starts_with([' ', '\t', '#']) {
                paragraph.push((number, line));
            }
        }
        Ok(())
    }

    /// The host's own.
    pub fn architecture(&self) -> &str {
        let dpkg = self.entries.get("dpkg").and_then(|entries| entries.iter().find(|entry| !entry.purged));
        dpkg.map_or("", |dpkg| &dpkg.architecture)
    }

    fn is_native(&self, entry: &DpkgEntry) -> bool {
        ["all", "", self.architecture()].contains(&entry.architecture.as_str())
    }

    /// That of a foreign package has its architecture.
    fn label(&self, name: &str, entry: &DpkgEntry) -> String {
        if self.is_native(entry) { name.to_owned() } else { format!("{name}:{}", entry.architecture) }
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.entries.iter().flat_map(move |(name, entries)| entries.iter().map(move |entry| self.label(name, entry)))
    }

    /// The packages that are neither fully installed nor removed.
    pub fn unfinished(&self) -> BTreeSet<String> {
        let entries = self.entries.iter().filter(|(_, entries)| entries.iter().any(|entry| entry.unfinished.is_some()));
        entries.map(|(name, _)| name.clone()).collect()
    }

    fn fits(&self, entry: &DpkgEntry, architecture: &str) -> bool {
        architecture == entry.architecture || (architecture == self.architecture() && self.is_native(entry))
    }

    /// A name without an architecture means the host's own if any of that is on the host, or else any.
    pub fn find(&self, name: &str) -> Found {
        let (bare, architecture) = name.split_once(':').map_or((name, None), |(bare, rest)| (bare, Some(rest)));
        let all = self.entries.get(bare).map(Vec::as_slice).unwrap_or_default();
        let fitting = all.iter().filter(|entry| architecture.is_none_or(|wanted| self.fits(entry, wanted)));
        let rank =
            |entry: &&DpkgEntry| (entry.installed || entry.unfinished.is_some(), !entry.purged, self.is_native(entry));
        let Some(entry) = fitting.max_by_key(rank) else {
            return Found { plain_name: bare.to_owned(), ..Found::nothing(name) };
        };
        let has_foreign = all.iter().any(|entry| !entry.purged && !self.is_native(entry));
        let is_ambiguous = has_foreign && !entry.purged && !matches!(entry.architecture.as_str(), "all" | "");
        Found {
            name: if is_ambiguous { format!("{bare}:{}", entry.architecture) } else { name.to_owned() },
            versions: if entry.installed { vec![entry.version.clone()] } else { Vec::new() },
            has_remains: !entry.purged,
            held: entry.held,
            unfinished: entry.unfinished,
            is_foreign: architecture.is_none() && is_ambiguous && !self.is_native(entry),
            ..Found::nothing(bare)
        }
    }

    /// The first installed package that provides `name` for its architecture.
    pub fn provider_of(&self, name: &str) -> Option<Found> {
        let providers = self.providers.get_or_init(|| self.index_providers());
        let (bare, architecture) = name.split_once(':').unwrap_or((name, self.architecture()));
        let all = providers.get(bare)?.iter().map(|(name, position)| (name, &self.entries[name][*position]));
        let fitting = all.filter(|(_, entry)| entry.serves_any_architecture || self.fits(entry, architecture));
        fitting.map(|(name, entry)| self.label(name, entry)).min().map(|name| self.find(&name))
    }

    fn index_providers(&self) -> HashMap<String, Vec<(String, usize)>> {
        let mut providers = HashMap::<_, Vec<_>>::new();
        for (name, entries) in &self.entries {
            for (position, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.installed) {
                for provided in entry.provides.split(',').filter_map(|item| item.split_whitespace().next()) {
                    providers.entry(provided.to_owned()).or_default().push((name.clone(), position));
                }
            }
        }
        providers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "Package: dpkg\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1.21\n\
        Description: x\n Version: 9\n\n\
        Package: libz\nStatus: deinstall ok config-files\nArchitecture: amd64\nVersion: 1\n\n\
        Package: libz\nStatus: hold ok installed\nArchitecture: i386\nVersion: 2\nProvides: zip (= 1), zap\n";

    fn parse(content: &str) -> Result<DpkgStatus> {
        let mut status = DpkgStatus::default();
        status.merge("status", content.as_bytes()).map(|()| status)
    }

    #[test]
    fn tells_architectures_and_states_apart() {
        for content in [SAMPLE, SAMPLE.trim_end(), &format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))] {
            let status = parse(content).unwrap();
            assert_eq!(status.find("dpkg").versions, ["1.21"]);
            let any = status.find("libz");
            let native = status.find("libz:amd64");
            assert_eq!((any.name.as_str(), any.held, any.versions.clone()), ("libz:i386", true, vec!["2".to_owned()]));
            assert!(native.versions.is_empty() && native.has_remains);
            assert_eq!(status.provider_of("zip:i386").unwrap().name, "libz:i386");
            assert!(any.is_foreign && status.provider_of("zip").is_none() && status.provider_of("zi:i386").is_none());
        }
    }

    #[test]
    fn a_journal_entry_replaces_the_older_one() {
        let mut status = parse(SAMPLE).unwrap();
        let entry = b"Package: libz\nStatus: install ok half-configured\nArchitecture: i386\nVersion: 3\n";
        status.merge("0001", entry).unwrap();
        assert!(!status.find("libz").is_installed());
    }

    #[test]
    fn damage_is_an_error_with_its_line() {
        assert_eq!(parse("Package: a\nrubbish\n").err().unwrap().to_string(), "status, line 2: this is no field");
        assert!(parse("\nPackage: a\n").err().unwrap().to_string().starts_with("status, line 2"));
    }
}

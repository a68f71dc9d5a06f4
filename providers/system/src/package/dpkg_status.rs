//! dpkg's database, read from its files.

use std::collections::HashMap;
use std::path::Path;

use ragent_api::{Context, Reader, Result};

use super::inventory::Found;

pub const STATUS: &str = "/var/lib/dpkg/status";
/// Entries that a running or interrupted dpkg has not yet merged into the status file.
pub const JOURNAL: &str = "/var/lib/dpkg/updates";

#[derive(Default)]
struct Entry {
    architecture: String,
    version: String,
    provides: String,
    held: bool,
    installed: bool,
    /// dpkg knows the name, but nothing of the package is on the host.
    purged: bool,
}

/// One entry for each architecture of a name.
#[derive(Default)]
pub struct Status(HashMap<String, Vec<Entry>>);

impl Status {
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
        let (mut name, mut state, mut entry, mut start) = (None, None, Entry::default(), None);
        for (index, line) in content.trim_start_matches('\u{feff}').lines().chain([""]).enumerate() {
            if line.starts_with([' ', '\t', '#']) {
                continue;
            } else if !line.is_empty() {
                start.get_or_insert(index + 1);
                let (field, value) =
                    line.split_once(':').with_context(|| format!("{origin}, line {}: this is no field", index + 1))?;
                match field {
                    "Package" => name = Some(value.trim()),
                    "Status" => state = Some(value.trim()),
                    "Architecture" => entry.architecture = value.trim().to_owned(),
                    "Version" => entry.version = value.trim().to_owned(),
                    "Provides" => entry.provides = value.to_owned(),
                    _ => {}
                }
            } else if let Some(start) = start.take() {
                let fields = name.take().zip(state.take());
                let (name, state) =
                    fields.with_context(|| format!("{origin}, line {start}: the entry lacks Package or Status"))?;
                let stage = state.split_whitespace().next_back();
                entry.held = state.starts_with("hold");
                entry.installed = matches!(stage, Some("installed" | "triggers-awaited" | "triggers-pending"));
                entry.purged = stage == Some("not-installed");
                let entries = self.0.entry(name.to_owned()).or_default();
                entries.retain(|known| known.architecture != entry.architecture);
                entries.push(std::mem::take(&mut entry));
            }
        }
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// A name without an architecture means the host's own if that is installed, or else any.
    pub fn find(&self, name: &str) -> Found {
        let (bare, architecture) = name.split_once(':').map_or((name, None), |(bare, rest)| (bare, Some(rest)));
        let native = self.0.get("dpkg").and_then(|entries| entries.first()).map(|dpkg| dpkg.architecture.as_str());
        let is_native = |entry: &Entry| entry.architecture == "all" || Some(entry.architecture.as_str()) == native;
        let fits = |entry: &&Entry| {
            architecture
                .is_none_or(|wanted| wanted == entry.architecture || (Some(wanted) == native && is_native(entry)))
        };
        let entries = self.0.get(bare).into_iter().flatten().filter(fits);
        let Some(entry) = entries.max_by_key(|entry| (entry.installed, !entry.purged, is_native(entry))) else {
            return Found::nothing(name);
        };
        let foreign = !is_native(entry) && !entry.purged && !entry.architecture.is_empty();
        Found {
            name: if foreign { format!("{bare}:{}", entry.architecture) } else { name.to_owned() },
            plain_name: bare.to_owned(),
            versions: entry.installed.then(|| entry.version.clone()).into_iter().collect(),
            has_remains: !entry.purged,
            held: entry.held,
        }
    }

    /// The first installed package that provides `name`.
    pub fn provider_of(&self, name: &str) -> Option<Found> {
        let provides = |entry: &Entry| {
            entry.installed && entry.provides.split(',').any(|item| item.split_whitespace().next() == Some(name))
        };
        let providers = self.0.iter().filter(|(_, entries)| entries.iter().any(provides));
        providers.map(|(name, _)| name).min().map(|name| self.find(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "Package: dpkg\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1.21\n\
        Description: x\n Version: 9\n\n\
        Package: libz\nStatus: deinstall ok config-files\nArchitecture: amd64\nVersion: 1\n\n\
        Package: libz\nStatus: hold ok installed\nArchitecture: i386\nVersion: 2\nProvides: zip (= 1), zap\n";

    fn parse(content: &str) -> Result<Status> {
        let mut status = Status::default();
        status.merge("status", content.as_bytes()).map(|()| status)
    }

    #[test]
    fn tells_architectures_and_states_apart() {
        for content in [SAMPLE, SAMPLE.trim_end(), &format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))] {
            let status = parse(content).unwrap();
            assert_eq!(status.find("dpkg").versions, ["1.21"]);
            let (any, native) = (status.find("libz"), status.find("libz:amd64"));
            assert_eq!((any.name.as_str(), any.held, any.versions), ("libz:i386", true, vec!["2".to_owned()]));
            assert!(native.versions.is_empty() && native.has_remains);
            assert_eq!(status.provider_of("zip").unwrap().name, "libz:i386");
            assert!(status.provider_of("zi").is_none());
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

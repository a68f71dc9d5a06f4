//! `state.yaml`: when each resource was last checked, which schedules go by, and its audited values.

use std::collections::BTreeMap;
use std::num::NonZeroI64;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::Offset;
use ragent_api::intern;
use ragent_base::atomic;
use serde_json::Value as Json;

use ragent_base::yaml::{Doc, Yaml};

#[derive(Default)]
pub struct State {
    entries: BTreeMap<Rc<str>, Entry>,
    /// Each of these resources has an entry too.
    audited: BTreeMap<Rc<str>, Vec<(&'static str, String)>>,
}

#[derive(Default)]
struct Entry {
    checked: Option<Nanoseconds>,
    synced: Option<Nanoseconds>,
}

/// Since 1970, in a third of the room of a timestamp.
type Nanoseconds = NonZeroI64;

fn packed(time: Timestamp) -> Option<Nanoseconds> {
    Nanoseconds::new(time.as_nanosecond().try_into().ok()?)
}

fn unpacked(time: Option<Nanoseconds>) -> Option<Timestamp> {
    Timestamp::from_nanosecond(time?.get().into()).ok()
}

impl State {
    pub fn load(path: Option<&Path>) -> Self {
        let parse = |text: &str| Self::parse_usual(text).map_or_else(|| Self::parse_any(text), Ok);
        path.map(|path| super::read_with(path, parse)).unwrap_or_default()
    }

    /// The lines that both agents write nearly always. This is many times faster than a YAML parser.
    fn parse_usual(text: &str) -> Option<Self> {
        let mut entries: Vec<(Rc<str>, Entry)> = Vec::new();
        for line in text.strip_prefix("---\n")?.lines() {
            if let Some(time) = line.strip_prefix("  :checked: ") {
                entries.last_mut()?.1.checked = packed(parse_time(time)?);
            } else if let Some(time) = line.strip_prefix("  :synced: ") {
                entries.last_mut()?.1.synced = packed(parse_time(time)?);
            } else {
                entries.push((parse_key(line.strip_suffix(':')?)?, Entry::default()));
            }
        }
        Some(Self { entries: entries.into_iter().collect(), ..Self::default() })
    }

    fn parse_any(text: &str) -> Result<Self> {
        let mut state = Self::default();
        for (reference, fields) in super::parse_yaml(text)? {
            let entry = state.entries.entry(reference.as_str().into()).or_default();
            for (name, value) in fields.as_object().into_iter().flatten() {
                let text = if let Json::String(text) = value { text.clone() } else { value.to_string() };
                match name.trim_start_matches(':') {
                    "checked" => entry.checked = parse_time(&text).and_then(packed),
                    "synced" => entry.synced = parse_time(&text).and_then(packed),
                    property if is_name(property) => {
                        let audited = state.audited.entry(reference.as_str().into()).or_default();
                        audited.retain(|(known, _)| *known != property);
                        audited.push((intern(property), text.strip_prefix(':').unwrap_or(&text).into()));
                    }
                    _ => {}
                }
            }
        }
        Ok(state)
    }

    pub fn last_checked(&self, reference: &str) -> Option<Timestamp> {
        unpacked(self.entries.get(reference)?.checked)
    }

    pub fn checked(&mut self, reference: &Rc<str>, time: Timestamp, changed: bool) {
        let entry = self.entries.entry(Rc::clone(reference)).or_default();
        entry.checked = packed(time);
        if changed {
            entry.synced = entry.checked;
        }
    }

    /// Records an audited property's value, and returns the one from the last run.
    pub fn swap_audited(&mut self, reference: &str, property: &'static str, value: String) -> Option<String> {
        self.entries.entry(reference.into()).or_default();
        let audited = self.audited.entry(reference.into()).or_default();
        let before = audited.iter().position(|(known, _)| *known == property).map(|at| audited.remove(at).1);
        audited.push((property, value));
        before
    }

    pub fn save(&self, path: &Path, time_to_live: Option<Duration>) -> Result<()> {
        let oldest = time_to_live.filter(|ttl| !ttl.is_zero()).and_then(|ttl| Timestamp::now().checked_sub(ttl).ok());
        let is_current = |reference, entry: &Entry| {
            unpacked(entry.checked)
                .map_or_else(|| self.audited.contains_key(reference), |checked| Some(checked) >= oldest)
        };
        let mut kept = self.entries.iter().filter(|(reference, entry)| is_current(*reference, entry)).peekable();
        super::create_parent(path)?;
        atomic::write_with(path, 0o660, |out| {
            let mut yaml = Yaml::default();
            yaml.raw(format_args!("---{}\n", if kept.peek().is_none() { " {}" } else { "" }));
            for (reference, entry) in kept {
                yaml.open(0, reference);
                for (name, time) in [("checked", entry.checked), ("synced", entry.synced)] {
                    let Some(time) = unpacked(time).map(|time| Offset::UTC.to_datetime(time)) else { continue };
                    yaml.raw(format_args!("  :{name}: {} {:.9} +00:00\n", time.date(), time.time()));
                }
                for (property, value) in self.audited.get(reference).into_iter().flatten() {
                    yaml.symbol_entry(2, property, &as_ruby_has_it(property, value));
                }
                yaml.drain_into(out)?;
            }
            yaml.drain_into(out)
        })
    }
}

fn parse_key(key: &str) -> Option<Rc<str>> {
    if key.starts_with(|c: char| c.is_ascii_uppercase()) && key.ends_with(']') {
        return Some(key.into());
    }
    match key.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(quoted) => Some(quoted.replace("''", "'").into()),
        None => serde_json::from_str(key).ok(),
    }
}

/// Nothing else names a property, or could be written back as a symbol.
fn is_name(text: &str) -> bool {
    (1..=100).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn as_ruby_has_it<'a>(property: &str, value: &'a str) -> Doc<'a> {
    match value.parse::<i64>() {
        Ok(number) if property != "mode" && number.to_string() == value => number.into(),
        _ if super::values::is_keyword(property, value) => Doc::Symbol(value),
        _ => value.into(),
    }
}

/// Ruby writes `2026-01-02 03:04:05.678000000 +01:00`, or ends it with ` Z`.
fn parse_time(text: &str) -> Option<Timestamp> {
    let (time, zone) = text.rsplit_once(' ')?;
    match zone {
        "+00:00" | "Z" => Offset::UTC.to_timestamp(time.parse().ok()?).ok(),
        _ => format!("{time}{zone}").parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_readers_agree_and_what_is_saved_reads_back() {
        let text = "---\nFile[/a]:\n  :checked: 2026-01-02 03:04:05.500000000 +01:00\n\"Exec[a: b]\":\n  :checked: 2026-01-02 03:04:05.000000000 Z\n";
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state.yaml");
        State::parse_any(text).unwrap().save(&path, None).unwrap();
        for state in [State::parse_usual(text).unwrap(), State::parse_any(text).unwrap(), State::load(Some(&path))] {
            assert_eq!(state.last_checked("File[/a]"), "2026-01-02T02:04:05.5Z".parse().ok());
            assert_eq!(state.last_checked("Exec[a: b]"), "2026-01-02T03:04:05Z".parse().ok());
        }
    }

    #[test]
    fn an_audited_value_of_several_lines_reads_back() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state.yaml");
        let mut state = State::default();
        state.swap_audited("File[/l]", "target", "a\nb".into());
        state.save(&path, None).unwrap();
        assert_eq!(State::load(Some(&path)).swap_audited("File[/l]", "target", String::new()).unwrap(), "a\nb");
    }

    #[test]
    fn a_damaged_file_is_set_aside() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state.yaml");
        std::fs::write(&path, "---\nFile[/a]: [\n").unwrap();
        assert!(State::load(Some(&path)).entries.is_empty());
        assert!(!path.exists() && directory.path().join("state.yaml.bad").exists());
    }
}

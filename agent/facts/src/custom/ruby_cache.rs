//! Caches the facts from Ruby that facter.conf gives a time to live.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cache::{read_stored, shortest_ttl, write_or_log};
use crate::{Facts, Options};

#[derive(Deserialize, Serialize)]
struct RubyFacts {
    /// The files that Ruby ran, with their checksums. When one changes, nothing that was cached counts.
    files: Vec<(PathBuf, String)>,
    /// Every fact that they defined. Those with a time to live have their value, and when it was found.
    facts: BTreeMap<String, Option<(SystemTime, Value)>>,
}

/// What Ruby said in earlier runs.
pub struct RubyFactCache {
    file: Option<PathBuf>,
    ttls: Vec<(String, Duration)>,
    fresh: RubyFacts,
    /// Some fact of the last run has no fresh value.
    has_gaps: bool,
}

impl RubyFactCache {
    pub fn load(files: &[(PathBuf, String)], facts: &Facts, options: &Options) -> Self {
        let file = match &options.cache_dir {
            Some(directory) if !facts.ttls.is_empty() => Some(directory.join("custom.json")),
            _ => None,
        };
        let stored = file.as_deref().and_then(read_stored::<RubyFacts>).filter(|stored| stored.files == files);
        let fresh = RubyFacts { files: files.to_vec(), facts: BTreeMap::new() };
        let mut cache = RubyFactCache { file, ttls: facts.ttls.clone(), fresh, has_gaps: false };
        let Some(stored) = stored else { return cache };
        for (name, entry) in stored.facts {
            let is_overridden = facts.blocked.contains(&name) || facts.external.contains(&name);
            let is_fresh = entry.as_ref().is_some_and(|(found_at, _)| cache.is_fresh(&name, *found_at));
            if is_fresh && !is_overridden {
                cache.fresh.facts.insert(name, entry);
            } else {
                cache.has_gaps = true;
            }
        }
        cache
    }

    fn is_fresh(&self, name: &str, found_at: SystemTime) -> bool {
        let Some(ttl) = shortest_ttl(&self.ttls, name) else { return false };
        found_at.elapsed().is_ok_and(|age| age < ttl)
    }

    /// The values that still hold.
    pub fn values(&self) -> Map<String, Value> {
        let entries = self.fresh.facts.iter();
        entries.filter_map(|(name, entry)| entry.as_ref().map(|(_, value)| (name.clone(), value.clone()))).collect()
    }

    /// Whether those are all the facts that the files define, so that Ruby need not start.
    pub fn is_complete(&self) -> bool {
        !self.has_gaps && !self.fresh.facts.is_empty()
    }

    /// Takes all of Ruby's facts. One with no value may have failed, so it is tried again in the next run.
    pub fn renew(mut self, found: &Map<String, Value>) {
        let mut has_new_values = false;
        for (name, value) in found {
            if self.fresh.facts.contains_key(name) {
                continue;
            }
            let is_cacheable = shortest_ttl(&self.ttls, name).is_some() && !value.is_null();
            has_new_values |= is_cacheable;
            self.fresh.facts.insert(name.clone(), is_cacheable.then(|| (SystemTime::now(), value.clone())));
        }
        if has_new_values && let Some(file) = &self.file {
            write_or_log(file, &self.fresh);
        }
    }
}

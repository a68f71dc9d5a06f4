//! Custom facts that facter.conf gives a time to live, and the files that keep values between runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ragent_base::log;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cache::{read_stored, write_stored};
use crate::{Facts, Options};

/// A value that can't be kept only costs time.
pub(super) fn save(file: &Path, value: &impl Serialize) {
    if let Err(error) = write_stored(file, value) {
        log::info!("Facts: cannot cache in {}: {error:#}", file.display());
    }
}

#[derive(Default, Deserialize, Serialize)]
struct Record {
    /// The files that Ruby ran, with their checksums. When one changes, nothing that was kept counts.
    files: Vec<(PathBuf, String)>,
    /// Every fact that they defined. Those with a time to live have their value, and when it was found.
    facts: BTreeMap<String, Option<(SystemTime, Value)>>,
}

/// What Ruby said in earlier runs.
pub struct Kept {
    file: Option<PathBuf>,
    ttls: Vec<(String, Duration)>,
    record: Record,
    is_whole: bool,
}

impl Kept {
    pub fn load(files: &[(PathBuf, String)], facts: &Facts, options: &Options) -> Self {
        let file = options.cache_dir.as_ref().filter(|_| !facts.ttls.is_empty()).map(|dir| dir.join("custom.json"));
        let stored = file.as_deref().and_then(read_stored::<Record>).filter(|record| record.files == files);
        let mut kept = Kept { file, ttls: facts.ttls.clone(), is_whole: stored.is_some(), record: Record::default() };
        kept.record.files = files.to_vec();
        for (name, entry) in stored.unwrap_or_default().facts {
            let is_fresh = |time: &SystemTime| time.elapsed().ok().zip(kept.ttl(&name)).is_some_and(|(a, t)| a < t);
            let is_free = !facts.blocked.contains(&name) && !facts.external.contains(&name);
            match entry.filter(|(time, _)| is_free && is_fresh(time)) {
                None => kept.is_whole = false,
                fresh => drop(kept.record.facts.insert(name, fresh)),
            }
        }
        kept
    }

    fn ttl(&self, name: &str) -> Option<Duration> {
        self.ttls.iter().filter(|(rule, _)| rule == name).map(|(_, ttl)| *ttl).min()
    }

    /// The values that still hold.
    pub fn values(&self) -> Map<String, Value> {
        let value = |(name, entry): (&String, &Option<(_, Value)>)| Some((name.clone(), entry.as_ref()?.1.clone()));
        self.record.facts.iter().filter_map(value).collect()
    }

    /// Whether those are all the facts that the files define, so that Ruby need not start.
    pub fn is_whole(&self) -> bool {
        self.is_whole && !self.record.facts.is_empty()
    }

    /// Takes all of Ruby's facts. One with no value may have failed, so it is tried again in the next run.
    pub fn renew(mut self, found: &Map<String, Value>) {
        let mut has_news = false;
        for (name, value) in found {
            let entry = (self.ttl(name).is_some() && !value.is_null()).then(|| (SystemTime::now(), value.clone()));
            self.record.facts.entry(name.clone()).or_insert_with(|| {
                has_news |= entry.is_some();
                entry
            });
        }
        if let Some(file) = self.file.filter(|_| has_news) {
            save(&file, &self.record);
        }
    }
}

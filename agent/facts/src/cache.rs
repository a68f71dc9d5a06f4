//! Keeps the facts that facter.conf gives a time to live: one file for each resolver or external
//! file, whose age is that of its facts.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ragent_base::atomic::{self, UnknownFormat};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::resolver::{Output, Resolver};
use crate::tree;

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Stored<T> {
    version: u32,
    facts: T,
}

pub(crate) struct Cache {
    pub dir: Option<PathBuf>,
    pub ttls: Vec<(String, Duration)>,
}

pub(crate) struct Resolved {
    pub output: Output,
    pub cached: bool,
}

impl Cache {
    pub fn core(&self, resolver: &Resolver, resolve: impl FnOnce() -> Output) -> Resolved {
        let rules: Vec<_> = self.ttls.iter().filter(|(name, _)| resolver.answers(name)).collect();
        let ttl = rules.iter().map(|(_, ttl)| *ttl).min();
        let has_ttl = |path: &&str| rules.iter().any(|(name, _)| tree::within(path, name));
        if resolver.provides.iter().all(has_ttl) {
            return self.load_or_resolve(resolver.name, ttl, resolve);
        }
        // Only some of its facts are cached, so it has to run for the others.
        let mut output = resolve();
        let Some(file) = self.file(resolver.name, ttl) else { return Resolved { output, cached: false } };
        match file.load() {
            Some(cached) => {
                for (name, _) in rules {
                    output.set(name, tree::get(&cached.structured, name).cloned());
                    output.set_legacy(name, cached.legacy.get(name).cloned());
                }
            }
            None => file.save(&mut output),
        }
        Resolved { output, cached: false }
    }

    /// facter.conf knows an external file by its name alone, which two directories may share.
    pub fn external(&self, path: &Path, resolve: impl FnOnce() -> Output) -> Resolved {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let ttl = shortest_ttl(&self.ttls, &name);
        let digest = hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..4]);
        self.load_or_resolve(&format!("{name}-{digest}"), ttl, resolve)
    }

    fn load_or_resolve(&self, key: &str, ttl: Option<Duration>, resolve: impl FnOnce() -> Output) -> Resolved {
        let file = self.file(key, ttl);
        if let Some(output) = file.as_ref().and_then(CacheFile::load) {
            return Resolved { output, cached: true };
        }
        let mut output = resolve();
        if let Some(file) = file {
            file.save(&mut output);
        }
        Resolved { output, cached: false }
    }

    fn file(&self, key: &str, ttl: Option<Duration>) -> Option<CacheFile> {
        Some(CacheFile { ttl: ttl?, path: self.dir.as_ref()?.join(format!("{key}.json")) })
    }
}

pub(crate) fn shortest_ttl(ttls: &[(String, Duration)], name: &str) -> Option<Duration> {
    ttls.iter().filter(|(rule, _)| rule == name).map(|(_, ttl)| *ttl).min()
}

struct CacheFile {
    path: PathBuf,
    ttl: Duration,
}

impl CacheFile {
    /// A file that is of another version or dated in the future counts as expired. A damaged one is set aside.
    fn load(&self) -> Option<Output> {
        let modified = fs::metadata(&self.path).ok()?.modified().ok()?;
        let age = modified.elapsed().ok()?;
        if age < self.ttl { read_stored(&self.path) } else { None }
    }

    /// A failure is not cached, so that the next run tries again.
    fn save(&self, output: &mut Output) {
        if !output.failed
            && let Err(error) = write_stored(&self.path, output)
        {
            output.note(error.context(format!("cannot cache in {}", self.path.display())));
        }
    }
}

pub(crate) fn read_stored<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    parse_stored(&bytes).inspect_err(|error| atomic::set_aside(path, error)).ok()
}

fn parse_stored<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // The parser's own message could quote a secret.
    let document: serde_json::Value = serde_json::from_slice(bytes).ok().context("it holds no facts")?;
    UnknownFormat::check(&document["version"], VERSION)?;
    let stored: Stored<T> = serde_json::from_value(document).ok().context("it holds no facts")?;
    Ok(stored.facts)
}

/// A value that can't be cached only costs time.
pub(crate) fn write_or_log(path: &Path, facts: &impl Serialize) {
    if let Err(error) = write_stored(path, facts) {
        ragent_base::log::info!("Facts: cannot cache in {}: {error:#}", path.display());
    }
}

fn write_stored(path: &Path, facts: &impl Serialize) -> Result<()> {
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    // User data and external facts can hold secrets.
    atomic::write(path, &serde_json::to_vec(&Stored { version: VERSION, facts })?, 0o600)
}

//! The last good catalog of each environment, with where it came from. The latest is also where Puppet keeps its own.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ragent_base::{atomic, limits, log};
use ragent_config::{ManagedPath, is_environment_name};
use ragent_engine::Catalog;
use ragent_store::FileStore;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::display::rough_duration;

const FORMAT: u32 = 1;

/// The first line of a cache file. The catalog follows, as the server sent it.
#[derive(Serialize, Deserialize)]
struct CacheHeader {
    format: u32,
    server: String,
    environment: String,
    version: String,
    /// Seconds since the epoch.
    time: i64,
}

pub struct Cached {
    pub catalog: Catalog,
    /// The catalog as the server sent it.
    pub document: Vec<u8>,
    pub environment: String,
    /// `None` for a catalog that only Puppet's file holds.
    server: Option<String>,
    time: Timestamp,
}

impl Cached {
    /// `None` if it is dated in the future, and so may be of any age.
    pub fn age(&self) -> Option<Duration> {
        clock::age(self.time.as_second()).map(|seconds| Duration::from_secs(seconds.unsigned_abs()))
    }

    /// Whether this is another catalog than `other`, and no older.
    fn supersedes(&self, other: &Cached) -> bool {
        let is_same =
            self.catalog.catalog_uuid == other.catalog.catalog_uuid && self.catalog.version == other.catalog.version;
        !is_same && self.age().unwrap_or(Duration::MAX) <= other.age().unwrap_or(Duration::MAX)
    }
}

impl fmt::Display for Cached {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let origin = match &self.server {
            Some(server) => format!("fetched from {server}"),
            None => "cached by Puppet".to_owned(),
        };
        let age = match self.age() {
            Some(age) => format!("{} old", rough_duration(age.as_secs() as i64)),
            None => "dated in the future".to_owned(),
        };
        let environment = &self.environment;
        let version = self.catalog.version_text();
        let time = self.time.strftime("%Y-%m-%d %H:%M:%S UTC");
        write!(out, "cached catalog from environment '{environment}' (version '{version}', {age}, {origin} at {time})")
    }
}

pub struct Cache {
    pub(super) store: FileStore,
    pub(super) directory: ManagedPath,
    pub(super) is_off: bool,
    pub(super) certname: String,
}

impl Cache {
    fn own_path(&self, node: &str, environment: &str) -> PathBuf {
        self.directory.join("ragent").join(node).join(format!("{environment}.catalog"))
    }

    pub fn puppets_path(&self, node: &str) -> PathBuf {
        self.directory.join("catalog").join(format!("{node}.json"))
    }

    pub fn save(&self, node: &str, environment: &str, server: String, version: String, document: &[u8]) -> Result<()> {
        if self.is_off {
            return Ok(());
        }
        log::info!("Caching catalog for {node}");
        self.store.directory(&self.directory)?;
        self.store.write(&ManagedPath::with_mode(self.puppets_path(node), 0o660), document)?;
        let header =
            CacheHeader { format: FORMAT, server, environment: environment.to_owned(), version, time: clock::now() };
        self.store.write_with(&ManagedPath::with_mode(self.own_path(node, environment), 0o600), |out| {
            serde_json::to_writer(&mut *out, &header)?;
            out.write_all(b"\n")?;
            out.write_all(document)
        })
    }

    /// For an environment that the server has moved this node out of.
    pub fn forget(&self, node: &str, environment: &str) {
        if let Err(error) = ragent_store::remove(&self.own_path(node, environment)) {
            log::warning!("{error:#}");
        }
    }

    /// The newest catalog of this environment, whichever agent cached it.
    pub fn of(&self, node: &str, environment: &str) -> Option<Cached> {
        let own = self.own(node, environment);
        let latest = self.latest(node).filter(|cached| cached.environment == environment);
        match (own, latest) {
            (Some(own), Some(latest)) if latest.supersedes(&own) => Some(latest),
            (own, latest) => own.or(latest),
        }
    }

    /// The last that ragent has cached for this environment.
    pub fn own(&self, node: &str, environment: &str) -> Option<Cached> {
        self.read(node, &self.own_path(node, environment), read_own).filter(|cached| cached.environment == environment)
    }

    /// The catalog that was cached last, of whatever environment.
    pub fn latest(&self, node: &str) -> Option<Cached> {
        self.read(node, &self.puppets_path(node), read_puppets)
    }

    fn read(&self, node: &str, path: &Path, decode: fn(&Path, &[u8]) -> Result<Cached>) -> Option<Cached> {
        if self.is_off || matches!(path.try_exists(), Ok(false)) {
            return None;
        }
        let warn = |error: &_| log::warning!("Ignoring the cached catalog {}: {error:#}", path.display());
        let bytes = limits::CATALOG.read_file(path).inspect_err(warn).ok()?;
        match decode(path, &bytes) {
            Ok(cached) => match ensure_is_for(&cached.catalog, node, &self.certname) {
                Ok(()) => return Some(cached),
                Err(error) => warn(&error),
            },
            // A sound file that this version, or these limits, can't take may serve again later.
            Err(error) if is_json(&bytes) => warn(&error),
            Err(error) => atomic::set_aside(path, &error),
        }
        None
    }
}

fn is_json(bytes: &[u8]) -> bool {
    let mut documents = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    !bytes.is_empty() && documents.all(|document| document.is_ok())
}

/// `node` may be another name for the host than its certname.
pub fn ensure_is_for(catalog: &Catalog, node: &str, certname: &str) -> Result<()> {
    if let Some(name) = &catalog.name {
        let is_own = name.eq_ignore_ascii_case(node) || name.eq_ignore_ascii_case(certname);
        ensure!(is_own, "it is for the node '{name}', and this is '{node}'");
    }
    Ok(())
}

pub fn read_own(_: &Path, bytes: &[u8]) -> Result<Cached> {
    let (header, document) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').context("it is cut short")?);
    let header: serde_json::Value = serde_json::from_slice(header)?;
    ensure!(header["format"] == FORMAT, "its format is {}, and only {FORMAT} is known", header["format"]);
    let header = CacheHeader::deserialize(header)?;
    let catalog = Catalog::parse(document)?;
    let environment = catalog.environment.clone().filter(|name| !name.is_empty()).unwrap_or(header.environment);
    let time = Timestamp::from_second(header.time)?;
    Ok(Cached { catalog, document: document[1..].to_vec(), environment, server: Some(header.server), time })
}

fn read_puppets(path: &Path, bytes: &[u8]) -> Result<Cached> {
    let catalog = Catalog::parse(bytes)?;
    let environment =
        catalog.environment.clone().filter(|name| is_environment_name(name)).context("it names no environment")?;
    let time = path.metadata()?.modified()?.try_into()?;
    Ok(Cached { catalog, document: bytes.to_vec(), environment, server: None, time })
}

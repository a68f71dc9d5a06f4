//! The last good catalog of each environment, with where it came from. The latest is also where Puppet keeps its own.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use ragent_base::{atomic, limits, log};
use ragent_config::{CatalogCache, Place, Settings, is_environment_name};
use ragent_engine::Catalog;
use ragent_store::Store;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::wording;

const FORMAT: u32 = 1;

/// The first line of a cache file. The catalog follows, as the server sent it.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    server: String,
    environment: String,
    version: String,
    /// Seconds since the epoch.
    time: i64,
}

pub(crate) struct Cached {
    pub catalog: Catalog,
    pub environment: String,
    /// `None` for a catalog that only Puppet's file holds.
    server: Option<String>,
    time: Timestamp,
}

impl Cached {
    /// `None` if it is dated in the future, and so may be of any age.
    pub fn age(&self) -> Option<Duration> {
        wording::age(self.time.as_second()).map(|seconds| Duration::from_secs(seconds.unsigned_abs()))
    }
}

impl fmt::Display for Cached {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let from = self
            .server
            .as_ref()
            .map_or_else(|| "cached by Puppet".to_owned(), |server| format!("fetched from {server}"));
        let version = self.catalog.version_text();
        let time = self.time.strftime("%Y-%m-%d %H:%M:%S UTC");
        write!(
            out,
            "cached catalog from environment '{}' (version '{version}', {}, {from} at {time})",
            self.environment,
            self.age().map_or_else(|| "dated in the future".to_owned(), in_words)
        )
    }
}

fn in_words(age: Duration) -> String {
    let seconds = age.as_secs();
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "seconds"));
    format!("{} {unit} old", seconds / size)
}

pub(super) struct Cache<'a> {
    settings: &'a Settings,
    node: &'a str,
}

fn place(path: PathBuf, mode: u32) -> Place {
    Place { path, mode: Some(mode), owner: None, group: None }
}

impl<'a> Cache<'a> {
    pub fn new(settings: &'a Settings, node: &'a str) -> Self {
        Cache { settings, node }
    }

    fn is_off(&self) -> bool {
        self.settings.catalog_cache_terminus == CatalogCache::Off
    }

    fn own_path(&self, environment: &str) -> PathBuf {
        self.settings.client_datadir.join("ragent").join(self.node).join(format!("{environment}.catalog"))
    }

    pub fn puppets_path(&self) -> PathBuf {
        self.settings.client_datadir.join("catalog").join(format!("{}.json", self.node))
    }

    pub fn save(&self, environment: &str, server: &str, version: String, document: &[u8]) -> Result<()> {
        if self.is_off() {
            return Ok(());
        }
        log::info!("Caching catalog for {}", self.node);
        let store = Store(self.settings);
        store.directory(&self.settings.client_datadir)?;
        store.write(&place(self.puppets_path(), 0o660), document)?;
        let time = Timestamp::now().as_second();
        let header =
            Header { format: FORMAT, server: server.to_owned(), environment: environment.to_owned(), version, time };
        store.write_with(&place(self.own_path(environment), 0o600), |out| {
            serde_json::to_writer(&mut *out, &header)?;
            out.write_all(b"\n")?;
            out.write_all(document)
        })
    }

    /// For an environment that the server has moved this node out of.
    pub fn forget(&self, environment: &str) {
        if let Err(error) = ragent_store::remove(&self.own_path(environment)) {
            log::warning!("{error:#}");
        }
    }

    /// The newest catalog of this environment, whichever agent cached it.
    pub fn of(&self, environment: &str) -> Option<Cached> {
        let own = self.read(&self.own_path(environment), read_own).filter(|own| own.environment == environment);
        let is_newer = |other: &Cached| {
            own.as_ref().is_none_or(|own| {
                let is_same = (&own.catalog.catalog_uuid, &own.catalog.version)
                    == (&other.catalog.catalog_uuid, &other.catalog.version);
                !is_same && other.age().unwrap_or(Duration::MAX) <= own.age().unwrap_or(Duration::MAX)
            })
        };
        self.latest().filter(|latest| latest.environment == environment && is_newer(latest)).or(own)
    }

    /// The catalog that was cached last, of whatever environment.
    pub fn latest(&self) -> Option<Cached> {
        self.read(&self.puppets_path(), read_puppets)
    }

    fn read(&self, path: &Path, decode: fn(&Path, &[u8]) -> Result<Cached>) -> Option<Cached> {
        if self.is_off() || matches!(path.try_exists(), Ok(false)) {
            return None;
        }
        let ignore = |error: &_| log::warning!("Ignoring the cached catalog {}: {error:#}", path.display());
        let bytes = limits::CATALOG.read_file(path).inspect_err(ignore).ok()?;
        // A sound file that this version, or these limits, can't take may serve again later.
        let is_json = || serde_json::Deserializer::from_slice(&bytes).into_iter::<IgnoredAny>().all(|it| it.is_ok());
        let report =
            |error: &_| if !bytes.is_empty() && is_json() { ignore(error) } else { atomic::set_aside(path, error) };
        let cached = decode(path, &bytes).inspect_err(report).ok()?;
        ensure_is_for(&cached.catalog, self.node, self.settings).inspect_err(ignore).ok().map(|()| cached)
    }
}

/// `node` may be another name for the host than its certname.
pub(super) fn ensure_is_for(catalog: &Catalog, node: &str, settings: &Settings) -> Result<()> {
    let is_own = |name: &str| name.eq_ignore_ascii_case(node) || name.eq_ignore_ascii_case(&settings.certname);
    match &catalog.name {
        Some(name) if !is_own(name) => bail!("it is for the node '{name}', and this is '{node}'"),
        _ => Ok(()),
    }
}

pub(crate) fn read_own(_: &Path, bytes: &[u8]) -> Result<Cached> {
    let (header, document) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').context("it is cut short")?);
    let header: serde_json::Value = serde_json::from_slice(header)?;
    ensure!(header["format"] == FORMAT, "its format is {}, and only {FORMAT} is known", header["format"]);
    let header = Header::deserialize(header)?;
    let catalog = Catalog::parse(document)?;
    let environment = catalog.environment.clone().filter(|name| !name.is_empty()).unwrap_or(header.environment);
    Ok(Cached { catalog, environment, server: Some(header.server), time: Timestamp::from_second(header.time)? })
}

fn read_puppets(path: &Path, bytes: &[u8]) -> Result<Cached> {
    let catalog = Catalog::parse(bytes)?;
    let environment =
        catalog.environment.clone().filter(|name| is_environment_name(name)).context("it names no environment")?;
    Ok(Cached { catalog, environment, server: None, time: path.metadata()?.modified()?.try_into()? })
}

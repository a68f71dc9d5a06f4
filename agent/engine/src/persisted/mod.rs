//! What one run leaves for the next, mostly in Puppet's own two files, so that it carries over both ways.

mod pending_refreshes;
mod secrets;
mod state;
mod values;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ragent_api::Host;
use ragent_base::{atomic, log, stop};
use serde_json::{Map, Value as Json};

use crate::options::Options;

pub struct Persisted {
    pub refreshes: pending_refreshes::PendingRefreshes,
    pub secrets: secrets::Secrets,
    pub state: state::State,
    pub values: values::SystemValues,
}

impl Persisted {
    pub fn load(options: &Options, host: &Host) -> Self {
        Self {
            refreshes: pending_refreshes::PendingRefreshes::load(options.pending_refreshes.clone(), options.state_ttl),
            secrets: secrets::Secrets::load(options.secret_places.clone(), host),
            state: state::State::load(options.state_file.as_deref()),
            values: values::SystemValues::new(options.transaction_store.clone()),
        }
    }

    /// A failure here is logged and no more: the changes have been made, and must be reported.
    pub fn save(mut self, options: &Options, host: &Host) {
        let results = [
            self.refreshes.save(stop::requested()),
            options.state_file.as_ref().map_or(Ok(()), |path| self.state.save(path, options.state_ttl)),
            self.values.save(),
            self.secrets.save(host),
        ];
        for error in results.into_iter().filter_map(Result::err) {
            log::error!("{error:#}");
        }
    }
}

/// Adds the files that `host` has marked as secret to those that later runs know of.
pub fn remember_secret_files(secret_places: PathBuf, host: &Host) -> Result<()> {
    secrets::Secrets::load(Some(secret_places), host).save(host)
}

/// A missing file is an empty one. A damaged one is set aside, and counts as empty too.
fn read_with<T: Default>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> T {
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) => {
            if error.kind() != std::io::ErrorKind::NotFound {
                log::warning!("Could not read {}: {error}", path.display());
            }
            return T::default();
        }
    };
    parse(&ragent_base::text::decode(&bytes)).unwrap_or_else(|error| {
        atomic::set_aside(path, &error);
        T::default()
    })
}

fn parse_yaml(text: &str) -> Result<Map<String, Json>> {
    // The file grows with the catalog, so the parser's limits for untrusted input don't fit.
    let options = serde_saphyr::options! { budget: None, with_snippet: false, strict_booleans: true };
    match serde_saphyr::from_str_with_options(text, options)? {
        Json::Null => Ok(Map::new()),
        Json::Object(map) => Ok(map),
        _ => None.context("it holds no mapping"),
    }
}

fn create_parent(path: &Path) -> Result<()> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory).with_context(|| format!("Could not create {}", directory.display()))
}

//! What one run leaves for the next, mostly in Puppet's own two files, so that it carries over both ways.

mod owed;
mod secrets;
mod state;
mod values;

use std::path::Path;

use anyhow::{Context, Result};
use ragent_api::{Host, atomic, log, stop};
use serde_json::{Map, Value as Json};

use crate::Options;

pub struct Memory {
    pub owed: owed::Owed,
    pub secrets: secrets::Secrets,
    pub state: state::State,
    pub values: values::SystemValues,
}

impl Memory {
    pub fn load(options: &Options, host: &Host) -> Self {
        Self {
            owed: owed::Owed::load(options.owed_refreshes.clone(), options.state_ttl),
            secrets: secrets::Secrets::load(options.secret_places.clone(), host),
            state: state::State::load(options.state_file.as_deref()),
            values: values::SystemValues::new(options.transaction_store.clone()),
        }
    }

    /// A failure here is logged and no more: the changes have been made, and must be reported.
    pub fn save(mut self, options: &Options, host: &Host) {
        let owed = self.owed.save(stop::requested());
        let state = options.state_file.as_ref().map(|path| self.state.save(path, options.state_ttl));
        for error in
            state.into_iter().chain([owed, self.values.save(), self.secrets.save(host)]).filter_map(Result::err)
        {
            log::err(format_args!("{error:#}"));
        }
    }
}

/// A missing file is an empty one. A damaged one is set aside, and counts as empty too.
fn read_with<T: Default>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> T {
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) => {
            if error.kind() != std::io::ErrorKind::NotFound {
                log::warning(format_args!("Could not read {}: {error}", path.display()));
            }
            return T::default();
        }
    };
    parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')).unwrap_or_else(|error| {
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
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).with_context(|| format!("Could not create {}", folder.display()))
}

//! Where earlier runs put secrets, so that one stays hidden when the catalog no longer has it or marks it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ragent_api::Host;
use ragent_base::atomic;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Places {
    files: BTreeSet<String>,
    /// By resource, the properties whose value on the host may be a secret.
    properties: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    places: Places,
}

pub struct Secrets {
    path: Option<PathBuf>,
    stored: Places,
    properties: BTreeMap<String, BTreeSet<String>>,
}

fn parse(text: &str) -> Result<Places> {
    let Stored { format, places } = serde_json::from_str(text)?;
    ensure!(format == FORMAT, "its format is {format}, and only {FORMAT} is known");
    Ok(places)
}

impl Secrets {
    pub fn load(path: Option<PathBuf>, host: &Host) -> Self {
        let stored = path.as_deref().map(|path| super::read_with(path, parse)).unwrap_or_default();
        host.recall_secret_files(stored.files.clone());
        Self { path, properties: stored.properties.clone(), stored }
    }

    pub fn may_be_secret(&self, resource: &str, property: &str) -> bool {
        self.properties.get(resource).is_some_and(|names| names.contains(property))
    }

    pub fn add(&mut self, resource: &str, properties: &[&str]) {
        for name in properties {
            self.properties.entry(resource.to_owned()).or_default().insert((*name).to_owned());
        }
    }

    /// For a property that now has a value which is no secret.
    pub fn remove_if(&mut self, resource: &str, is_replaced: impl Fn(&str) -> bool) {
        if let Some(names) = self.properties.get_mut(resource) {
            names.retain(|name| !is_replaced(name));
            if names.is_empty() {
                self.properties.remove(resource);
            }
        }
    }

    /// Writes the file if there is anything new.
    pub fn save(&mut self, host: &Host) -> Result<()> {
        let places = Places { files: host.secret_files(), properties: self.properties.clone() };
        let Some(path) = &self.path else { return Ok(()) };
        if places == self.stored {
            return Ok(());
        }
        super::create_parent(path)?;
        let stored = Stored { format: FORMAT, places };
        atomic::write(path, &serde_json::to_vec(&stored)?, 0o640)?;
        self.stored = stored.places;
        Ok(())
    }
}

//! Remembers which of the server's errors outlasted their retries, so that the next run asks only once.

use std::collections::BTreeSet;

use ragent_base::atomic::{self, UnknownFormat};
use ragent_base::log;
use ragent_config::{Place, Settings};
use ragent_store::Store;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    errors: BTreeSet<String>,
}

fn place(settings: &Settings) -> Place {
    Place { path: settings.statedir.join("ragent_lasting_errors.json"), mode: Some(0o640), owner: None, group: None }
}

/// A file that is damaged, or of another format, costs no more than a few retries.
pub(super) fn load(settings: &Settings) -> BTreeSet<String> {
    let Ok(bytes) = std::fs::read(place(settings)) else { return BTreeSet::new() };
    let parse = || {
        let document: serde_json::Value = serde_json::from_slice(&bytes)?;
        UnknownFormat::check(&document["format"], FORMAT)?;
        anyhow::Ok(Stored::deserialize(document)?.errors)
    };
    parse().inspect_err(|error| atomic::set_aside(&place(settings), error)).unwrap_or_default()
}

pub(super) fn save(settings: &Settings, errors: BTreeSet<String>) {
    let stored = Stored { format: FORMAT, errors };
    if let Err(error) = Store(settings).write_with(&place(settings), |out| Ok(serde_json::to_writer(out, &stored)?)) {
        log::warning!("{error:#}");
    }
}

//! Remembers which of the server's errors outlasted their retries, so that the next run asks only once.

use std::collections::BTreeSet;

use ragent_api::log;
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
    let damaged = |error: serde_json::Error| ragent_api::atomic::set_aside(&place(settings), &error.into());
    let parse = |bytes: Vec<u8>| serde_json::from_slice::<Stored>(&bytes).map_err(damaged).ok();
    let stored = std::fs::read(place(settings)).ok().and_then(parse);
    stored.filter(|stored| stored.format == FORMAT).map(|stored| stored.errors).unwrap_or_default()
}

pub(super) fn save(settings: &Settings, errors: BTreeSet<String>) {
    let stored = Stored { format: FORMAT, errors };
    if let Err(error) = Store(settings).write_with(&place(settings), |out| Ok(serde_json::to_writer(out, &stored)?)) {
        log::warning(format_args!("{error:#}"));
    }
}

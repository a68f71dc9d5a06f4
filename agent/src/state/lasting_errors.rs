//! Remembers which of the server's errors outlasted their retries, so that the next run asks only once.

use std::collections::BTreeSet;

use ragent_base::{atomic, log};
use ragent_config::ManagedPath;
use ragent_store::FileStore;
use serde::{Deserialize, Serialize};

use super::versioned::{FORMAT, decode};

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    errors: BTreeSet<String>,
}

pub struct LastingErrors {
    pub(super) store: FileStore,
    pub(super) file: ManagedPath,
}

impl LastingErrors {
    /// A file that is damaged, or of another format, costs no more than a few retries.
    pub fn load(&self) -> BTreeSet<String> {
        let Ok(bytes) = std::fs::read(&self.file) else { return BTreeSet::new() };
        match decode::<Stored>(&bytes) {
            Ok(stored) => stored.errors,
            Err(error) => {
                atomic::set_aside(&self.file, &error);
                BTreeSet::new()
            }
        }
    }

    pub fn save(&self, errors: BTreeSet<String>) {
        let stored = Stored { format: FORMAT, errors };
        if let Err(error) = self.store.write_with(&self.file, |out| Ok(serde_json::to_writer(out, &stored)?)) {
            log::warning!("{error:#}");
        }
    }
}

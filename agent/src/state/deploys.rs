//! What the last catalog of each environment was compiled from: the deploy stamp, and all else that could change it.

use std::collections::BTreeMap;

use anyhow::Result;
use ragent_base::atomic;
use ragent_config::ManagedPath;
use ragent_store::FileStore;
use serde::{Deserialize, Serialize};

use super::versioned::{FORMAT, decode};

/// Each field is a digest.
#[derive(Clone, Serialize, Deserialize)]
pub struct CompileInputs {
    pub stamp: String,
    /// Of the certificate, and of the settings that go into a request.
    pub request: String,
    pub plugins: String,
    /// By name, without the parts that change from one moment to the next.
    pub facts: BTreeMap<String, String>,
    pub catalog: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    environments: BTreeMap<String, CompileInputs>,
}

pub struct Deploys {
    pub(super) store: FileStore,
    pub(super) file: ManagedPath,
}

impl Deploys {
    /// A file that is damaged, or of another format, costs one compile.
    fn load(&self) -> BTreeMap<String, CompileInputs> {
        let Ok(bytes) = std::fs::read(&self.file) else { return BTreeMap::new() };
        let stored = decode::<Stored>(&bytes).inspect_err(|error| atomic::set_aside(&self.file, error));
        stored.map(|stored| stored.environments).unwrap_or_default()
    }

    pub fn of(&self, environment: &str) -> Option<CompileInputs> {
        self.load().remove(environment)
    }

    /// Each branch of the code is an environment, so the others are dropped once they are many.
    pub fn save(&self, environment: &str, inputs: CompileInputs) -> Result<()> {
        const MAX_OTHERS: usize = 20;
        let mut environments = self.load();
        if environments.len() > MAX_OTHERS {
            environments.clear();
        }
        environments.insert(environment.to_owned(), inputs);
        let stored = Stored { format: FORMAT, environments };
        self.store.write_with(&self.file, |out| Ok(serde_json::to_writer(out, &stored)?))
    }
}

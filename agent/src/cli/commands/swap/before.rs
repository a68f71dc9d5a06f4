//! How Puppet's service stood before the swap.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::units::Unit;

/// Not a setting: the units are the whole host's, and the package's removal script looks here too.
const PATH: &str = "/var/lib/ragent/swap.json";
const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct BeforeSwap {
    format: u32,
    pub puppet_was_enabled: bool,
    pub puppet_was_active: bool,
}

fn directory() -> &'static Path {
    Path::new(PATH).parent().unwrap_or(Path::new("/"))
}

impl BeforeSwap {
    pub fn of(puppet: &Unit) -> Self {
        BeforeSwap { format: FORMAT, puppet_was_enabled: puppet.is_enabled, puppet_was_active: puppet.is_active }
    }

    /// For a host where ragent was enabled by hand.
    pub fn without_a_swap() -> Self {
        BeforeSwap { format: FORMAT, puppet_was_enabled: true, puppet_was_active: true }
    }

    pub fn was_in_use(&self) -> bool {
        self.puppet_was_enabled || self.puppet_was_active
    }

    pub fn load() -> Result<Option<Self>> {
        let parse = |bytes: Vec<u8>| {
            let before: BeforeSwap = serde_json::from_slice(&bytes)?;
            ensure!(before.format == FORMAT, "its format is {}, and only {FORMAT} is known", before.format);
            Ok(before)
        };
        let advice = || format!("Could not understand {PATH}; without it, going back enables and starts Puppet");
        ragent_store::read(Path::new(PATH))?.map(parse).transpose().with_context(advice)
    }

    pub fn save(&self) -> Result<()> {
        std::fs::create_dir_all(directory()).with_context(|| format!("Could not make the directory of {PATH}"))?;
        ragent_base::atomic::write(Path::new(PATH), &serde_json::to_vec(self)?, 0o644)
    }

    pub fn forget() -> Result<()> {
        ragent_store::remove(Path::new(PATH))?;
        // A directory that holds anything else stays.
        let _ = std::fs::remove_dir(directory());
        Ok(())
    }
}

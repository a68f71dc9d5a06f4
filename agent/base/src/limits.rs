//! Bounds on outside input. Each has the name of the setting that changes it.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Error, Result, anyhow};

pub static CATALOG: Limit = Limit::new("max_catalog_size", 512 << 20, "bytes");
pub static RESPONSE: Limit = Limit::new("max_response_size", 256 << 20, "bytes");
pub static NESTING: Limit = Limit::new("max_nesting", 100, "levels");
pub static CONTAINMENT: Limit = Limit::new("max_containment", 1000, "containers");
pub static COMMAND_OUTPUT: Limit = Limit::new("max_command_output", 64 << 20, "bytes");
pub static FACT_OUTPUT: Limit = Limit::new("max_fact_output", 16 << 20, "bytes");

pub struct Limit {
    setting: &'static str,
    value: AtomicUsize,
    unit: &'static str,
}

impl Limit {
    const fn new(setting: &'static str, default: usize, unit: &'static str) -> Self {
        Self { setting, value: AtomicUsize::new(default), unit }
    }

    pub fn get(&self) -> usize {
        self.value.load(Ordering::Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.value.store(value.try_into().unwrap_or(usize::MAX), Ordering::Relaxed);
    }

    /// `what` starts the message, as in "it holds".
    pub fn refusal(&self, what: &str) -> Error {
        anyhow!("{what} more than {} {} ({})", self.get(), self.unit, self.setting)
    }

    /// All of `source`. One without end costs no more memory than the limit.
    pub fn read(&self, source: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take((self.get() as u64).saturating_add(1)).read_to_end(&mut bytes)?;
        if bytes.len() > self.get() { Err(self.refusal("it holds")) } else { Ok(bytes) }
    }

    /// Like [`Limit::read`], but refuses a file by its size alone.
    pub fn read_file(&self, path: &std::path::Path) -> Result<Vec<u8>> {
        let file = std::fs::File::open(path)?;
        match file.metadata()? {
            found if found.len() > self.get() as u64 => Err(self.refusal("it holds")),
            found if found.is_file() => {
                let mut bytes = Vec::with_capacity(found.len() as usize);
                file.take(self.get() as u64).read_to_end(&mut bytes)?;
                Ok(bytes)
            }
            _ => self.read(file),
        }
    }
}

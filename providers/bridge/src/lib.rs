//! Plugins that run in another process: Puppet's Ruby ones, and outside providers.
//!
//! Both speak the protocol in `docs/providers.md`. A process starts on first need and ends with the run.

mod bridge;
mod channel;
mod compiler;
mod native_equivalents;
mod outside;
#[doc(hidden)]
pub mod parsers;
mod plugin;
mod protocol;
mod provider;
mod ruby;
mod settings;
mod usage;

pub use bridge::{Bridge, CustomFacts};
pub use compiler::{Compiled, Compiler};
pub use ruby::{PUPPET_SETUP, interpreter};
pub use settings::{CoreFacts, Settings};
pub use usage::RubyUsage;

use std::path::{Path, PathBuf};

/// What is in a directory of plugins. One that is missing or unreadable holds nothing.
fn paths_in(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(directory) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

//! Finds the facts that are written in Ruby.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ragent_config::Config;

use super::modules;

/// Facter's library is on the load path too, and has these where facts would be.
const FACTERS_OWN: [&str; 2] = ["config.rb", "version.rb"];

/// The directories in which Puppet's agent looks, in Facter's order.
pub(super) fn directories(config: &Config) -> Vec<PathBuf> {
    let mut directories: Vec<_> = load_path(config).iter().map(|directory| directory.join("facter")).collect();
    directories.extend(in_variable("FACTERLIB"));
    directories.extend(ragent_facts::custom_dirs());
    directories.extend(modules::fact_directories(config, "lib/facter"));
    directories.extend(split(&config.factpath));
    directories.push(config.plugindest.join("facter"));
    directories
}

fn load_path(config: &Config) -> Vec<PathBuf> {
    let ruby = ragent_bridge::interpreter(&config.ruby).ok();
    // The vendors' `puppet` command clears RUBYLIB.
    let is_vendors = ruby.as_deref().is_some_and(ragent_release::is_vendor_ruby);
    let mut load_path = if is_vendors { Vec::new() } else { in_variable("RUBYLIB") };
    load_path.extend(ragent_facts::ruby_load_path(ruby.as_deref()));
    let vendored = std::fs::read_dir(&config.vendormoduledir).into_iter().flatten().flatten();
    let sorted: BTreeSet<_> = vendored.map(|module| module.path().join("lib")).collect();
    load_path.extend(sorted);
    load_path.push(config.libdir.path.clone());
    load_path
}

fn in_variable(name: &str) -> Vec<PathBuf> {
    split(&std::env::var(name).unwrap_or_default())
}

fn split(list: &str) -> Vec<PathBuf> {
    list.split(':').filter(|entry| !entry.is_empty()).map(PathBuf::from).collect()
}

/// In the order in which Facter loads them.
pub fn files_in(directories: &[PathBuf]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut seen = BTreeSet::new();
    for directory in directories {
        if !seen.insert(directory) {
            continue;
        }
        let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
        let names: BTreeSet<_> =
            entries.map(|entry| entry.file_name()).filter(|name| is_fact(directory, name)).collect();
        files.extend(names.iter().map(|name| directory.join(name)));
    }
    files
}

fn is_fact(directory: &Path, name: &OsStr) -> bool {
    let is_part_of_facter = FACTERS_OWN.iter().any(|own| name == *own) && directory.with_extension("rb").exists();
    name.as_bytes().ends_with(b".rb") && !name.as_bytes().starts_with(b".") && !is_part_of_facter
}

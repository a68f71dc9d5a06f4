//! What Ruby's rbconfig.rb says of it. Starting Ruby would cost more than all facts together.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::host::Host;

const LOAD_PATH: [&str; 8] =
    ["sitelibdir", "sitearchdir", "sitedir", "vendorlibdir", "vendorarchdir", "vendordir", "rubylibdir", "rubyarchdir"];

/// The file is in `ruby`, `ruby/VERSION` or `ruby/VERSION/PLATFORM`. Newer versions come first.
fn rbconfig_paths(ruby_dir: &Path) -> Vec<PathBuf> {
    let mut versions = children(ruby_dir, |name| name.starts_with(|c: char| c.is_ascii_digit()));
    versions.sort_by(|a, b| b.cmp(a));
    let mut dirs = vec![ruby_dir.to_path_buf()];
    for version in versions {
        dirs.extend(children(&version, |name| name.contains("-linux")));
        dirs.push(version);
    }
    dirs.iter().map(|dir| dir.join("rbconfig.rb")).collect()
}

fn children(dir: &Path, is_wanted: fn(&str) -> bool) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(dir) else { return Vec::new() };
    let wanted = entries.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_wanted));
    wanted.map(|entry| entry.path()).collect()
}

pub(crate) struct RbConfig(HashMap<String, String>);

impl RbConfig {
    /// Of the interpreter `chosen`, or else of the one that Puppet would run on.
    pub fn find(host: &Host, chosen: Option<&Path>) -> Option<RbConfig> {
        let candidates = [
            chosen.map(Path::to_owned),
            Some(host.path("/opt/puppetlabs/puppet/bin/ruby")),
            Some(host.path("/usr/bin/ruby")),
            host.which("ruby"),
        ];
        let program = candidates.iter().flatten().find_map(|path| path.canonicalize().ok())?;
        let prefix = program.ancestors().nth(2)?;
        let mut dirs = host.library_dirs();
        dirs.retain(|dir| dir.canonicalize().is_ok_and(|dir| dir.starts_with(prefix)));
        dirs.push(prefix.join("lib"));
        let paths = dirs.iter().flat_map(|dir| rbconfig_paths(&dir.join("ruby")));
        let mut configs = paths.filter_map(|path| RbConfig::read(&path));
        configs.find(|config| program.ends_with(config.get("RUBY_INSTALL_NAME").unwrap_or_default()))
    }

    /// `$LOAD_PATH`, without RUBYLIB and gems.
    pub fn load_path(&self) -> Vec<PathBuf> {
        LOAD_PATH.iter().filter_map(|key| self.get(key)).map(PathBuf::from).collect()
    }

    /// Reads lines such as `CONFIG["prefix"] = (TOPDIR || DESTDIR + "/usr")`.
    fn read(path: &Path) -> Option<RbConfig> {
        let entry = |line: &str| {
            let (key, value) = line.trim_start().strip_prefix("CONFIG[\"")?.split_once("\"] = ")?;
            Some((key.to_owned(), value.split('"').nth(1).unwrap_or_default().to_owned()))
        };
        Some(RbConfig(fs::read_to_string(path).ok()?.lines().filter_map(entry).collect()))
    }

    /// A value, with each `$(name)` in it replaced.
    pub fn get(&self, key: &str) -> Option<String> {
        const MAX_REPLACEMENTS: usize = 50;
        let mut value = self.0.get(key)?.clone();
        for _ in 0..MAX_REPLACEMENTS {
            let Some((before, rest)) = value.split_once("$(") else { return Some(value) };
            let (name, after) = rest.split_once(')')?;
            value = format!("{before}{}{after}", self.0.get(name).map_or("", String::as_str));
        }
        None
    }
}

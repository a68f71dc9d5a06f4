//! The facts that facter.conf keeps from being gathered or sent.

use fancy_regex::Regex;
use serde_json::Value;

use crate::resolver::{Legacy, Output, Resolver};
use crate::tree::{self, Tree};

/// Core facts are named to this depth (`os.distro.release`); below it there is only data.
const MAX_DEPTH: usize = 3;

pub(crate) struct Blocklist {
    names: Vec<String>,
    /// Facter reads each entry as a regular expression. Those that look like one are also here.
    patterns: Vec<Pattern>,
}

struct Pattern {
    /// Matches a fact's path, or one below it.
    path: Regex,
    prefix: Regex,
}

impl Pattern {
    /// `None` for a plain name, which is not worth compiling.
    fn compile(entry: &str) -> Option<Pattern> {
        if !entry.contains(['*', '+', '?', '[', '(', '|', '\\', '{', '^', '$']) {
            return None;
        }
        let path = Regex::new(&format!(r"^(?:{entry})(?:$|\.)")).ok()?;
        let prefix = Regex::new(&format!("^(?:{entry})")).ok()?;
        Some(Pattern { path, prefix })
    }
}

impl Blocklist {
    pub fn new(names: Vec<String>) -> Blocklist {
        let patterns = names.iter().filter_map(|name| Pattern::compile(name)).collect();
        Blocklist { names, patterns }
    }

    pub fn blocks(&self, path: &str) -> bool {
        self.names.iter().any(|name| tree::within(path, name))
            || self.patterns.iter().any(|pattern| pattern.path.is_match(path).unwrap_or(false))
    }

    pub fn blocks_file(&self, file_name: &str) -> bool {
        self.names.iter().any(|name| name == file_name)
    }

    /// An entry blocks every legacy fact that starts with it: `ipaddress` takes `ipaddress_eth0` too.
    fn blocks_legacy(&self, legacy: &Legacy, name: &str) -> bool {
        matches!(legacy, Legacy::Alias(_, path) | Legacy::Tied(_, path) if self.blocks(path))
            || self.names.iter().any(|blocked| blocked == "legacy" || name.starts_with(blocked.as_str()))
            || self.patterns.iter().any(|pattern| pattern.prefix.is_match(name).unwrap_or(false))
    }

    /// Whether nothing would be left of the resolver's work.
    pub fn blocks_all_of(&self, resolver: &Resolver) -> bool {
        resolver.provides.iter().all(|path| self.blocks(path))
            && resolver.legacy.iter().all(|legacy| self.blocks_legacy(legacy, legacy.pattern()))
    }

    pub fn apply(&self, resolver: &Resolver, output: &mut Output) {
        if self.names.is_empty() {
            return;
        }
        self.prune(&mut output.structured, "", 1);
        let is_blocked =
            |name: &str| resolver.legacy.iter().any(|each| each.matches(name) && self.blocks_legacy(each, name));
        output.legacy.retain(|name, _| !is_blocked(name));
    }

    fn prune(&self, tree: &mut Tree, prefix: &str, depth: usize) {
        tree.retain(|key, value| {
            let path = format!("{prefix}{key}");
            if self.blocks(&path) {
                return false;
            }
            match value {
                Value::Object(child) if depth < MAX_DEPTH && !child.is_empty() => {
                    self.prune(child, &format!("{path}."), depth + 1);
                    !child.is_empty()
                }
                _ => true,
            }
        });
    }
}

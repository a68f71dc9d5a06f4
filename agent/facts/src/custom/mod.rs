//! Custom facts that need no Ruby: those of well-known fact files, and those with a time to live.

pub(crate) mod apt;
mod kept;
mod originals;
pub(crate) mod parsers;
mod stdlib;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use fancy_regex::Regex;
use ragent_base::checksum::Algorithm;
use ragent_base::process::Command;
use ragent_release::FactChange;
use serde_json::Value;

pub use self::kept::Kept;
use self::originals::{ORIGINALS, Original};
use crate::host::{Host, is_executable};
use crate::tree::Tree;
use crate::{FACTERS_COMMAND_TIMEOUT as COMMAND_TIMEOUT, Facts, Options, Timing, watch};

/// What some fact files ask of Puppet itself.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    pub vardir: String,
    pub environmentpath: String,
    pub server: String,
    /// Types for which a module brings a provider that may be the default.
    pub contested_types: Vec<&'static str>,
}

/// A fact file whose facts were found without running it.
#[derive(Clone, Debug)]
pub struct StandIn {
    pub file: PathBuf,
    pub provides: &'static [&'static str],
    /// If Ruby redefines one of these facts, or of the above, the file has to run after all.
    pub reads: &'static [&'static str],
}

#[derive(Default)]
pub struct Division {
    pub stand_ins: Vec<StandIn>,
    /// The files that only Ruby can run, each with its SHA-256.
    pub for_ruby: Vec<(PathBuf, String)>,
}

/// Adds to `facts` what the known ones among `files` would give. With queries, only what those need.
/// Without `agent`, all are left to Ruby.
pub fn stand_in(files: &[PathBuf], facts: &mut Facts, agent: Option<Agent>, options: &Options) -> Division {
    match agent {
        Some(agent) => divide(Host::live(options), files, facts, agent, options),
        None => Division {
            for_ruby: files.iter().map(|file| (file.clone(), identify(file).0)).collect(),
            ..Division::default()
        },
    }
}

/// Finds the facts of `stand_ins` anew. A file that ran in Ruby may have changed what they read.
pub fn look_again(stand_ins: &[StandIn], facts: &mut Facts, agent: Agent, options: &Options) {
    let files = Vec::from_iter(stand_ins.iter().map(|stand_in| stand_in.file.clone()));
    let mut fresh = facts.clone();
    fresh.values.retain(|name, _| !stand_ins.iter().any(|stand_in| stand_in.provides.contains(&name.as_str())));
    let division = divide(Host::live(options), &files, &mut fresh, agent, options);
    for &name in division.stand_ins.iter().flat_map(|stand_in| stand_in.provides) {
        match fresh.values.get(name) {
            Some(value) => facts.values.insert(name.to_owned(), value.clone()),
            None => facts.values.shift_remove(name),
        };
    }
}

/// The SHA-256 of a fact file, and whether it is a known one.
fn identify(file: &Path) -> (String, Option<&'static Original>) {
    let digest = std::fs::read(file).map(|content| Algorithm::Sha256.of(&content).value).unwrap_or_default();
    let original = ORIGINALS.iter().find(|original| original.digests.contains(&digest.as_str()));
    (digest, original)
}

pub fn is_known(file: &Path) -> bool {
    identify(file).1.is_some()
}

fn divide(host: Host, files: &[PathBuf], facts: &mut Facts, agent: Agent, options: &Options) -> Division {
    let mut division = Division::default();
    let mut known = Vec::new();
    let is_taken = |name: &&str| facts.values.contains_key(*name) || facts.withheld.contains_key(*name);
    for file in files {
        match identify(file) {
            // Which of two definitions wins is for Facter to say.
            (digest, Some(original)) if !original.provides.iter().any(is_taken) => known.push((file, digest, original)),
            (digest, _) => division.for_ruby.push((file.clone(), digest)),
        }
    }
    let is_asked_for = |original: &Original| {
        let is_named = |query: &String| original.provides.iter().any(|name| crate::tree::within(query, name));
        options.queries.is_empty() || options.queries.iter().any(is_named)
    };
    let feeds = |one: &Original, other: &Original| other.reads.iter().any(|name| one.provides.contains(name));
    let asked: Vec<_> = known.iter().map(|entry| entry.2).filter(|original| is_asked_for(original)).collect();
    known.retain(|(.., original)| is_asked_for(original) || asked.iter().any(|other| feeds(original, other)));
    let (first, second): (Vec<_>, Vec<_>) =
        known.iter().partition(|(.., original)| !known.iter().any(|(.., other)| feeds(other, original)));

    let host = Arc::new(host);
    let agent = Arc::new(agent);
    for round in [first, second] {
        let jobs = round.iter().map(|&&(_, _, original)| {
            let known = |name: &&str| Some(((*name).to_owned(), facts.get(name)?.clone()));
            let mut context = Context {
                host: Arc::clone(&host),
                agent: Arc::clone(&agent),
                inputs: original.reads.iter().filter_map(known).collect(),
                blocked: facts.blocked.clone(),
                cache_dir: options.cache_dir.clone(),
                found: Tree::new(),
            };
            move || {
                let started = Instant::now();
                (original.resolve)(&mut context).map(|()| (context.found, started.elapsed()))
            }
        });
        let results = watch::all(Vec::from_iter(jobs), 3 * COMMAND_TIMEOUT);
        for ((file, digest, original), result) in round.into_iter().zip(results) {
            match result.map_err(|failure| anyhow::anyhow!("{failure}")).flatten() {
                Ok((found, elapsed)) => {
                    let fact = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                    facts.timings.push(Timing { fact, elapsed, cached: false });
                    facts.values.extend(found);
                    let Original { provides, reads, .. } = original;
                    division.stand_ins.push(StandIn { file: (*file).clone(), provides, reads });
                }
                Err(reason) => {
                    ragent_base::log::debug!("{} is left to Ruby: {reason:#}", file.display());
                    division.for_ruby.push(((*file).clone(), digest.clone()));
                }
            }
        }
    }
    division
}

/// What one stand-in works with. If it returns an error, its file goes to Ruby.
struct Context {
    host: Arc<Host>,
    agent: Arc<Agent>,
    /// The facts that it has said it reads.
    inputs: Tree,
    blocked: Vec<String>,
    cache_dir: Option<PathBuf>,
    found: Tree,
}

impl Context {
    fn wants(&self, name: &str) -> bool {
        !self.blocked.iter().any(|blocked| blocked == name)
    }

    /// Works a fact out, unless it is blocked. `None` leaves it unset.
    fn define<T: Into<Value>>(&mut self, name: &str, value: impl FnOnce(&Self) -> Result<T>) -> Result<()> {
        if self.wants(name)
            && let value = value(self)?.into()
            && !value.is_null()
        {
            self.found.insert(name.to_owned(), value);
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: impl Into<Value>) {
        let _ = self.define(name, |_| Ok(value));
    }

    fn fact(&self, name: &str) -> Option<&Value> {
        self.found.get(name).or_else(|| self.inputs.get(name))
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.fact(name)?.as_str()
    }

    /// As a confine compares.
    fn is(&self, name: &str, choices: &[&str]) -> bool {
        self.text(name).is_some_and(|value| choices.iter().any(|choice| choice.eq_ignore_ascii_case(value)))
    }

    fn holds(&self, name: &str) -> bool {
        self.fact(name) == Some(&Value::Bool(true))
    }

    fn search_path(&self) -> impl Iterator<Item = &str> {
        self.host.env("PATH").unwrap_or_default().split(':')
    }

    /// Finds a program as a custom fact does.
    fn which(&self, program: &str) -> Option<PathBuf> {
        let vendors = self.host.has(FactChange::SearchesVendorPrograms).then_some("/opt/puppetlabs/bin");
        let directories = self.search_path().chain(["/sbin", "/usr/sbin"]).chain(vendors);
        directories.map(|directory| self.host.path(directory).join(program)).find(|path| is_executable(path))
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Option<Command> {
        let command = Command::new(self.which(program)?).args(arguments).timeout(COMMAND_TIMEOUT);
        Some(command.env("LC_ALL", "C").env("LANG", "C"))
    }

    /// A program's trimmed standard output, whatever its exit code. `None` if it is not installed.
    fn output(&self, program: &str, arguments: &[&str]) -> Result<Option<String>> {
        self.command(program, arguments).map(|command| self.trimmed_output(&command)).transpose()
    }

    /// The same with its standard error.
    fn all_output(&self, program: &str, arguments: &[&str]) -> Result<Option<String>> {
        self.command(program, arguments).map(|command| self.trimmed_output(&command.combined())).transpose()
    }

    fn trimmed_output(&self, command: &Command) -> Result<String> {
        Ok(self.host.output(command)?.trim_ascii().to_owned())
    }
}

/// What the pattern's first group matches.
fn capture(text: Option<&str>, pattern: &str) -> Result<Option<String>> {
    let Some(text) = text else { return Ok(None) };
    Ok(Regex::new(pattern)?.captures(text)?.and_then(|groups| Some(groups.get(1)?.as_str().to_owned())))
}

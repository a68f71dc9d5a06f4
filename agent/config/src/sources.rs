//! Finds each setting's value: the command line, then the command's section, then `[main]`, then the default.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail};
use ragent_release::{Behaviour, Installation, Layout};

use crate::file::{self, Entry, Section, split_attributes};
use crate::followed::Followed;
use crate::kinds::{Kind, ManagedPath, PATH, SECRET};
use crate::overrides::Overrides;
use crate::table::{Definition, FROM_HOST_NAME, FROM_LAYOUT, FROM_RELEASE, Lookup};
use crate::{known, layout};

/// A longer chain of references is a loop.
const DEEPEST_REFERENCE: usize = 16;

/// Where a setting's value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    CommandLine,
    File { path: PathBuf, line: usize },
    Default,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Origin::CommandLine => formatter.write_str("set on the command line"),
            Origin::File { path, line } => write!(formatter, "set in {}, line {line}", path.display()),
            Origin::Default => formatter.write_str("the default"),
        }
    }
}

pub(crate) struct Sources {
    pub overrides: Overrides,
    pub section: Section,
    pub layout: Layout,
    pub followed: Followed,
    /// Of puppet.conf.
    pub path: PathBuf,
    pub entries: Vec<Entry>,
    pub find_fqdn: fn() -> String,
    fqdn: OnceLock<String>,
}

impl Sources {
    pub fn without_file(overrides: &Overrides, section: Section, find_fqdn: fn() -> String) -> Result<Self> {
        let installed = Installation::find(Path::new("/"));
        let mut sources = Sources {
            overrides: overrides.clone(),
            section,
            layout: layout::named(overrides.get("layout").unwrap_or("auto"), installed.as_ref())?,
            followed: Followed::installed(installed),
            path: PathBuf::new(),
            entries: Vec::new(),
            find_fqdn,
            fqdn: OnceLock::new(),
        };
        sources.path = sources.value::<ManagedPath>("config")?.path;
        Ok(sources)
    }

    pub fn fqdn(&self) -> &str {
        self.fqdn.get_or_init(self.find_fqdn)
    }

    /// `ruby` and `puppet_version` may each lead to another agent than the one that was found.
    pub fn choose_release(&mut self) -> Result<()> {
        let ruby = self.expanded("ruby", 0)?;
        if let Some(installed) = Installation::of_ruby(Path::new(&ruby)) {
            self.followed = Followed::installed(Some(installed));
        }
        let version = self.expanded("puppet_version", 0)?;
        let origin = self.origin("puppet_version");
        let chosen = self.followed.clone().with_version(&version);
        self.followed = chosen
            .with_context(|| format!("Invalid value for puppet_version ({origin}): '{version}' is no version"))?;
        Ok(())
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        file::entry_in_effect(&self.entries, self.section, name)
    }

    pub fn origin(&self, name: &str) -> Origin {
        match (self.overrides.get(name), self.entry(name)) {
            (Some(_), _) => Origin::CommandLine,
            (None, Some(entry)) => Origin::File { path: self.path.clone(), line: entry.line },
            (None, None) => Origin::Default,
        }
    }

    fn unexpanded(&self, name: &str) -> Result<String> {
        let setting = known::require(name)?;
        if let Some(value) = self.overrides.get(name) {
            return Ok(value.to_owned());
        }
        // `--masterport` is a flag for `serverport`, so it too beats the file.
        if name == "serverport"
            && let Some(value) = self.overrides.get("masterport")
        {
            return Ok(value.to_owned());
        }
        if let Some(entry) = self.entry(name) {
            return Ok(entry.value.clone());
        }
        let (default, _) = split_attributes(setting.default)?;
        Ok(match default.as_str() {
            FROM_LAYOUT => self.default_directory(name)?,
            FROM_RELEASE if name == "puppet_version" => self.followed.release.label.clone(),
            FROM_RELEASE => self.followed.release.default_of(name).context("no release has a default")?.to_owned(),
            FROM_HOST_NAME => self.fqdn().to_owned(),
            _ => default,
        })
    }

    fn default_directory(&self, name: &str) -> Result<String> {
        if name == "rundir"
            && self.followed.release.has(Behaviour::UsesRuntimeDirectory)
            && let Ok(directory) = std::env::var("RUNTIME_DIRECTORY")
        {
            return Ok(directory);
        }
        Ok(layout::directory(self.layout, name).context("the layout has no such directory")?.to_owned())
    }

    pub fn expanded(&self, name: &str, depth: usize) -> Result<String> {
        if depth > DEEPEST_REFERENCE {
            bail!("${name} ({}) refers to itself", self.origin(name));
        }
        let value = self.unexpanded(name)?;
        let mut result = String::new();
        let mut rest = value.as_str();
        while let Some((before, after)) = rest.split_once('$') {
            result.push_str(before);
            let (reference, after) = split_reference(after);
            match reference {
                "" => result.push('$'),
                "run_mode" => result.push_str(self.run_mode()),
                _ if known::find(reference).is_none() => {
                    let is_secret = name == "http_extra_headers" || is_of_kind(name, SECRET);
                    let shown = if is_secret { "…" } else { reference };
                    bail!("{name} ({}) holds ${shown}, which is not a setting", self.origin(name));
                }
                _ => result.push_str(&self.expanded(reference, depth + 1)?),
            }
            rest = after;
        }
        result.push_str(rest);
        if !result.is_empty() && is_of_kind(name, PATH) {
            return Ok(ManagedPath::parse(&result)?.show());
        }
        Ok(result)
    }

    fn run_mode(&self) -> &'static str {
        match self.section {
            Section::Agent => "agent",
            Section::Server => "server",
            Section::Main | Section::User => "user",
        }
    }
}

impl Lookup for Sources {
    fn value<T: Kind>(&self, name: &str) -> Result<T> {
        let text = self.expanded(name, 0).context("Could not read the settings")?;
        let mut parsed = T::parse(&text);
        if text.contains(" #") {
            parsed = parsed.map_err(|error| anyhow!("{error:#}; a comment must be on a line of its own"));
        }
        let value = parsed.with_context(|| format!("Invalid value for {name} ({})", self.origin(name)))?;
        if T::NAME != PATH {
            return Ok(value);
        }
        let (_, by_default) = split_attributes(known::require(name)?.default)?;
        let value = value.with_attributes(&by_default);
        Ok(match self.entry(name) {
            Some(entry) => value.with_attributes(&entry.attributes),
            None => value,
        })
    }
}

fn is_of_kind(name: &str, kind: &str) -> bool {
    Definition::of(name).is_some_and(|definition| definition.kind == kind)
}

/// Splits what follows a `$` into the name that it refers to, which is empty if there is none, and the rest.
fn split_reference(text: &str) -> (&str, &str) {
    if let Some(inner) = text.strip_prefix('{') {
        let (name, rest) = split_word(inner);
        if !name.is_empty()
            && let Some(rest) = rest.strip_prefix('}')
        {
            return (name, rest);
        }
    }
    split_word(text)
}

fn split_word(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    text.split_at(end.unwrap_or(text.len()))
}

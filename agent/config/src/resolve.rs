//! Finds each setting's value: the command line, then the command's section, then `[main]`, then the default.

use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ragent_release::{Behaviour, Installation, Layout};

use crate::command_line::CommandLine;
use crate::file::{self, Entry, Section, split_attributes};
use crate::kinds::{Kind, Limit, PATH, Place, SECRET, is_environment_name};
use crate::others::{self, REFUSED};
use crate::table::{FROM_HOST_NAME, FROM_LAYOUT, FROM_RELEASE, Settings, TABLE};
use crate::{Followed, layout};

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

/// The settings of one command, which it dereferences to, and where each came from.
pub struct Config {
    settings: Settings,
    sources: Sources,
}

impl Deref for Config {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl Config {
    /// Fails on a puppet.conf that can't be understood, on a bad value, and on a setting that ragent can't honour.
    /// `fqdn` may ask DNS, so it is called only if `certname` is not set.
    pub fn load(line: &CommandLine, section: Section, fqdn: fn() -> String) -> Result<Self> {
        let mut sources = Sources::without_file(line, section, fqdn)?;
        ensure!(
            line.setting("config").is_none() || sources.path.exists(),
            "Could not read {}: the file that --config names does not exist",
            sources.path.display()
        );
        sources.entries = file::read(&sources.path)?;
        sources.choose_release()?;
        let mut settings = Settings::read(&sources)?;
        settings.puppet_version = sources.followed.release.label.clone();
        settings.config.path = sources.path.clone();
        let config = Config { settings, sources };
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        for (name, allowed, reason) in REFUSED {
            let value = self.sources.expanded(name, 0)?;
            ensure!(
                value.eq_ignore_ascii_case(allowed),
                "ragent cannot honour {name} = {value} ({}): {reason}",
                self.origin(name)
            );
        }
        let require = |name: &str, holds: bool, rule: &str| match holds {
            true => Ok(()),
            false => Err(anyhow!("Invalid value for {name} ({}): '{}' {rule}", self.origin(name), self.show(name)?)),
        };
        require("layout", !matches!(self.origin("layout"), Origin::File { .. }), "can be given only as a flag")?;
        require(
            "environment",
            is_environment_name(&self.environment),
            "may hold only letters, digits and underscores",
        )?;
        require("certname", !self.certname.contains(char::is_uppercase), "must be lower case")?;
        for (name, value) in [("certname", &self.certname), ("node_name_value", &self.node_name_value)] {
            let printable = value.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'/');
            require(name, printable && !value.is_empty(), "must be printable ASCII without a slash")?;
        }
        for (name, value) in
            [("server", &self.server), ("ca_server", &self.ca_server), ("report_server", &self.report_server)]
        {
            let hint = "is not a host name (a comment needs a line of its own)";
            require(name, !value.contains(|c: char| c.is_whitespace() || "/#?@".contains(c)), hint)?;
        }
        let both = self.node_name_fact.is_some() && self.node_name_value != self.certname;
        require("node_name_fact", !both, "cannot be set together with node_name_value")
    }

    /// Where `config set` writes. The file need not exist, nor make sense.
    pub fn file(line: &CommandLine) -> Result<PathBuf> {
        Ok(Sources::without_file(line, Section::Main, String::new)?.path)
    }

    /// Whether the setting can have this value. The file is not read, so a line that is broken can be mended.
    pub fn admits(line: &CommandLine, section: Section, name: &str, value: &str) -> Result<()> {
        let known = others::find(name).with_context(|| no_such_setting(name))?;
        ensure!(name != "layout", "layout can be given only as a flag");
        let mut sources = Sources::without_file(line, section, || "localhost".to_owned())?;
        sources.line.insist(known.name, value);
        sources.choose_release()?;
        let alone = Config { settings: Settings::read(&sources)?, sources };
        // A server's section is not ragent's to judge.
        if section == Section::Server { Ok(()) } else { alone.check() }
    }

    /// `srv_domain`, or else the host's own domain if it has one.
    pub fn domain(&self) -> Option<String> {
        self.srv_domain.clone().or_else(|| Some(self.sources.fqdn.split_once('.')?.1.to_owned()))
    }

    pub fn layout(&self) -> Layout {
        self.sources.layout
    }

    pub fn section(&self) -> Section {
        self.sources.section
    }

    /// The settings on the command line, unexpanded.
    pub fn typed_settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.sources.line.settings()
    }

    /// Whether ragent acts on the setting. Of Puppet's others it knows only the names and the usual defaults.
    pub fn honours(name: &str) -> bool {
        TABLE.iter().any(|row| row.name == name)
    }

    /// Whether the setting is a boolean or a number.
    pub fn is_scalar(name: &str) -> bool {
        let Some(known) = others::find(name) else { return false };
        let kind = TABLE.iter().find(|row| row.name == name).map(|row| row.kind);
        let is_number = |kind| [u16::NAME, u32::NAME, Duration::NAME, Limit::NAME].contains(&kind);
        known.is_boolean || kind.map_or_else(|| known.default.parse::<u64>().is_ok(), is_number)
    }

    pub fn origin(&self, name: &str) -> Origin {
        self.sources.origin(name)
    }

    /// Whether the command line or puppet.conf gives the setting.
    pub fn is_set(&self, name: &str) -> bool {
        self.origin(name) != Origin::Default
    }

    /// Any setting's value, as Puppet prints it.
    pub fn show(&self, name: &str) -> Result<String> {
        let value = self.sources.expanded(name, 0)?;
        TABLE.iter().find(|row| row.name == name).map_or(Ok(value.clone()), |row| (row.normalize)(&value))
    }

    /// The names of all settings, sorted.
    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<_> = others::all().map(|known| known.name).collect();
        names.sort_unstable();
        names
    }

    /// Names in the sections read that are not settings. Puppet passes over them too.
    pub fn strangers(&self) -> impl Iterator<Item = (&str, Origin)> {
        let read = |entry: &&Entry| [Section::Main, self.sources.section].contains(&entry.section);
        let unknown = self.sources.entries.iter().filter(read).filter(|entry| others::find(&entry.name).is_none());
        unknown.map(|entry| (entry.name.as_str(), Origin::File { path: self.sources.path.clone(), line: entry.line }))
    }
}

pub(crate) struct Sources {
    line: CommandLine,
    section: Section,
    layout: Layout,
    pub followed: Followed,
    path: PathBuf,
    entries: Vec<Entry>,
    fqdn: LazyLock<String>,
}

/// No chain of honest references is this long.
const DEEPEST_REFERENCE: usize = 16;

fn no_such_setting(name: &str) -> String {
    format!("there is no setting named {name}{}", crate::suggestion(name, "", Config::names(), ""))
}

impl Sources {
    fn without_file(line: &CommandLine, section: Section, fqdn: fn() -> String) -> Result<Self> {
        let installed = Installation::find(Path::new("/"));
        let mut sources = Sources {
            line: line.clone(),
            section,
            layout: layout::named(line.setting("layout").unwrap_or("auto"), installed.as_ref())?,
            followed: Followed::installed(installed),
            path: PathBuf::new(),
            entries: Vec::new(),
            fqdn: LazyLock::new(fqdn),
        };
        sources.path = sources.typed::<Place>("config")?.path;
        Ok(sources)
    }

    /// `ruby` and `puppet_version` may each lead to another agent than the one that was found.
    fn choose_release(&mut self) -> Result<()> {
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

    fn runtime_directory(&self, name: &str) -> Option<String> {
        let is_used = name == "rundir" && self.followed.release.has(Behaviour::UsesRuntimeDirectory);
        std::env::var("RUNTIME_DIRECTORY").ok().filter(|_| is_used)
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        let first_in = |section| self.entries.iter().find(|entry| entry.section == section && entry.name == name);
        first_in(self.section).or_else(|| first_in(Section::Main))
    }

    fn origin(&self, name: &str) -> Origin {
        match (self.line.setting(name), self.entry(name)) {
            (Some(_), _) => Origin::CommandLine,
            (None, Some(entry)) => Origin::File { path: self.path.clone(), line: entry.line },
            (None, None) => Origin::Default,
        }
    }

    fn unexpanded(&self, name: &str) -> Result<String> {
        let known = others::find(name).with_context(|| no_such_setting(name))?;
        // `--masterport` is a flag for `serverport`, so it too beats the file.
        let older_flag = || self.line.setting("masterport").filter(|_| name == "serverport");
        if let Some(value) = self.line.setting(name).or_else(older_flag).or_else(|| Some(&self.entry(name)?.value)) {
            return Ok(value.to_owned());
        }
        let (default, _) = split_attributes(known.default)?;
        Ok(match default.as_str() {
            FROM_LAYOUT => match self.runtime_directory(name) {
                Some(directory) => directory,
                None => layout::directory(self.layout, name).context("the layout has no such directory")?.to_owned(),
            },
            FROM_RELEASE if name == "puppet_version" => self.followed.release.label.clone(),
            FROM_RELEASE => self.followed.release.default_of(name).context("no release has a default")?.to_owned(),
            FROM_HOST_NAME => (*self.fqdn).clone(),
            _ => default,
        })
    }

    fn expanded(&self, name: &str, depth: usize) -> Result<String> {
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
                _ if others::find(reference).is_none() => {
                    let is_secret =
                        name == "http_extra_headers" || TABLE.iter().any(|row| row.name == name && row.kind == SECRET);
                    let shown = if is_secret { "…" } else { reference };
                    bail!("{name} ({}) holds ${shown}, which is not a setting", self.origin(name));
                }
                _ => result.push_str(&self.expanded(reference, depth + 1)?),
            }
            rest = after;
        }
        result.push_str(rest);
        let is_path = || TABLE.iter().any(|row| row.name == name && row.kind == PATH);
        if !result.is_empty() && is_path() {
            return Ok(Place::parse(&result)?.show());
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

    pub fn typed<T: Kind>(&self, name: &str) -> Result<T> {
        let text = self.expanded(name, 0).context("Could not read the settings")?;
        let value = T::parse(&text).map_err(|error| match text.contains(" #") {
            true => anyhow!("{error:#}; a comment must be on a line of its own"),
            false => error,
        });
        let value = value.with_context(|| format!("Invalid value for {name} ({})", self.origin(name)))?;
        if T::NAME != PATH {
            return Ok(value);
        }
        let (_, by_default) = split_attributes(others::find(name).map_or("", |known| known.default))?;
        let value = value.with_attributes(&by_default);
        Ok(match self.entry(name) {
            Some(entry) => value.with_attributes(&entry.attributes),
            None => value,
        })
    }
}

/// Splits what follows a `$` into the name that it refers to, which is empty if there is none, and the rest.
fn split_reference(text: &str) -> (&str, &str) {
    let word = |text: &str| text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    let braced = text.strip_prefix('{').and_then(|inner| {
        let (name, rest) = inner.split_at(word(inner));
        Some((name, rest.strip_prefix('}')?)).filter(|_| !name.is_empty())
    });
    braced.unwrap_or_else(|| text.split_at(word(text)))
}

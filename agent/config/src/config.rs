//! Loads and checks the settings of one command.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ragent_release::Layout;

use crate::file::{self, Section};
use crate::kinds::{CatalogCache, Kind, Limit, WatchMode, is_environment_name};
use crate::known::{self, REFUSED};
use crate::overrides::Overrides;
use crate::sources::{Origin, Sources};
use crate::table::{Definition, Settings};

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
    pub fn load(overrides: &Overrides, section: Section, fqdn: fn() -> String) -> Result<Self> {
        let mut sources = Sources::without_file(overrides, section, fqdn)?;
        ensure!(
            overrides.get("config").is_none() || sources.path.exists(),
            "Could not read {}: the file that --config names does not exist",
            sources.path.display()
        );
        sources.entries = file::read(&sources.path)?;
        sources.choose_release()?;
        let mut settings = Settings::read(&sources, &sources.followed)?;
        settings.puppet_version = sources.followed.release.label.clone();
        settings.config.path = sources.path.clone();
        let config = Config { settings, sources };
        config.check()?;
        config.check_together()?;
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
        self.require("layout", !matches!(self.origin("layout"), Origin::File { .. }), "can be given only as a flag")?;
        let is_valid = is_environment_name(&self.environment);
        self.require("environment", is_valid, "may hold only letters, digits and underscores")?;
        self.require("certname", !self.certname.contains(char::is_uppercase), "must be lower case")?;
        for (name, value) in [("certname", &self.certname), ("node_name_value", &self.node_name_value)] {
            let printable = value.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'/');
            self.require(name, printable && !value.is_empty(), "must be printable ASCII without a slash")?;
        }
        let servers =
            [("server", &self.server), ("ca_server", &self.ca_server), ("report_server", &self.report_server)];
        for (name, value) in servers {
            let is_host = !value.contains(|c: char| c.is_whitespace() || "/#?@".contains(c));
            self.require(name, is_host, "is not a host name (a comment needs a line of its own)")?;
        }
        let is_served = self.deploy_stamp.as_deref().is_none_or(is_served_file);
        self.require("deploy_stamp", is_served, "is not the URL of a file, such as puppet:///modules/site/stamp")?;
        let has_both = self.node_name_fact.is_some() && self.node_name_value != self.certname;
        self.require("node_name_fact", !has_both, "cannot be set together with node_name_value")
    }

    /// What one setting needs of another.
    fn check_together(&self) -> Result<()> {
        for (name, time) in [("catalog_reuse", self.catalog_reuse), ("deploy_poll", self.deploy_poll)] {
            self.require(name, time.is_zero() || self.deploy_stamp.is_some(), "needs deploy_stamp to be set")?;
        }
        let keeps_catalogs = self.catalog_cache_terminus != CatalogCache::Off;
        let rule = "needs a catalog on disk, which catalog_cache_terminus = none forbids";
        self.require("catalog_reuse", keeps_catalogs || self.catalog_reuse.is_zero(), rule)?;
        self.require("watch", keeps_catalogs || self.watch == WatchMode::Off, rule)
    }

    fn require(&self, name: &str, holds: bool, rule: &str) -> Result<()> {
        if !holds {
            bail!("Invalid value for {name} ({}): '{}' {rule}", self.origin(name), self.show(name)?);
        }
        Ok(())
    }

    /// Reads puppet.conf again, for the same section.
    pub fn reload(&self, overrides: &Overrides) -> Result<Self> {
        Self::load(overrides, self.section(), self.sources.find_fqdn)
    }

    /// Where `config set` writes. The file need not exist, nor make sense.
    pub fn file(overrides: &Overrides) -> Result<PathBuf> {
        Ok(Sources::without_file(overrides, Section::Main, String::new)?.path)
    }

    /// Whether the setting can have this value. The file is not read, so a line that is broken can be mended.
    pub fn validate(overrides: &Overrides, section: Section, name: &str, value: &str) -> Result<()> {
        let setting = known::require(name)?;
        ensure!(name != "layout", "layout can be given only as a flag");
        let mut sources = Sources::without_file(overrides, section, || "localhost".to_owned())?;
        sources.overrides.set(setting.name, value);
        sources.choose_release()?;
        let alone = Config { settings: Settings::read(&sources, &sources.followed)?, sources };
        // A server's section is not ragent's to judge.
        if section == Section::Server { Ok(()) } else { alone.check() }
    }

    /// `srv_domain`, or else the host's own domain if it has one.
    pub fn domain(&self) -> Option<String> {
        self.srv_domain.clone().or_else(|| Some(self.sources.fqdn().split_once('.')?.1.to_owned()))
    }

    pub fn layout(&self) -> Layout {
        self.sources.layout
    }

    pub fn section(&self) -> Section {
        self.sources.section
    }

    pub fn overrides(&self) -> &Overrides {
        &self.sources.overrides
    }

    /// Whether the setting is a boolean or a number.
    pub fn is_scalar(name: &str) -> bool {
        if let Some(definition) = Definition::of(name) {
            return [bool::NAME, u16::NAME, u32::NAME, Duration::NAME, Limit::NAME].contains(&definition.kind);
        }
        known::find(name).is_some_and(|setting| setting.is_boolean || setting.default.parse::<u64>().is_ok())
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
        match Definition::of(name) {
            Some(definition) => (definition.normalize)(&value),
            None => Ok(value),
        }
    }

    /// Names in the sections read that are not settings. Puppet passes over them too.
    pub fn unknown_settings(&self) -> Vec<(&str, Origin)> {
        let mut unknown = Vec::new();
        for entry in &self.sources.entries {
            let is_read = entry.section == Section::Main || entry.section == self.section();
            if is_read && known::find(&entry.name).is_none() {
                unknown.push((entry.name.as_str(), Origin::File { path: self.sources.path.clone(), line: entry.line }));
            }
        }
        unknown
    }
}

/// `puppet://[SERVER]/MOUNT/PATH`
fn is_served_file(url: &str) -> bool {
    let Some((_server, path)) = url.strip_prefix("puppet://").and_then(|rest| rest.split_once('/')) else {
        return false;
    };
    path.contains('/') && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

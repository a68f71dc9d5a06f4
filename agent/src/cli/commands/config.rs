//! `ragent config`

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Arg;
use ragent_base::{atomic, log};
use ragent_config::{Config, Definition, Document, Overrides, Section, known, plain_value, suggestion};
use ragent_facts::Format;
use serde_json::Value;

use crate::cli::arguments::Arguments;
use crate::cli::as_puppet::{self, Unsupported};
use crate::cli::definition::{Subcommand, option};
use crate::cli::{output, setup};

pub const COMMAND: Subcommand = Subcommand {
    name: "config",
    summary: "Print or change settings",
    usage: &["ragent config ACTION [OPTIONS]"],
    description: "\
Prints or changes the settings in puppet.conf.",
    actions: &[
        ("print [SETTING...]", "Print the settings named, or all of them. One setting is printed without its name"),
        ("set SETTING VALUE", "Change or add one line of puppet.conf, and leave the rest byte for byte"),
        ("delete SETTING", "Remove a setting's lines from a section"),
        ("reference", "Describe every setting"),
    ],
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        option("section", "NAME").help("The section: main (the default), agent, server or user"),
        option("render-as", "FORMAT").help("With print: console, json or yaml"),
    ]
}

/// It is printed among the settings, but can't be set.
const FOLLOWED_AGENT: &str = "followed_agent";

pub fn run(line: Arguments) -> Result<u8> {
    let section = line.value("section").map_or(Ok(Section::Main), str::parse)?;
    match line.words()[..] {
        ["print", ref names @ ..] => {
            let are_own = section != Section::Server && !names.is_empty() && names.iter().all(|name| is_own(name));
            ensure!(are_own || !as_puppet::can_hand_over(), Unsupported("These are Puppet's settings".to_owned()));
            let config = setup::load_config(&line.settings, section)?;
            print_settings(&config, names, output::format(&line)?)
        }
        ["set", name, value] => {
            set(&line.settings, section, name, value).with_context(|| format!("Could not set {name}"))
        }
        ["delete", name] => edit(&line.settings, |document| {
            if !document.delete(section, name) {
                log::warning!("The section has no setting {name}");
            }
            Ok(())
        }),
        ["reference"] => output::print(&ragent_config::reference()),
        _ => Err(line.wrong_action()),
    }
}

/// Puppet works out an environment's `modulepath` by rules of its own.
fn is_own(name: &str) -> bool {
    name == FOLLOWED_AGENT || Definition::of(name).is_some() && name != "modulepath"
}

fn set(overrides: &Overrides, section: Section, name: &str, value: &str) -> Result<u8> {
    if known::find(name).is_some() {
        Config::validate(overrides, section, name, &plain_value(value)?)?;
    } else {
        // It may be one of a newer Puppet's, which shares the file.
        let hint = suggestion(name, "", known::names(), "");
        log::warning!("ragent has no setting named {name}, and will pass over it{hint}");
    }
    edit(overrides, |document| document.set(section, name, value))?;
    let origin_for = |section| setup::load_config(overrides, section).map(|config| config.origin(name));
    match origin_for(Section::Agent) {
        Err(error) if section != Section::Server => log::warning!("The agent can't start: {error:#}"),
        Ok(origin) if section == Section::Main && origin_for(section).is_ok_and(|own| own != origin) => {
            log::warning!("The agent goes by another value of {name}, {origin}");
        }
        _ => {}
    }
    Ok(0)
}

fn edit(overrides: &Overrides, change: impl FnOnce(&mut Document) -> Result<()>) -> Result<u8> {
    let path = Config::file(overrides)?;
    rewrite(&path, change).with_context(|| format!("Could not edit {}", path.display()))?;
    Ok(0)
}

/// The file is replaced whole, and keeps its owner, its mode and any symlink that leads to it.
fn rewrite(named: &Path, change: impl FnOnce(&mut Document) -> Result<()>) -> Result<()> {
    let path = if named.is_symlink() { named.canonicalize()? } else { named.to_owned() };
    let before = ragent_store::read(&path)?.unwrap_or_default();
    let mut document = Document::new(before.clone())?;
    change(&mut document)?;
    if document.0 == before {
        return Ok(());
    }
    let directory = path.parent().context("it has no directory")?;
    DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
    atomic::write(&path, &document.0, path.metadata().map_or(0o644, |found| found.mode() & 0o7777))
}

pub fn print_settings(config: &Config, names: &[impl AsRef<str>], format: Format) -> Result<u8> {
    let mut names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    if names.is_empty() || names == ["all"] {
        names = known::names();
        names.push(FOLLOWED_AGENT);
    }
    names.sort_unstable();
    let mut values = Vec::new();
    for name in names {
        let value = if name == FOLLOWED_AGENT { config.followed.to_string() } else { config.show(name)? };
        values.push((name, value));
    }
    output::print(&match (format, &values[..]) {
        (Format::Console, [(_, value)]) => format!("{value}\n"),
        (Format::Console, _) => values.iter().map(|(name, value)| format!("{name} = {value}\n")).collect(),
        _ => ragent_facts::render(&values.iter().map(|(name, value)| (*name, typed(name, value))).collect(), format),
    })
}

fn typed(name: &str, value: &str) -> Value {
    if Config::is_scalar(name)
        && let Ok(scalar) = value.parse()
    {
        return scalar;
    }
    value.into()
}

//! `ragent config`

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};

use anyhow::{Context, Result, ensure};
use ragent_base::{atomic, log};
use ragent_config::{CommandLine, CommandOption, Config, Document, Section, Takes, Unserved, plain_value, suggestion};
use ragent_facts::Format;
use serde_json::Value;

use super::print;

const HELP: &str = "\
Usage: ragent config ACTION [OPTIONS]

Prints or changes the settings in puppet.conf.

Actions:
  print [SETTING...]   Print the settings named, or all of them. One setting is printed without its name
  set SETTING VALUE    Change or add one line of puppet.conf, and leave the rest byte for byte
  delete SETTING       Remove a setting's lines from a section
  reference            Describe every setting

Options:
  --section NAME       The section: main (the default), agent, server or user
  --render-as FORMAT   With print: console, json or yaml
";

const OPTIONS: &[CommandOption] =
    &[CommandOption("section", None, Takes::Value), CommandOption("render-as", None, Takes::Value)];

/// It is printed among the settings, but can't be set.
const FOLLOWED_AGENT: &str = "followed_agent";

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    let section = line.value("section").map_or(Ok(Section::Main), str::parse)?;
    match line.words.split_first().map(|(action, names)| (action.as_str(), names)) {
        Some(("print", names)) => {
            // Puppet works out a server's and an environment's settings by rules of its own.
            let is_own = |name: &String| Config::honours(name) && name != "modulepath" || name == FOLLOWED_AGENT;
            let are_own = section != Section::Server && !names.is_empty() && names.iter().all(is_own);
            ensure!(are_own || !super::as_puppet::can_hand_over(), Unserved("These are Puppet's settings".to_owned()));
            print_settings(&*super::load_config(&line, section)?, names, super::format(&line)?)
        }
        Some(("set", [name, value])) => {
            set(&line, section, name, value).with_context(|| format!("Could not set {name}"))
        }
        Some(("delete", [name])) => edit(&line, |document| {
            if !document.delete(section, name) {
                log::warning!("The section has no setting {name}");
            }
            Ok(())
        }),
        Some(("reference", [])) => print(&ragent_config::reference()),
        _ => Err(super::misused("config", &line.words, HELP)),
    }
}

fn set(line: &CommandLine, section: Section, name: &str, value: &str) -> Result<u8> {
    if Config::names().contains(&name) {
        Config::admits(line, section, name, &plain_value(value)?)?;
    } else {
        // It may be one of a newer Puppet's, which shares the file.
        let hint = suggestion(name, "", Config::names(), "");
        log::warning!("ragent has no setting named {name}, and will pass over it{hint}");
    }
    edit(line, |document| document.set(section, name, value))?;
    let in_effect = |section| super::load_config(line, section).map(|config| config.origin(name));
    match in_effect(Section::Agent) {
        Err(error) if section != Section::Server => log::warning!("The agent can't start: {error:#}"),
        Ok(origin) if section == Section::Main && in_effect(section).is_ok_and(|own| own != origin) => {
            log::warning!("The agent goes by another value of {name}, {origin}");
        }
        _ => {}
    }
    Ok(0)
}

/// The file is replaced whole, and keeps its owner, its mode and any symlink that leads to it.
fn edit(line: &CommandLine, change: impl FnOnce(&mut Document) -> Result<()>) -> Result<u8> {
    let named = Config::file(line)?;
    let attempt = || {
        let path = if named.is_symlink() { named.canonicalize()? } else { named.clone() };
        let before = ragent_store::read(&path)?.unwrap_or_default();
        let mut document = Document::new(before.clone())?;
        change(&mut document)?;
        if document.0 != before {
            let directory = path.parent().context("it has no directory")?;
            DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
            atomic::write(&path, &document.0, path.metadata().map_or(0o644, |found| found.mode() & 0o7777))?;
        }
        anyhow::Ok(0)
    };
    attempt().with_context(|| format!("Could not edit {}", named.display()))
}

pub fn print_settings(config: &Config, names: &[String], format: Format) -> Result<u8> {
    let mut names = Vec::from_iter(names.iter().map(String::as_str));
    if names.is_empty() || names == ["all"] {
        names = [Config::names(), vec![FOLLOWED_AGENT]].concat();
    }
    names.sort_unstable();
    let show = |name| if name == FOLLOWED_AGENT { Ok(config.followed.to_string()) } else { config.show(name) };
    let values = names.iter().map(|name| Ok((*name, show(name)?))).collect::<Result<Vec<_>>>()?;
    print(&match (format, &values[..]) {
        (Format::Console, [(_, value)]) => format!("{value}\n"),
        (Format::Console, _) => values.iter().map(|(name, value)| format!("{name} = {value}\n")).collect(),
        _ => ragent_facts::render(&values.iter().map(|(name, value)| (*name, data(name, value))).collect(), format),
    })
}

fn data(name: &str, value: &str) -> Value {
    let scalar = Config::is_scalar(name).then(|| value.parse().ok()).flatten();
    scalar.unwrap_or_else(|| value.into())
}

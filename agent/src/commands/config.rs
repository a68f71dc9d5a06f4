//! `ragent config`

use anyhow::Result;
use ragent_config::{CommandOption, Config, Section, Takes};

use super::print;

const HELP: &str = "\
Usage: ragent config ACTION [OPTIONS]

Prints or changes the settings in puppet.conf.

Actions:
  print [SETTING...]   Print the settings named, or all of them. One setting is printed without its name
  reference            Describe every setting

Options:
  --section NAME   The section: main (the default), agent, server or user
";

const OPTIONS: &[CommandOption] = &[CommandOption("section", None, Takes::Value)];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    match line.words.split_first().map(|(action, names)| (action.as_str(), names)) {
        Some(("print", names)) => {
            let section = line.value("section").map_or(Ok(Section::Main), str::parse)?;
            print_settings(&*super::load_config(&line, section)?, names)
        }
        Some(("reference", [])) => print(&ragent_config::reference()),
        _ => Err(super::misused("config", &line.words, HELP)),
    }
}

pub fn print_settings(config: &Config, names: &[String]) -> Result<u8> {
    let mut names = match names {
        [] => Config::names(),
        [name] if name == "all" => Config::names(),
        [name] => return print(&format!("{}\n", config.show(name)?)),
        _ => names.iter().map(String::as_str).collect(),
    };
    names.sort_unstable();
    print(&names.iter().map(|name| Ok(format!("{name} = {}\n", config.show(name)?))).collect::<Result<String>>()?)
}

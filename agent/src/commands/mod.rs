//! The commands, and what they share.

mod agent;
mod apply;
mod as_puppet;
mod catalog;
mod config;
mod describe;
mod environment;
mod facts;
mod filebucket;
mod history;
mod plugin;
mod resource;
mod ssl;
mod status;
pub(crate) mod swap;
mod why;

use std::io::{ErrorKind, Write};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, bail};
use ragent_base::log;
use ragent_config::{CommandLine, CommandOption, Config, Section, Unserved, suggestion};

use crate::logging::{self, DefaultLogTarget};

pub use agent::Role;

const HELP: &str = "\
Usage: ragent [COMMAND] [OPTIONS]

A Puppet and OpenVox agent. `ragent COMMAND --help` gives a command's options.

Commands:
  agent        Fetch this host's catalog and apply it, once or as a daemon (the default)
  apply        Apply a manifest or a catalog, with no server
  status       Tell how the agent is doing, for people and for monitoring
  history      List past runs, their changes, and how their catalogs differ
  why          Explain a resource or a path: what manages it, and what became of it
  check        Tell whether this host can swap Puppet for ragent
  swap         Put ragent in the place of Puppet's agent, or go back
  config       Print or change settings
  facts        Print this host's facts
  resource     List, show or set one type's resources
  describe     Explain a type and its attributes
  ssl          Get, show, check or remove this host's certificate
  plugin       Download the modules' plugins
  catalog      Download the catalog without applying it
  filebucket   List, print or restore backups of files

Examples:
  ragent --test   Run once, and show what happens
  ragent --noop   Run once, show what would change, and change nothing
";

/// Ends every help text. Man pages and completions are made from those, so all have one shape: `Usage:` lines, a
/// description, and then sections. A section's entry is one line: two spaces, a term, more spaces and its meaning.
const COMMON_HELP: &str = "
Common options:
  -v, --verbose   Log more
  -d, --debug     Log everything
  -h, --help      Print this text
  -V, --version   Print the version

Every setting of puppet.conf is also a flag, such as --server NAME or --no-report; see `ragent config reference`.
";

/// The commands that may hold one of Puppet's locks.
const TAKE_LOCKS: [&str; 6] = ["agent", "catalog", "check", "plugin", "ssl", "swap"];

/// Runs the command line, and gives the exit code.
pub fn main() -> u8 {
    logging::start();
    dispatch().unwrap_or_else(|error| {
        log::set_level(log::Level::Err);
        log::error!("{error:#}");
        1
    })
}

fn dispatch() -> Result<u8> {
    let as_text =
        |argument: std::ffi::OsString| argument.into_string().map_err(|it| anyhow!("The argument {it:?} is not UTF-8"));
    let arguments = std::env::args_os().skip(1).map(as_text).collect::<Result<Vec<_>>>()?;
    let unmarked = arguments.strip_prefix(&[as_puppet::MARKER.to_owned()]).unwrap_or(&arguments);
    let (command, rest) = unmarked.split_first().map_or(("", &[][..]), |(first, rest)| (first.as_str(), rest));
    if as_puppet::is_standing_in() {
        return stand_in(command, rest, unmarked);
    }
    let (command, rest) = match command {
        "help" | "--help" | "-h" => {
            return match rest {
                [topic, ..] if topic != "help" && !topic.starts_with('-') => run(topic, &["--help".to_owned()]),
                _ => print(&[HELP, COMMON_HELP].concat()),
            };
        }
        _ if command.is_empty() || command.starts_with('-') => ("agent", unmarked),
        _ => (command, rest),
    };
    if TAKE_LOCKS.contains(&command) && unmarked.len() == arguments.len() {
        as_puppet::mark_command_line(command, rest);
    }
    run(command, rest)
}

/// Under the name `puppet`, whatever ragent lacks goes to the installed agent. Its `agent` is never run in this way.
fn stand_in(command: &str, rest: &[String], arguments: &[String]) -> Result<u8> {
    if matches!(command, "--version" | "-V") {
        return print(&version());
    }
    match run(command, rest) {
        Err(error) if command != "agent" && error.is::<Unserved>() => {
            match as_puppet::hand_over(arguments).with_context(|| error.to_string())? {}
        }
        outcome => outcome,
    }
}

fn version() -> String {
    match as_puppet::is_standing_in() {
        true => as_puppet::installed_version() + "\n",
        false => concat!("ragent ", env!("CARGO_PKG_VERSION"), "\n").to_owned(),
    }
}

fn run(command: &str, arguments: &[String]) -> Result<u8> {
    match command {
        "agent" => agent::run(arguments),
        "apply" => apply::run(arguments),
        "catalog" => catalog::run(arguments),
        "check" => crate::run::check::run(arguments),
        "config" => config::run(arguments),
        "describe" => describe::run(arguments),
        "facts" => facts::run(arguments),
        "filebucket" => filebucket::run(arguments),
        "history" => history::run(arguments),
        "plugin" => plugin::run(arguments),
        "resource" => resource::run(arguments),
        "ssl" => ssl::run(arguments),
        "status" => status::run(arguments),
        "swap" => swap::run(arguments),
        "why" => why::run(arguments),
        _ => {
            let hint = suggestion(command, "", terms(HELP, "Commands:"), "; see `ragent --help`");
            bail!(Unserved(format!("Unknown command '{command}'{hint}")))
        }
    }
}

/// The first word of each entry in a section of a help text.
fn terms<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    let entries = help.lines().skip_while(move |line| *line != heading).skip(1).take_while(|line| !line.is_empty());
    entries.filter_map(|entry| entry.split_whitespace().next())
}

/// The error for words that fit none of the actions in the command's help.
fn misused(command: &str, words: &[String], help: &str) -> anyhow::Error {
    let actions: Vec<_> = terms(help, "Actions:").collect();
    let see = format!("; see `ragent {command} --help`");
    let message = match words.first().map(String::as_str) {
        None => format!("Give `{command}` one of the actions {}{see}", actions.join(", ")),
        Some(action) if actions.contains(&action) => format!("Wrong arguments for `{command} {action}`{see}"),
        Some(action) => format!("Unknown action '{action}'{}", suggestion(action, "", actions, &see)),
    };
    Unserved(message).into()
}

/// Parses a command's arguments. `None` means that `--help` or `--version` has been answered.
pub fn parse(arguments: &[String], options: &[CommandOption], help: &str) -> Result<Option<CommandLine>> {
    let line = CommandLine::parse(arguments, options)?;
    if line.has("help") {
        return print(&[help, COMMON_HELP].concat()).map(|_| None);
    }
    if line.has("version") {
        return print(&version()).map(|_| None);
    }
    Ok(Some(line))
}

pub fn load_config(line: &CommandLine, section: Section) -> Result<Arc<Config>> {
    // A daemon reads its settings again and again, and must not wait for DNS each time.
    static FQDN: LazyLock<String> = LazyLock::new(ragent_facts::fqdn);
    Config::load(line, section, || FQDN.clone()).map(Arc::new)
}

/// Reads the settings, and sets up logging and the environment by them. Call it before any thread is started.
pub fn configure(line: &CommandLine, section: Section, default_target: DefaultLogTarget) -> Result<Arc<Config>> {
    let config = load_config(line, section)?;
    logging::configure(&config, line, default_target)?;
    crate::limits::configure(&config);
    environment::set_up(&config);
    Ok(config)
}

/// Writes a command's result, and gives the exit code 0. A reader that leaves early is no error.
/// A program gets the text as it is, and a terminal nothing that could steer it.
pub fn print(text: &str) -> Result<u8> {
    match std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        true => print_bytes(crate::wording::printable(text).as_bytes()),
        false => print_bytes(text.as_bytes()),
    }
}

/// The value of `--render-as`. Puppet has more formats.
fn format(line: &CommandLine) -> Result<ragent_facts::Format> {
    Ok(line.value("render-as").unwrap_or("console").parse().map_err(Unserved)?)
}

/// Prints a command's result as JSON if `--json` is given, and otherwise as text.
fn answer(line: &CommandLine, document: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<u8> {
    if line.has("json") { print_json(document) } else { print(&crate::wording::printable(&text())) }
}

pub fn print_json(document: &impl serde::Serialize) -> Result<u8> {
    print(&(serde_json::to_string_pretty(document)? + "\n"))
}

fn print_bytes(bytes: &[u8]) -> Result<u8> {
    let mut out = std::io::stdout();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(0),
        other => other.map(|()| 0).context("Could not write the output"),
    }
}

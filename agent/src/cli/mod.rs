//! The command line: finds the command, parses its arguments and runs it.

mod abbreviation;
mod arguments;
mod as_puppet;
pub mod commands;
mod completions;
mod definition;
mod environment;
mod manuals;
mod output;
mod run_output;
mod setup;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use ragent_base::log;
use ragent_config::suggestion;

pub use self::arguments::Arguments;
use self::as_puppet::Unsupported;
use crate::daemon::COMMAND_LINE_MARKER;
use crate::logging;

/// A wrong flag gives this too, since wrappers take 2 for "changes".
const FAILURE: u8 = 1;

/// Runs the command line, and gives the exit code.
pub fn main() -> u8 {
    logging::start();
    dispatch().unwrap_or_else(|error| fail(&error, FAILURE))
}

fn fail(error: &anyhow::Error, code: u8) -> u8 {
    log::set_level(log::Level::Err);
    log::error!("{error:#}");
    code
}

fn dispatch() -> Result<u8> {
    if completions::answer_shell()? {
        return Ok(0);
    }
    let mut typed = Vec::new();
    for argument in std::env::args_os().skip(1) {
        typed.push(argument.into_string().map_err(|argument| anyhow!("The argument {argument:?} is not UTF-8"))?);
    }
    let is_marked = typed.first().is_some_and(|word| word == COMMAND_LINE_MARKER);
    if is_marked {
        typed.remove(0);
    }
    let first = typed.first().map_or("", String::as_str);
    let rest = typed.get(1..).unwrap_or_default();
    if as_puppet::is_standing_in() {
        return run_as_puppet(first, rest, &typed);
    }
    match (first, rest) {
        ("help" | "--help" | "-h", [topic, ..]) if topic != "help" && !topic.starts_with('-') => {
            run(topic, &["--help".to_owned()], false)
        }
        ("help" | "--help" | "-h", _) => output::print(&manuals::overview().render_help().to_string()),
        // For packaging/build.
        ("write-manuals", [share]) => {
            manuals::write(Path::new(share))?;
            completions::write(Path::new(share))?;
            Ok(0)
        }
        (flag, _) if flag.is_empty() || flag.starts_with('-') => run("agent", &typed, !is_marked),
        _ => run(first, rest, !is_marked),
    }
}

/// Under the name `puppet`, whatever ragent lacks goes to the installed agent. Its `agent` is never run in this way.
fn run_as_puppet(command: &str, rest: &[String], typed: &[String]) -> Result<u8> {
    if matches!(command, "--version" | "-V") {
        return print_version();
    }
    match run(command, rest, false) {
        Err(error) if command != "agent" && error.is::<Unsupported>() => {
            Err(as_puppet::hand_over(typed)).context(error.to_string())
        }
        outcome => outcome,
    }
}

fn print_version() -> Result<u8> {
    if as_puppet::is_standing_in() {
        output::print(&(as_puppet::installed_version() + "\n"))
    } else {
        output::print(&format!("{}\n", manuals::VERSION))
    }
}

fn run(name: &str, typed: &[String], lacks_marker: bool) -> Result<u8> {
    let Some((command, handler)) = commands::ALL.iter().find(|(command, _)| command.name == name) else {
        let names = commands::ALL.iter().map(|(command, _)| command.name);
        bail!(Unsupported(format!("Unknown command '{name}'{}", suggestion(name, "", names, "; see `ragent --help`"))));
    };
    if command.takes_locks && lacks_marker {
        as_puppet::mark_command_line(name, typed);
    }
    let outcome = Arguments::parse(command, typed).and_then(|arguments| {
        if arguments.has("help") {
            output::print(&command.documented().render_help().to_string())
        } else if arguments.has("version") {
            print_version()
        } else {
            handler(arguments)
        }
    });
    match outcome {
        Err(error) if command.error_code != FAILURE => Ok(fail(&error, command.error_code)),
        outcome => outcome,
    }
}

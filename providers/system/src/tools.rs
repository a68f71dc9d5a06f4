//! Finding the system's own programs, and keeping catalog text from being taken for their options.

use std::path::Path;
use std::sync::LazyLock;

use ragent_api::{Command, Context, Reader, Result, Value, ensure};
use ragent_base::family::Family;

/// Package scripts and init scripts count on these, and cron's `PATH` lacks some.
const SYSTEM_DIRECTORIES: [&str; 4] = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];

pub fn tool(host: &Reader, program: &str) -> Result<Command> {
    let path = host.which(program).with_context(|| format!("Command {program} is missing"))?;
    Ok(with_system_path(Command::new(path)))
}

pub fn with_system_path(command: Command) -> Command {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    for directory in SYSTEM_DIRECTORIES {
        if !std::env::split_paths(&path).any(|known| known == Path::new(directory)) {
            path.push(if path.is_empty() { "" } else { ":" });
            path.push(directory);
        }
    }
    command.env("PATH", path)
}

pub fn require_tools(host: &Reader, provider: &str, programs: &[&str]) -> Result<()> {
    for program in programs {
        let found = host.which(program).is_some();
        ensure!(found, "Provider {provider} is not functional on this host: command {program} is missing");
    }
    Ok(())
}

/// Refuses text that a tool would read as an option, or that holds one of the `forbidden` characters.
pub fn check_operand(what: &str, text: &str, forbidden: &str) -> Result<()> {
    let shown = Value::from(text);
    ensure!(!text.is_empty(), "The {what} must not be empty");
    ensure!(!text.starts_with('-'), "The {what} {shown} must not start with '-'");
    for c in text.chars() {
        ensure!(!c.is_control() && !forbidden.contains(c), "The {what} {shown} must not contain {c:?}");
    }
    Ok(())
}

/// The family is asked for with each resource, and does not change within a run.
fn family() -> Family {
    static FAMILY: LazyLock<Family> = LazyLock::new(Family::of_host);
    *FAMILY
}

pub fn is_debian() -> bool {
    family() == Family::Debian
}

pub fn is_red_hat() -> bool {
    family() == Family::RedHat
}

/// For `Inventory::desired`: the properties that have a value.
pub fn managed(properties: impl IntoIterator<Item = (&'static str, Option<Value>)>) -> Vec<(&'static str, Value)> {
    properties.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

//! What a native equivalent has in place of Facter's Ruby API.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use fancy_regex::Regex;
use ragent_base::process::Command;
use ragent_release::FactChange;
use serde_json::Value;

use super::outputs::Outputs;
use crate::COMMAND_TIMEOUT;
use crate::host::Host;
use crate::tree::Tree;

/// What some fact files ask of Puppet itself.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    pub vardir: String,
    pub environmentpath: String,
    pub server: String,
    /// Types for which a module brings a provider that may be the default.
    pub contested_types: Vec<&'static str>,
}

/// What one native equivalent works with. If it returns an error, its file goes to Ruby.
pub(super) struct Context {
    pub host: Arc<Host>,
    pub agent: Arc<Agent>,
    /// The facts that it has said it reads.
    pub inputs: Tree,
    pub blocked: Vec<String>,
    pub cache_dir: Option<PathBuf>,
    pub outputs: Arc<Outputs>,
    pub found: Tree,
}

impl Context {
    pub fn wants(&self, name: &str) -> bool {
        !self.blocked.iter().any(|blocked| blocked == name)
    }

    /// Works a fact out, unless it is blocked. `None` leaves it unset.
    pub fn define<T: Into<Value>>(&mut self, name: &str, compute: impl FnOnce(&Self) -> Result<T>) -> Result<()> {
        if self.wants(name) {
            let value = compute(self)?;
            self.set(name, value);
        }
        Ok(())
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        let value = value.into();
        if self.wants(name) && !value.is_null() {
            self.found.insert(name.to_owned(), value);
        }
    }

    pub fn fact(&self, name: &str) -> Option<&Value> {
        self.found.get(name).or_else(|| self.inputs.get(name))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.fact(name)?.as_str()
    }

    /// As a confine compares.
    pub fn fact_is(&self, name: &str, choices: &[&str]) -> bool {
        self.text(name).is_some_and(|value| choices.iter().any(|choice| choice.eq_ignore_ascii_case(value)))
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.fact(name) == Some(&Value::Bool(true))
    }

    pub fn search_path(&self) -> impl Iterator<Item = &str> {
        self.host.env("PATH").unwrap_or_default().split(':')
    }

    /// Finds a program as a custom fact does.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let mut directories: Vec<_> = self.search_path().collect();
        directories.extend(["/sbin", "/usr/sbin"]);
        if self.host.has(FactChange::SearchesVendorPrograms) {
            directories.push("/opt/puppetlabs/bin");
        }
        self.host.find_program(program, directories)
    }

    /// A program's trimmed standard output, whatever its exit code. `None` if it is not installed.
    pub fn output(&self, program: &str, arguments: &[&str]) -> Result<Option<String>> {
        self.which(program).map(|path| self.run(&Command::new(path).args(arguments))).transpose()
    }

    /// The same for an output that depends only on the program and on `inputs`, which are files or directories.
    pub fn stable_output(&self, program: &str, arguments: &[&str], inputs: &[&str]) -> Result<Option<String>> {
        let Some(path) = self.which(program) else { return Ok(None) };
        let command = Command::new(&path).args(arguments);
        let inputs: Vec<_> = inputs.iter().map(|input| self.host.path(input)).chain([path.clone()]).collect();
        self.outputs.of(format!("{path:?} {arguments:?}"), &inputs, || self.run(&command)).map(Some)
    }

    /// What a program says of its own version.
    pub fn banner(&self, program: &str, arguments: &[&str]) -> Result<Option<String>> {
        self.stable_output(program, arguments, &[])
    }

    /// The same with its standard error.
    pub fn combined_banner(&self, program: &str, arguments: &[&str]) -> Result<Option<String>> {
        let Some(path) = self.which(program) else { return Ok(None) };
        let command = Command::new(&path).args(arguments).combined();
        self.outputs.of(format!("{path:?} {arguments:?} 2>&1"), &[path], || self.run(&command)).map(Some)
    }

    fn run(&self, command: &Command) -> Result<String> {
        let command = command.clone().timeout(COMMAND_TIMEOUT).env("LC_ALL", "C").env("LANG", "C");
        Ok(self.host.output(&command)?.trim_ascii().to_owned())
    }
}

/// What the pattern's first group matches.
pub(super) fn capture(text: Option<&str>, pattern: &str) -> Result<Option<String>> {
    let Some(text) = text else { return Ok(None) };
    Ok(Regex::new(pattern)?.captures(text)?.and_then(|groups| Some(groups.get(1)?.as_str().to_owned())))
}

//! The `exec` type: a command, and the checks that say whether it is needed.

mod line;
mod schema;
mod spec;

use std::rc::Rc;

use ragent_api::{
    Capabilities, CatalogIndex, Change, Context, Footprint, Inventory, Output, Plan, Provider, Reader, Refresh,
    Relation, Relations, Resource, Result, Schema, Sharing, Suitability, Value, Writer, bail,
};
use ragent_base::log::{Kind, Level};
use ragent_base::stop;

use self::line::CommandLine;
use self::spec::{Exec, Logging};
use crate::paths::normalize;

/// The shell's code for a command that it could not find. Puppet takes it for an error, never for an answer.
const NOT_FOUND: i32 = 127;
/// Each message costs some hundred bytes in a report, so the output between these first and last lines is one message.
const FIRST_LINES: usize = 1000;
const LAST_LINES: usize = 100;

pub struct Execution {
    exec: Rc<Exec>,
    is_refresh: bool,
}

pub struct Execs;

impl Provider for Execs {
    type Spec = Rc<Exec>;
    type State = ();
    type Step = Execution;

    fn schema(&self) -> &'static Schema {
        &schema::SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Exec>> {
        Exec::parse(resource).map(Rc::new)
    }

    fn prefetch(&self, _: &[&Rc<Exec>], _: &Reader) -> Result<()> {
        Ok(())
    }

    fn plan(&self, exec: &Rc<Exec>, _: &(), host: &Reader) -> Result<Plan<Execution>> {
        for setting in &exec.ignored_settings {
            let shown = if exec.is_secret { "[redacted]" } else { setting };
            host.log(Level::Warning, format_args!("Cannot understand environment setting {shown:?}"));
        }
        if exec.refresh_only || !is_needed(exec, host)? {
            return Ok(Plan::InSync);
        }
        let change = Change::new("returns", "notrun", exec.returns.clone())
            .message("executed successfully")
            .event("executed_command");
        Ok(Plan::Change(vec![change], Execution { exec: Rc::clone(exec), is_refresh: false }))
    }

    fn apply(&self, Execution { exec, is_refresh }: &Execution, host: &mut Writer) -> Result<()> {
        let line = match &exec.refresh {
            Some(refresh) if *is_refresh => refresh,
            _ => &exec.command,
        };
        let command = exec.prepare(line, host)?;
        let mut tries_left = exec.tries;
        let (output, succeeded) = loop {
            let output = ensure_found(exec, host.run(&command)?)?;
            let succeeded = exec.returns.contains(&output.code.to_string());
            tries_left -= 1;
            if !succeeded && tries_left > 0 {
                stop::sleep(exec.try_sleep);
            }
            if succeeded || tries_left == 0 || stop::requested() {
                break (output, succeeded);
            }
        };
        if exec.logging == Logging::Always || exec.logging == Logging::OnFailure && !succeeded {
            log_output(exec, &output, host.subject().change_level(), "returns", host);
        }
        if !succeeded {
            let shown = if exec.is_secret { "[command redacted]".into() } else { format!("'{line}'") };
            bail!("{shown} returned {} instead of one of [{}]", output.code, exec.returns.join(","));
        }
        Ok(())
    }

    fn identity(&self, resource: &Resource) -> String {
        if resource.params.is_sensitive("command") { resource.title.clone() } else { resource.name("command") }
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.relations().suitability().footprint().refresh().inventory()
    }
}

impl Relations for Execs {
    fn relations(&self, exec: &Rc<Exec>, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let lines = [&exec.command].into_iter().chain(&exec.onlyif).chain(&exec.unless);
        let paths = exec.cwd.as_deref().into_iter().chain(lines.flat_map(CommandLine::programs));
        let files = paths.filter_map(|path| catalog.file(&normalize(path)));
        let user = exec.user.as_ref().and_then(|user| catalog.find("User", user));
        files.chain(user).map(Relation::require).collect()
    }
}

impl Suitability for Execs {
    fn usable(&self, exec: &Rc<Exec>, _: &Reader) -> Result<Option<&'static str>> {
        let provider = if exec.in_shell { "shell" } else { "posix" };
        Ok(Some(provider))
    }
}

impl Footprint for Execs {
    fn sharing(&self, exec: &Rc<Exec>, _: &Reader) -> Sharing {
        if exec.refresh_only { Sharing::Apart } else { Sharing::Unknown }
    }
}

impl Refresh for Execs {
    fn refresh(&self, exec: &Rc<Exec>, _: &(), _: &[Change], host: &Reader) -> Result<Option<Execution>> {
        Ok(is_needed(exec, host)?.then(|| Execution { exec: Rc::clone(exec), is_refresh: true }))
    }
}

impl Inventory for Execs {
    fn instances(&self, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        Ok(Vec::new())
    }

    fn desired(&self, _: &Resource, exec: &Rc<Exec>, _: &Reader) -> Vec<(&'static str, Value)> {
        vec![("returns", exec.returns.clone().into())]
    }
}

fn is_needed(exec: &Exec, host: &Reader) -> Result<bool> {
    let Some(check) = first_failed_check(exec, host)? else { return Ok(true) };
    host.log(Level::Debug, format_args!("The command won't be executed because of failed check '{check}'"));
    Ok(false)
}

fn first_failed_check(exec: &Exec, host: &Reader) -> Result<Option<&'static str>> {
    for path in &exec.creates {
        if host.stat(path)?.is_some() {
            return Ok(Some("creates"));
        }
    }
    for (name, lines, must_succeed) in [("unless", &exec.unless, false), ("onlyif", &exec.onlyif, true)] {
        for line in lines {
            if run_check(exec, name, line, host)? != must_succeed {
                return Ok(Some(name));
            }
        }
    }
    Ok(None)
}

/// Returns whether the command succeeded.
fn run_check(exec: &Exec, name: &'static str, line: &CommandLine, host: &Reader) -> Result<bool> {
    // As in Puppet, this is a command that fails: under noop, the account may be one that the run would add.
    if let Some(account) = exec.missing_account(host)? {
        host.log(Level::Info, format_args!("Check '{name}' cannot run, since {account} does not exist"));
        return Ok(false);
    }
    let output = host.probe(&exec.prepare(line, host)?).with_context(|| format!("Check '{name}' failed"))?;
    let output = ensure_found(exec, output)?;
    log_output(exec, &output, Level::Debug, name, host);
    Ok(output.succeeded())
}

fn ensure_found(exec: &Exec, output: Output) -> Result<Output> {
    match output.code {
        NOT_FOUND if exec.is_secret => bail!("[command redacted] returned {NOT_FOUND}: a command was not found"),
        NOT_FOUND if output.stdout.is_empty() => bail!("The command returned {NOT_FOUND}: a command was not found"),
        NOT_FOUND => bail!("{}", output.text().trim_end()),
        _ => Ok(output),
    }
}

fn log_output(exec: &Exec, output: &Output, level: Level, property: &'static str, host: &Reader) {
    let subject = host.subject();
    let kind = if property == "returns" { Kind::Output } else { Kind::Detail };
    if exec.is_secret {
        return subject.log_as(kind, level, Some(property), "[output redacted]");
    }
    let text = output.text();
    let lines: Vec<_> = text.trim_end_matches('\n').lines().collect();
    let (first, rest) = lines.split_at(lines.len().min(FIRST_LINES));
    let (between, last) = rest.split_at(rest.len().saturating_sub(LAST_LINES));
    let between = between.join("\n");
    let merged: &[&str] = if rest.len() > LAST_LINES { &[&between] } else { &[] };
    for message in first.iter().chain(merged).chain(last) {
        subject.log_as(kind, level, Some(property), message);
    }
    if output.truncated {
        subject.log_as(kind, level, Some(property), "[the rest of the output was dropped]");
    }
}

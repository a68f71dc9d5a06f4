//! `ragent status`

use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use ragent_base::log;
use ragent_config::{CommandLine, CommandOption, Config, Section, Settings, Takes, parse_duration};

use crate::history::health::{Health, State, Thresholds};
use crate::history::live::Running;
use crate::history::public::PublicHealth;
use crate::history::{Flapper, prometheus};
use crate::wording::{Rows, moment, now, on_one_line, span};

const HELP: &str = "\
Usage: ragent status [OPTIONS]

Tells how the last real run and the last noop run went, what the agent is doing now, and what needs attention.
It asks no server and waits for no lock. Without root, it goes by the public summary of the last run.

Options:
  --json            Print JSON
  --prometheus      Print metrics for Prometheus, and exit with 0
  --warning TIME    Warn if the last run is older than this; two runintervals by default
  --critical TIME   Be critical if it is older than this; four runintervals by default

Exit codes:
  0   OK
  1   Warning: disabled, late, on a cached catalog, after errors, or a certificate expires within 14 days
  2   Critical: the last run had failures or is very late, or a certificate has expired
  3   Unknown: no run is on record, or the record can't be read
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("json", None, Takes::Nothing),
    CommandOption("prometheus", None, Takes::Nothing),
    CommandOption("warning", None, Takes::Value),
    CommandOption("critical", None, Takes::Value),
];

/// `history show` has the rest.
const MOST_LISTED: usize = 5;

/// To a monitor, the usual exit code of an error would read as a mere warning.
pub fn run(arguments: &[String]) -> Result<u8> {
    answer(arguments).or_else(|error| {
        log::error!("{error:#}");
        Ok(State::Unknown as u8)
    })
}

fn answer(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    ensure!(line.words.is_empty(), "`status` takes no arguments but flags, and was given '{}'", line.words.join(" "));
    ensure!(!(line.has("json") && line.has("prometheus")), "--json and --prometheus contradict each other");
    let limit = |name| line.value(name).map(parse_duration).transpose().with_context(|| format!("Invalid --{name}"));
    let config = super::load_config(&line, Section::Agent)?;
    let thresholds = Thresholds { warning: limit("warning")?, critical: limit("critical")? };
    let health = Health::gather(&config, thresholds);
    let has_runs = health.as_ref().is_ok_and(|health| health.last_run.is_some() || health.last_noop_run.is_some());
    if !has_runs && !Uid::effective().is_root() && !line.has("prometheus") {
        let looked = format!("No run of this user's is on record in {}", config.statedir.display());
        let public = public_health(&line, &config, thresholds).context(looked)?;
        return super::answer(&line, &public, || public_text(&public)).map(|_| public.state as u8);
    }
    let health = health?;
    if line.has("prometheus") {
        return super::print(&prometheus::render(&health));
    }
    super::answer(&line, &health, || text(&health, &config)).map(|_| health.state as u8)
}

/// A user's own default directories are not the agent's, so root's are tried.
fn public_health(line: &CommandLine, own: &Config, thresholds: Thresholds) -> Result<PublicHealth> {
    let mut line = line.clone();
    let mut roots = None;
    for setting in ["confdir", "vardir", "publicdir"] {
        if !roots.as_deref().unwrap_or(own).is_set(setting) {
            line.imply(setting, own.layout().directory(setting, true).unwrap_or_default());
        }
        // Root's puppet.conf need not be readable.
        roots = super::load_config(&line, Section::Agent).ok();
    }
    let usual = || Path::new(line.setting("publicdir").unwrap_or_default()).join("last_run_summary.yaml");
    let path = roots.as_ref().map_or_else(usual, |config| config.lastrunfile.path.clone());
    PublicHealth::read(path, thresholds, roots.as_deref().unwrap_or(own).runinterval.as_secs())
}

fn public_text(health: &PublicHealth) -> String {
    let verdict = match health.problems.is_empty() {
        true => format!("{} changed, {} ago", health.changed, span(now().saturating_sub(health.time).max(0))),
        false => health.problems.join("; "),
    };
    format!(
        "{}\nThis is from {}. Run as root to see more.\n",
        headline(health.state, &verdict),
        health.summary.display()
    )
}

/// Nagios takes the first line for the summary, and what follows a bar there for measurements.
fn headline(state: State, verdict: &str) -> String {
    let word = ["OK", "WARNING", "CRITICAL", "UNKNOWN"][state as usize];
    format!("{word}: {}\n", on_one_line(verdict).replace('|', "/"))
}

fn text(health: &Health, settings: &Settings) -> String {
    let verdict = match health.judged_run(settings).filter(|_| health.problems.is_empty()) {
        Some(run) => format!("{}, {} ago", run.tally(), span(now().saturating_sub(run.time).max(0))),
        None => health.problems.join("; "),
    };
    let mut parts = vec![headline(health.state, &verdict)];
    if let Some(run) = &health.last_run {
        let mut rows = run.describe("Last run", MOST_LISTED);
        rows.add_all("Flapping", health.flapping.iter().map(Flapper::describe), MOST_LISTED);
        parts.push(rows.0);
    }
    parts.extend(health.last_noop_run.iter().map(|run| run.describe("Last noop run", MOST_LISTED).0));

    let mut rows = Rows("Agent\n".to_owned());
    rows.add_all("Running", health.running.as_ref().map(running), 1);
    if let Some(disabled) = &health.disabled {
        let by = disabled.by.as_ref().map(|person| format!(", by {person}")).unwrap_or_default();
        rows.add("Disabled", format!("'{}'{by}", disabled.message));
        rows.add_all("  since", disabled.since.map(moment), 1);
        rows.add("  until", disabled.until.map_or_else(|| "`ragent --enable`".to_owned(), moment));
    }
    rows.add("Daemon", health.daemon.as_ref().map_or("not running".to_owned(), |it| format!("process {}", it.pid)));
    rows.add_all("Next run", health.daemon.as_ref().and_then(|daemon| daemon.next_run).map(moment), 1);
    let expires = |time| format!("valid until {}", moment(time));
    rows.add("Certificate", health.certificate_expires.map_or_else(|| "none".to_owned(), expires));
    rows.add_all("CA", health.authority_expires.map(expires), 1);
    parts.push(rows.0);
    parts.join("\n")
}

fn running(run: &Running) -> String {
    let noop = if run.noop == Some(true) { ", noop" } else { "" };
    let began = run.time.map(|time| format!(", since {}", moment(time))).unwrap_or_default();
    let doing = match (&run.resource, run.begun.zip(run.total)) {
        (Some(resource), Some((begun, total))) => format!("on {resource} ({begun} of {total})"),
        (_, Some(_)) => "reporting".to_owned(),
        _ => "getting plugins, facts and the catalog".to_owned(),
    };
    let lately = run.since.map(|since| format!("\n{doing}, for {}", span(now().saturating_sub(since).max(0))));
    format!("process {}{noop}{began}{}", run.pid, lately.unwrap_or_default())
}

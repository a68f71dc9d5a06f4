//! `ragent status`

use anyhow::{Context, Result, ensure};
use ragent_api::log;
use ragent_config::{CommandOption, Section, Settings, Takes, parse_duration};

use crate::history::health::{Health, State, Thresholds};
use crate::history::live::Running;
use crate::history::{Flapper, prometheus};
use crate::wording::{Rows, moment, now, on_one_line, span};

const HELP: &str = "\
Usage: ragent status [OPTIONS]

Tells how the last real run and the last noop run went, what the agent is doing now, and what needs attention.
It asks no server and waits for no lock.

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
        log::err(format_args!("{error:#}"));
        Ok(State::Unknown as u8)
    })
}

fn answer(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    ensure!(line.words.is_empty(), "`status` takes no arguments but flags, and was given '{}'", line.words.join(" "));
    ensure!(!(line.has("json") && line.has("prometheus")), "--json and --prometheus contradict each other");
    let limit = |name| line.value(name).map(parse_duration).transpose().with_context(|| format!("Invalid --{name}"));
    let config = super::load_config(&line, Section::Agent)?;
    let health = Health::gather(&config, Thresholds { warning: limit("warning")?, critical: limit("critical")? })?;
    if line.has("prometheus") {
        return super::print(&prometheus::render(&health));
    }
    super::answer(&line, &health, || text(&health, &config)).map(|_| health.state as u8)
}

fn text(health: &Health, settings: &Settings) -> String {
    let verdict = match health.judged_run(settings).filter(|_| health.problems.is_empty()) {
        Some(run) => format!("{}, {} ago", run.tally(), span(now().saturating_sub(run.time).max(0))),
        None => health.problems.join("; "),
    };
    // Nagios takes the first line for the summary, and what follows a bar there for measurements.
    let word = ["OK", "WARNING", "CRITICAL", "UNKNOWN"][health.state as usize];
    let mut parts = vec![format!("{word}: {}\n", on_one_line(&verdict).replace('|', "/"))];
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

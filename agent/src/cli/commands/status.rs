//! `ragent status`

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Arg;
use nix::unistd::Uid;
use ragent_config::{Config, Overrides, Section, parse_duration};

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, option, switch};
use crate::cli::{output, setup};
use crate::display::{Rows, counted, date_and_age, on_one_line, time_since};
use crate::state::drift::{Drift, Fight, WatchStatus};
use crate::state::health::{Health, HealthState, Thresholds};
use crate::state::history::{FlappingResource, RunScope};
use crate::state::live::RunStatus;
use crate::state::public_health::PublicHealth;
use crate::state::{State, prometheus};

pub const COMMAND: Subcommand = Subcommand {
    name: "status",
    summary: "Tell how the agent is doing, for people and for monitoring",
    usage: &["ragent status [OPTIONS]"],
    description: "\
Tells how the last real run and the last noop run went, what the agent is doing now, and what needs attention.
It asks no server and waits for no lock. Without root, it goes by the public summary of the last run.",
    exit_codes: &[
        ("0", "OK"),
        (
            "1",
            "Warning: disabled, on hold, late, drifted, on a cached catalog, errors, or a certificate ends within 14 days",
        ),
        ("2", "Critical: the last run had failures or is very late, a repair failed, or a certificate has expired"),
        ("3", "Unknown: no run is on record, or the record can't be read"),
    ],
    flags,
    // To a monitor, the usual code would read as a mere warning.
    error_code: HealthState::Unknown as u8,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        switch("json").help("Print JSON"),
        switch("prometheus").help("Print metrics for Prometheus, and exit with 0"),
        option("warning", "TIME").help("Warn if the last run is older than this; two runintervals by default"),
        option("critical", "TIME").help("Be critical if it is older than this; four runintervals by default"),
    ]
}

/// `history show` has the rest.
const MAX_LISTED: usize = 5;
/// `--json` has the rest.
const MAX_DRIFTED: usize = 50;

pub fn run(line: Arguments) -> Result<u8> {
    line.refuse_words()?;
    ensure!(!(line.has("json") && line.has("prometheus")), "--json and --prometheus contradict each other");
    let limit = |name| line.value(name).map(parse_duration).transpose().with_context(|| format!("Invalid --{name}"));
    let config = setup::load_config(&line.settings, Section::Agent)?;
    let thresholds = Thresholds { warning: limit("warning")?, critical: limit("critical")? };
    let state = State::new(&config);
    let health = Health::gather(&state, thresholds);
    let has_runs = health.as_ref().is_ok_and(|health| health.last_run.is_some() || health.last_noop_run.is_some());
    if !has_runs && !Uid::effective().is_root() && !line.has("prometheus") {
        let looked = format!("No run of this user's is on record in {}", config.statedir.display());
        let public = public_health(line.settings.clone(), &config, thresholds).context(looked)?;
        return output::json_or_text(&line, &public, || public_text(&public)).map(|_| public.state as u8);
    }
    let health = health?;
    if line.has("prometheus") {
        return output::print(&prometheus::render(&health));
    }
    output::json_or_text(&line, &health, || text(&health, &state.scope)).map(|_| health.state as u8)
}

/// A user's own default directories are not the agent's, so root's are tried.
fn public_health(mut overrides: Overrides, own: &Config, thresholds: Thresholds) -> Result<PublicHealth> {
    let mut roots = None;
    for setting in ["confdir", "vardir", "publicdir"] {
        if !roots.as_deref().unwrap_or(own).is_set(setting) {
            overrides.set_default(setting, own.layout().directory(setting, true).unwrap_or_default());
        }
        // Root's puppet.conf need not be readable.
        roots = setup::load_config(&overrides, Section::Agent).ok();
    }
    let path = match &roots {
        Some(config) => config.lastrunfile.path.clone(),
        None => Path::new(overrides.get("publicdir").unwrap_or_default()).join("last_run_summary.yaml"),
    };
    PublicHealth::read(path, thresholds, roots.as_deref().unwrap_or(own).runinterval.as_secs())
}

fn public_text(health: &PublicHealth) -> String {
    let verdict = if health.problems.is_empty() {
        format!("{} changed, {} ago", health.changed, time_since(health.time))
    } else {
        health.problems.join("; ")
    };
    let headline = headline(health.state, &verdict);
    format!("{headline}\nThis is from {}. Run as root to see more.\n", health.summary.display())
}

/// Nagios takes the first line for the summary, and what follows a bar there for measurements.
fn headline(state: HealthState, verdict: &str) -> String {
    let word = format!("{state:?}").to_uppercase();
    format!("{word}: {}\n", on_one_line(verdict).replace('|', "/"))
}

fn text(health: &Health, scope: &RunScope) -> String {
    let verdict = match health.judged_run(scope) {
        Some(run) if health.problems.is_empty() => format!("{}, {} ago", run.result_text(), time_since(run.time)),
        _ => health.problems.join("; "),
    };
    let mut parts = vec![headline(health.state, &verdict)];
    if let Some(run) = &health.last_run {
        let mut rows = run.describe("Last run", MAX_LISTED);
        rows.add_all("Flapping", health.flapping.iter().map(FlappingResource::describe), MAX_LISTED);
        parts.push(rows.0);
    }
    if let Some(run) = &health.last_noop_run {
        parts.push(run.describe("Last noop run", MAX_LISTED).0);
    }
    if let Some(repair) = health.last_repair.as_ref().filter(|_| health.repairs > 0) {
        parts.push(repair.describe("Last repair", MAX_LISTED).0);
    }
    if let Some(watch) = &health.watch {
        parts.push(watch_rows(watch).0);
    }
    parts.push(agent_rows(health).0);
    parts.join("\n")
}

fn watch_rows(watch: &WatchStatus) -> Rows {
    let extent = match watch.run {
        Some(_) => format!("{} (watch = {})", counted(watch.resources, "resource"), watch.mode),
        None => "nothing, until a full run reaches its end".to_owned(),
    };
    let mut rows = Rows(format!("Watching: {extent}\n"));
    rows.add_all("Problems", watch.problems.iter().cloned(), MAX_LISTED);
    rows.add_all("Drift", watch.drift.iter().map(Drift::describe), MAX_DRIFTED);
    rows.add_if_some("Waiting", watch.waiting.as_ref().map(|reason| format!("because {reason}")));
    rows.add_all("Fights", watch.fights.iter().map(Fight::describe), MAX_LISTED);
    rows
}

fn agent_rows(health: &Health) -> Rows {
    let mut rows = Rows("Agent\n".to_owned());
    rows.add_if_some("Running", health.running.as_ref().map(describe_running));
    if let Some(disabled) = &health.disabled {
        let by = disabled.by.as_ref().map(|person| format!(", by {person}")).unwrap_or_default();
        rows.add("Disabled", format!("'{}'{by}", disabled.message));
        rows.add_if_some("  since", disabled.since.map(date_and_age));
        rows.add("  until", disabled.until.map_or_else(|| "`ragent --enable`".to_owned(), date_and_age));
    }
    let held = health.holds.iter().flat_map(|hold| hold.resources.iter().cloned());
    rows.add_all("On hold", held, MAX_LISTED);
    match &health.daemon {
        Some(daemon) => {
            rows.add("Daemon", format!("process {}", daemon.pid));
            rows.add_if_some("Next run", daemon.next_run.map(date_and_age));
        }
        None => rows.add("Daemon", "not running"),
    }
    let expires = |time| format!("valid until {}", date_and_age(time));
    rows.add("Certificate", health.certificate_expires.map_or_else(|| "none".to_owned(), expires));
    rows.add_if_some("CA", health.authority_expires.map(expires));
    rows
}

fn describe_running(run: &RunStatus) -> String {
    let mut text = format!("process {}", run.pid);
    if run.noop == Some(true) {
        text += ", noop";
    }
    if let Some(time) = run.time {
        text += &format!(", since {}", date_and_age(time));
    }
    if let Some(since) = run.since {
        let doing = match (&run.resource, run.begun, run.total) {
            (Some(resource), Some(begun), Some(total)) => format!("on {resource} ({begun} of {total})"),
            (None, Some(_), Some(_)) => "reporting".to_owned(),
            _ => "getting plugins, facts and the catalog".to_owned(),
        };
        text += &format!("\n{doing}, for {}", time_since(since));
    }
    text
}

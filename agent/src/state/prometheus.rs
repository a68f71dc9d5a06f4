//! Metrics in Prometheus's text format, for the node exporter's textfile collector.

use ragent_base::{atomic, log};

use super::State;
use super::health::{Health, Thresholds};
use super::history::RunRecord;
use super::versioned::FORMAT;

/// Rewrites `prometheus_file`, if that is set.
pub fn refresh(state: &State) {
    let Some(file) = &state.prometheus_file else { return };
    let written = Health::gather(state, Thresholds::default())
        .and_then(|health| atomic::write_unsynced(file, render(&health).as_bytes(), file.mode.unwrap_or(0o644)));
    if let Err(error) = written {
        log::warning!("Could not update prometheus_file: {error:#}");
    }
}

/// Only facts that stay true while the file lies unchanged, so times and not ages.
pub fn render(health: &Health) -> String {
    let mut out = Metrics { health, text: String::new() };
    let versions = format!("{{version=\"{}\",format=\"{FORMAT}\"}}", env!("CARGO_PKG_VERSION"));
    out.gauge("info", "The versions of ragent and of these metrics.", vec![(versions, 1.0)]);
    out.gauge("last_run_info", "The environment of the last run.", health.last_runs().map(environment).collect());
    out.per_run("last_run_timestamp_seconds", "When the last run began.", |run| Some(run.time as f64));
    out.per_run("last_run_duration_seconds", "How long it took.", |run| Some((run.seconds * 1e3).round() / 1e3));
    let help = "1 if it reached its end without failures, and left out none of an earlier run.";
    out.per_run("last_run_success", help, |run| Some(run.is_success().into()));
    out.gauge("last_run_resources", "What became of its resources.", health.last_runs().flat_map(resources).collect());
    out.per_run("last_run_cached_catalog", "1 if it applied a cached catalog.", |run| {
        Some((run.cached.is_some() && !run.is_reused).into())
    });
    let help = "1 if the deploy stamp let it reuse a catalog.";
    out.per_run("last_run_reused_catalog", help, |run| run.is_reused.then_some(1.0));
    let help = "When runs began to use a cached catalog.";
    out.per_run("cached_catalog_since_timestamp_seconds", help, |run| Some(run.cached_since? as f64));
    let help = "When the last run without failures began.";
    out.per_run("last_success_timestamp_seconds", help, |run| Some(run.last_success? as f64));

    out.single("flapping_resources", "Resources that change in every run.", Some(health.flapping.len() as i64));
    if let Some(watch) = &health.watch {
        out.single("watched_resources", "Resources that the daemon watches.", Some(watch.resources as i64));
        out.single("drifted_resources", "Those that are not repaired.", Some(watch.drifted().count() as i64));
        out.single("contested_resources", "Those that keep drifting.", Some(watch.fights.len() as i64));
        out.single("repairs_since_last_run", "Repairs on record since the last real run.", Some(health.repairs as i64));
    }
    if let Some(repair) = &health.last_repair {
        out.single("last_repair_timestamp_seconds", "When the last repair began.", Some(repair.time));
        out.single("last_repair_success", "1 if it had no failures.", Some(repair.is_success().into()));
    }
    let held = health.holds.iter().map(|hold| hold.resources.len() as i64).reduce(i64::saturating_add);
    out.single("held_resources", "Resources that are on hold after an undo.", held);
    out.single("disabled", "1 if runs are disabled.", Some(health.disabled.is_some().into()));
    let until = health.disabled.as_ref().and_then(|disabled| disabled.until);
    out.single("disabled_until_timestamp_seconds", "When they resume.", until);
    out.single("certificate_expiry_timestamp_seconds", "When the certificate expires.", health.certificate_expires);
    out.single("ca_expiry_timestamp_seconds", "When the first CA certificate expires.", health.authority_expires);
    out.text
}

/// Labels in braces, and a value.
type Sample = (String, f64);

struct Metrics<'a> {
    health: &'a Health,
    text: String,
}

impl Metrics<'_> {
    fn gauge(&mut self, name: &str, help: &str, samples: Vec<Sample>) {
        if !samples.is_empty() {
            self.text += &format!("# HELP ragent_{name} {help}\n# TYPE ragent_{name} gauge\n");
        }
        for (labels, value) in samples {
            self.text += &format!("ragent_{name}{labels} {value}\n");
        }
    }

    fn single(&mut self, name: &str, help: &str, value: Option<i64>) {
        if let Some(value) = value {
            self.gauge(name, help, vec![(String::new(), value as f64)]);
        }
    }

    fn per_run(&mut self, name: &str, help: &str, value: fn(&RunRecord) -> Option<f64>) {
        let samples = self.health.last_runs().filter_map(|run| Some((labels(run, ""), value(run)?)));
        self.gauge(name, help, samples.collect());
    }
}

fn labels(run: &RunRecord, more: &str) -> String {
    let mode = if run.noop { "noop" } else { "real" };
    format!("{{mode=\"{mode}\"{more}}}")
}

fn environment(run: &RunRecord) -> Sample {
    let name = run.environment.replace(|c: char| !c.is_alphanumeric(), "_");
    (labels(run, &format!(",environment=\"{name}\"")), 1.0)
}

fn resources(run: &RunRecord) -> Vec<Sample> {
    let Ok(serde_json::Value::Object(counts)) = serde_json::to_value(&run.counts) else { return Vec::new() };
    let mut samples = Vec::new();
    for (state, count) in counts {
        samples.push((labels(run, &format!(",state=\"{state}\"")), count.as_f64().unwrap_or_default()));
    }
    samples
}

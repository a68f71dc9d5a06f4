//! Metrics in Prometheus's text format, for the node exporter's textfile collector.

use std::fmt::Write;

use ragent_base::log;
use ragent_config::Settings;

use super::health::{Health, Thresholds};
use super::{FORMAT, RunRecord, write_unsynced};

/// Rewrites `prometheus_file`, if that is set.
pub fn refresh(settings: &Settings) {
    let Some(file) = &settings.prometheus_file else { return };
    let health = Health::gather(settings, Thresholds::default());
    let written =
        health.and_then(|health| write_unsynced(file, render(&health).as_bytes(), file.mode.unwrap_or(0o644)));
    written.unwrap_or_else(|error| log::warning!("Could not update prometheus_file: {error:#}"));
}

/// Only facts that stay true while the file lies unchanged, so times and not ages.
pub fn render(health: &Health) -> String {
    let mut text = String::new();
    let mut gauge = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        if !samples.is_empty() {
            let _ = writeln!(text, "# HELP ragent_{name} {help}\n# TYPE ragent_{name} gauge");
        }
        text.extend(samples.iter().map(|(labels, value)| format!("ragent_{name}{labels} {value}\n")));
    };
    let runs = || health.last_run.iter().chain(&health.last_noop_run);
    let mode = |run: &RunRecord| if run.noop { "mode=\"noop\"" } else { "mode=\"real\"" };
    let by_mode = |value: fn(&RunRecord) -> Option<f64>| {
        runs().filter_map(|run| Some((format!("{{{}}}", mode(run)), value(run)?))).collect()
    };
    let single = |value: Option<i64>| Vec::from_iter(value.map(|value| (String::new(), value as f64)));

    let info = format!("{{version=\"{}\",format=\"{FORMAT}\"}}", env!("CARGO_PKG_VERSION"));
    gauge("info", "The versions of ragent and of these metrics.", vec![(info, 1.0)]);
    let environment = |run: &RunRecord| {
        let name = run.environment.replace(|c: char| !c.is_alphanumeric(), "_");
        (format!("{{{},environment=\"{name}\"}}", mode(run)), 1.0)
    };
    gauge("last_run_info", "The environment of the last run.", runs().map(environment).collect());
    gauge("last_run_timestamp_seconds", "When the last run began.", by_mode(|run| Some(run.time as f64)));
    gauge("last_run_duration_seconds", "How long it took.", by_mode(|run| Some((run.seconds * 1e3).round() / 1e3)));
    gauge(
        "last_run_success",
        "1 if it reached its end without failures, and left out none of an earlier run.",
        by_mode(|run| Some(run.is_success().into())),
    );
    let of_resources = |run: &RunRecord| {
        let counts = serde_json::to_value(&run.counts).unwrap_or_default();
        let sample = |(state, count): (&String, &serde_json::Value)| {
            (format!("{{{},state=\"{state}\"}}", mode(run)), count.as_f64().unwrap_or_default())
        };
        Vec::from_iter(counts.as_object().into_iter().flatten().map(sample))
    };
    gauge("last_run_resources", "What became of its resources.", runs().flat_map(of_resources).collect());
    gauge(
        "last_run_cached_catalog",
        "1 if it applied a cached catalog.",
        by_mode(|run| Some(run.cached.is_some().into())),
    );
    gauge(
        "cached_catalog_since_timestamp_seconds",
        "When runs began to use a cached catalog.",
        by_mode(|run| Some(run.cached_since? as f64)),
    );
    gauge(
        "last_success_timestamp_seconds",
        "When the last run without failures began.",
        by_mode(|run| Some(run.last_success? as f64)),
    );
    gauge("flapping_resources", "Resources that change in every run.", single(Some(health.flapping.len() as i64)));
    gauge("disabled", "1 if runs are disabled.", single(Some(health.disabled.is_some().into())));
    let until = health.disabled.as_ref().and_then(|disabled| disabled.until);
    gauge("disabled_until_timestamp_seconds", "When they resume.", single(until));
    gauge("certificate_expiry_timestamp_seconds", "When the certificate expires.", single(health.certificate_expires));
    gauge("ca_expiry_timestamp_seconds", "When the first CA certificate expires.", single(health.authority_expires));
    text
}

//! A run's report, in format 12, and the summaries made from it.

mod causes;
mod metrics;
mod progress;
mod status;
mod timing;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::time::Duration;

pub use causes::{FailureSet, FailureSets};
use jiff::Timestamp;
pub use metrics::Counts;
pub use progress::Progress;
use ragent_base::log::{Entry, Logs};
use ragent_base::yaml::{Doc, Yaml};
use serde::ser::{Serialize, SerializeMap, Serializer};
pub use status::{Event, EventStatus, Status};

/// The run fills in what it knows, and [`crate::Transaction::apply`] the rest. It can be written at any point.
#[derive(Default)]
pub struct Report {
    pub host: String,
    /// When the run began.
    pub time: Timestamp,
    pub puppet_version: String,
    pub transaction_uuid: Option<String>,
    pub job_id: Option<String>,
    /// The environment in which the run began, for the summary.
    pub initial_environment: Option<String>,
    pub environment: String,
    /// `not_used`, `on_failure` or `explicitly_requested`.
    pub cached_catalog_status: Option<&'static str>,
    pub server_used: Option<String>,
    /// `agent`, `user` for `apply`, or `repair`.
    pub run_mode: &'static str,
    pub noop: bool,
    pub exclude_unchanged_resources: bool,
    /// From `ragent_base::log::finish_capture`.
    pub logs: Logs,

    pub configuration_version: serde_json::Value,
    pub catalog_uuid: Option<String>,
    pub code_id: Option<String>,
    /// From `ragent_base::log::take_unlogged`. It is not sent.
    pub unlogged: ragent_base::log::Logs,
    /// By reference, of each resource that has an event. It is not sent.
    pub backgrounds: std::collections::HashMap<String, crate::outline::Background>,
    /// The fingerprint under which the catalog's outline is kept. It is not sent.
    pub outline: Option<String>,
    /// What to watch, if the options ask for that. It is not sent.
    pub observations: Vec<crate::watch::Observation>,
    /// Likewise, what a repair must know of this run.
    pub baseline: crate::watch::Baseline,
    /// Unless this is set, the report's status is `failed`.
    pub transaction_completed: bool,
    pub statuses: Vec<Status>,
    /// See [`Status::held_back_by`]. It is not sent.
    pub failure_sets: FailureSets,
    /// See [`crate::Forecasting::Make`]. It is not sent.
    pub forecast: Option<crate::Forecast>,
    /// See [`Report::add_time`].
    pub times: Vec<(&'static str, f64)>,
    /// What each fact or fact file cost, for `--summarize`. It is not sent.
    pub fact_times: Vec<(String, Duration)>,
}

impl Report {
    const FORMAT: i64 = 12;

    /// Adds to a time metric, such as `plugin_sync`, `fact_generation`, `config_retrieval` or `total`.
    pub fn add_time(&mut self, name: &'static str, time: Duration) {
        match self.times.iter_mut().find(|(known, _)| *known == name) {
            Some((_, seconds)) => *seconds += time.as_secs_f64(),
            None => self.times.push((name, time.as_secs_f64())),
        }
    }

    /// For a failure of the whole run that came after its resources. Monitoring only counts those of resources.
    pub fn add_failure(&mut self, reference: &str, message: String) {
        let events = vec![Event::new("resource_error", EventStatus::Failure, message)];
        self.statuses.push(Status { events, ..Status::new(reference) });
    }

    /// `failed`, `changed` or `unchanged`.
    pub fn status(&self) -> &'static str {
        match self.detailed_exit_code() {
            0 if self.transaction_completed => "unchanged",
            2 if self.transaction_completed => "changed",
            _ => "failed",
        }
    }

    /// For a catalog that was applied: 2 for changes, plus 4 for failures.
    pub fn detailed_exit_code(&self) -> u8 {
        2 * u8::from(self.statuses.iter().any(Status::changed)) + 4 * u8::from(self.statuses.iter().any(Status::failed))
    }

    /// Each failed resource with the number of resources that it held back, the most first.
    pub fn root_causes(&self) -> Vec<(&Status, usize)> {
        let listed: Vec<_> = self.statuses.iter().filter_map(|status| status.held_back_by).collect();
        let held_back = self.failure_sets.count(&listed);
        let failed = self.statuses.iter().filter(|status| status.failed());
        let mut causes: Vec<_> =
            failed.map(|status| (status, held_back.get(&*status.reference).copied().unwrap_or(0))).collect();
        causes.sort_by_key(|(_, count)| Reverse(*count));
        causes
    }

    /// What the server is sent.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// `last_run_report.yaml`
    pub fn write_yaml(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut yaml = Yaml::default();
        yaml.raw(format_args!("--- !ruby/object:Puppet::Transaction::Report\n"));
        for (key, value) in self.heading().iter() {
            yaml.entry(0, key, value);
        }
        yaml.raw(format_args!("logs:{}\n", if self.logs.is_empty() { " []" } else { "" }));
        for entry in self.logs.iter() {
            yaml.item(&log_document(entry));
            yaml.drain_into(out)?;
        }
        let groups = self.metric_groups();
        yaml.entry(0, "metrics", &metrics::document(&groups));
        yaml.raw(format_args!("resource_statuses:{}\n", if self.listed().next().is_none() { " {}" } else { "" }));
        for status in self.listed() {
            yaml.entry(2, &status.reference, &status.document());
            yaml.drain_into(out)?;
        }
        yaml.drain_into(out)
    }

    fn listed(&self) -> impl Iterator<Item = &Status> {
        let is_notable = |status: &Status| status.skipped || status.out_of_sync_count() > 0;
        self.statuses.iter().filter(move |status| !self.exclude_unchanged_resources || is_notable(status))
    }

    fn heading(&self) -> Vec<(&'static str, Doc<'_>)> {
        let mut pairs = vec![
            ("host", self.host.as_str().into()),
            ("time", Doc::Time(self.time)),
            ("configuration_version", (&self.configuration_version).into()),
            ("transaction_uuid", self.transaction_uuid.as_deref().into()),
            ("report_format", Self::FORMAT.into()),
            ("puppet_version", self.puppet_version.as_str().into()),
            ("status", self.status().into()),
            ("transaction_completed", self.transaction_completed.into()),
            ("noop", self.noop.into()),
            ("noop_pending", self.statuses.iter().any(|status| status.count(EventStatus::Noop) > 0).into()),
            ("environment", self.environment.as_str().into()),
            ("corrective_change", self.statuses.iter().any(Status::corrective_change).into()),
        ];
        let optional = [
            ("server_used", self.server_used.as_deref()),
            ("catalog_uuid", self.catalog_uuid.as_deref()),
            ("code_id", self.code_id.as_deref()),
            ("job_id", self.job_id.as_deref()),
            ("cached_catalog_status", self.cached_catalog_status),
        ];
        pairs.extend(optional.into_iter().filter_map(|(key, value)| Some((key, value?.into()))));
        pairs
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        /// Each status is turned into a document only as it is written.
        struct Statuses<'a>(&'a Report);
        impl Serialize for Statuses<'_> {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_map(self.0.listed().map(|status| (&status.reference, status.document())))
            }
        }
        let mut map = out.serialize_map(None)?;
        self.heading().iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.serialize_entry("logs", &Doc::list(self.logs.iter().map(log_document)))?;
        map.serialize_entry("metrics", &metrics::document(&self.metric_groups()))?;
        map.serialize_entry("resource_statuses", &Statuses(self))?;
        map.end()
    }
}

fn log_document(entry: Entry) -> Doc<'static> {
    Doc::Map(vec![
        ("level", entry.level.name().into()),
        ("message", entry.message.into()),
        ("source", entry.source.into()),
        ("tags", Doc::list([entry.level.name()].into_iter().chain(entry.tags))),
        ("time", Doc::Time(entry.time)),
        ("file", entry.file.into()),
        ("line", entry.line.map(i64::from).into()),
    ])
}

//! A report's metrics, `last_run_summary.yaml` and `--summarize`.

use std::fmt::Write as _;
use std::io::{self, Write};

use jiff::Timestamp;

use super::{EventStatus, Report, Status};
use ragent_base::yaml::{Doc, Yaml};

/// How many resources ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub total: usize,
    pub changed: usize,
    pub failed: usize,
    pub skipped: usize,
}

#[derive(Clone, Copy)]
pub enum Amount {
    Count(usize),
    Seconds(f64),
}

pub type Group = (&'static str, Vec<(String, Amount)>);

impl From<Amount> for Doc<'_> {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Count(count) => count.into(),
            Amount::Seconds(seconds) => seconds.into(),
        }
    }
}

/// `failed_to_restart` becomes `Failed to restart`.
fn label(name: &str) -> String {
    ragent_api::capitalize(name).replace('_', " ")
}

pub fn document(groups: &[Group]) -> Doc<'_> {
    let group_document = |(name, values): &Group| {
        let rows = values
            .iter()
            .map(|(name, amount)| Doc::List(vec![name.clone().into(), label(name).into(), (*amount).into()]));
        (*name, Doc::Map(vec![("name", (*name).into()), ("label", label(name).into()), ("values", Doc::list(rows))]))
    };
    Doc::Map(groups.iter().map(group_document).collect())
}

impl Report {
    pub fn counts(&self) -> Counts {
        Counts {
            total: self.statuses.len(),
            changed: self.count(Status::changed),
            failed: self.count(Status::failed),
            skipped: self.count(|status| status.skipped),
        }
    }

    fn count(&self, test: impl Fn(&Status) -> bool) -> usize {
        self.statuses.iter().filter(|status| test(status)).count()
    }

    pub(super) fn times_by_type(&self) -> Vec<(&str, f64)> {
        let mut by_type: Vec<(&str, f64)> = Vec::new();
        for status in &self.statuses {
            let Some(seconds) = status.evaluation_time else { continue };
            match by_type.iter_mut().find(|(kind, _)| *kind == status.resource_type()) {
                Some((_, sum)) => *sum += seconds,
                None => by_type.push((status.resource_type(), seconds)),
            }
        }
        by_type
    }

    pub(super) fn metric_groups(&self) -> Vec<Group> {
        let by_type = self.times_by_type();
        let times =
            by_type.iter().chain(&self.times).map(|(name, seconds)| (name.to_lowercase(), Amount::Seconds(*seconds)));
        let counted = |counts: &[(&str, usize)]| {
            counts.iter().map(|(name, count)| (name.to_string(), Amount::Count(*count))).collect()
        };

        let Counts { total, changed, failed, skipped } = self.counts();
        let resources = [
            ("total", total),
            ("skipped", skipped),
            ("failed", failed),
            ("failed_to_restart", self.count(|status| status.failed_to_restart)),
            ("restarted", self.count(|status| status.restarted)),
            ("changed", changed),
            ("out_of_sync", self.count(|status| status.out_of_sync_count() > 0)),
            // Puppet has this metric too, and never counts anything in it.
            ("scheduled", 0),
            ("corrective_change", self.count(Status::corrective_change)),
        ];
        let events_with = |wanted| self.statuses.iter().map(|status| status.count(wanted)).sum();
        let mut events = vec![("total", self.statuses.iter().map(|status| status.events.len()).sum())];
        for status in [EventStatus::Failure, EventStatus::Success, EventStatus::Noop, EventStatus::Audit] {
            if events_with(status) > 0 || matches!(status, EventStatus::Failure | EventStatus::Success) {
                events.push((status.name(), events_with(status)));
            }
        }
        vec![
            ("resources", counted(&resources)),
            ("time", times.collect()),
            ("changes", counted(&[("total", events_with(EventStatus::Success))])),
            ("events", counted(&events)),
        ]
    }

    /// The groups of `last_run_summary.yaml`, each sorted by name.
    fn summary_groups(&self) -> Vec<Group> {
        let mut groups = self.metric_groups();
        for (name, values) in &mut groups {
            values.sort_by(|a, b| a.0.cmp(&b.0));
            if *name == "time" {
                values.push(("last_run".into(), Amount::Count(Timestamp::now().as_second() as usize)));
            }
        }
        groups
    }

    /// `last_run_summary.yaml`
    pub fn write_summary_yaml(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut yaml = Yaml::default();
        yaml.raw(format_args!("---\n"));
        let version =
            vec![("config", (&self.configuration_version).into()), ("puppet", self.puppet_version.as_str().into())];
        yaml.entry(0, "version", &Doc::Map(version));
        let application = vec![
            ("run_mode", self.run_mode.into()),
            ("initial_environment", self.initial_environment.as_deref().into()),
            ("converged_environment", self.environment.as_str().into()),
        ];
        yaml.entry(0, "application", &Doc::Map(application));
        for (name, values) in &self.summary_groups() {
            yaml.entry(
                0,
                name,
                &Doc::Map(values.iter().map(|(name, amount)| (name.as_str(), (*amount).into())).collect()),
            );
        }
        yaml.drain_into(out)
    }

    /// What `--summarize` prints.
    pub fn summary_text(&self) -> String {
        let mut groups = self.summary_groups();
        groups.sort_by_key(|(name, _)| *name);
        let mut text = String::new();
        let mut section = |name: &str, rows: Vec<(&str, String)>| {
            let _ = writeln!(text, "{}:", label(name));
            for (name, value) in rows {
                let _ = writeln!(text, "   {:>15} {value}", format!("{}:", label(name)));
            }
        };
        let initial = self.initial_environment.clone().unwrap_or_default();
        let environments = [("initial_environment", initial), ("converged_environment", self.environment.clone())];
        section("application", [&environments[..], &[("run_mode", self.run_mode.into())]].concat());
        for (name, values) in &mut groups {
            values.sort_by_key(|(name, _)| name == "total");
            let shown = values.iter().filter_map(|(name, amount)| match amount {
                Amount::Count(0) => None,
                Amount::Count(count) => Some((name.as_str(), count.to_string())),
                Amount::Seconds(seconds) => Some((name.as_str(), format!("{seconds:.2}"))),
            });
            section(name, shown.collect());
        }
        let version =
            self.configuration_version.as_str().map_or_else(|| self.configuration_version.to_string(), str::to_owned);
        section("version", vec![("config", version), ("puppet", self.puppet_version.clone())]);
        text
    }
}

//! Applies or refreshes one of a record's resources, in a transaction of its own.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ragent_api::{Change, Host, HostSettings, Mode};
use ragent_base::log;
use ragent_config::Config;
use ragent_engine::{Catalog, EventStatus, Options, Report, Transaction};
use ragent_undo::{Kept, Record, StoredResource};

use super::item::{Finding, Verdict};
use crate::run::providers::{Plugins, Providers, host_settings};

pub(super) struct Resources<'a> {
    config: &'a Arc<Config>,
    record: &'a Record,
    mode: Mode,
}

impl<'a> Resources<'a> {
    pub fn new(config: &'a Arc<Config>, record: &'a Record, is_preview: bool) -> Self {
        Self { config, record, mode: if is_preview { Mode::StrictNoop } else { Mode::Enforce } }
    }

    pub fn apply(&self, resource: &StoredResource) -> Vec<Finding> {
        self.run(resource, Options { mode: self.mode, words_noop_as_change: true, ..Options::default() })
    }

    pub fn refresh(&self, resource: &StoredResource) -> Vec<Finding> {
        self.run(resource, Options { mode: self.mode, only_refreshes: true, ..Options::default() })
    }

    pub fn is_in_sync(&self, resource: &serde_json::Value) -> bool {
        let report = self.transaction(resource, &Options { mode: Mode::StrictNoop, ..Options::default() });
        report.is_ok_and(|report| findings_in(&report).is_empty())
    }

    fn run(&self, resource: &StoredResource, options: Options) -> Vec<Finding> {
        let attempt = || match self.read(resource)? {
            Some(json) => self.transaction(&json, &options).map(|report| findings_in(&report)),
            None if options.only_refreshes => {
                Ok(vec![Finding::new(Verdict::Irreversible, "it is not refreshed, since it has a secret parameter")])
            }
            None => Ok(vec![Finding::new(Verdict::Irreversible, "its old value was a secret, and those are not kept")]),
        };
        attempt().unwrap_or_else(|error| vec![Finding::new(Verdict::Failed, format!("{error:#}"))])
    }

    /// `None` for a secret that was not kept, or no longer is.
    fn read(&self, resource: &StoredResource) -> Result<Option<serde_json::Value>> {
        match resource {
            StoredResource::Public(json) => Ok(Some(json.clone())),
            StoredResource::Secret(Kept::Lost(_)) => Ok(None),
            StoredResource::Secret(Kept::File(file)) => {
                let path = self.record.kept_path(*file);
                let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes);
                let json = ragent_store::read(&path)?.map(parse).transpose();
                json.with_context(|| format!("{} is damaged", path.display()))
            }
        }
    }

    fn transaction(&self, resource: &serde_json::Value, options: &Options) -> Result<Report> {
        let catalog = Catalog::parse(&serde_json::to_vec(&serde_json::json!({"resources": [resource]}))?)?;
        let environment = &self.record.header.environment;
        let plugins = if self.record.header.command == "agent" {
            Plugins::Synced { environment, server: None }
        } else {
            Plugins::Local
        };
        let providers = Providers::for_undo(self.config, plugins);
        let host = Host::new(HostSettings { is_undo: true, ..host_settings(self.config, environment) }, None);
        let mut report = Report::default();
        // The findings say what the messages would.
        let (applied, _) = log::buffered(|| {
            Transaction::prepare(catalog, &providers.registry).and_then(|it| it.apply(host, options, &mut report))
        });
        providers.bridge.finish();
        applied?;
        ensure!(report.transaction_completed, "It was cut off");
        Ok(report)
    }
}

fn findings_in(report: &Report) -> Vec<Finding> {
    let mut findings = Vec::new();
    for status in &report.statuses {
        for event in &status.events {
            let message = event.message.replace(" (noop)", "");
            findings.push(match event.status {
                EventStatus::Failure => Finding::new(Verdict::Failed, message),
                _ if event.property == Some(Change::LEFT) => Finding::new(Verdict::Spared, message),
                _ if event.name == "refresh" => Finding::new(Verdict::Undone, "refresh"),
                _ if event.property == Some("ensure") => {
                    Finding::new(Verdict::Undone, format!("{} to be {}", status.reference, event.desired_value))
                }
                _ => Finding::new(Verdict::Undone, message),
            });
        }
        if status.would_restart {
            findings.push(Finding::new(Verdict::Undone, "refresh"));
        }
    }
    findings
}

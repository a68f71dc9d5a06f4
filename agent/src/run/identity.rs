//! What identifies a run. It is enough to record one as failed.

use std::time::Instant;

use jiff::Timestamp;
use ragent_config::Settings;
use ragent_engine::Report;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunKind {
    Agent,
    Apply,
    Repair,
}

impl RunKind {
    /// A repair holds the agent's lock, and so goes by its name.
    pub fn command(self) -> &'static str {
        match self {
            RunKind::Agent | RunKind::Repair => "agent",
            RunKind::Apply => "apply",
        }
    }

    pub(super) fn run_mode(self) -> &'static str {
        match self {
            RunKind::Agent => "agent",
            RunKind::Apply => "user",
            RunKind::Repair => "repair",
        }
    }
}

pub struct RunIdentity {
    pub kind: RunKind,
    pub id: String,
    pub host: String,
    pub environment: String,
    pub started: Instant,
    time: Timestamp,
    job_id: Option<String>,
    initial_environment: String,
    puppet_version: String,
    noop: bool,
    exclude_unchanged_resources: bool,
}

impl RunIdentity {
    pub fn new(settings: &Settings, kind: RunKind, job_id: Option<String>) -> Self {
        RunIdentity {
            kind,
            id: uuid::Uuid::new_v4().to_string(),
            host: settings.node_name_value.clone(),
            environment: settings.environment.clone(),
            started: Instant::now(),
            time: Timestamp::now(),
            job_id,
            initial_environment: settings.environment.clone(),
            puppet_version: settings.puppet_version.clone(),
            noop: settings.noop,
            exclude_unchanged_resources: settings.exclude_unchanged_resources,
        }
    }

    pub fn empty_report(&self) -> Report {
        Report {
            host: self.host.clone(),
            time: self.time,
            puppet_version: self.puppet_version.clone(),
            transaction_uuid: Some(self.id.clone()),
            job_id: self.job_id.clone(),
            initial_environment: Some(self.initial_environment.clone()),
            environment: self.environment.clone(),
            cached_catalog_status: Some("not_used"),
            run_mode: self.kind.run_mode(),
            noop: self.noop,
            exclude_unchanged_resources: self.exclude_unchanged_resources,
            ..Report::default()
        }
    }
}

//! Opens a run's report, and at the end writes and sends it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;
use ragent_api::log;
use ragent_config::{Config, Priority, Settings};
use ragent_engine::Report;
use ragent_net::Client;
use ragent_store::Store;

use super::watch::Watch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Agent,
    Apply,
}

/// What identifies a run. It is enough to record one as failed.
#[derive(Clone)]
pub(super) struct Heading {
    pub mode: Mode,
    pub host: String,
    pub environment: String,
    pub started: Instant,
    time: Timestamp,
    id: String,
    job_id: Option<String>,
}

impl Heading {
    pub fn new(settings: &Settings, mode: Mode, job_id: Option<String>) -> Self {
        let (host, environment) = (settings.node_name_value.clone(), settings.environment.clone());
        Heading {
            mode,
            host,
            environment,
            started: Instant::now(),
            time: Timestamp::now(),
            id: uuid::Uuid::new_v4().to_string(),
            job_id,
        }
    }

    pub fn report(&self, settings: &Settings) -> Report {
        Report {
            host: self.host.clone(),
            time: self.time,
            puppet_version: settings.puppet_version.clone(),
            transaction_uuid: Some(self.id.clone()),
            job_id: self.job_id.clone(),
            initial_environment: Some(settings.environment.clone()),
            environment: self.environment.clone(),
            cached_catalog_status: Some("not_used"),
            run_mode: if self.mode == Mode::Agent { "agent" } else { "user" },
            noop: settings.noop,
            exclude_unchanged_resources: settings.exclude_unchanged_resources,
            ..Report::default()
        }
    }
}

pub(super) fn prepare_folders(settings: &Settings) -> Result<()> {
    [&settings.vardir, &settings.statedir, &settings.publicdir]
        .into_iter()
        .try_for_each(|folder| Store(settings).folder(folder))?;
    ragent_api::leftovers::take_over(&settings.statedir);
    Ok(())
}

/// A run in progress.
pub(super) struct Run {
    pub config: Arc<Config>,
    pub report: Report,
    pub mode: Mode,
    started: Instant,
    pub watch: Watch,
}

impl Run {
    /// From here on, messages go into the report too, and `runtimeout` counts.
    pub fn begin(config: &Arc<Config>, heading: Heading) -> Result<Self> {
        crate::logging::set_run_id(&heading.id);
        log::start_capture();
        if let Some(Priority(nice)) = config.priority {
            // SAFETY: the call takes only integers.
            if unsafe { nix::libc::setpriority(nix::libc::PRIO_PROCESS, 0, nice) } != 0 {
                log::warning(format_args!(
                    "Failed to set process priority to '{nice}': {}",
                    std::io::Error::last_os_error()
                ));
            }
        }
        let (report, mode, started) = (heading.report(config), heading.mode, heading.started);
        Ok(Run { config: Arc::clone(config), report, mode, started, watch: Watch::start(config, heading)? })
    }

    pub fn set_host(&mut self, host: String) {
        self.watch.amend(|heading| heading.host.clone_from(&host));
        self.report.host = host;
    }

    pub fn set_environment(&mut self, environment: &str) {
        self.watch.amend(|heading| environment.clone_into(&mut heading.environment));
        environment.clone_into(&mut self.report.environment);
    }

    /// Returns whether the report was kept and sent without an error.
    pub fn finish(self, client: Option<&Client>) -> bool {
        self.watch.claim_record();
        close(&self.config, self.report, self.started, client)
    }
}

/// The files come first, since monitoring needs them most when the server is away.
pub(super) fn close(settings: &Settings, mut report: Report, started: Instant, client: Option<&Client>) -> bool {
    report.add_time("total", started.elapsed());
    report.logs = log::finish_capture();
    let (store, mut is_clean) = (Store(settings), true);
    let mut check = |what: &str, outcome: Result<()>| {
        if let Err(error) = outcome {
            log::err(format_args!("{what}: {error:#}"));
            is_clean = false;
        }
    };
    if settings.summarize {
        check("Could not print the summary", crate::commands::print(&report.summary_text()).map(drop));
    }
    check(
        "Could not save last run local report",
        store.write_with(&settings.lastrunfile, |out| report.write_summary_yaml(out)),
    );
    if settings.report {
        check("Could not save the report", store.write_with(&settings.lastrunreport, |out| report.write_yaml(out)));
        if let Some(client) = client {
            check("Could not send report", super::spool::deliver(settings, client, &report));
        }
    }
    is_clean
}

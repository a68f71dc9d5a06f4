//! Saves a noop run as a plan.

use std::path::Path;

use anyhow::{Context, Result};
use ragent_base::log;

use super::current::Run;
use crate::display::counted;
use crate::state::plans::{self, PlanDetails};

/// Call this once the noop run is over.
pub(super) fn save(run: &mut Run, path: &Path, server: String, version: String, catalog: &[u8]) -> Result<()> {
    let forecast = run.report.forecast.take().filter(|_| run.report.transaction_completed);
    let details = PlanDetails {
        id: run.report.transaction_uuid.clone().unwrap_or_default(),
        time: run.report.time.as_second(),
        certname: run.config.certname.clone(),
        machine: plans::machine(),
        node: run.report.host.clone(),
        server,
        environment: run.report.environment.clone(),
        version,
        tags: run.config.tags.clone(),
        skip_tags: run.config.skip_tags.clone(),
        forecast: forecast.context("No plan was saved, since the run did not reach its end")?,
    };
    run.state.plans.save(path, &details, catalog).context("Could not save the plan")?;
    log::notice!("Saved a plan of {} to {}", counted(details.forecast.steps().len(), "step"), path.display());
    Ok(())
}

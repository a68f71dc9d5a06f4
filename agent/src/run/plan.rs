//! Checks a saved plan against the host, and applies it.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::log;
use ragent_config::Config;
use ragent_engine::{Catalog, Forecast, Forecasting, Options, Report, Transaction};
use ragent_net::{Client, Files};

use super::current::Run;
use super::identity::RunKind;
use super::outcome::Outcome;
use super::providers::{Plugins, Providers};
use super::{apply, hold, rollback};
use crate::display::{counted, date_and_age};
use crate::state::State;
use crate::state::plans::{Plan, PlanDetails};

fn parts(config: &Arc<Config>, client: &Rc<Client>, plan: &Plan) -> Result<(Catalog, Providers, Files)> {
    let PlanDetails { environment, server, .. } = &plan.details;
    let catalog = Catalog::parse(&plan.catalog)?;
    let providers = Providers::new(config, Plugins::Synced { environment, server: Some(server) });
    let files = Files { code_id: catalog.code_id.clone(), ..Files::new(Rc::clone(client), environment) };
    Ok((catalog, providers, files))
}

/// Makes the plan's noop run again, silently, and fails unless that comes to the same. It changes nothing.
pub(super) fn check(config: &Config, state: &State, client: &Rc<Client>, plan: &Plan) -> Result<Forecast> {
    state.plans.ensure_usable(plan)?;
    ensure!(!rollback::is_pending(state), "an earlier run has still to be checked, which a run without --plan does");
    let mut overrides = config.overrides().clone();
    overrides.set("noop", "true");
    let config = Arc::new(config.reload(&overrides)?);
    let (catalog, providers, files) = parts(&config, client, plan)?;
    let transaction = Transaction::prepare(catalog, &providers.registry)?;
    let options = Options {
        holds: hold::standing(state, RunKind::Agent, &transaction, &files, false)?,
        forecasting: Forecasting::Make,
        ..apply::options_with_state(&config, RunKind::Agent)
    };
    let mut report = Report::default();
    let (rehearsed, _) = log::buffered(|| transaction.apply(apply::host(&config, files), &options, &mut report));
    providers.bridge.finish();
    rehearsed?;
    let forecast = report.forecast.context("its check did not reach its end")?;
    let differences = plan.details.forecast.differences(&forecast);
    for difference in &differences {
        log::error!("{difference}");
    }
    if !differences.is_empty() {
        bail!("the host or its sources have changed, in {}", counted(differences.len(), "resource"));
    }
    Ok(forecast)
}

/// `checked` is what [`check`] gave.
pub(super) fn follow(run: &mut Run, client: &Rc<Client>, plan: &Plan, checked: Forecast) -> Result<Outcome> {
    let PlanDetails { node, environment, time, .. } = &plan.details;
    run.set_host(node.clone());
    run.set_environment(environment);
    run.report.cached_catalog_status = Some("explicitly_requested");
    log::notice!("Using the catalog of the plan that was saved at {}", date_and_age(*time));
    let (catalog, providers, files) = parts(&run.config, client, plan)?;
    let transaction = apply::prepare(run, catalog, &providers)?;
    if !run.config.noop {
        run.state.plans.use_up(plan)?;
    }
    run.forecasting = Forecasting::Follow(Rc::new(checked));
    apply::transaction(run, transaction, files, &providers)
}

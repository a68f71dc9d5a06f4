//! One run of the agent, from the locks to the report.
//!
//! [`agent`] takes these steps, each in the file of its name:
//!
//! 1. `enrol`: have a signed certificate, and then take the run `lock`.
//! 2. `current`: begin the run, which starts the `watchdog` and the `progress` reporter.
//! 3. `fetch`: choose the `environment`, do `pluginsync`, gather the `facts` and ask for the catalog.
//! 4. `apply`: hand the catalog and the `providers` to the engine.
//! 5. `rollback`: if that is on, check the host, and `undo` the run if it fails.
//! 6. `report`: record the run, and send its report.
//!
//! A saved `plan` takes the place of step 3, and a `hold` keeps step 4 from redoing what was undone.
//! With `watch`, a run also leaves a `baseline`, from which a `repair` takes steps 4 to 6 for a few resources.
//! With a deploy stamp, step 3 may `reuse` the cached catalog.
//! `standalone` is a run without a server, and `requests` holds the commands that take single steps.

pub mod apply;
mod baseline;
pub mod current;
pub mod enrol;
mod environment;
pub mod fact_files;
pub mod facts;
pub mod fetch;
mod hold;
mod identity;
pub mod lock;
mod modules;
pub mod native_facts;
mod outcome;
mod plan;
mod pluginsync;
mod progress;
pub mod providers;
pub mod repair;
mod report;
pub mod requests;
pub mod reuse;
pub mod rollback;
mod save_plan;
mod sources;
mod splay;
pub mod standalone;
pub mod undo;
pub mod watchdog;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use nix::sys::signal::Signal;
use ragent_api::Mode;
use ragent_base::{log, stop};
use ragent_config::Config;
use ragent_net::Client;

use self::current::{Invocation, PlanRequest, Run};
pub use self::identity::RunKind;
pub use self::outcome::Outcome;
pub use self::report::FinishedRun;
pub use self::splay::{delay_of, splay};
use crate::signals::Signals;
use crate::state::State;

pub fn agent(config: &Arc<Config>, invocation: &Invocation) -> FinishedRun {
    log::start_capture();
    let state = Arc::new(State::new(config));
    let outcome = match try_agent(config, &state, invocation) {
        Ok(Attempt::Finished(run)) => return *run,
        Ok(Attempt::NotBegun(outcome)) => outcome,
        Err(error) => {
            log::error!("Could not run Puppet configuration client: {error:#}");
            Outcome::Failed
        }
    };
    report::without_a_run(&state, identity::RunIdentity::new(config, RunKind::Agent, None), outcome)
}

enum Attempt {
    Finished(Box<FinishedRun>),
    NotBegun(Outcome),
}

fn try_agent(config: &Arc<Config>, state: &Arc<State>, invocation: &Invocation) -> Result<Attempt> {
    let started = Instant::now();
    // These are meant for a daemon, and would end a process that doesn't catch them.
    let _ignored = Signals::catch(&[Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2])?;
    if state.disable_lock.forbids_run() {
        return Ok(Attempt::NotBegun(Outcome::Skipped));
    }
    let owes_verdict = providers::mode(config) != Mode::StrictNoop && rollback::is_pending(state);
    if !invocation.has_daemon && !owes_verdict {
        stop::sleep(splay(config));
    }
    current::prepare_directories(config, &state.store)?;

    // The run that awaits its verdict may have broken the very keys.
    let enrolled =
        if owes_verdict { Ok(Client::new(Arc::clone(config))) } else { enrol::for_run(config, invocation.has_daemon) };
    let client = match enrolled {
        Ok(client) => client,
        Err(error) => {
            log::error!("{error:#}");
            return Ok(Attempt::NotBegun(if config.hostcert.exists() {
                Outcome::Failed
            } else {
                Outcome::Uncertified
            }));
        }
    };
    let Some(_lock) = lock::take_run_lock(config)? else {
        let path = config.agent_catalog_run_lockfile.display();
        log::notice!("Run of Puppet configuration client already in progress; skipping  ({path} exists)");
        return Ok(Attempt::NotBegun(Outcome::Skipped));
    };
    // The waits above may have been long.
    if state.disable_lock.forbids_run() {
        return Ok(Attempt::NotBegun(Outcome::Skipped));
    }
    let known_errors = state.lasting_errors.load();
    let client = Rc::new(client.with_lasting_errors(known_errors.clone()));

    let mut checked_plan = None;
    if let Some(PlanRequest::Apply(saved)) = &invocation.plan {
        match plan::check(config, state, &client, saved) {
            Ok(forecast) => checked_plan = Some((saved, forecast)),
            Err(error) => {
                log::error!("The plan is refused, and nothing was changed: {error:#}");
                return Ok(Attempt::NotBegun(Outcome::Skipped));
            }
        }
    }

    let mut run = Run::begin(config, state, RunKind::Agent, invocation)?;
    run.report.add_time("startup_time", started.elapsed());
    let applied = match checked_plan {
        Some((saved, forecast)) => plan::follow(&mut run, &client, saved, forecast),
        None => fetch_and_apply(&mut run, &client),
    };
    let outcome = apply::conclude(&run, applied);
    if config.resubmit_facts && !stop::requested() {
        facts::resubmit(&mut run, &client);
    }
    let finished = run.finish(outcome, Some(&client));

    if client.lasting_errors() != known_errors {
        state.lasting_errors.save(client.lasting_errors());
    }
    Ok(Attempt::Finished(Box::new(finished)))
}

fn fetch_and_apply(run: &mut Run, client: &Rc<Client>) -> Result<Outcome> {
    run.set_host(native_facts::node_name(&run.config)?);
    if let Some(rolled_back) = rollback::resume(run)? {
        return Ok(rolled_back);
    }
    let Some(fetched) = fetch::from_server_or_cache(run, client)? else {
        log::event(log::Level::Err, log::Kind::Detail, None, "Could not retrieve catalog; skipping run");
        // The daemon has just declined to apply the old catalog, so its repairs don't either.
        if run.has_daemon {
            baseline::discard_unless_begun(run);
        }
        return Ok(Outcome::Failed);
    };
    apply::fetched(run, client, fetched)
}

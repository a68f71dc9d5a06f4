//! Gets a signed certificate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use ragent_base::{log, stop};
use ragent_config::{Config, Origin};
use ragent_net::Client;
use ragent_net::ssl::{self, Enrolment};

use super::lock::retry_while_locked;

/// A run that is starting holds the SSL lock only briefly, which should not cost another one its turn.
const BRIEF_LOCK_TRIES: usize = 10;
const BRIEF_LOCK_PAUSE: Duration = Duration::from_millis(100);

/// A daemon does the waiting for its runs. Any other run waits only if `--waitforcert` was typed.
pub(super) fn for_run(config: &Arc<Config>, has_daemon: bool) -> Result<Client> {
    if has_daemon {
        return once(config);
    }
    let waits = config.origin("waitforcert") == Origin::CommandLine;
    until_signed(config, if waits { config.waitforcert } else { Duration::ZERO })
}

/// Asks every `interval`, or only once if that is zero.
pub fn until_signed(config: &Arc<Config>, interval: Duration) -> Result<Client> {
    let start = Instant::now();
    loop {
        match once(config) {
            Ok(client) => return Ok(client),
            Err(error) => log::error!("{error:#}"),
        }
        announce_retry(interval, config.maxwaitforcert.exceeded_by(start.elapsed()))?;
        ensure!(stop::sleep(interval), "Stopped while waiting for a certificate");
    }
}

/// Fails if there is to be no other try.
pub fn announce_retry(interval: Duration, is_out_of_time: bool) -> Result<()> {
    ensure!(!interval.is_zero(), "Exiting now because the waitforcert setting is set to 0.");
    ensure!(!is_out_of_time, "Exiting now because the maxwaitforcert timeout has been exceeded.");
    log::info!("Will try again in {} seconds.", interval.as_secs());
    Ok(())
}

/// Gives a client that has the certificate.
pub(super) fn once(config: &Arc<Config>) -> Result<Client> {
    let client = Client::new(Arc::clone(config));
    match retry_while_locked(config, || unless_locked(&client))? {
        Some(Enrolment::Complete) => Ok(client),
        Some(_) => bail!(
            "Couldn't fetch certificate from CA server; you might still need to sign this agent's certificate ({})",
            config.certname
        ),
        None => bail!("Another puppet instance is already running ({} exists)", config.ssl_lockfile.display()),
    }
}

fn unless_locked(client: &Client) -> Result<Option<Enrolment>> {
    for _ in 0..BRIEF_LOCK_TRIES {
        match ssl::enrol(client)? {
            Enrolment::Locked => stop::sleep(BRIEF_LOCK_PAUSE),
            state => return Ok(Some(state)),
        };
    }
    Ok(None)
}

//! Waits for a signed certificate, and for locks.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use ragent_base::log;
use ragent_config::Settings;
use ragent_net::ssl::{self, Enrolment};
use ragent_net::{Client, pause};

/// Tries `attempt` as `waitforlock` and `maxwaitforlock` allow, until it gives a value.
pub(super) fn patiently<T>(settings: &Settings, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        let outcome = attempt()?;
        if outcome.is_some() || settings.waitforlock.is_zero() {
            return Ok(outcome);
        }
        if settings.maxwaitforlock.exceeded_by(start.elapsed()) {
            log::notice!("Exiting now because the maxwaitforlock timeout has been exceeded.");
            return Ok(None);
        }
        log::info!(
            "Another puppet instance is already running; --waitforlock flag used, waiting for running instance to finish."
        );
        log::info!("Will try again in {} seconds.", settings.waitforlock.as_secs());
        ensure!(pause(settings.waitforlock), "Stopped while waiting for a lock");
    }
}

/// One attempt to have a certificate.
pub(super) fn ask_once(settings: &Settings, client: &Client) -> Result<()> {
    // A run that is starting holds this lock only for a moment, which should not cost another one its turn.
    let attempt = || {
        for _ in 0..10 {
            match ssl::enrol(client)? {
                Enrolment::Locked => pause(Duration::from_millis(100)),
                state => return Ok(Some(state)),
            };
        }
        Ok(None)
    };
    match patiently(settings, attempt)? {
        Some(Enrolment::Complete) => Ok(()),
        Some(_) => bail!(
            "Couldn't fetch certificate from CA server; you might still need to sign this agent's certificate ({})",
            settings.certname
        ),
        None => bail!("Another puppet instance is already running ({} exists)", settings.ssl_lockfile.display()),
    }
}

/// Asks every `interval`, or only once if that is zero, and gives the client that succeeded.
pub fn obtain(settings: &Settings, interval: Duration, new_client: impl Fn() -> Client) -> Result<Client> {
    let start = Instant::now();
    loop {
        let client = new_client();
        match ask_once(settings, &client) {
            Ok(()) => return Ok(client),
            Err(error) => log::error!("{error:#}"),
        }
        ensure!(!interval.is_zero(), "Exiting now because the waitforcert setting is set to 0.");
        let is_late = settings.maxwaitforcert.exceeded_by(start.elapsed());
        ensure!(!is_late, "Exiting now because the maxwaitforcert timeout has been exceeded.");
        log::info!("Will try again in {} seconds.", interval.as_secs());
        ensure!(pause(interval), "Stopped while waiting for a certificate");
    }
}

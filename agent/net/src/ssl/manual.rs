//! The steps of enrolment one at a time, for sites that sign by hand or offline.

use anyhow::{Context, Result, bail, ensure};
use ragent_base::log;
use ragent_store::PidLock;

use super::{enrol, request};
use crate::client::Client;
use crate::ssldir::{self, REQUEST, SslDir};

/// Makes a key if there is none, and a request that is not sent.
pub fn generate_request(client: &Client) -> Result<()> {
    let config = &client.config;
    let _lock = lock(client)?;
    let key = enrol::key_for_request(client)?;
    let csr = request::new_request(config, &ssldir::key_pair(&key)?)?;
    SslDir(config).save(&config.hostcsr, REQUEST, &[csr])?;
    log::notice!("Generated certificate request in '{}'", config.hostcsr.display());
    Ok(())
}

/// Sends a request, and takes the certificate if the CA signs at once.
pub fn submit_request(client: &Client) -> Result<()> {
    let name = &client.config.certname;
    let _lock = lock(client)?;
    enrol::ensure_authorities_and_crls(client)?;
    let key = enrol::key_for_request(client)?;
    if let Some(refusal) = enrol::submit_request(client, &key)? {
        bail!("Could not submit certificate request for '{name}' due to a conflict on the server: {refusal}");
    }
    log::notice!("Submitted certificate request for '{name}'");
    if enrol::download_certificate(client, &key)? {
        log::notice!("Downloaded certificate '{name}'");
    } else {
        log::info!("The certificate for '{name}' has not yet been signed");
    }
    Ok(())
}

pub fn download_cert(client: &Client) -> Result<()> {
    let config = &client.config;
    let name = &config.certname;
    let _lock = lock(client)?;
    enrol::ensure_authorities_and_crls(client)?;
    let missing = || format!("There is no key at {}; run `ragent ssl submit_request`", config.hostprivkey.display());
    let key = SslDir(config).key()?.with_context(missing)?;
    ensure!(enrol::download_certificate(client, &key)?, "The certificate for '{name}' has not yet been signed");
    log::notice!("Downloaded certificate '{name}'");
    Ok(())
}

fn lock(client: &Client) -> Result<PidLock> {
    let path = &client.config.ssl_lockfile;
    SslDir(&client.config).prepare_directories()?;
    ragent_store::take_puppet_like_name()?;
    PidLock::acquire(path)?
        .with_context(|| format!("Another puppet instance is already running ({} exists)", path.display()))
}

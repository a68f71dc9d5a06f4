//! Gets whatever `ssldir` lacks: the CA bundle, the CRLs, a key and a signed certificate.

use anyhow::{Context, Result, ensure};
use ragent_base::checksum::Algorithm;
use ragent_base::log;
use ragent_config::Revocation;
use ragent_store::PidLock;
use reqwest::Method;
use rustls::pki_types::PrivateKeyDer;

use super::ca::{self, TEXT, digest};
use super::{refresh, request};
use crate::client::{Client, TrustLevel};
use crate::http::url::redacted;
use crate::http::{Failure, RetryPolicy, none_if_404};
use crate::ssldir::{self, CERTIFICATE, CRL, REQUEST, SslDir};

/// How far [`enrol`] came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enrolment {
    Complete,
    /// The request is with the CA, which has not signed it.
    Unsigned,
    /// Another agent is at work in `ssldir`.
    Locked,
}

/// Makes one attempt to complete `ssldir`, and refreshes and renews what is due. With all in place and nothing
/// due, it makes no request.
pub fn enrol(client: &Client) -> Result<Enrolment> {
    let config = &client.config;
    let ssldir = SslDir(&client.config);
    ssldir.prepare_directories()?;
    let Some(_lock) = PidLock::acquire(&config.ssl_lockfile)? else { return Ok(Enrolment::Locked) };
    ensure_authorities_and_crls(client)?;
    refresh::authorities_and_crls(client)?;

    let key = key_for_request(client)?;
    if let Some(certificate) = ssldir.certificate()? {
        ssldir::ensure_key_matches(&certificate, &key)?;
        refresh::renew_if_due(client, &certificate, &key)?;
        return Ok(Enrolment::Complete);
    }
    let refusal = submit_request(client, &key)?;
    if download_certificate(client, &key)? {
        return Ok(Enrolment::Complete);
    }
    if let Some(refusal) = refusal {
        // While a request is pending, the CA refuses the same one again.
        let is_pending = config.hostcsr.exists() && refusal.to_string().contains("already has a requested");
        if !is_pending {
            log::warning!("The CA refused the certificate request: {refusal}");
        }
    }
    log::info!("Certificate for {} has not been signed yet", config.certname);
    Ok(Enrolment::Unsigned)
}

pub(super) fn ensure_authorities_and_crls(client: &Client) -> Result<()> {
    let ssldir = SslDir(&client.config);
    if ssldir.authorities()?.is_none() {
        download_authorities(client).context("Could not download CA certificate")?;
    }
    if client.config.certificate_revocation != Revocation::Off && ssldir.crls()?.is_none() {
        download_crls(client).context("Could not download CRLs")?;
    }
    Ok(())
}

/// The host's key, which is made if it has neither that nor a certificate.
pub(super) fn key_for_request(client: &Client) -> Result<PrivateKeyDer<'static>> {
    let config = &client.config;
    if let Some(key) = SslDir(config).key()? {
        return Ok(key);
    }
    ensure!(
        SslDir(config).certificate()?.is_none(),
        "There is a certificate for {} but its key {} is missing. Restore the key, or clean the certificate on the CA and run `ragent ssl clean`",
        config.certname,
        config.hostprivkey.display()
    );
    let key = request::new_key(config)?;
    SslDir(config).save_key(&key)?;
    Ok(key)
}

/// Returns whether the CA had signed it.
pub(super) fn download_certificate(client: &Client, key: &PrivateKeyDer) -> Result<bool> {
    let config = &client.config;
    let wanted = ca::request(client, TrustLevel::Puppet, Method::GET, &format!("certificate/{}", config.certname))?;
    let reply = none_if_404(ca::send(client, TrustLevel::Puppet, RetryPolicy::Idempotent, &wanted));
    let Some(text) = reply.with_context(|| format!("Failed to retrieve certificate for {}", config.certname))? else {
        return Ok(false);
    };
    let source = redacted(&wanted.url);
    let ca_url = source.split("/certificate/").next().unwrap_or_default();
    log::info!("Downloaded certificate for {} from {ca_url}", config.certname);
    ca::accept_certificate(client, &text, key)?;
    ragent_store::remove(&config.hostcsr)?;
    Ok(true)
}

fn download_authorities(client: &Client) -> Result<()> {
    let text = ca::get(client, TrustLevel::Unverified, "certificate/ca")?;
    if let Some(expected) = &client.config.ca_fingerprint {
        let actual = digest(Algorithm::Sha256, &text);
        let matches = Algorithm::Sha256.of(&text).value.eq_ignore_ascii_case(&expected.replace(':', ""));
        ensure!(matches, "CA bundle with digest {actual} did not match expected digest {expected}");
        log::info!("Verified CA bundle with digest {actual}");
    }
    SslDir(&client.config).save(&client.config.localcacert, CERTIFICATE, &ssldir::certificates(&text)?)
}

fn download_crls(client: &Client) -> Result<()> {
    let text = ca::get(client, TrustLevel::WithoutCurrentCrl, "certificate_revocation_list/ca")?;
    let ssldir = SslDir(&client.config);
    ssldir.parse_crls(&text)?;
    ssldir.save(&client.config.hostcrl, CRL, &ssldir::blocks(&text, CRL)?)?;
    client.reload_keys();
    Ok(())
}

/// Gives the CA's reason if it refuses. That is no error yet: it also refuses a name that it has already signed.
pub(super) fn submit_request(client: &Client, key: &PrivateKeyDer) -> Result<Option<Failure>> {
    let config = &client.config;
    let csr = request::new_request(config, &ssldir::key_pair(key)?)?;
    log::info!("Creating a new SSL certificate request for {}", config.certname);
    log::info!("Certificate Request fingerprint {}", digest(Algorithm::Sha256, &csr).replacen(' ', ": ", 1));
    let request =
        ca::request(client, TrustLevel::Puppet, Method::PUT, &format!("certificate_request/{}", config.certname))?;
    let request = request.body(TEXT, ssldir::to_pem(REQUEST, &[&csr]));
    match ca::send(client, TrustLevel::Puppet, RetryPolicy::Idempotent, &request) {
        Ok(_) => SslDir(config).save(&config.hostcsr, REQUEST, &[csr]).map(|()| None),
        Err(failure) if failure.has_status(400) => Ok(Some(failure)),
        Err(failure) => Err(failure).context("Failed to submit the CSR"),
    }
}

//! Keeps the CA bundle, the CRLs and this host's certificate current. A failure leaves the old file in use.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ragent_base::log;
use reqwest::Method;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};

use super::ca::{self, TEXT};
use crate::client::{Client, TrustLevel};
use crate::http::{Failure, RetryPolicy};
use crate::ssldir::{self, CERTIFICATE, CRL, SslDir};
use crate::tls::{self, Purpose, Trust};

/// As in Puppet, a file's modification time is when it was last checked.
fn last_check(path: &Path) -> Result<SystemTime> {
    path.metadata().and_then(|it| it.modified()).with_context(|| format!("Could not read {}", path.display()))
}

fn is_due(path: &Path, interval: Option<Duration>) -> Result<bool> {
    let Some(interval) = interval else { return Ok(false) };
    Ok(last_check(path)?.elapsed().map_or(true, |age| age >= interval))
}

/// `None` if the CA has nothing newer.
fn fetch(client: &Client, level: TrustLevel, name: &str, path: &Path, only_if_newer: bool) -> Result<Option<Vec<u8>>> {
    let mut request = ca::request(client, level, Method::GET, name)?;
    if only_if_newer {
        let since = Timestamp::try_from(last_check(path)?)?;
        request = request.header("if-modified-since", since.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string());
    }
    // The next run tries again, so this one doesn't wait for retries.
    match ca::send(client, level, RetryPolicy::OnlyRetryAfter, &request) {
        Err(failure) if failure.has_status(304) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn mark_checked(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| file.set_modified(SystemTime::now()))
        .with_context(|| format!("Could not touch {}", path.display()))
}

/// Refuses files under which this host's own certificate, valid so far, would no longer be. Such a bundle or list is
/// most likely incomplete, and once saved it would block the connection that could replace it.
fn ensure_still_trusted(ssldir: SslDir, new: &Trust) -> Result<()> {
    let Some(certificate) = ssldir.certificate()? else { return Ok(()) };
    let verify = |trust: &Trust| trust.verify(&certificate, &[], Purpose::Client, UnixTime::now());
    if verify(&Trust::new(ssldir.required_authorities()?, None)).is_ok() {
        verify(new)?;
    }
    Ok(())
}

pub(super) fn authorities_and_crls(client: &Client) -> Result<()> {
    let config = &client.config;
    let ssldir = SslDir(&client.config);
    let crls = ssldir.crls()?;
    let has_expired = crls.as_ref().is_some_and(|crls| crls.any_expired(Timestamp::now().as_second()));
    let level = if has_expired { TrustLevel::WithoutCurrentCrl } else { TrustLevel::Puppet };
    let mut new_authorities = None;
    if is_due(&config.localcacert, config.ca_refresh_interval)? {
        log::info!("Refreshing CA certificate");
        new_authorities = changed_authorities(client, level).unwrap_or_else(|error| {
            log::warning!("Failed to refresh CA certificate, using existing CA certificate: {error:#}");
            None
        });
    }
    // The CRLs come first, over the old trust: a new authority without its list could not be used.
    let is_forced = has_expired || new_authorities.is_some();
    if crls.is_some() && (is_forced || is_due(&config.hostcrl, config.crl_refresh_interval)?) {
        log::info!("Refreshing CRL");
        if let Err(error) = refresh_crls(client, level, !is_forced, new_authorities.as_ref()) {
            log::warning!("Failed to refresh CRL, using existing CRL: {error:#}");
            return Ok(());
        }
    }
    if let Some(authorities) = new_authorities {
        ssldir.save(&config.localcacert, CERTIFICATE, &authorities)?;
        client.reload_keys();
        log::info!("Refreshed CA certificate");
    }
    Ok(())
}

fn changed_authorities(client: &Client, level: TrustLevel) -> Result<Option<ssldir::Certificates>> {
    let path = &client.config.localcacert;
    let ssldir = SslDir(&client.config);
    let fetched =
        fetch(client, level, "certificate/ca", path, true)?.map(|text| ssldir::certificates(&text)).transpose()?;
    let old = ssldir.required_authorities()?;
    let Some(new) = fetched.filter(|new| *new != old) else {
        log::info!("CA certificate is unmodified, using existing CA certificate");
        return mark_checked(path).map(|()| None);
    };
    ensure_still_trusted(ssldir, &Trust::new(new.clone(), None))?;
    Ok(Some(new))
}

fn refresh_crls(
    client: &Client,
    level: TrustLevel,
    only_if_newer: bool,
    authorities: Option<&ssldir::Certificates>,
) -> Result<()> {
    let path = &client.config.hostcrl;
    let ssldir = SslDir(&client.config);
    let Some(text) = fetch(client, level, "certificate_revocation_list/ca", path, only_if_newer)? else {
        log::info!("CRL is unmodified, using existing CRL");
        return mark_checked(path);
    };
    let crls = ssldir.parse_crls(&text)?.ignoring_revocation();
    let authorities = match authorities {
        Some(new) => new.clone(),
        None => ssldir.required_authorities()?,
    };
    ensure_still_trusted(ssldir, &Trust::new(authorities, Some(crls)))?;
    ssldir.save(path, CRL, &ssldir::blocks(&text, CRL)?)?;
    client.reload_keys();
    log::info!("Refreshed CRL");
    Ok(())
}

/// Fails only if the certificate has expired, which no server would accept.
pub(super) fn renew_if_due(client: &Client, certificate: &CertificateDer, key: &PrivateKeyDer) -> Result<()> {
    let config = &client.config;
    let expiry = tls::parse(certificate)?.validity().not_after;
    let left = expiry.timestamp() - Timestamp::now().as_second();
    ensure!(
        left >= 0,
        "The certificate for {} expired on {expiry}. Check the clock, or clean it on the CA and run `ragent ssl clean`",
        config.certname
    );
    if left.unsigned_abs() >= config.hostcert_renewal_interval.as_secs() {
        return Ok(());
    }
    let reply = request_renewal(client);
    if let Err(Failure::Status { code: 403 | 404, .. }) = reply {
        log::info!("Certificate autorenewal has not been enabled on the server. This host's expires on {expiry}.");
        return Ok(());
    }
    match reply.map_err(anyhow::Error::from).and_then(|text| ca::accept_certificate(client, &text, key)) {
        Ok(()) => log::info!("Renewed client certificate"),
        Err(error) => log::warning!("Unable to automatically renew certificate: {error:#}"),
    }
    Ok(())
}

fn request_renewal(client: &Client) -> Result<Vec<u8>, Failure> {
    let request = ca::request(client, TrustLevel::Puppet, Method::POST, "certificate_renewal")?;
    ca::send(client, TrustLevel::Puppet, RetryPolicy::OnlyRetryAfter, &request.body(TEXT, String::new()))
}

//! Keeps the CA bundle, the CRLs and this host's certificate current. A failure leaves the old file in use.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ragent_base::log;
use reqwest::Method;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};

use super::enrol::{TEXT, accept_certificate, ca_request};
use super::keys::{self, CERTIFICATE, CRL, Keys};
use crate::client::{Access, Client};
use crate::http::{Failure, Patience};
use crate::tls::{self, Crls, Role, Trust};

/// As in Puppet, a file's modification time is when it was last checked.
fn last_check(path: &Path) -> Result<SystemTime> {
    path.metadata().and_then(|it| it.modified()).with_context(|| format!("Could not read {}", path.display()))
}

fn is_due(path: &Path, interval: Option<Duration>) -> Result<bool> {
    let Some(interval) = interval else { return Ok(false) };
    Ok(last_check(path)?.elapsed().map_or(true, |age| age >= interval))
}

/// `None` if the CA has nothing newer.
fn fetch(client: &Client, access: Access, name: &str, path: &Path, only_if_newer: bool) -> Result<Option<Vec<u8>>> {
    let mut request = ca_request(client, access, Method::GET, name)?;
    if only_if_newer {
        let since = Timestamp::try_from(last_check(path)?)?;
        request = request.header("if-modified-since", since.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string());
    }
    // The next run tries again, so this one doesn't wait for retries.
    match client.exchange(access, "reach the CA", Patience::Obliging, &request, |reply| reply.bytes()) {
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
fn ensure_still_trusted(keys: Keys, new: &Trust) -> Result<()> {
    let Some(certificate) = keys.certificate()? else { return Ok(()) };
    let verify = |trust: &Trust| trust.verify(&certificate, &[], Role::Client, UnixTime::now());
    if verify(&Trust::new(keys.required_authorities()?, None)).is_ok() {
        verify(new)?;
    }
    Ok(())
}

pub(super) fn authorities_and_crls(client: &Client) -> Result<()> {
    let config = &client.config;
    let keys = Keys(&client.config);
    let crls = keys.crls()?;
    let has_expired = crls.as_ref().is_some_and(|crls| crls.any_expired(Timestamp::now().as_second()));
    let access = if has_expired { Access::WithoutCurrentCrl } else { Access::Puppet };
    let mut new_authorities = None;
    if is_due(&config.localcacert, config.ca_refresh_interval)? {
        log::info!("Refreshing CA certificate");
        new_authorities = changed_authorities(client, access).unwrap_or_else(|error| {
            log::warning!("Failed to refresh CA certificate, using existing CA certificate: {error:#}");
            None
        });
    }
    // The CRLs come first, over the old trust: a new authority without its list could not be used.
    let must = has_expired || new_authorities.is_some();
    if crls.is_some() && (must || is_due(&config.hostcrl, config.crl_refresh_interval)?) {
        log::info!("Refreshing CRL");
        if let Err(error) = refresh_crls(client, access, !must, new_authorities.as_ref()) {
            log::warning!("Failed to refresh CRL, using existing CRL: {error:#}");
            return Ok(());
        }
    }
    if let Some(authorities) = new_authorities {
        keys.save(&config.localcacert, CERTIFICATE, &authorities)?;
        client.reload_keys();
        log::info!("Refreshed CA certificate");
    }
    Ok(())
}

fn changed_authorities(client: &Client, access: Access) -> Result<Option<keys::Certificates>> {
    let path = &client.config.localcacert;
    let keys = Keys(&client.config);
    let fetched =
        fetch(client, access, "certificate/ca", path, true)?.map(|text| keys::certificates(&text)).transpose()?;
    let old = keys.required_authorities()?;
    let Some(new) = fetched.filter(|new| *new != old) else {
        log::info!("CA certificate is unmodified, using existing CA certificate");
        return mark_checked(path).map(|()| None);
    };
    ensure_still_trusted(keys, &Trust::new(new.clone(), None))?;
    Ok(Some(new))
}

fn refresh_crls(
    client: &Client,
    access: Access,
    only_if_newer: bool,
    authorities: Option<&keys::Certificates>,
) -> Result<()> {
    let path = &client.config.hostcrl;
    let keys = Keys(&client.config);
    let Some(text) = fetch(client, access, "certificate_revocation_list/ca", path, only_if_newer)? else {
        log::info!("CRL is unmodified, using existing CRL");
        return mark_checked(path);
    };
    let crls: Crls = keys.parse_crls(&text)?.overlooking_revocation();
    ensure_still_trusted(
        keys,
        &Trust::new(authorities.cloned().map_or_else(|| keys.required_authorities(), Ok)?, Some(crls)),
    )?;
    keys.save(path, CRL, &keys::blocks(&text, CRL)?)?;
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
    let reply = ca_request(client, Access::Puppet, Method::POST, "certificate_renewal").and_then(|request| {
        client.exchange(
            Access::Puppet,
            "reach the CA",
            Patience::Obliging,
            &request.body(TEXT, String::new()),
            |reply| reply.bytes(),
        )
    });
    if let Err(Failure::Status { code: 403 | 404, .. }) = reply {
        log::info!("Certificate autorenewal has not been enabled on the server. This host's expires on {expiry}.");
        return Ok(());
    }
    match reply.map_err(anyhow::Error::from).and_then(|text| accept_certificate(client, &text, key)) {
        Ok(()) => log::info!("Renewed client certificate"),
        Err(error) => log::warning!("Unable to automatically renew certificate: {error:#}"),
    }
    Ok(())
}

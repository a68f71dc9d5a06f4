//! Gets whatever `ssldir` lacks: the CA bundle, the CRLs, a key and a signed certificate.

use anyhow::{Context, Result, ensure};
use ragent_base::checksum::Algorithm;
use ragent_base::log;
use ragent_config::Revocation;
use ragent_store::PidLock;
use reqwest::Method;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};

use super::describe::digest;
use super::keys::{self, CERTIFICATE, CRL, Keys, REQUEST};
use super::{refresh, request};
use crate::client::{Access, Client, Service, found, url};
use crate::http::{Failure, Patience, Request, shown};
use crate::tls::{self, Role};

pub(super) const TEXT: &str = "text/plain";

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
    let keys = Keys(&client.config);
    keys.prepare_directories()?;
    let Some(_lock) = PidLock::acquire(&config.ssl_lockfile)? else { return Ok(Enrolment::Locked) };
    ensure_authorities_and_crls(client)?;
    refresh::authorities_and_crls(client)?;

    let key = key_for_request(client)?;
    if let Some(certificate) = keys.certificate()? {
        keys::ensure_key_matches(&certificate, &key)?;
        refresh::renew_if_due(client, &certificate, &key)?;
        return Ok(Enrolment::Complete);
    }
    let refusal = submit_request(client, &key)?;
    // While a request is pending, the CA refuses the same one again.
    let refusal = refusal.filter(|it| !(config.hostcsr.exists() && it.to_string().contains("already has a requested")));
    if download_certificate(client, &key)? {
        return Ok(Enrolment::Complete);
    }
    refusal.inspect(|refusal| log::warning!("The CA refused the certificate request: {refusal}"));
    log::info!("Certificate for {} has not been signed yet", config.certname);
    Ok(Enrolment::Unsigned)
}

pub(super) fn ensure_authorities_and_crls(client: &Client) -> Result<()> {
    let keys = Keys(&client.config);
    if keys.authorities()?.is_none() {
        download_authorities(client).context("Could not download CA certificate")?;
    }
    if client.config.certificate_revocation != Revocation::Off && keys.crls()?.is_none() {
        download_crls(client).context("Could not download CRLs")?;
    }
    Ok(())
}

/// The host's key, which is made if it has neither that nor a certificate.
pub(super) fn key_for_request(client: &Client) -> Result<PrivateKeyDer<'static>> {
    let config = &client.config;
    if let Some(key) = Keys(config).key()? {
        return Ok(key);
    }
    ensure!(
        Keys(config).certificate()?.is_none(),
        "There is a certificate for {} but its key {} is missing. Restore the key, or clean the certificate on the CA and run `ragent ssl clean`",
        config.certname,
        config.hostprivkey.display()
    );
    let key = request::new_key(config)?;
    Keys(config).save_key(&key)?;
    Ok(key)
}

/// Returns whether the CA had signed it.
pub(super) fn download_certificate(client: &Client, key: &PrivateKeyDer) -> Result<bool> {
    let config = &client.config;
    let wanted = ca_request(client, Access::Puppet, Method::GET, &format!("certificate/{}", config.certname))?;
    let reply = found(ca_exchange(client, Access::Puppet, &wanted));
    let Some(text) = reply.with_context(|| format!("Failed to retrieve certificate for {}", config.certname))? else {
        return Ok(false);
    };
    let source = shown(&wanted.url);
    log::info!(
        "Downloaded certificate for {} from {}",
        config.certname,
        source.split("/certificate/").next().unwrap_or_default()
    );
    accept_certificate(client, &text, key)?;
    ragent_store::remove(&config.hostcsr)?;
    Ok(true)
}

pub(super) fn ca_request(client: &Client, access: Access, method: Method, path: &str) -> Result<Request, Failure> {
    Ok(Request::new(method, url(&client.base(Service::Ca, access)?, &format!("/puppet-ca/v1/{path}"), &[])?, TEXT))
}

pub(super) fn ca_exchange(client: &Client, access: Access, request: &Request) -> Result<Vec<u8>, Failure> {
    client.exchange(access, "reach the CA", Patience::Reading, request, |reply| reply.bytes())
}

fn download_authorities(client: &Client) -> Result<()> {
    let request = ca_request(client, Access::Unverified, Method::GET, "certificate/ca")?;
    let text = ca_exchange(client, Access::Unverified, &request)?;
    if let Some(expected) = &client.config.ca_fingerprint {
        let actual = digest(Algorithm::Sha256, &text);
        let matches = Algorithm::Sha256.of(&text).value.eq_ignore_ascii_case(&expected.replace(':', ""));
        ensure!(matches, "CA bundle with digest {actual} did not match expected digest {expected}");
        log::info!("Verified CA bundle with digest {actual}");
    }
    Keys(&client.config).save(&client.config.localcacert, CERTIFICATE, &keys::certificates(&text)?)
}

fn download_crls(client: &Client) -> Result<()> {
    let request = ca_request(client, Access::WithoutCurrentCrl, Method::GET, "certificate_revocation_list/ca")?;
    let text = ca_exchange(client, Access::WithoutCurrentCrl, &request)?;
    let keys = Keys(&client.config);
    keys.parse_crls(&text)?;
    keys.save(&client.config.hostcrl, CRL, &keys::blocks(&text, CRL)?)?;
    client.reload_keys();
    Ok(())
}

/// Gives the CA's reason if it refuses. That is no error yet: it also refuses a name that it has already signed.
pub(super) fn submit_request(client: &Client, key: &PrivateKeyDer) -> Result<Option<Failure>> {
    let config = &client.config;
    let csr = request::new_request(config, &keys::key_pair(key)?)?;
    log::info!("Creating a new SSL certificate request for {}", config.certname);
    log::info!("Certificate Request fingerprint {}", digest(Algorithm::Sha256, &csr).replacen(' ', ": ", 1));
    let request = ca_request(client, Access::Puppet, Method::PUT, &format!("certificate_request/{}", config.certname))?;
    match ca_exchange(client, Access::Puppet, &request.body(TEXT, keys::to_pem(REQUEST, &[&csr]))) {
        Ok(_) => Keys(config).save(&config.hostcsr, REQUEST, &[csr]).map(|()| None),
        Err(failure) if failure.has_status(400) => Ok(Some(failure)),
        Err(failure) => Err(failure).context("Failed to submit the CSR"),
    }
}

/// Saves a certificate from the CA, if it is for this key and would be trusted.
pub(super) fn accept_certificate(client: &Client, text: &[u8], key: &PrivateKeyDer) -> Result<()> {
    let keys = Keys(&client.config);
    let certificate: CertificateDer = keys::certificates(text).context("Failed to parse certificate")?.swap_remove(0);
    keys::ensure_key_matches(&certificate, key)?;
    // A CA whose clock is a little ahead must not make a fresh certificate look invalid.
    let issued = u64::try_from(tls::parse(&certificate)?.validity().not_before.timestamp()).unwrap_or_default();
    let now = UnixTime::now().as_secs();
    let moment = UnixTime::since_unix_epoch(std::time::Duration::from_secs(issued.clamp(now, now + 300)));
    keys.trust()?
        .verify(&certificate, &[], Role::Client, moment)
        .context("The certificate from the CA is not valid")?;
    keys.save(&client.config.hostcert, CERTIFICATE, &[certificate])?;
    client.reload_keys();
    Ok(())
}

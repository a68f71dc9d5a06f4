//! What the `ssl` command and `--fingerprint` do with the files in `ssldir`.

use anyhow::{Context, Result, ensure};
use ragent_base::checksum::Algorithm;
use ragent_base::log;
use ragent_config::Settings;
use reqwest::Method;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::prelude::GeneralName;

use super::enrol::{ca_exchange, ca_request};
use super::keys::{self, Keys, REQUEST};
use super::oids::Oids;
use crate::client::{Access, Client, found};
use crate::tls::{self, Role};

/// `(SHA256) AB:CD:...`
pub(super) fn digest(algorithm: Algorithm, content: &[u8]) -> String {
    let hex = algorithm.of(content).value.to_uppercase();
    let pairs: Vec<_> = (0..hex.len()).step_by(2).map(|at| &hex[at..at + 2]).collect();
    format!("({}) {}", algorithm.name().to_uppercase(), pairs.join(":"))
}

/// The fingerprint of this host's certificate, or else of its pending request.
pub fn fingerprint(settings: &Settings, algorithm: Algorithm) -> Result<String> {
    let der = match Keys(settings).certificate()? {
        Some(certificate) => certificate.to_vec(),
        None => keys::load(&settings.hostcsr, |text| Ok(keys::blocks(text, REQUEST)?.swap_remove(0)))?
            .context("Fingerprint asked but neither the certificate, nor the certificate request have been issued")?,
    };
    Ok(digest(algorithm, &der))
}

fn required_certificate(settings: &Settings) -> Result<CertificateDer<'static>> {
    let missing = || format!("The client certificate is missing from '{}'", settings.hostcert.display());
    Keys(settings).certificate()?.with_context(missing)
}

/// This host's certificate in words.
pub fn show(settings: &Settings) -> Result<String> {
    let der = required_certificate(settings)?;
    let oids = Oids::load(&settings.trusted_oid_mapping_file)?;
    let certificate = tls::parse(&der)?;
    let mut lines = vec![
        format!("Subject: {}", certificate.subject()),
        format!("Issuer: {}", certificate.issuer()),
        format!("Serial Number: {}", certificate.tbs_certificate.serial),
        format!("Not Before: {}", certificate.validity().not_before),
        format!("Not After: {}", certificate.validity().not_after),
        format!("Fingerprint: {}", digest(Algorithm::Sha256, &der)),
    ];
    for name in certificate.subject_alternative_name()?.iter().flat_map(|names| &names.value.general_names) {
        let address = |bytes: &[u8]| {
            <[u8; 4]>::try_from(bytes)
                .map(std::net::IpAddr::from)
                .or_else(|_| <[u8; 16]>::try_from(bytes).map(Into::into))
        };
        lines.push(match name {
            GeneralName::DNSName(name) => format!("Alternative Name: DNS:{name}"),
            GeneralName::IPAddress(bytes) if address(bytes).is_ok() => {
                format!("Alternative Name: IP:{}", address(bytes)?)
            }
            other => format!("Alternative Name: {other}"),
        });
    }
    for extension in certificate.extensions() {
        if let Ok(text) = yasna::parse_der(extension.value, |reader| reader.read_utf8string()) {
            let oid = extension.oid.to_id_string();
            lines.push(format!("{}: {text}", oids.short_name(&oid).unwrap_or(&oid)));
        }
    }
    Ok(lines.join("\n") + "\n")
}

/// Checks this host's certificate against its key, the CA bundle and the CRLs, and logs the chain.
pub fn verify(settings: &Settings) -> Result<()> {
    let keys = Keys(settings);
    let trust = keys.trust()?;
    let key =
        keys.key()?.with_context(|| format!("The private key is missing from '{}'", settings.hostprivkey.display()))?;
    let certificate = required_certificate(settings)?;
    keys::ensure_key_matches(&certificate, &key)?;
    let chain =
        trust.verify(&certificate, &[], Role::Client, UnixTime::now()).context("The certificate is not valid")?;
    for (depth, der) in chain.iter().enumerate().rev() {
        let kind = if depth == 0 { "client" } else { "CA" };
        let parsed = tls::parse(der)?;
        log::notice!(
            "Verified {kind} certificate '{}' fingerprint {}",
            parsed.subject(),
            digest(Algorithm::Sha256, der)
        );
    }
    Ok(())
}

/// Removes this host's key and certificate, and with `authorities_too` the CA bundle and the CRLs.
pub fn clean(client: &Client, authorities_too: bool) -> Result<()> {
    let it = &client.config;
    // On the CA's own host, the key is also the server's.
    if it.certname == it.ca_server && it.hostprivkey.exists() {
        let name = &it.certname;
        let asked = ca_request(client, Access::Puppet, Method::GET, &format!("certificate/{name}"));
        let signed =
            found(asked.and_then(|request| ca_exchange(client, Access::Puppet, &request))).with_context(|| {
                format!("Failed to connect to the CA to determine if certificate {name} has been cleaned")
            })?;
        ensure!(
            signed.is_none(),
            "The certificate {name} must be cleaned from the CA first: run `puppetserver ca clean --certname {name}`"
        );
    }
    let mut files = vec![
        ("private key", &it.hostprivkey),
        ("public key", &it.hostpubkey),
        ("certificate request", &it.hostcsr),
        ("certificate", &it.hostcert),
        ("private key password file", &it.passfile),
    ];
    if authorities_too {
        files.extend([("local CA certificate", &it.localcacert), ("local CRL", &it.hostcrl)]);
    }
    for (label, place) in files {
        if ragent_store::remove(place)? {
            log::notice!("Removed {label} {}", place.display());
        }
    }
    Ok(())
}

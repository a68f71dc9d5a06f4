//! What the `ssl` command and `--fingerprint` do with the files in `ssldir`.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use ragent_base::checksum::Algorithm;
use ragent_base::log;
use ragent_config::Settings;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::prelude::GeneralName;

use super::ca::{self, digest};
use super::oids::Oids;
use crate::client::{Client, TrustLevel};
use crate::http::none_if_404;
use crate::ssldir::{self, REQUEST, SslDir};
use crate::tls::{self, Purpose};

/// The fingerprint of this host's certificate, or else of its pending request.
pub fn fingerprint(settings: &Settings, algorithm: Algorithm) -> Result<String> {
    let der = match SslDir(settings).certificate()? {
        Some(certificate) => certificate.to_vec(),
        None => ssldir::load(&settings.hostcsr, |text| Ok(ssldir::blocks(text, REQUEST)?.swap_remove(0)))?
            .context("Fingerprint asked but neither the certificate, nor the certificate request have been issued")?,
    };
    Ok(digest(algorithm, &der))
}

fn required_certificate(settings: &Settings) -> Result<CertificateDer<'static>> {
    let missing = || format!("The client certificate is missing from '{}'", settings.hostcert.display());
    SslDir(settings).certificate()?.with_context(missing)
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
    if let Some(names) = certificate.subject_alternative_name()? {
        for name in &names.value.general_names {
            lines.push(format!("Alternative Name: {}", alternative_name(name)));
        }
    }
    for extension in certificate.extensions() {
        if let Ok(text) = yasna::parse_der(extension.value, |reader| reader.read_utf8string()) {
            let oid = extension.oid.to_id_string();
            lines.push(format!("{}: {text}", oids.short_name(&oid).unwrap_or(&oid)));
        }
    }
    Ok(lines.join("\n") + "\n")
}

fn alternative_name(name: &GeneralName) -> String {
    match name {
        GeneralName::DNSName(name) => format!("DNS:{name}"),
        GeneralName::IPAddress(bytes) => ip_address(bytes).map_or_else(|| name.to_string(), |ip| format!("IP:{ip}")),
        other => other.to_string(),
    }
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// Checks this host's certificate against its key, the CA bundle and the CRLs, and logs the chain.
pub fn verify(settings: &Settings) -> Result<()> {
    let ssldir = SslDir(settings);
    let trust = ssldir.trust()?;
    let key = ssldir
        .key()?
        .with_context(|| format!("The private key is missing from '{}'", settings.hostprivkey.display()))?;
    let certificate = required_certificate(settings)?;
    ssldir::ensure_key_matches(&certificate, &key)?;
    let chain =
        trust.verify(&certificate, &[], Purpose::Client, UnixTime::now()).context("The certificate is not valid")?;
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
    let config = &client.config;
    // On the CA's own host, the key is also the server's.
    if config.certname == config.ca_server && config.hostprivkey.exists() {
        let name = &config.certname;
        let reply = ca::get(client, TrustLevel::Puppet, &format!("certificate/{name}"));
        let signed = none_if_404(reply).with_context(|| {
            format!("Failed to connect to the CA to determine if certificate {name} has been cleaned")
        })?;
        ensure!(
            signed.is_none(),
            "The certificate {name} must be cleaned from the CA first: run `puppetserver ca clean --certname {name}`"
        );
    }
    let mut files = vec![
        ("private key", &config.hostprivkey),
        ("public key", &config.hostpubkey),
        ("certificate request", &config.hostcsr),
        ("certificate", &config.hostcert),
        ("private key password file", &config.passfile),
    ];
    if authorities_too {
        files.extend([("local CA certificate", &config.localcacert), ("local CRL", &config.hostcrl)]);
    }
    for (label, place) in files {
        if ragent_store::remove(place)? {
            log::notice!("Removed {label} {}", place.display());
        }
    }
    Ok(())
}

//! Checks a certificate against a bundle of authorities, with the results that Puppet's OpenSSL gives.

use anyhow::{Context, Result, anyhow, ensure};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::GeneralName;

use super::{Crls, parse};

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Server,
    Client,
}

/// Only the self-signed certificates of a bundle are anchors. Were an intermediate one too, its revocation and its
/// expiry would go unseen.
#[derive(Debug)]
pub(crate) struct Trust {
    roots: Vec<CertificateDer<'static>>,
    intermediates: Vec<CertificateDer<'static>>,
    crls: Option<Crls>,
}

impl Trust {
    pub fn new(bundle: Vec<CertificateDer<'static>>, crls: Option<Crls>) -> Self {
        let is_root = |der: &CertificateDer| parse(der).is_ok_and(|it| it.subject().as_raw() == it.issuer().as_raw());
        let (roots, intermediates) = bundle.into_iter().partition(is_root);
        Trust { roots, intermediates, crls }
    }

    /// Gives the chain from `leaf` to its root.
    pub fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        presented: &[CertificateDer<'_>],
        purpose: Purpose,
        now: UnixTime,
    ) -> Result<Vec<CertificateDer<'static>>> {
        let seconds = now.as_secs() as i64;
        let mut roots = Vec::new();
        let mut anchors = Vec::new();
        for root in self.roots.iter().filter(|root| is_valid_at(root, seconds)) {
            if let Ok(anchor) = webpki::anchor_from_trusted_cert(root) {
                roots.push(root);
                anchors.push(anchor);
            }
        }
        // A server may be its own root, which webpki refuses if it is marked as an authority.
        if matches!(purpose, Purpose::Server) && self.crls.is_none() && roots.contains(&leaf) && may_serve(leaf) {
            return Ok(vec![leaf.clone().into_owned()]);
        }
        let intermediates: Vec<_> = presented.iter().chain(&self.intermediates).cloned().collect();
        let usage = match purpose {
            Purpose::Server => KeyUsage::server_auth(),
            Purpose::Client => KeyUsage::client_auth(),
        };
        let expired_root =
            if roots.is_empty() { self.roots.iter().find(|root| !is_valid_at(root, seconds)) } else { None };
        let explain = |error| explain(error, leaf, expired_root);
        let end_entity = EndEntityCert::try_from(leaf).map_err(explain)?;
        let path = end_entity
            .verify_for_usage(super::algorithms().all, &anchors, &intermediates, now, usage, None, None)
            .map_err(explain)?;

        let root = anchors.iter().position(|anchor| anchor == path.anchor()).context("the chain has no root")?;
        let mut chain = vec![leaf.clone().into_owned()];
        chain.extend(path.intermediate_certificates().map(|certificate| certificate.der().into_owned()));
        chain.push(roots[root].clone());
        if let Some(crls) = &self.crls {
            crls.check(&chain, seconds)?;
        }
        Ok(chain)
    }
}

fn is_valid_at(der: &CertificateDer, seconds: i64) -> bool {
    let Ok(certificate) = parse(der) else { return false };
    let validity = certificate.validity();
    (validity.not_before.timestamp()..=validity.not_after.timestamp()).contains(&seconds)
}

fn may_serve(der: &CertificateDer) -> bool {
    let Ok(certificate) = parse(der) else { return false };
    certificate.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.server_auth))
}

fn explain(error: webpki::Error, leaf: &CertificateDer, expired_root: Option<&CertificateDer>) -> anyhow::Error {
    use webpki::Error::*;
    let Ok(leaf) = parse(leaf) else { return anyhow!("the certificate is damaged") };
    let date = |time: UnixTime| jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or_default();
    let reason = match (error, expired_root.and_then(|root| parse(root).ok())) {
        (UnknownIssuer, Some(root)) => {
            let validity = root.validity();
            format!(
                "has the root '{}', which is valid only from {} to {}",
                root.subject(),
                validity.not_before,
                validity.not_after
            )
        }
        (UnknownIssuer, None) => format!("was issued by '{}', which leads to no trusted root", leaf.issuer()),
        (CertExpired { not_after, .. }, _) => format!("or its issuer expired at {}", date(not_after)),
        (CertNotValidYet { not_before, .. }, _) => {
            format!("or its issuer is not valid before {}; check the clocks", date(not_before))
        }
        (InvalidSignatureForPublicKey, _) => format!(
            "is not signed by the trusted '{}': the authority was made anew, or its RSA key has under 2048 bits",
            leaf.issuer()
        ),
        (UnsupportedSignatureAlgorithmContext(_) | UnsupportedSignatureAlgorithmForPublicKeyContext(_), _) => {
            "or its issuer is signed with an algorithm that is not safe, such as SHA-1; issue it again".to_owned()
        }
        (UnsupportedCertVersion, _) => "or its issuer is not an X.509 version 3 certificate; issue it again".to_owned(),
        (UnsupportedCriticalExtension, _) => {
            "or its issuer has a critical extension that ragent doesn't know".to_owned()
        }
        (CaUsedAsEndEntity, _) => "is an authority's certificate, not a host's".to_owned(),
        (RequiredEkuNotFoundContext(_), _) => "has an extended key usage that forbids this use".to_owned(),
        (other, _) => format!("is not valid ({other})"),
    };
    anyhow!("the certificate '{}' {reason}", leaf.subject())
}

/// Like Ruby, falls back to the common name when a certificate has no DNS name at all.
pub(super) fn check_name(leaf: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<()> {
    if EndEntityCert::try_from(leaf).is_ok_and(|it| it.verify_is_valid_for_subject_name(name).is_ok()) {
        return Ok(());
    }
    let certificate = parse(leaf)?;
    let mut names = Vec::new();
    if let Some(alternatives) = certificate.subject_alternative_name()? {
        for alternative in &alternatives.value.general_names {
            if let GeneralName::DNSName(name) = alternative {
                names.push(*name);
            }
        }
    }
    let falls_back = names.is_empty();
    if falls_back {
        names.extend(certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok()));
    }
    let wanted = name.to_str();
    ensure!(
        falls_back && names.iter().any(|name| name.eq_ignore_ascii_case(&wanted)),
        "Server hostname '{wanted}' did not match server certificate; expected one of {}",
        names.join(", ")
    );
    Ok(())
}

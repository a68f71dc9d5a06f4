//! Checks a certificate against a bundle of authorities, with the results that Puppet's OpenSSL gives.

use anyhow::{Context, Result, anyhow, ensure};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use super::Crls;

#[derive(Clone, Copy)]
pub(crate) enum Role {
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

pub(crate) fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>> {
    Ok(X509Certificate::from_der(certificate).context("a certificate is damaged")?.1)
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
        role: Role,
        now: UnixTime,
    ) -> Result<Vec<CertificateDer<'static>>> {
        let seconds = now.as_secs() as i64;
        let is_current = |der: &&CertificateDer| {
            let period =
                |it: X509Certificate| it.validity().not_before.timestamp()..=it.validity().not_after.timestamp();
            parse(der).is_ok_and(|it| period(it).contains(&seconds))
        };
        let (roots, anchors): (Vec<_>, Vec<_>) = (self.roots.iter().filter(is_current))
            .filter_map(|root| Some((root, webpki::anchor_from_trusted_cert(root).ok()?)))
            .unzip();
        // A server may be its own root, which webpki refuses if it is marked as an authority.
        if matches!(role, Role::Server) && self.crls.is_none() && roots.contains(&leaf) && may_serve(leaf) {
            return Ok(vec![leaf.clone().into_owned()]);
        }
        let intermediates: Vec<_> = presented.iter().chain(&self.intermediates).cloned().collect();
        let usage = match role {
            Role::Server => KeyUsage::server_auth(),
            Role::Client => KeyUsage::client_auth(),
        };
        let explain = |error| {
            let lapsed = self.roots.iter().find(|root| !is_current(root)).filter(|_| roots.is_empty());
            explain(error, leaf, lapsed)
        };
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

fn may_serve(der: &CertificateDer) -> bool {
    let allows = |certificate: X509Certificate| match certificate.extended_key_usage() {
        Ok(usage) => usage.is_none_or(|usage| usage.value.server_auth),
        Err(_) => false,
    };
    parse(der).is_ok_and(allows)
}

fn explain(error: webpki::Error, leaf: &CertificateDer, lapsed_root: Option<&CertificateDer>) -> anyhow::Error {
    use webpki::Error::*;
    let Ok(leaf) = parse(leaf) else { return anyhow!("the certificate is damaged") };
    let date = |time: UnixTime| jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or_default();
    let reason = match (error, lapsed_root.and_then(|root| parse(root).ok())) {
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
    let alternatives = certificate.subject_alternative_name()?.map_or(&[][..], |names| &names.value.general_names);
    let mut names: Vec<&str> = alternatives
        .iter()
        .filter_map(|name| if let GeneralName::DNSName(name) = name { Some(*name) } else { None })
        .collect();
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

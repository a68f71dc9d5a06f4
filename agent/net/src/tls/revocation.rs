//! Looks a verified chain up in the CRLs.
//!
//! rustls's own check cannot load the version 1 lists of imported authorities, and takes lists from the future.

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Certificate};

use super::parse;

/// How far ahead of this host's clock a list may be dated.
const CLOCK_SKEW_SECONDS: i64 = 300;

#[derive(Clone, Debug)]
pub(crate) struct Crls {
    lists: Vec<Vec<u8>>,
    leaf_only: bool,
    checks_expiry: bool,
    checks_revocation: bool,
}

fn parse_list(der: &[u8]) -> Result<CertificateRevocationList<'_>> {
    Ok(CertificateRevocationList::from_der(der).context("a CRL is damaged")?.1)
}

fn is_signed_by(list: &CertificateRevocationList, issuer: &X509Certificate) -> bool {
    let key = &issuer.public_key().subject_public_key.data;
    let signature = &list.signature_value.data;
    let signed = list.tbs_cert_list.as_ref();
    list.issuer().as_raw() == issuer.subject().as_raw()
        && super::algorithms().all.iter().any(|algorithm| algorithm.verify_signature(key, signed, signature).is_ok())
}

fn has_expired(list: &CertificateRevocationList, now: i64) -> bool {
    list.next_update().is_some_and(|time| time.timestamp() < now)
}

impl Crls {
    pub fn new(lists: Vec<Vec<u8>>, leaf_only: bool) -> Result<Self> {
        for list in &lists {
            parse_list(list)?;
        }
        Ok(Crls { lists, leaf_only, checks_expiry: true, checks_revocation: true })
    }

    pub fn any_expired(&self, now: i64) -> bool {
        self.lists.iter().any(|list| parse_list(list).is_ok_and(|list| has_expired(&list, now)))
    }

    /// For the connection that fetches a fresh list. What the old one revokes stays revoked.
    pub fn ignoring_expiry(self) -> Self {
        Crls { checks_expiry: false, ..self }
    }

    /// For checking only that the lists are current and cover a chain.
    pub fn ignoring_revocation(self) -> Self {
        Crls { checks_revocation: false, ..self }
    }

    /// `chain` runs from the leaf to the root.
    pub fn check(&self, chain: &[CertificateDer<'_>], now: i64) -> Result<()> {
        let lists = self.lists.iter().map(|list| parse_list(list)).collect::<Result<Vec<_>>>()?;
        let depth = if self.leaf_only { 1 } else { chain.len() };
        for pair in chain.windows(2).take(depth) {
            let certificate = parse(&pair[0])?;
            let issuer = parse(&pair[1])?;
            let subject = certificate.subject();
            let authority = issuer.subject();
            let of_issuer = lists.iter().filter(|list| is_signed_by(list, &issuer));
            let newest = of_issuer.max_by_key(|list| list.last_update().timestamp());
            let list = newest.with_context(|| {
                format!("no CRL of '{authority}' is there to vouch for the certificate '{subject}'")
            })?;
            let serial = &certificate.tbs_certificate.serial;
            if self.checks_revocation {
                let is_revoked = list.iter_revoked_certificates().any(|revoked| revoked.serial() == serial);
                ensure!(!is_revoked, "the certificate '{subject}' is revoked");
            }
            ensure!(
                list.last_update().timestamp() <= now + CLOCK_SKEW_SECONDS,
                "the CRL of '{authority}' is not valid before {}; check the clocks",
                list.last_update()
            );
            ensure!(!(self.checks_expiry && has_expired(list, now)), "the CRL of '{authority}' has expired");
        }
        Ok(())
    }
}

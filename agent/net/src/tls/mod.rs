//! TLS as Puppet's agent sets it up.

mod revocation;
mod trust;

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, CipherSuite, ClientConfig, DigitallySignedStruct, OtherError, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate};

pub(crate) use revocation::Crls;
pub(crate) use trust::{Purpose, Trust};

/// This host's certificate, followed by its intermediate issuers, and its key.
pub(crate) struct Identity {
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
}

/// OpenSSL's names for the TLS 1.2 suites that rustls has.
const SUITES: &[(&str, CipherSuite)] = &[
    ("ECDHE-ECDSA-AES128-GCM-SHA256", CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-RSA-AES128-GCM-SHA256", CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-RSA-AES256-GCM-SHA384", CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-RSA-CHACHA20-POLY1305", CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
];

pub(crate) fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>> {
    Ok(X509Certificate::from_der(certificate).context("a certificate is damaged")?.1)
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    crypto::aws_lc_rs::default_provider().signature_verification_algorithms
}

/// Without `trust` any server is believed, which only the first download of the CA bundle may do.
pub(crate) fn client_config(
    trust: Option<Trust>,
    identity: Option<&Identity>,
    ciphers: Option<&str>,
) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(Arc::new(provider(ciphers)))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { trust, algorithms: algorithms() }));
    match identity {
        Some(Identity { chain, key }) => builder
            .with_client_auth_cert(chain.clone(), key.clone_key())
            .context("Could not use this host's key and certificate (an RSA key needs 2048 bits or more)"),
        None => Ok(builder.with_no_client_auth()),
    }
}

/// As in OpenSSL, `ciphers` has no say over TLS 1.3.
fn provider(ciphers: Option<&str>) -> CryptoProvider {
    let mut provider = crypto::aws_lc_rs::default_provider();
    if let Some(ciphers) = ciphers {
        let listed = |name: &str| ciphers.split([':', ',', ' ']).any(|word| word == name);
        provider.cipher_suites.retain(|suite| SUITES.iter().all(|&(name, id)| id != suite.suite() || listed(name)));
    }
    provider
}

/// Why a certificate was refused, in words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

/// Explains a TLS failure that trying again cannot cure.
pub(crate) fn explain(error: &rustls::Error) -> Option<String> {
    use rustls::AlertDescription::*;
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(refusal)) => {
            Some(format!("certificate verify failed: {refusal}"))
        }
        rustls::Error::AlertReceived(
            alert @ (BadCertificate | CertificateRevoked | CertificateExpired | CertificateUnknown | UnknownCA
            | CertificateRequired),
        ) => Some(format!("the server refused this host's certificate ({alert:?})")),
        rustls::Error::InvalidCertificate(_) | rustls::Error::PeerIncompatible(_) => Some(error.to_string()),
        _ => None,
    }
}

#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        presented: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trust) = &self.trust {
            trust
                .verify(leaf, presented, Purpose::Server, now)
                .and_then(|_| trust::check_name(leaf, name))
                .map_err(|error| CertificateError::Other(OtherError(Arc::new(Refusal(format!("{error:#}"))))))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

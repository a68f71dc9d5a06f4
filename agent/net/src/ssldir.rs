//! Reads and writes the PEM files of `ssldir`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pem::{EncodeConfig, LineEnding, Pem};
use ragent_base::log;
use ragent_base::text::decode_lines;
use ragent_config::{ManagedPath, Revocation, Settings};
use ragent_release::{Installation, VENDOR_PREFIX};
use ragent_store::FileStore;
use rcgen::KeyPair;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::tls::{self, Crls, Identity, Trust};

pub(crate) const CERTIFICATE: &str = "CERTIFICATE";
pub(crate) const CRL: &str = "X509 CRL";
pub(crate) const REQUEST: &str = "CERTIFICATE REQUEST";

pub(crate) type Certificates = Vec<CertificateDer<'static>>;

/// The contents of the blocks with this label, of which there must be one at least.
pub(crate) fn blocks(text: &[u8], label: &str) -> Result<Vec<Vec<u8>>> {
    let blocks = pem::parse_many(decode_lines(text)).context("it is not valid PEM")?;
    let wanted: Vec<_> = blocks.into_iter().filter(|block| block.tag() == label).map(Pem::into_contents).collect();
    ensure!(!wanted.is_empty(), "it holds no {label} block");
    Ok(wanted)
}

pub(crate) fn certificates(text: &[u8]) -> Result<Certificates> {
    let certificates: Certificates = blocks(text, CERTIFICATE)?.into_iter().map(CertificateDer::from).collect();
    for certificate in &certificates {
        tls::parse(certificate)?;
    }
    Ok(certificates)
}

pub(crate) fn to_pem(label: &str, blocks: &[impl AsRef<[u8]>]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    blocks.iter().map(|der| pem::encode_config(&Pem::new(label, der.as_ref()), config)).collect()
}

pub(crate) fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<Option<T>> {
    let parsed = ragent_store::read(path)?.map(|text| parse(&text)).transpose();
    parsed.with_context(|| format!("Could not load {}", path.display()))
}

fn private_key(text: &[u8]) -> Result<PrivateKeyDer<'static>> {
    let text = decode_lines(text);
    ensure!(
        !text.contains("Proc-Type:") && !text.contains("ENCRYPTED PRIVATE KEY"),
        "the key is encrypted, which ragent does not support; decrypt it with `openssl pkey`"
    );
    for block in pem::parse_many(text).context("it is not valid PEM")? {
        match block.tag() {
            "RSA PRIVATE KEY" => return Ok(PrivateKeyDer::Pkcs1(block.into_contents().into())),
            "EC PRIVATE KEY" => return Ok(PrivateKeyDer::Sec1(block.into_contents().into())),
            "PRIVATE KEY" => return Ok(PrivateKeyDer::Pkcs8(block.into_contents().into())),
            _ => {}
        }
    }
    bail!("it holds no private key")
}

pub(crate) fn key_pair(key: &PrivateKeyDer) -> Result<KeyPair> {
    KeyPair::try_from(key).context("This host's key is damaged, or is an RSA key of under 2048 bits")
}

pub(crate) fn ensure_key_matches(certificate: &CertificateDer, key: &PrivateKeyDer) -> Result<()> {
    let certificate = tls::parse(certificate)?;
    ensure!(
        *certificate.public_key().subject_public_key.data == *key_pair(key)?.public_key_raw(),
        "The certificate for '{}' does not match its private key. Clean it on the CA, then run `ragent ssl clean`",
        certificate.subject()
    );
    Ok(())
}

/// `ssldir` as it is on disk now. What doesn't exist is `None`; what can't be read is an error.
#[derive(Clone, Copy)]
pub(crate) struct SslDir<'a>(pub &'a Settings);

impl SslDir<'_> {
    pub fn prepare_directories(self) -> Result<()> {
        let Settings { ssldir, certdir, publickeydir, requestdir, privatekeydir, privatedir, .. } = self.0;
        let store = FileStore::new(self.0);
        for directory in [ssldir, certdir, publickeydir, requestdir, privatekeydir, privatedir] {
            store.directory(directory)?;
        }
        for file in [&self.0.hostprivkey, &self.0.hostcert, &self.0.localcacert, &self.0.hostcrl] {
            store.correct_if_present(file)?;
        }
        Ok(())
    }

    pub fn save(self, file: &ManagedPath, label: &str, blocks: &[impl AsRef<[u8]>]) -> Result<()> {
        FileStore::new(self.0).write(file, to_pem(label, blocks).as_bytes())
    }

    pub fn authorities(self) -> Result<Option<Certificates>> {
        load(&self.0.localcacert, certificates)
    }

    pub fn required_authorities(self) -> Result<Certificates> {
        self.authorities()?
            .with_context(|| format!("The CA certificates are missing from '{}'", self.0.localcacert.display()))
    }

    pub fn parse_crls(self, text: &[u8]) -> Result<Crls> {
        Crls::new(blocks(text, CRL)?, self.0.certificate_revocation == Revocation::Leaf)
    }

    /// Also `None` if revocation is not checked.
    pub fn crls(self) -> Result<Option<Crls>> {
        match self.0.certificate_revocation {
            Revocation::Off => Ok(None),
            _ => load(&self.0.hostcrl, |text| self.parse_crls(text)),
        }
    }

    pub fn trust(self) -> Result<Trust> {
        let authorities = self.required_authorities()?;
        let crls = self.crls()?;
        let is_complete = crls.is_some() || self.0.certificate_revocation == Revocation::Off;
        ensure!(is_complete, "The CRL is missing from '{}'", self.0.hostcrl.display());
        Ok(Trust::new(authorities, crls))
    }

    pub fn web_trust(self) -> Trust {
        let system = rustls_native_certs::load_native_certs();
        for error in system.errors.iter() {
            log::debug!("In the system's trust store: {error}");
        }
        let mut bundle = system.certs;
        // The vendors' OpenSSL has a store of its own, and sites add their CA there.
        if self.0.followed.installed.as_ref().is_some_and(Installation::has_vendor_ruby) {
            let store = Path::new(VENDOR_PREFIX).join("ssl");
            let found =
                rustls_native_certs::load_certs_from_paths(Some(&store.join("cert.pem")), Some(&store.join("certs")));
            bundle.extend(found.certs);
        }
        if let Ok(Some(authorities)) = self.authorities() {
            bundle.extend(authorities);
        }
        if let Some(store) = &self.0.ssl_trust_store {
            // To trust fewer is safe, and the run itself may be about to fill the file.
            match load(store, |text| if text.trim_ascii().is_empty() { Ok(Vec::new()) } else { certificates(text) }) {
                Ok(Some(found)) => bundle.extend(found),
                Ok(None) => log::warning!("Ignoring ssl_trust_store: {} is missing", store.display()),
                Err(error) => log::warning!("Ignoring ssl_trust_store: {error:#}"),
            }
        }
        Trust::new(bundle, None)
    }

    pub fn key(self) -> Result<Option<PrivateKeyDer<'static>>> {
        load(&self.0.hostprivkey, private_key)
    }

    pub fn save_key(self, key: &PrivateKeyDer) -> Result<()> {
        let label = if matches!(key, PrivateKeyDer::Pkcs1(_)) { "RSA PRIVATE KEY" } else { "PRIVATE KEY" };
        self.save(&self.0.hostprivkey, label, &[key.secret_der()])
    }

    pub fn certificate(self) -> Result<Option<CertificateDer<'static>>> {
        load(&self.0.hostcert, |text| Ok(certificates(text)?.swap_remove(0)))
    }

    pub fn identity(self) -> Result<Option<Identity>> {
        // Both are read first, so that a damaged one is an error even if the other is missing.
        let leaf = self.certificate()?;
        let Some(key) = self.key()? else { return Ok(None) };
        let Some(leaf) = leaf else { return Ok(None) };
        ensure_key_matches(&leaf, &key)?;
        let mut chain = vec![leaf];
        let mut candidates = self.authorities()?.unwrap_or_default();
        // A proxy in front of the server may know only the root.
        while let Some(at) =
            candidates.iter().position(|candidate| is_intermediate_issuer(candidate, &chain[chain.len() - 1]))
        {
            chain.push(candidates.swap_remove(at));
        }
        Ok(Some(Identity { chain, key }))
    }
}

fn is_intermediate_issuer(candidate: &CertificateDer, issued: &CertificateDer) -> bool {
    let Ok(candidate) = tls::parse(candidate) else { return false };
    let Ok(issued) = tls::parse(issued) else { return false };
    let name = candidate.subject().as_raw();
    name == issued.issuer().as_raw() && name != candidate.issuer().as_raw()
}

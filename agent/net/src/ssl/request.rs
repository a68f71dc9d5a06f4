//! Makes this host's key and its certificate request.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ragent_base::log;
use ragent_config::{KeyType, Settings};
use ragent_release::Behaviour;
use rcgen::{Attribute, CertificateParams, CustomExtension, DistinguishedName, DnType, KeyPair, RsaKeySize, SanType};
use rustls::pki_types::PrivateKeyDer;
use serde::Deserialize;

use super::oids::{AUTO_RENEW, Oids};
use super::yaml_file::read_yaml;

const SUBJECT_ALT_NAME: &[u64] = &[2, 5, 29, 17];
const EXTENSION_REQUESTS: [&[u64]; 2] = [&[1, 2, 840, 113549, 1, 9, 14], &[1, 3, 6, 1, 4, 1, 311, 2, 1, 14]];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct CsrAttributes {
    custom_attributes: Option<ValuesByName>,
    extension_requests: Option<ValuesByName>,
}

type ValuesByName = BTreeMap<String, Option<String>>;

pub(super) fn new_key(settings: &Settings) -> Result<PrivateKeyDer<'static>> {
    let name = &settings.certname;
    if settings.key_type == KeyType::Ec {
        let algorithm = match settings.named_curve.as_str() {
            "prime256v1" => &rcgen::PKCS_ECDSA_P256_SHA256,
            "secp384r1" => &rcgen::PKCS_ECDSA_P384_SHA384,
            "secp521r1" => &rcgen::PKCS_ECDSA_P521_SHA512,
            other => bail!("ragent cannot honour named_curve = {other}: use prime256v1, secp384r1 or secp521r1"),
        };
        log::info!("Creating a new EC SSL key for {name} using curve {}", settings.named_curve);
        return Ok(PrivateKeyDer::Pkcs8(KeyPair::generate_for(algorithm)?.serialize_der().into()));
    }
    let size = match settings.keylength {
        2048 => RsaKeySize::_2048,
        3072 => RsaKeySize::_3072,
        4096 => RsaKeySize::_4096,
        other => bail!("ragent cannot honour keylength = {other}: use 2048, 3072 or 4096"),
    };
    log::info!("Creating a new RSA SSL key for {name}");
    let wrapped = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size)?.serialize_der();
    // Puppet keeps the bare PKCS#1 key, which is the third field of PKCS#8.
    let bare = yasna::parse_der(&wrapped, |reader| {
        reader.read_sequence(|fields| {
            fields.next().read_der()?;
            fields.next().read_der()?;
            fields.next().read_bytes()
        })
    });
    Ok(PrivateKeyDer::Pkcs1(bare.map_err(|error| anyhow!("Could not encode the new key: {error}"))?.into()))
}

/// The request, in DER.
pub(crate) fn new_request(settings: &Settings, key: &KeyPair) -> Result<Vec<u8>> {
    let path = &settings.csr_attributes;
    log::info!("csr_attributes file loading from {}", path.display());
    let wanted: CsrAttributes = read_yaml(path)?;
    let oids = Oids::load(&settings.trusted_oid_mapping_file)?;
    let resolve = |values| by_oid(values, &oids).with_context(|| format!("Could not use {}", path.display()));

    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, &settings.certname);
    parameters.subject_alt_names = alternative_names(settings)?;
    for (oid, value) in resolve(wanted.extension_requests)? {
        let content = yasna::construct_der(|writer| writer.write_utf8_string(&value));
        parameters.custom_extensions.push(CustomExtension::from_oid_content(&oid, content));
    }
    let mut attributes = resolve(wanted.custom_attributes)?;
    // The CA answers this with a short-lived certificate, which an older agent would let expire after a swap back.
    let can_renew = settings.followed.release.has(Behaviour::RequestsAutoRenewal);
    if can_renew && !settings.hostcert_renewal_interval.is_zero() {
        attributes.entry(oids.resolve(AUTO_RENEW)?).or_insert_with(|| "true".to_owned());
    }
    let attributes =
        attributes.into_iter().map(|(oid, value)| Attribute { oid: oid.leak(), values: printable_set(&value) });
    Ok(parameters.serialize_request_with_attributes(key, attributes.collect())?.der().to_vec())
}

fn by_oid(values: Option<ValuesByName>, oids: &Oids) -> Result<BTreeMap<Vec<u64>, String>> {
    let mut resolved = BTreeMap::new();
    for (name, value) in values.unwrap_or_default() {
        let oid = oids.resolve(&name)?;
        let is_reserved = oid == SUBJECT_ALT_NAME || EXTENSION_REQUESTS.contains(&oid.as_slice());
        ensure!(!is_reserved, "'{name}' is for the agent's own use");
        resolved.insert(oid, value.unwrap_or_default());
    }
    Ok(resolved)
}

/// Like Puppet, tags any text as a PrintableString, since that is what a site's signing policy was written for.
fn printable_set(text: &str) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_set(|set| {
            set.next().write_tagged_implicit(yasna::tags::TAG_PRINTABLESTRING, |it| it.write_bytes(text.as_bytes()))
        })
    })
}

fn alternative_names(settings: &Settings) -> Result<Vec<SanType>> {
    if settings.dns_alt_names.is_empty() {
        return Ok(Vec::new());
    }
    let names = settings.dns_alt_names.iter().chain([&settings.certname]);
    let names: BTreeSet<_> = names.map(|name| name.strip_prefix("DNS:").unwrap_or(name)).collect();
    let parse = |name: &str| match name.strip_prefix("IP:") {
        Some(address) => address.parse().ok().map(SanType::IpAddress),
        None => name.try_into().ok().map(SanType::DnsName),
    };
    names
        .into_iter()
        .map(|name| parse(name).with_context(|| format!("Invalid name in dns_alt_names: '{name}'")))
        .collect()
}

//! Object identifiers and their short names.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

/// Numbered from 1 under 1.3.6.1.4.1.34380.1.1.
const REGISTERED: &str = "uuid instance_id image_name preshared_key cost_center product project application service \
    employee created_by environment role software_version department cluster provisioner region datacenter zone \
    network securitypolicy cloudplatform apptier hostname owner";

pub(super) const AUTO_RENEW: &str = "1.3.6.1.4.1.34380.1.3.2";

const OTHERS: &[(&str, &str)] = &[
    ("pp_authorization", "1.3.6.1.4.1.34380.1.3.1"),
    ("pp_auth_auto_renew", AUTO_RENEW),
    ("pp_auth_role", "1.3.6.1.4.1.34380.1.3.13"),
    ("pp_cli_auth", "1.3.6.1.4.1.34380.1.3.39"),
    ("emailAddress", "1.2.840.113549.1.9.1"),
    ("unstructuredName", "1.2.840.113549.1.9.2"),
    ("challengePassword", "1.2.840.113549.1.9.7"),
    ("unstructuredAddress", "1.2.840.113549.1.9.8"),
    ("nsComment", "2.16.840.1.113730.1.13"),
];

#[derive(Default, Deserialize)]
struct MappingFile {
    #[serde(default)]
    oid_mapping: BTreeMap<String, Mapping>,
}

#[derive(Deserialize)]
struct Mapping {
    shortname: String,
}

/// Pairs of short name and dotted identifier.
pub(super) struct Oids(Vec<(String, String)>);

impl Oids {
    /// Puppet's names, and the site's own from `mapping_file` if it exists.
    pub fn load(mapping_file: &Path) -> Result<Self> {
        let registered = REGISTERED.split_whitespace().zip(1..);
        let mut names: Vec<_> =
            registered.map(|(name, n)| (format!("pp_{name}"), format!("1.3.6.1.4.1.34380.1.1.{n}"))).collect();
        names.extend(OTHERS.iter().map(|&(name, oid)| (name.to_owned(), oid.to_owned())));
        let site: MappingFile = super::yaml_file::read_yaml(mapping_file)?;
        names.extend(site.oid_mapping.into_iter().map(|(oid, mapping)| (mapping.shortname, oid)));
        Ok(Oids(names))
    }

    /// Takes a short name or a dotted identifier.
    pub fn resolve(&self, name: &str) -> Result<Vec<u64>> {
        let dotted = self.0.iter().find(|(short, _)| short == name).map_or(name, |(_, oid)| oid);
        let arcs: Option<Vec<u64>> = dotted.split('.').map(|arc| arc.parse().ok()).collect();
        // DER packs the first two arcs into one number, which limits them.
        arcs.filter(|arcs| matches!(arcs[..], [0..=1, 0..=39, ..] | [2, 0..=0xffff_ffff, ..]))
            .with_context(|| format!("'{name}' is neither a known short name nor an OID"))
    }

    pub fn short_name(&self, oid: &str) -> Option<&str> {
        self.0.iter().find(|(_, known)| known == oid).map(|(short, _)| short.as_str())
    }
}

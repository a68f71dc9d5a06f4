//! The parameters that the files of a tree share with its root.

use std::path::PathBuf;

use ragent_api::{Params, Reader, Result, Value, ensure};
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::Query;

use super::backup::Backup;
use super::mode::FileMode;
use crate::content::is_valid_digest;
use crate::paths::absolute;

#[derive(Clone, PartialEq)]
pub struct Options {
    /// For each of these, any value in the list is in sync, and the first is what is set.
    pub owner: Vec<String>,
    pub group: Vec<String>,
    pub mode: Vec<FileMode>,
    pub backup: Backup,
    pub checksum: Option<Algorithm>,
    pub source_permissions: SourcePermissions,
    pub follows_links: bool,
    pub force: bool,
    pub replace: bool,
    pub show_diff: bool,
    pub is_secret: bool,
    pub uses_default_context: bool,
    pub rare: Option<Box<RareOptions>>,
}

/// Kept apart so that the many files without them stay small.
#[derive(Clone, Default, PartialEq)]
pub struct RareOptions {
    pub checksum_value: Option<String>,
    pub staging_location: Option<PathBuf>,
    pub validator: Option<Validator>,
    /// The SELinux user, role, type and range.
    pub context: [Option<String>; 4],
}

#[derive(Clone, PartialEq)]
pub struct Validator {
    pub command: String,
    /// The text in the command that stands for the path.
    pub placeholder: String,
    pub is_secret: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SourcePermissions {
    Ignore,
    Use,
    UseWhenCreating,
}

impl SourcePermissions {
    const NAMED: [(&'static str, Self); 3] =
        [("ignore", Self::Ignore), ("use", Self::Use), ("use_when_creating", Self::UseWhenCreating)];
}

impl Options {
    pub fn parse(params: &Params) -> Result<Self> {
        let rare = RareOptions::parse(params)?;
        let source_permissions = params.choice("source_permissions", &SourcePermissions::NAMED)?;
        Ok(Self {
            owner: params.texts("owner")?.unwrap_or_default(),
            group: params.texts("group")?.unwrap_or_default(),
            mode: parse_modes(params)?,
            backup: Backup::parse(params)?,
            checksum: params.choice("checksum", &Algorithm::NAMED)?,
            source_permissions: source_permissions.unwrap_or(SourcePermissions::Ignore),
            follows_links: params.choice("links", &[("manage", false), ("follow", true)])?.unwrap_or(false),
            force: params.flag("force")?.unwrap_or(false),
            replace: params.flag("replace")?.unwrap_or(true),
            show_diff: params.flag("show_diff")?.unwrap_or(true),
            is_secret: params.is_sensitive("content") || params.is_sensitive("source"),
            uses_default_context: !params.flag("selinux_ignore_defaults")?.unwrap_or(false),
            rare: (rare != RareOptions::default()).then(|| Box::new(rare)),
        })
    }

    pub fn validator(&self) -> Option<&Validator> {
        self.rare.as_ref()?.validator.as_ref()
    }

    pub fn algorithm(&self, host: &Reader) -> Algorithm {
        self.checksum.unwrap_or(host.settings().digest).without_etag()
    }

    /// What to ask of a source.
    pub fn query(&self, host: &Reader) -> Query {
        Query {
            follow_links: self.follows_links,
            checksum: self.checksum.unwrap_or(self.algorithm(host)),
            source_permissions: SourcePermissions::NAMED[self.source_permissions as usize].0,
        }
    }

    /// `checksum_value`, with its algorithm.
    pub fn pinned_checksum(&self, host: &Reader) -> Result<Option<Checksum>> {
        let Some(value) = self.rare.as_ref().and_then(|rare| rare.checksum_value.as_ref()) else { return Ok(None) };
        let by_etag = if self.checksum == Some(Algorithm::Etag) { Algorithm::of_etag(value) } else { None };
        let algorithm = by_etag.unwrap_or(self.algorithm(host));
        if !algorithm.is_digest() {
            return Ok(Some(Checksum { algorithm, value: value.clone() }));
        }
        let checksum = Checksum { algorithm, value: value.to_lowercase() };
        ensure!(
            is_valid_digest(&checksum),
            "Checksum value '{value}' is not a valid checksum type {}",
            algorithm.name()
        );
        Ok(Some(checksum))
    }
}

impl RareOptions {
    fn parse(params: &Params) -> Result<Self> {
        let validator = Validator::parse(params)?;
        let staging_location = params.text("staging_location")?.as_deref().map(absolute).transpose()?;
        Ok(Self {
            checksum_value: params.text("checksum_value")?,
            staging_location: staging_location.map(PathBuf::from),
            validator,
            context: [
                params.text("seluser")?,
                params.text("selrole")?,
                params.text("seltype")?,
                params.text("selrange")?,
            ],
        })
    }
}

impl Validator {
    fn parse(params: &Params) -> Result<Option<Self>> {
        let placeholder = params.text("validate_replacement")?;
        let Some(command) = params.text("validate_cmd")? else { return Ok(None) };
        let placeholder = placeholder.unwrap_or_else(|| "%".into());
        ensure!(!placeholder.is_empty(), params.invalid("validate_replacement", "some text"));
        Ok(Some(Self { command, placeholder, is_secret: params.is_sensitive("validate_cmd") }))
    }
}

fn parse_modes(params: &Params) -> Result<Vec<FileMode>> {
    let values = params.get("mode").map(Value::items).unwrap_or_default();
    let modes: Option<_> = values.into_iter().map(|mode| FileMode::parse(mode.as_str()?)).collect();
    modes.ok_or_else(|| params.invalid("mode", "a string with an octal or symbolic mode"))
}

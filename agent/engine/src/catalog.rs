//! Decodes the document that a server sends.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ragent_api::wire::{self, WireParams, Word};
use ragent_api::{Resource, capitalize, intern};
use ragent_base::checksum::Algorithm;
use ragent_base::limits;
use ragent_base::remote::Metadata;
use serde::Deserialize;

pub struct Catalog {
    pub name: Option<String>,
    /// A number, or a string where the environment has a `config_version`.
    pub version: serde_json::Value,
    pub environment: Option<String>,
    pub code_id: Option<String>,
    pub catalog_uuid: Option<String>,
    pub classes: Vec<String>,
    pub(crate) entries: Vec<Entry>,
    /// Containment, as references to the container and to what it holds.
    pub(crate) edges: Vec<(Box<str>, Box<str>)>,
    pub(crate) metadata: HashMap<String, Metadata>,
    pub(crate) recursive_metadata: HashMap<String, HashMap<String, Vec<Metadata>>>,
}

#[derive(Deserialize)]
#[serde(try_from = "WireResource")]
pub(crate) struct Entry {
    pub resource: Resource,
    /// The server says that this is an instance of a defined type.
    pub is_defined: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "a catalog")]
struct WireCatalog {
    name: Option<String>,
    #[serde(default)]
    version: serde_json::Value,
    environment: Option<String>,
    code_id: Option<String>,
    catalog_uuid: Option<String>,
    catalog_format: Option<u32>,
    classes: Option<Vec<String>>,
    resources: Vec<Entry>,
    edges: Option<Vec<WireEdge>>,
    metadata: Option<HashMap<String, Metadata>>,
    recursive_metadata: Option<HashMap<String, HashMap<String, Vec<Metadata>>>>,
}

#[derive(Deserialize)]
struct WireEdge {
    source: Box<str>,
    target: Box<str>,
}

#[derive(Deserialize)]
#[serde(expecting = "a resource")]
struct WireResource {
    #[serde(rename = "type")]
    type_name: Word,
    title: String,
    tags: Option<Vec<Word>>,
    file: Option<Word>,
    line: Option<u32>,
    kind: Option<Word>,
    parameters: Option<WireParams>,
    sensitive_parameters: Option<Vec<Word>>,
}

impl TryFrom<WireResource> for Entry {
    type Error = anyhow::Error;

    fn try_from(wire: WireResource) -> Result<Self> {
        let kind = intern(&capitalize(wire.type_name.0));
        let title = if kind == "Class" { capitalize(&wire.title) } else { wire.title };
        let params = wire.parameters.unwrap_or_default().decode();
        let mut params =
            params.with_context(|| format!("{kind}[{title}]")).map_err(|error| anyhow::anyhow!("{error:#}"))?;
        for name in wire.sensitive_parameters.into_iter().flatten() {
            params.mark_sensitive(name.0);
        }

        let mut tags: Vec<_> = wire.tags.into_iter().flatten().map(|tag| tag.0).collect();
        let own = params.texts("tag").unwrap_or_default().unwrap_or_default();
        for tag in own.iter().map(String::as_str).chain([kind]) {
            if !tags.iter().any(|known| known.eq_ignore_ascii_case(tag)) {
                tags.push(intern(&tag.to_lowercase()));
            }
        }
        tags.shrink_to_fit();
        let resource = Resource { kind, title, tags, file: wire.file.map(|file| file.0), line: wire.line, params };
        Ok(Self { resource, is_defined: wire.kind.is_some_and(|kind| kind.0 == "defined_type") })
    }
}

/// The type and the title. A title may hold brackets itself.
pub(crate) fn split_reference(reference: &str) -> Option<(&str, &str)> {
    reference.strip_suffix(']')?.split_once('[')
}

/// The JSON parser has a limit of its own, a little above the default of `max_nesting`.
fn explain(error: serde_json::Error) -> anyhow::Error {
    if !error.to_string().starts_with("recursion limit") {
        return error.into();
    }
    let line = error.line();
    let column = error.column();
    let most = limits::NESTING.get().min(120);
    anyhow::anyhow!("the value at line {line} column {column} nests more than {most} levels (max_nesting)")
}

impl Catalog {
    /// The newest `catalog_format` that this agent knows.
    const FORMAT: u32 = 2;

    /// Reads rich JSON, or the PSON that a server falls back to for text that is not UTF-8.
    /// Anything that is not a whole catalog is an error.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            bail!("it is UTF-16 text, and a catalog must be UTF-8");
        }
        let text = wire::admit_raw_bytes(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes));
        ensure!(text.trim_start().starts_with('{'), "it is not a JSON object");
        let mut wire: WireCatalog = serde_json::from_str(&text).map_err(explain)?;
        if let Cow::Owned(_) = text {
            wire.resources.iter_mut().try_for_each(|entry| wire::restore_raw_bytes(&mut entry.resource))?;
        }
        let format = wire.catalog_format.unwrap_or(1);
        ensure!(format <= Self::FORMAT, "its catalog_format is {format}, and only {} is known", Self::FORMAT);
        Ok(Self {
            name: wire.name,
            version: wire.version,
            environment: wire.environment,
            code_id: wire.code_id,
            catalog_uuid: wire.catalog_uuid,
            classes: wire.classes.unwrap_or_default(),
            entries: wire.resources,
            edges: wire.edges.into_iter().flatten().map(|edge| (edge.source, edge.target)).collect(),
            metadata: wire.metadata.unwrap_or_default(),
            recursive_metadata: wire.recursive_metadata.unwrap_or_default(),
        })
    }

    /// A catalog that holds just these resources.
    pub fn of(resources: Vec<Resource>) -> Self {
        Self {
            name: None,
            version: serde_json::Value::Null,
            environment: None,
            code_id: None,
            catalog_uuid: None,
            classes: Vec::new(),
            entries: resources.into_iter().map(|resource| Entry { resource, is_defined: false }).collect(),
            edges: Vec::new(),
            metadata: HashMap::new(),
            recursive_metadata: HashMap::new(),
        }
    }

    /// The version as messages show it.
    pub fn version_text(&self) -> String {
        match &self.version {
            serde_json::Value::String(text) => text.clone(),
            serde_json::Value::Null => String::new(),
            other => other.to_string(),
        }
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.entries.iter().map(|entry| &entry.resource)
    }

    /// By title, the checksum of what a static catalog says of the sources of each file that has no secret.
    pub(crate) fn source_checksums(&self) -> HashMap<String, String> {
        if self.metadata.is_empty() && self.recursive_metadata.is_empty() {
            return HashMap::new();
        }
        let checksum = |title: &String| {
            let Some(trees) = self.recursive_metadata.get(title) else {
                return self.metadata.get(title).map(|file| file.checksum.to_string());
            };
            let files = trees.values().flatten().filter(|file| file.checksum.algorithm.is_digest());
            let mut lines: Vec<_> = files.map(|file| format!("{} {}\n", file.relative_path, file.checksum)).collect();
            lines.sort_unstable();
            Some(Algorithm::Sha256.of(lines.concat().as_bytes()).to_string())
        };
        let is_public = |it: &&Resource| it.params.has("source") && it.params.sensitive_names().is_empty();
        self.resources().filter(is_public).filter_map(|it| Some((it.title.clone(), checksum(&it.title)?))).collect()
    }

    /// A server that sends the agent to another environment answers with a catalog that holds nothing.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use ragent_api::Value;

    use super::*;

    fn only_resource(parameters: &[u8]) -> Resource {
        let text = [br#"{"resources": [{"type": "file", "title": "/a", "parameters": "#, parameters, b"}]}"].concat();
        Catalog::parse(&text).unwrap().entries.remove(0).resource
    }

    #[test]
    fn a_nested_secret_marks_its_whole_parameter() {
        let resource = only_resource(br#"{"list": ["a", {"__ptype": "Sensitive", "__pvalue": "b"}], "plain": 1}"#);
        assert_eq!(resource.params.get("list"), Some(&Value::from(vec!["a", "b"])));
        assert_eq!(resource.params.sensitive_names(), ["list"]);
    }

    #[test]
    fn binary_values_and_raw_bytes_both_arrive_as_bytes() {
        let expected = Value::Bytes(b"h\xe9".as_slice().into());
        for parameters in
            [&br#"{"content": {"__ptype": "Binary", "__pvalue": "aOk="}}"#[..], b"{\"content\": \"h\xe9\"}"]
        {
            assert_eq!(only_resource(parameters).params.get("content"), Some(&expected));
        }
    }

    #[test]
    fn what_is_no_catalog_is_refused() {
        let deep = format!(r#"{{"resources": [{{"type": "a", "title": "b", "parameters": {{"c": {}"#, "[".repeat(9999));
        for text in ["", "[]", "<html>", r#"{"message": "down"}"#, r#"{"resources": [{"type": "Fi"#, &deep] {
            assert!(Catalog::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}

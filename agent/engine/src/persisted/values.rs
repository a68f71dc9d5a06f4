//! `transactionstore.yaml`: the value that each property was last left with.
//!
//! A change is corrective if the host has strayed from that value, and intended if only the catalog has.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::Result;
use ragent_api::{Change, Value};
use ragent_base::atomic;
use serde_json::{Map, Value as Json};

use ragent_base::yaml::{Doc, Yaml};

pub struct SystemValues {
    path: Option<PathBuf>,
    /// Read only when a resource changes or is skipped, which in most runs is never.
    old: OnceCell<Map<String, Json>>,
    new: Yaml,
    is_empty: bool,
}

/// Whether Ruby holds the value as a symbol.
pub fn is_keyword(property: &str, value: &str) -> bool {
    let is_word = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_lowercase());
    value == "absent" || is_word && matches!(property, "ensure" | "enable")
}

impl SystemValues {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, old: OnceCell::new(), new: Yaml::default(), is_empty: true }
    }

    pub fn is_kept(&self) -> bool {
        self.path.is_some()
    }

    fn old(&self, reference: &str) -> Option<&Map<String, Json>> {
        let path = self.path.as_ref()?;
        let old = self.old.get_or_init(|| super::read_with(path, super::parse_yaml));
        old.get("resources")?.get(reference)?.get("parameters")?.as_object()
    }

    pub fn is_corrective(&self, reference: &str, change: &Change) -> bool {
        if change.sensitive {
            return false;
        }
        let Some(left) = self.old(reference).and_then(|old| old.get(change.property)?.get("system_value")) else {
            return false;
        };
        let left: Vec<_> =
            left.as_array().map_or(std::slice::from_ref(left), Vec::as_slice).iter().map(stored_text).collect();
        let equals_left = |value: &Value| {
            let texts = value.items().into_iter().map(|item| item.to_text().unwrap_or_default());
            texts
                .map(|text| comparable(change.property, &text))
                .eq(left.iter().map(|text| comparable(change.property, text)))
        };
        // If the catalog wants what it wanted before, then it is the host that has changed.
        !left.is_empty() && (equals_left(&change.desired) || !equals_left(&change.previous))
    }

    /// Carries the old values of a resource that was skipped.
    pub fn keep(&mut self, reference: &str) {
        if let Some(old) = self.old(reference).cloned() {
            self.write(
                reference,
                old.iter()
                    .filter_map(|(name, held)| Some((name.as_str(), restored(held.get("system_value")?))))
                    .collect(),
            );
        }
    }

    /// `made` says whether the resource is now as desired. If not, what was known before still stands.
    pub fn record(&mut self, reference: &str, mut desired: Vec<(&'static str, Value)>, changes: &[Change], made: bool) {
        if !made && self.old(reference).is_some() {
            return self.keep(reference);
        }
        for change in changes {
            desired.retain(|(name, _)| *name != change.property || made && !change.sensitive);
            if !change.sensitive && desired.iter().all(|(name, _)| *name != change.property) {
                desired.push((change.property, if made { &change.desired } else { &change.previous }.clone()));
            }
        }
        let stored = |name, value| match Doc::from(value) {
            Doc::Text(std::borrow::Cow::Borrowed(text)) if is_keyword(name, text) => Doc::Symbol(text),
            Doc::Bool(flag) => Doc::Symbol(if flag { "true" } else { "false" }),
            other => other,
        };
        let values = desired
            .iter()
            .map(|(name, value)| (*name, Doc::list(value.items().into_iter().map(|item| stored(name, item)))));
        if made || !changes.is_empty() {
            self.write(reference, values.collect());
        }
    }

    fn write(&mut self, reference: &str, values: Vec<(&str, Doc)>) {
        if !values.is_empty() {
            let parameters = values.into_iter().map(|(name, value)| (name, Doc::Map(vec![("system_value", value)])));
            self.new.entry(2, reference, &Doc::Map(vec![("parameters", Doc::Map(parameters.collect()))]));
            self.is_empty = false;
        }
    }

    pub fn save(mut self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        super::create_parent(path)?;
        atomic::write_with(path, 0o660, |out| {
            writeln!(out, "---\nresources:{}", if self.is_empty { " {}" } else { "" })?;
            self.new.drain_into(out)
        })
    }
}

fn symbol_name(text: &str) -> Option<&str> {
    text.strip_prefix(':')
        .filter(|name| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'))
}

fn stored_text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| symbol_name(text).unwrap_or(text).to_owned())
}

fn restored(value: &Json) -> Doc<'_> {
    match value {
        Json::Array(items) => Doc::list(items.iter().map(restored)),
        value => value.as_str().and_then(symbol_name).map_or_else(|| value.into(), Doc::Symbol),
    }
}

/// Puppet keeps `644` and reports `0644`.
fn comparable(property: &str, text: &str) -> String {
    if property == "mode" { text.trim_start_matches('0') } else { text }.to_owned()
}

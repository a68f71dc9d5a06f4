//! A resource's parameters, and readers for the shapes in which they arrive.

use std::fmt::{self, Debug, Formatter};

use anyhow::{Error, Result, anyhow};

use crate::Value;

/// Shorter texts turn up in messages by chance, and cutting them out would only garble those.
const SHORTEST_SECRET: usize = 4;

/// Every reader's error names the parameter, and quotes the value unless it is sensitive.
#[derive(Clone, Default)]
pub struct Params {
    values: Vec<(&'static str, Value)>,
    sensitive: Vec<&'static str>,
    /// Rich values as they arrived, for providers that need the wrappers that decoding takes off.
    /// One that is not among `values` is postponed.
    pub(crate) undecoded: Vec<(&'static str, Value)>,
}

impl Params {
    /// Setting undef removes the parameter.
    pub fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        self.values.retain(|(known, _)| *known != name);
        self.undecoded.retain(|(known, _)| *known != name);
        match value.into() {
            Value::Undef => {}
            value => {
                // Room to spare in each of a catalog's lists would be a tenth of a run's memory.
                self.values.reserve_exact(1);
                self.values.push((name, value));
            }
        }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    /// Hides a parameter whose Deferred functions have not been called yet.
    pub fn postpone(&mut self, name: &'static str) {
        self.values.retain(|(known, _)| *known != name);
    }

    pub fn postponed_names(&self) -> impl Iterator<Item = &'static str> {
        self.undecoded.iter().map(|(name, _)| *name).filter(|name| !self.has(name))
    }

    /// Keeps the parameters with these names, as they arrived.
    pub fn retain(&mut self, names: &[&str]) {
        self.values.retain(|(name, _)| names.contains(name));
        self.undecoded.retain(|(name, _)| names.contains(name));
        self.sensitive.retain(|name| names.contains(name));
    }

    pub fn mark_sensitive(&mut self, name: &'static str) {
        if !self.is_sensitive(name) {
            self.sensitive.push(name);
        }
    }

    pub fn is_sensitive(&self, name: &str) -> bool {
        self.sensitive.contains(&name)
    }

    pub fn sensitive_names(&self) -> &[&'static str] {
        &self.sensitive
    }

    /// Each sensitive text, and each of its lines, since tools quote their input by the line. Longest first.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for value in self.sensitive.iter().filter_map(|name| self.get(name)) {
            value.walk(&mut |value| {
                let text = value.to_text().unwrap_or_default();
                let parts = text.lines().chain([text.as_str()]).map(str::trim);
                // A path is shown without the slash at its end.
                let parts = parts.flat_map(|part| [part, part.trim_end_matches('/')]);
                secrets.extend(parts.filter(|part| part.len() >= SHORTEST_SECRET).map(str::to_owned));
            });
        }
        secrets.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        secrets.dedup();
        secrets
    }

    /// The parameters that hold a Deferred value, each with the first function that it calls.
    pub fn deferred(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.iter().filter_map(|(name, value)| {
            let mut first = None;
            value.walk(&mut |value| {
                if let Value::Deferred(call) = value {
                    first.get_or_insert(call.0.as_str());
                }
            });
            Some((name, first?))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.values.iter().map(|(name, value)| (*name, value))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// A scalar as text. A list of one scalar counts as that scalar.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.read(name, "a single value", |value| match value {
            Value::List(items) if items.len() == 1 => items[0].to_text(),
            value => value.to_text(),
        })
    }

    /// A scalar or a (nested) list of scalars.
    pub fn texts(&self, name: &str) -> Result<Option<Vec<String>>> {
        self.read(name, "a value or a list of values", |value| value.items().into_iter().map(Value::to_text).collect())
    }

    /// `true`, `false`, or those words or `yes` and `no` in any case.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.read(name, "true or false", |value| match value.to_text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" => Some(true),
            "false" | "no" => Some(false),
            _ => None,
        })
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.read(name, "an integer", |value| value.to_text()?.trim().parse().ok())
    }

    /// A finite number that is not negative, such as seconds.
    pub fn amount(&self, name: &str) -> Result<Option<f64>> {
        self.read(name, "a number that is not negative", |value| {
            value.items().first()?.to_text()?.trim().parse().ok().filter(|n: &f64| (0.0..1e15).contains(n))
        })
    }

    /// The value that `choices` pairs with the parameter's text.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        match choices.iter().find(|(word, _)| *word == text) {
            Some((_, chosen)) => Ok(Some(*chosen)),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                Err(self.invalid(name, &format!("one of {}", words.join(", "))))
            }
        }
    }

    /// The error for a parameter whose value is not what is `expected`.
    pub fn invalid(&self, name: &str, expected: &str) -> Error {
        match self.get(name) {
            Some(value) if !self.is_sensitive(name) => anyhow!("Parameter {name} must be {expected}, not {value}"),
            _ => anyhow!("Parameter {name} must be {expected}"),
        }
    }

    fn read<T>(&self, name: &str, expected: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Result<Option<T>> {
        self.get(name).map(|value| convert(value).ok_or_else(|| self.invalid(name, expected))).transpose()
    }
}

impl Debug for Params {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let redacted = Value::from("[redacted]");
        let shown = self.iter().map(|(name, value)| (name, if self.is_sensitive(name) { &redacted } else { value }));
        out.debug_map().entries(shown).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_shapes_that_catalogs_hold() {
        let params =
            Params::default().with("replace", "no").with("uid", "7").with("returns", vec![Value::Int(0), "1".into()]);
        assert_eq!(params.flag("replace").unwrap(), Some(false));
        assert_eq!(params.integer("uid").unwrap(), Some(7));
        assert_eq!(params.texts("returns").unwrap().unwrap(), ["0", "1"]);
        assert_eq!(params.text("missing").unwrap(), None);
    }

    #[test]
    fn errors_quote_a_value_unless_it_is_sensitive() {
        let mut params = Params::default().with("uid", "hunter2");
        assert!(params.integer("uid").unwrap_err().to_string().contains("'hunter2'"));
        params.mark_sensitive("uid");
        assert!(!format!("{} {params:?}", params.integer("uid").unwrap_err()).contains("hunter2"));
    }
}

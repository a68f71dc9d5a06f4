//! What a resource asks of its record, and how that compares with what the record has.

use anyhow::{Result, ensure};
use ragent_api::{Change, Params, Resource, Role, Schema, Value};

use crate::text::{ONE_LINE, is_one_line, readable};

pub struct Property {
    pub name: &'static str,
    /// As in Puppet, any of these is in sync, and the first is the one that is written.
    accepted: Vec<Value>,
}

impl Property {
    pub fn new(name: &'static str, value: impl Into<Value>) -> Self {
        Self { name, accepted: vec![value.into()] }
    }

    /// A property with one value. `convert` gets the text and the value, and refuses what is not `expected`.
    pub fn converted(
        params: &Params,
        name: &'static str,
        expected: &str,
        convert: impl Fn(&str, &Value) -> Option<Value>,
    ) -> Result<Option<Self>> {
        let given = params.get(name).map(Value::items).unwrap_or_default();
        let accepted: Option<Vec<_>> = given.into_iter().map(|value| convert(&value.to_text()?, value)).collect();
        let accepted = accepted.ok_or_else(|| params.invalid(name, expected))?;
        Ok((!accepted.is_empty()).then_some(Self { name, accepted }))
    }

    pub fn checked(
        params: &Params,
        name: &'static str,
        expected: &str,
        is_valid: impl Fn(&str) -> bool,
    ) -> Result<Option<Self>> {
        Self::converted(params, name, expected, |text, value| is_valid(text).then(|| value.clone()))
    }

    /// Text on one line, without the whitespace around it.
    pub fn trimmed_line(params: &Params, name: &'static str) -> Result<Option<Self>> {
        Self::converted(params, name, ONE_LINE, |text, _| {
            let text = text.trim_ascii();
            is_one_line(text).then(|| text.into())
        })
    }

    pub fn value(&self) -> &Value {
        &self.accepted[0]
    }

    pub fn text(&self) -> String {
        self.value().to_text().unwrap_or_default()
    }

    pub fn accepts(&self, mut matches: impl FnMut(&str) -> bool) -> bool {
        self.accepted.iter().filter_map(Value::to_text).any(|text| matches(&text))
    }

    /// Whether a record with these values has the property.
    pub fn holds(&self, values: &Params) -> bool {
        let current = values.get(self.name).cloned().unwrap_or_else(Value::absent);
        *self.value() == current || self.accepts(|text| current.as_str() == Some(text))
    }

    pub fn change(&self, values: &Params) -> Change {
        Change::new(self.name, values.get(self.name).map(reported), self.value().clone())
    }

    pub fn change_if_differs(&self, values: &Params) -> Option<Change> {
        (!self.holds(values)).then(|| self.change(values))
    }
}

/// How a record that is missing is described, and how its removal is asked for.
pub fn absent() -> Params {
    Params::default().with("ensure", "absent")
}

/// How a record with these values is described.
pub fn describe(ensure: &str, values: &Params) -> Params {
    let mut params = Params::default().with("ensure", ensure);
    for (name, value) in values.iter().filter(|(_, value)| !value.items().is_empty()) {
        params.set(name, reported(value));
    }
    params
}

/// A value from a file, with bytes that are not UTF-8 made fit for a report.
fn reported(value: &Value) -> Value {
    match value {
        Value::Text(text) => readable(text).into(),
        Value::List(items) => Value::List(items.iter().map(reported).collect()),
        other => other.clone(),
    }
}

/// A parameter that is a list, each item of which must be `expected`.
pub fn list(params: &Params, name: &str, expected: &str, is_valid: fn(&str) -> bool) -> Result<Option<Vec<String>>> {
    match params.texts(name)? {
        Some(items) if !items.iter().all(|item| is_valid(item)) => Err(params.invalid(name, expected)),
        items => Ok(items),
    }
}

/// A parameter that must not hold a line break.
pub fn one_line(params: &Params, name: &str) -> Result<Option<String>> {
    match params.text(name)? {
        Some(text) if !is_one_line(&text) => Err(params.invalid(name, ONE_LINE)),
        text => Ok(text),
    }
}

/// A record's value as text; empty if it has none.
pub fn text_of(values: &Params, name: &str) -> String {
    values.get(name).and_then(Value::to_text).unwrap_or_default()
}

pub fn texts_of(values: &Params, name: &str) -> Vec<String> {
    values.texts(name).ok().flatten().unwrap_or_default()
}

/// A record's value that a line can't do without.
pub fn required(values: &Params, name: &str) -> Result<String> {
    let text = text_of(values, name);
    ensure!(!text.is_empty(), "Field '{name}' is required");
    Ok(text)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ensure {
    Present,
    Absent,
}

impl Ensure {
    pub fn given(params: &Params) -> Result<Option<Self>> {
        params.choice("ensure", &[("present", Self::Present), ("absent", Self::Absent)])
    }

    /// As in Puppet, the default is `present` only for a resource that sets some property.
    pub fn of(resource: &Resource, schema: &Schema) -> Result<Option<Self>> {
        let default = sets_a_property(resource, schema).then_some(Self::Present);
        Ok(Self::given(&resource.params)?.or(default))
    }

    pub fn desired(self) -> (&'static str, Value) {
        ("ensure", if self == Self::Present { "present" } else { "absent" }.into())
    }
}

pub fn sets_a_property(resource: &Resource, schema: &Schema) -> bool {
    schema.named(Role::Property).any(|name| resource.params.has(name))
}

/// See [`ragent_api::Inventory::desired`].
pub fn desired(ensure: Option<Ensure>, properties: &[Property]) -> Vec<(&'static str, Value)> {
    let values = properties.iter().map(|property| (property.name, property.value().clone()));
    ensure.map(Ensure::desired).into_iter().chain(values).collect()
}

//! What a provider intends to do, as data. The engine words it, redacts it and reports it.

use crate::Value;

pub enum Plan<Step> {
    InSync,
    /// One step that brings about all the changes, which are in the order of Puppet's events.
    Change(Vec<Change>, Step),
}

impl<Step> Plan<Step> {
    /// In sync if there are no changes.
    pub fn of(changes: Vec<Change>, step: Step) -> Self {
        if changes.is_empty() { Self::InSync } else { Self::Change(changes, step) }
    }

    pub fn map<Other>(self, convert: impl FnOnce(Step) -> Other) -> Plan<Other> {
        match self {
            Self::InSync => Plan::InSync,
            Self::Change(changes, step) => Plan::Change(changes, convert(step)),
        }
    }
}

/// One property that is out of sync; it becomes one event.
#[derive(Clone, Debug)]
pub struct Change {
    pub property: &'static str,
    pub previous: Value,
    pub desired: Value,
    /// How the two values read in messages, where that differs from the values in the report.
    pub shown: Option<(String, String)>,
    /// Replaces the usual `created`, `removed`, `defined 'x' as ...` or `x changed ... to ...`.
    pub message: Option<String>,
    /// Replaces the usual `TYPE_created`, `TYPE_removed`, `TYPE_changed` or `PROPERTY_changed`.
    pub event: Option<&'static str>,
    /// Shown under `show_diff`, and never for a sensitive change.
    pub diff: Option<String>,
    /// Redact even though the catalog does not mark the property.
    pub sensitive: bool,
    /// The change makes a refresh in the same run pointless, as starting a service does.
    pub cancels_refresh: bool,
    /// The resource is to refresh itself after this change.
    pub refreshes_self: bool,
}

impl Change {
    /// See [`Change::left`].
    pub const LEFT: &str = "(left)";

    /// For a resource that takes a step back: a part that it has to leave as it is, and why.
    pub fn left(reason: impl Into<String>) -> Self {
        Self::new(Self::LEFT, Value::Undef, Value::Undef).message(reason)
    }

    pub fn new(property: &'static str, previous: impl Into<Value>, desired: impl Into<Value>) -> Self {
        Self {
            property,
            previous: previous.into(),
            desired: desired.into(),
            shown: None,
            message: None,
            event: None,
            diff: None,
            sensitive: false,
            cancels_refresh: false,
            refreshes_self: false,
        }
    }

    pub fn created() -> Self {
        Self::new("ensure", "absent", "present")
    }

    pub fn removed() -> Self {
        Self::new("ensure", "present", "absent")
    }

    pub fn shown(self, previous: impl Into<String>, desired: impl Into<String>) -> Self {
        Self { shown: Some((previous.into(), desired.into())), ..self }
    }

    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    pub fn event(self, event: &'static str) -> Self {
        Self { event: Some(event), ..self }
    }

    pub fn sensitive(self, sensitive: bool) -> Self {
        Self { sensitive, ..self }
    }

    pub fn cancels_refresh(self) -> Self {
        Self { cancels_refresh: true, ..self }
    }

    pub fn refreshes_self(self) -> Self {
        Self { refreshes_self: true, ..self }
    }
}

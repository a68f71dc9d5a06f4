//! What became of one resource.

use std::rc::Rc;

use jiff::Timestamp;
use ragent_api::Value;

use super::FailureSet;
use ragent_base::yaml::Doc;

pub struct Status {
    /// `File[/etc/motd]`
    pub reference: Rc<str>,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    pub provider_used: Option<&'static str>,
    /// The containers around it, outermost first.
    pub containment: Rc<[String]>,
    pub tags: Rc<[&'static str]>,
    pub time: Timestamp,
    /// In seconds.
    pub evaluation_time: Option<f64>,
    pub skipped: bool,
    /// The failed resources for which it was skipped.
    pub held_back_by: Option<FailureSet>,
    pub restarted: bool,
    /// But for noop, it would have been refreshed.
    pub would_restart: bool,
    pub failed_to_restart: bool,
    pub events: Vec<Event>,
}

pub struct Event {
    pub name: &'static str,
    pub status: EventStatus,
    pub message: String,
    pub property: Option<&'static str>,
    pub previous_value: Value,
    pub desired_value: Value,
    /// Only audits have one.
    pub historical_value: Option<Box<Value>>,
    pub time: Timestamp,
    pub redacted: bool,
    pub corrective_change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventStatus {
    Success,
    Failure,
    Noop,
    Audit,
}

impl EventStatus {
    pub fn name(self) -> &'static str {
        ["success", "failure", "noop", "audit"][self as usize]
    }
}

impl Status {
    pub(crate) fn new(reference: &str) -> Self {
        Self {
            reference: reference.into(),
            file: None,
            line: None,
            provider_used: None,
            containment: Rc::default(),
            tags: Rc::default(),
            time: Timestamp::now(),
            evaluation_time: None,
            skipped: false,
            held_back_by: None,
            restarted: false,
            would_restart: false,
            failed_to_restart: false,
            events: Vec::new(),
        }
    }

    pub fn resource_type(&self) -> &str {
        self.reference.split('[').next().unwrap_or_default()
    }

    pub fn title(&self) -> &str {
        crate::catalog::split_reference(&self.reference).map_or("", |(_, title)| title)
    }

    pub fn count(&self, wanted: EventStatus) -> usize {
        self.events.iter().filter(|event| event.status == wanted).count()
    }

    pub fn failed(&self) -> bool {
        self.count(EventStatus::Failure) > 0
    }

    pub fn changed(&self) -> bool {
        self.count(EventStatus::Success) > 0
    }

    pub fn out_of_sync_count(&self) -> usize {
        self.events.len() - self.count(EventStatus::Audit)
    }

    pub fn corrective_change(&self) -> bool {
        self.events.iter().any(|event| event.corrective_change)
    }

    pub(super) fn document(&self) -> Doc<'_> {
        let containment = self.containment.iter().map(String::as_str).chain([&*self.reference]);
        Doc::Map(vec![
            ("title", self.title().into()),
            ("file", self.file.into()),
            ("line", self.line.map(i64::from).into()),
            ("resource", (*self.reference).into()),
            ("resource_type", self.resource_type().into()),
            ("provider_used", self.provider_used.into()),
            ("containment_path", Doc::list(containment)),
            ("evaluation_time", self.evaluation_time.into()),
            ("tags", Doc::list(self.tags.iter().copied())),
            ("time", Doc::Time(self.time)),
            ("failed", self.failed().into()),
            ("failed_to_restart", self.failed_to_restart.into()),
            ("changed", self.changed().into()),
            ("out_of_sync", (self.out_of_sync_count() > 0).into()),
            ("skipped", self.skipped.into()),
            ("change_count", self.count(EventStatus::Success).into()),
            ("out_of_sync_count", self.out_of_sync_count().into()),
            ("events", Doc::list(self.events.iter().map(Event::document))),
            ("corrective_change", self.corrective_change().into()),
        ])
    }
}

impl Event {
    pub(crate) fn new(name: &'static str, status: EventStatus, message: String) -> Self {
        Self {
            name,
            status,
            message,
            property: None,
            previous_value: Value::Undef,
            desired_value: Value::Undef,
            historical_value: None,
            time: Timestamp::now(),
            redacted: false,
            corrective_change: false,
        }
    }

    /// `content: content changed ...`
    pub fn describe(&self) -> String {
        let message = self.message.replace(" (noop)", "");
        self.property.map_or_else(|| message.clone(), |property| format!("{property}: {message}"))
    }

    fn document(&self) -> Doc<'_> {
        // Puppet leaves `redacted` empty for a property that is not sensitive.
        let redacted = (self.redacted || self.property.is_none()).then_some(self.redacted);
        Doc::Map(vec![
            ("audited", (self.status == EventStatus::Audit).into()),
            ("property", self.property.into()),
            ("previous_value", (&self.previous_value).into()),
            ("desired_value", (&self.desired_value).into()),
            ("historical_value", self.historical_value.as_deref().into()),
            ("message", self.message.as_str().into()),
            ("name", self.name.into()),
            ("status", self.status.name().into()),
            ("time", Doc::Time(self.time)),
            ("redacted", redacted.into()),
            ("corrective_change", self.corrective_change.into()),
        ])
    }
}

//! Words what happens to one resource, as log lines and as report events. All redaction happens here.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Error, Result};
use ragent_api::{Change, Value};
use ragent_base::log::{Kind, Level, REDACTED, Subject};

use super::events::RefreshEvents;
use crate::model::Model;
use crate::report::{Event, EventStatus, FailureSet, Progress, Status};

pub struct Recorder {
    pub subject: Rc<Subject>,
    pub status: Status,
    /// The changes that were made, or that would have been but for noop.
    pub changes: Vec<Change>,
    /// It was skipped, and holds back what depends on it as a failure does.
    pub is_on_hold: bool,
}

pub enum Outcome {
    Made,
    /// With `as_change`, it is worded as the change itself.
    Noop {
        as_change: bool,
    },
    Failed(String),
}

impl Recorder {
    /// For the resource at `position`, or for its `child` of that type and title.
    pub fn new(model: &Model, position: usize, child: Option<(&str, &str)>) -> Self {
        let resource = &model.index[position];
        let (kind, title) = child.unwrap_or((resource.kind, &resource.title));
        let subject = model.subject_for(position, kind, title);
        Progress::enter(position, &subject.reference);
        let status = Status {
            file: subject.file,
            line: subject.line,
            containment: Rc::clone(&model.members[position].containment),
            tags: shared(&resource.tags),
            ..Status::new(&subject.reference)
        };
        Self { subject, status, changes: Vec::new(), is_on_hold: false }
    }

    pub fn log(&self, level: Level, message: &str) {
        self.subject.log(level, None, message);
    }

    pub fn hold_back(&mut self, failures: FailureSet) {
        self.subject.log_as(Kind::HeldBack, Level::Warning, None, "Skipping because of failed dependencies");
        self.status.held_back_by = Some(failures);
    }

    pub fn blocks_dependents(&self) -> bool {
        self.status.failed() || self.is_on_hold
    }

    pub fn removes(&self) -> bool {
        self.changes.iter().any(|change| change.property == "ensure" && change.desired.is_absent())
    }

    pub fn spend(&mut self, time: Duration) {
        *self.status.evaluation_time.get_or_insert(0.0) += time.as_secs_f64();
    }

    pub fn fail(&mut self, message: &str) {
        self.log(Level::Err, message);
        self.fail_quietly(message);
    }

    pub fn fail_to_evaluate(&mut self, error: &Error) {
        self.log(Level::Err, &format!("Could not evaluate: {error:#}"));
        self.fail_quietly(&format!("{error:#}"));
    }

    pub fn fail_quietly(&mut self, message: &str) {
        self.push(Event::new("resource_error", EventStatus::Failure, self.subject.redact(message)));
    }

    fn push(&mut self, event: Event) {
        self.status.events.reserve_exact(1);
        self.status.events.push(event);
    }

    /// The events that this resource's subscribers get.
    pub(super) fn refresh_events(&self) -> RefreshEvents {
        let real = self.status.count(EventStatus::Success) + self.status.count(EventStatus::Audit);
        let mut events = RefreshEvents::of(real, false);
        events.add(RefreshEvents::of(self.status.count(EventStatus::Noop), true));
        events
    }

    pub fn show_diffs(&self, changes: &[Change]) {
        for change in changes {
            let Some(diff) = &change.diff else { continue };
            let level = self.subject.change_level();
            if change.sensitive {
                self.subject.log(level, Some(change.property), "[diff redacted]");
            } else {
                self.subject.log_as(Kind::Diff, level, Some(change.property), &format!("\n{diff}"));
            }
        }
    }

    pub fn note(&mut self, mut change: Change, outcome: &Outcome, corrective: bool) {
        let (previous, desired) = if change.sensitive {
            (REDACTED.into(), REDACTED.into())
        } else {
            change.shown.take().unwrap_or_else(|| (change.previous.to_string(), change.desired.to_string()))
        };
        let own_message = change.message.take();
        let as_made = || own_message.unwrap_or_else(|| usual_message(&change, &previous, &desired));
        let (status, mut message) = match outcome {
            Outcome::Failed(why) => {
                (EventStatus::Failure, format!("change from {previous} to {desired} failed: {why}"))
            }
            Outcome::Noop { as_change: true } if !change.sensitive => {
                (EventStatus::Noop, format!("{} (noop)", as_made()))
            }
            Outcome::Noop { .. } => {
                (EventStatus::Noop, format!("current_value {previous}, should be {desired} (noop)"))
            }
            Outcome::Made if change.sensitive => (EventStatus::Success, format!("changed {previous} to {desired}")),
            Outcome::Made => (EventStatus::Success, as_made()),
        };
        if corrective {
            message.push_str(" (corrective)");
        }
        let level = if status == EventStatus::Failure { Level::Err } else { self.subject.change_level() };
        self.subject.log(level, Some(change.property), &message);

        let reported = |value: &Value| if change.sensitive { REDACTED.into() } else { self.redact_value(value) };
        self.push(Event {
            property: Some(change.property),
            previous_value: reported(&change.previous),
            desired_value: reported(&change.desired),
            redacted: change.sensitive,
            corrective_change: corrective,
            ..Event::new(self.event_name(&change), status, self.subject.redact(&message))
        });
        if status != EventStatus::Failure {
            self.changes.push(Change { diff: None, shown: None, ..change });
        }
    }

    pub fn note_audit(&mut self, property: &'static str, before: Value, now: Value) {
        let message = format!("audit change: previously recorded value {before} has been changed to {now}");
        self.subject.log(self.subject.change_level(), Some(property), &message);
        let event = Event::new(ragent_api::intern(&format!("{property}_changed")), EventStatus::Audit, message);
        self.push(Event {
            property: Some(property),
            previous_value: now,
            historical_value: Some(before.into()),
            ..event
        });
    }

    pub(super) fn note_noop_refresh(&mut self, events: RefreshEvents) {
        self.log(Level::Notice, &format!("Would have triggered {}", events.describe()));
        self.status.would_restart = true;
    }

    pub(super) fn note_refresh(&mut self, events: RefreshEvents, result: Result<()>) {
        match result {
            Ok(()) => {
                let message = format!("Triggered {}", events.describe());
                self.log(Level::Notice, &message);
                self.status.restarted = true;
                self.push(Event::new("refresh", EventStatus::Success, message));
            }
            Err(error) => {
                self.status.failed_to_restart = true;
                self.fail(&format!("Failed to call refresh: {error:#}"));
            }
        }
    }

    fn redact_value(&self, value: &Value) -> Value {
        match value {
            Value::Text(text) if !self.subject.secrets.is_empty() => self.subject.redact(text).into(),
            Value::List(items) => Value::List(items.iter().map(|item| self.redact_value(item)).collect()),
            other => other.clone(),
        }
    }

    fn event_name(&self, change: &Change) -> &'static str {
        change.event.unwrap_or_else(|| {
            let kind = self.status.resource_type().to_lowercase();
            ragent_api::intern(&match (change.property, change.desired.as_str()) {
                ("ensure", Some("present")) => format!("{kind}_created"),
                ("ensure", Some("absent")) => format!("{kind}_removed"),
                ("ensure", _) => format!("{kind}_changed"),
                (property, _) => format!("{property}_changed"),
            })
        })
    }
}

/// Neighbours mostly have the same tags, and a status lasts until the report is written.
fn shared(tags: &[&'static str]) -> Rc<[&'static str]> {
    thread_local!(static LAST: RefCell<Rc<[&'static str]>> = RefCell::default());
    LAST.with_borrow_mut(|last| {
        if **last != *tags {
            *last = tags.into();
        }
        Rc::clone(last)
    })
}

fn usual_message(change: &Change, previous: &str, desired: &str) -> String {
    match (change.property, change.previous.is_absent(), change.desired.items().as_slice()) {
        ("ensure", true, _) => "created".into(),
        ("ensure", _, [only]) if only.is_absent() => "removed".into(),
        (property, true, _) => format!("defined '{property}' as {desired}"),
        (property, _, [only]) if only.is_absent() => format!("undefined '{property}' from {previous}"),
        (property, ..) => format!("{property} changed {previous} to {desired}"),
    }
}

//! The `tracing` layer that makes entries of events.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tracing::field::{Field, Visit};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Span, span};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::capture::{DESTINATIONS, deliver, enabled};
use super::redaction::{redact, without_hidden_addresses};
use super::{Entry, Kind, Level, SubjectDetails};

/// The target of events whose level is a field, because tracing has five and Puppet eight.
const WITH_OWN_LEVEL: &str = "ragent::log";
const RUN_SPAN: &str = "run";

/// The id in the open run span. A process has one run, and all its threads work for that.
static RUN_ID: Mutex<Option<String>> = Mutex::new(None);

fn open_run() -> MutexGuard<'static, Option<String>> {
    RUN_ID.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, `write` gets each entry whose level is enabled.
pub fn start(write: fn(&Entry)) {
    DESTINATIONS.set(write).expect("logging starts once");
    tracing::subscriber::set_global_default(Registry::default().with(Entries)).expect("logging starts once");
}

pub fn run_span(id: &str) -> Span {
    tracing::info_span!(RUN_SPAN, id)
}

pub fn run_id() -> Option<String> {
    open_run().clone()
}

/// The details are attached to the span, and not given as fields, since they hold secrets.
pub(super) fn resource_span(details: &Arc<SubjectDetails>) -> Span {
    let span = tracing::info_span!("resource", reference = details.reference);
    span.with_subscriber(|(id, dispatch)| {
        if let Some(span) = dispatch.downcast_ref::<Registry>().and_then(|registry| registry.span(id)) {
            span.extensions_mut().insert(Arc::clone(details));
        }
    });
    span
}

/// Logs a message whose level or kind the macros can't express. `source` stands in for the agent.
pub fn event(level: Level, kind: Kind, source: Option<&str>, message: &str) {
    emit(level, kind, source, None, message);
}

/// With a `property`, even an empty one, the message is about the resource whose span is current.
pub(super) fn emit(level: Level, kind: Kind, source: Option<&str>, property: Option<&str>, message: &str) {
    tracing::info!(target: WITH_OWN_LEVEL, level = level as u64, kind = kind as u64, source, property, message);
}

fn puppet_level(metadata: &Metadata) -> Level {
    match *metadata.level() {
        tracing::Level::TRACE => Level::Debug,
        tracing::Level::DEBUG => Level::Info,
        tracing::Level::INFO => Level::Notice,
        tracing::Level::WARN => Level::Warning,
        tracing::Level::ERROR => Level::Err,
    }
}

struct Entries;

impl Layer<Registry> for Entries {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if !metadata.target().starts_with("ragent") {
            Interest::never()
        } else if puppet_level(metadata) >= Level::Notice {
            Interest::always()
        } else {
            Interest::sometimes()
        }
    }

    fn enabled(&self, metadata: &Metadata, _: Context<Registry>) -> bool {
        let level = puppet_level(metadata);
        metadata.target().starts_with("ragent") && (level >= Level::Notice || enabled(level))
    }

    fn on_new_span(&self, span: &span::Attributes, _: &span::Id, _: Context<Registry>) {
        if span.metadata().name() == RUN_SPAN {
            let mut fields = Fields::new(span.metadata());
            span.record(&mut fields);
            *open_run() = fields.run_id;
        }
    }

    fn on_close(&self, id: span::Id, context: Context<Registry>) {
        if context.metadata(&id).is_some_and(|metadata| metadata.name() == RUN_SPAN) {
            *open_run() = None;
        }
    }

    fn on_event(&self, event: &Event, context: Context<Registry>) {
        let mut fields = Fields::new(event.metadata());
        event.record(&mut fields);
        let Fields { mut entry, property, .. } = fields;
        let subject =
            context.event_span(event).and_then(|span| span.extensions().get::<Arc<SubjectDetails>>().cloned());
        if let Some(subject) = subject {
            if !subject.secrets.is_empty() {
                entry.message = redact(&entry.message, &subject.secrets);
            }
            if let Some(property) = property.filter(|_| !subject.path.is_empty()) {
                attribute_to(&mut entry, &subject, &property);
            }
        }
        entry.message = without_hidden_addresses(entry.message);
        deliver(entry);
    }
}

fn attribute_to(entry: &mut Entry, subject: &SubjectDetails, property: &str) {
    entry.source = if property.is_empty() { subject.path.clone() } else { [&subject.path, "/", property].concat() };
    entry.resource = Some(subject.reference.clone());
    entry.tags = subject.tags.clone();
    entry.file = subject.file;
    entry.line = subject.line;
}

struct Fields {
    entry: Entry,
    property: Option<String>,
    run_id: Option<String>,
}

impl Fields {
    fn new(metadata: &Metadata) -> Self {
        Self { entry: Entry::new(puppet_level(metadata), Kind::Run, ""), property: None, run_id: None }
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.entry.message = value.to_owned(),
            "source" => self.entry.source = value.to_owned(),
            "property" => self.property = Some(value.to_owned()),
            "id" => self.run_id = Some(value.to_owned()),
            _ => {}
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            "level" => self.entry.level = Level::NAMED[value as usize].1,
            "kind" => self.entry.kind = Kind::ALL[value as usize],
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

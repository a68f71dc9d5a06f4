//! The resource that messages are about, and its span.

use std::cell::OnceCell;
use std::sync::Arc;

use tracing::Span;

use super::layer::{emit, resource_span};
use super::{Kind, Level, SubjectDetails, redact};

#[derive(Debug, Default)]
pub struct Subject {
    details: Arc<SubjectDetails>,
    span: OnceCell<Span>,
}

impl Subject {
    pub fn new(details: SubjectDetails) -> Self {
        Self { details: Arc::new(details), span: OnceCell::new() }
    }

    /// Whatever is logged inside it is cleared of the resource's secrets.
    pub fn span(&self) -> &Span {
        self.span.get_or_init(|| resource_span(&self.details))
    }

    /// The level of the messages about its changes.
    pub fn change_level(&self) -> Level {
        self.level.unwrap_or(Level::Notice)
    }

    pub fn redact(&self, text: &str) -> String {
        redact(text, &self.secrets)
    }

    /// Logs a message about the resource, or about one of its properties.
    pub fn log(&self, level: Level, property: Option<&'static str>, message: &str) {
        let kind = if self.path.is_empty() { Kind::Run } else { Kind::Detail };
        self.log_as(kind, level, property, message);
    }

    pub fn log_as(&self, kind: Kind, level: Level, property: Option<&'static str>, message: &str) {
        if super::enabled(level) || super::capture::is_recorded(level, kind) {
            self.span().in_scope(|| emit(level, kind, None, Some(property.unwrap_or_default()), message));
        }
    }
}

impl std::ops::Deref for Subject {
    type Target = SubjectDetails;

    fn deref(&self) -> &SubjectDetails {
        &self.details
    }
}

//! Messages at Puppet's levels, as `tracing` events inside a span for the run and one for the resource.
//!
//! One layer turns each event into an [`Entry`]. It cuts out the secrets of the resource in whose span the event
//! happened, keeps the entry for the report, and hands it to the log destinations.

mod capture;
mod entry;
mod layer;
mod packed;
mod redaction;
mod subject;

pub use capture::{buffered, deliver, enabled, finish_capture, set_level, start_capture, take_unlogged};
pub use entry::{AGENT_SOURCE, Entry, Kind, Level, SubjectDetails};
pub use layer::{event, run_id, run_span, start};
pub use packed::Logs;
pub use redaction::{REDACTED, hiding_addresses, redact};
pub use subject::Subject;
#[doc(hidden)]
pub use tracing;

// Puppet has `notice` between `warning` and `info`, so the lower three are each one of tracing's levels down.
pub use crate::{
    log_debug as debug, log_error as error, log_info as info, log_notice as notice, log_warning as warning,
};

#[doc(hidden)]
#[macro_export]
macro_rules! log_debug {
    ($($message:tt)+) => { $crate::log::tracing::trace!($($message)+) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! log_info {
    ($($message:tt)+) => { $crate::log::tracing::debug!($($message)+) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! log_notice {
    ($($message:tt)+) => { $crate::log::tracing::info!($($message)+) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! log_warning {
    ($($message:tt)+) => { $crate::log::tracing::warn!($($message)+) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! log_error {
    ($($message:tt)+) => { $crate::log::tracing::error!($($message)+) };
}

//! The record from which a run can be taken back.
//!
//! A run that changes something gets a directory in the [`Store`]. Its [`Journal`] describes each change there before
//! the change is made, and keeps what the change would destroy. A [`Record`] is that directory, read back.

mod format;
mod journal;
mod keep;
mod record;
mod snapshot;
mod sources;
mod store;

pub use format::{
    AttributeChange, Cause, Edge, Entry, Header, Inverse, Kept, KeptFile, Loss, PathChange, Phase, Probation, Step,
    StoredPath, StoredResource,
};
pub use journal::{Journal, Place};
pub use record::{Record, RecordedStep};
pub use snapshot::Snapshot;
pub use sources::{Lookup, SourceAnswer};
pub use store::{Listed, Stage, Store};

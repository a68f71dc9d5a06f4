//! What a run tells the daemon to watch, and what a repair must know of the last full run.
//!
//! A run takes a [`Watch`] of all that a resource stands on before it plans the resource. At its end it plans again
//! those whose watches have changed since, by its own hand or another's. So a watch that still matches means that the
//! resource is as the run found or left it, whenever the daemon comes to look.

mod baseline;
mod fingerprint;
mod selection;

pub use baseline::Baseline;
pub use fingerprint::{Scanner, Watch};
pub use selection::Repair;
pub(crate) use selection::Selection;
use serde::{Deserialize, Serialize};

/// What a run saw of one declared resource, with all that it generated.
#[derive(Serialize, Deserialize)]
pub struct Observation {
    /// Its position in the catalog.
    pub position: usize,
    pub resource: String,
    pub verdict: Verdict,
    /// One of its paths is made of a sensitive value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hides_paths: bool,
    pub watches: Vec<Watch>,
}

/// Of several, the last in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    InSync,
    /// It is out of sync, and noop left it so.
    Noop,
    Changed,
    Skipped,
    HeldBack,
    Failed,
}

//! The types that steer the engine itself.

pub(crate) mod purge;
mod schedule;

pub use purge::Purge;
pub use schedule::{Schedule, Schedules, default_schedules};

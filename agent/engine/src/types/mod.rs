//! The types that steer the engine itself.

mod purge;
mod schedule;

pub use purge::Purge;
pub use schedule::{Schedule, Schedules, default_schedules};

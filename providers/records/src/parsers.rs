//! Ways in to this crate's private parsers, for `tests/fuzz`.

pub use crate::cron::jobs::{job_line, read as jobs};
pub use crate::lines::Document;

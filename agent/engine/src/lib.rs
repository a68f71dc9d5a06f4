//! Catalogs, their graph, the transaction and its report.
//!
//! [`Catalog::parse`] decodes, [`Transaction::prepare`] validates, and [`Transaction::apply`] generates
//! resources, builds the graph, walks it and fills a [`Report`].

mod catalog;
mod graph;
mod guard;
mod memory;
mod model;
#[doc(hidden)]
pub mod parsers;
mod registry;
mod report;
mod transaction;
mod types;
mod walk;

pub use catalog::Catalog;
pub use graph::Focus;
pub use graph::outline::{self, Outline};
pub use ragent_api::METAPARAMETERS;
pub use registry::Registry;
pub use report::{Counts, Event, EventStatus, Progress, Report, Status};
pub use transaction::{Options, Transaction};

//! Catalogs, their graph, the transaction and its report.
//!
//! [`Catalog::parse`] decodes and [`Transaction::prepare`] validates. [`Transaction::apply`] builds the graph, walks
//! it, and persists what the next run needs. What is particular to a resource type is in its provider and schema.

mod catalog;
mod forecast;
mod graph;
mod guard;
mod model;
mod options;
pub mod outline;
#[doc(hidden)]
pub mod parsers;
mod persisted;
mod registry;
mod report;
mod transaction;
mod walk;
pub mod watch;

pub use catalog::Catalog;
pub use forecast::{Forecast, ForecastStep};
pub use graph::Focus;
pub use options::{Forecasting, Held, Options};
pub use outline::Outline;
pub use persisted::remember_secret_files;
pub use ragent_api::METAPARAMETERS;
pub use registry::Registry;
pub use report::{Counts, Event, EventStatus, Progress, Report, Status};
pub use transaction::{CyclesFound, Transaction};

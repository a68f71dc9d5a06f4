//! The settings that a transaction honours.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use ragent_api::{Mode, Resource};

use crate::forecast::Forecast;
use crate::graph::Focus;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Mode,
    /// Whether a noop event is worded as the change itself, rather than by its two values.
    pub words_noop_as_change: bool,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    /// `ignoreschedules`
    pub ignore_schedules: bool,
    /// They are added to the catalog, unless it declares them.
    pub implicit_resources: Vec<Resource>,
    /// Keeps neighbouring changes, such as package installs, from being made together.
    pub never_batch: bool,
    pub evaltrace: bool,
    /// Whether the report is to say what the daemon should watch.
    pub observes: bool,
    /// `graphdir`, if `graph` is on.
    pub graph_directory: Option<PathBuf>,
    pub graph_focus: Focus,
    /// Where each catalog that is new gets its outline. The directory must exist.
    pub outline_directory: Option<PathBuf>,
    /// `statefile`
    pub state_file: Option<PathBuf>,
    /// `statettl`; `None` keeps entries for ever.
    pub state_ttl: Option<Duration>,
    /// `transactionstorefile`. Puppet keeps it in agent runs only.
    pub transaction_store: Option<PathBuf>,
    /// Where refreshes are noted until they have been made.
    pub pending_refreshes: Option<PathBuf>,
    /// Where the files and properties that hold secrets are noted.
    pub secret_places: Option<PathBuf>,
    pub holds: Vec<Held>,
    pub forecasting: Forecasting,
    /// For an undo: the catalog's first resource is refreshed, and nothing is brought into sync.
    pub only_refreshes: bool,
}

/// Resources that must not change, because an undo has taken their changes back.
#[derive(Clone, Debug)]
pub struct Held {
    pub resources: BTreeSet<String>,
    pub reason: String,
    /// If not, they are skipped. Either way, what depends on them is held back.
    pub fails: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Forecasting {
    #[default]
    Off,
    /// Under noop, for [`crate::Report::forecast`].
    Make,
    /// A change that it could foresee, and does not have, fails.
    Follow(Rc<Forecast>),
}

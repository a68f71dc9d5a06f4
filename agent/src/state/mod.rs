//! What the agent keeps between runs, and what can be told from it.
//!
//! This is the only file here that sees the settings. Each part gets the paths and limits that it needs.

pub mod cache;
pub mod deploys;
pub mod disable;
pub mod drift;
pub mod health;
pub mod history;
pub mod hold;
mod lasting_errors;
pub mod live;
pub mod plans;
pub mod prometheus;
pub mod public_health;
pub mod spool;
mod versioned;
pub mod watch;

use std::path::PathBuf;

use ragent_config::{CatalogCache, ManagedPath, Settings, WatchMode};
use ragent_store::FileStore;

use self::cache::Cache;
use self::deploys::Deploys;
use self::disable::DisableLock;
use self::history::{HistoryStore, RunScope};
use self::hold::Holds;
use self::lasting_errors::LastingErrors;
use self::live::LiveStatus;
use self::plans::Plans;
use self::spool::Spool;
pub use self::versioned::{FORMAT, decode};
use self::watch::WatchStore;

pub struct State {
    pub store: FileStore,
    pub scope: RunScope,
    pub cache: Cache,
    pub deploys: Deploys,
    pub disable_lock: DisableLock,
    pub history: HistoryStore,
    pub holds: Holds,
    pub lasting_errors: LastingErrors,
    pub live: LiveStatus,
    pub plans: Plans,
    pub spool: Spool,
    pub undo: ragent_undo::Store,
    pub watch: WatchStore,
    /// Whether the settings ask for watching.
    wants_watching: bool,
    pub last_run_summary: ManagedPath,
    /// `None` if reports are turned off.
    pub last_run_report: Option<ManagedPath>,
    prometheus_file: Option<ManagedPath>,
    host_certificate: PathBuf,
    ca_bundle: PathBuf,
}

impl State {
    /// Nothing is read or written yet.
    pub fn new(settings: &Settings) -> Self {
        let store = FileStore::new(settings);
        let own_directory = settings.statedir.join("ragent");
        State {
            scope: RunScope {
                noop: settings.noop,
                runinterval: settings.runinterval.as_secs(),
                tags: settings.tags.clone(),
                skip_tags: settings.skip_tags.clone(),
            },
            cache: Cache {
                store: store.clone(),
                directory: settings.client_datadir.clone(),
                is_off: settings.catalog_cache_terminus == CatalogCache::Off,
                certname: settings.certname.clone(),
            },
            deploys: Deploys {
                store: store.clone(),
                file: ManagedPath::with_mode(settings.statedir.join("ragent_deploys.json"), 0o600),
            },
            watch: WatchStore {
                store: store.clone(),
                directory: ManagedPath::with_mode(own_directory.join("watch"), 0o700),
            },
            wants_watching: settings.watch != WatchMode::Off,
            disable_lock: DisableLock {
                store: store.clone(),
                file: settings.agent_disabled_lockfile.clone(),
                directories: [settings.vardir.clone(), settings.statedir.clone()],
            },
            history: HistoryStore {
                store: store.clone(),
                runs: ManagedPath::with_mode(own_directory.join("runs"), 0o750),
                outlines: ManagedPath::with_mode(own_directory.join("catalogs"), 0o750),
                max_runs: settings.history_runs.max(1) as usize,
                max_size: settings.history_size.0,
            },
            holds: Holds {
                store: store.clone(),
                file: ManagedPath::with_mode(own_directory.join("holds.json"), 0o600),
                marker: ManagedPath::with_mode(hold::public_marker(&settings.lastrunfile), 0o644),
            },
            plans: Plans {
                store: store.clone(),
                tickets: ManagedPath::with_mode(own_directory.join("plans"), 0o700),
                certname: settings.certname.clone(),
            },
            undo: ragent_undo::Store {
                directory: settings.vardir.join("ragent/undo"),
                max_size: settings.undo_max_size.0,
                max_age: settings.undo_max_age,
            },
            lasting_errors: LastingErrors {
                store: store.clone(),
                file: ManagedPath::with_mode(settings.statedir.join("ragent_lasting_errors.json"), 0o640),
            },
            live: LiveStatus {
                store: store.clone(),
                directory: ManagedPath::with_mode(own_directory, 0o750),
                run_lock: settings.agent_catalog_run_lockfile.path.clone(),
                pid_file: settings.pidfile.path.clone(),
            },
            spool: Spool {
                store: store.clone(),
                directory: ManagedPath::with_mode(settings.vardir.join("ragent/reports"), 0o700),
                max_size: settings.report_spool_size.0,
            },
            store,
            last_run_summary: settings.lastrunfile.clone(),
            last_run_report: settings.report.then(|| settings.lastrunreport.clone()),
            prometheus_file: settings.prometheus_file.clone(),
            host_certificate: settings.hostcert.path.clone(),
            ca_bundle: settings.localcacert.path.clone(),
        }
    }
}

//! Puppet's settings, from puppet.conf and the command line.
//!
//! [`Config::load`] lays the command line's [`Overrides`] over puppet.conf and the defaults.
//! Every setting is one row of the table in `table.rs`, which also gives [`Settings`] its typed fields.

mod config;
mod edit;
mod file;
mod followed;
mod kinds;
pub mod known;
mod layout;
mod overrides;
mod reference;
mod sources;
mod suggest;
mod table;
mod unhonoured;

pub use config::Config;
pub use edit::{Document, plain_value};
pub use file::{Section, environment_setting};
pub use followed::Followed;
pub use kinds::{
    Address, CatalogCache, Color, Digest, Header, KeyType, Limit, LogLevel, ManagedPath, Priority, Revocation,
    RubyFacts, Secret, Size, WatchMode, is_environment_name, parse_duration,
};
pub use overrides::Overrides;
pub use reference::reference;
pub use sources::Origin;
pub use suggest::suggestion;
pub use table::{DEFINITIONS, Definition, Settings};
pub use unhonoured::{Treatment, Unhonoured, accepted_values, unhonoured};

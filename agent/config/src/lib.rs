//! Puppet's settings, from puppet.conf and the command line.
//!
//! [`CommandLine::parse`] splits the arguments, and [`Config::load`] lays them over puppet.conf and the defaults.
//! Every setting is one row of the table in `table.rs`, which also gives [`Settings`] its typed fields.

mod abbreviation;
mod command_line;
mod edit;
mod file;
mod followed;
mod kinds;
mod layout;
mod others;
mod reference;
mod resolve;
mod schedule;
mod suggest;
mod table;
mod unhonoured;

pub use command_line::{CommandLine, CommandOption, Takes, Unserved};
pub use edit::{Document, plain_value};
pub use file::Section;
pub use followed::Followed;
pub use kinds::{
    Address, CatalogCache, Color, Digest, Header, KeyType, Limit, LogLevel, Place, Priority, Revocation, RubyFacts,
    Secret, Size, is_environment_name, parse_duration,
};
pub use reference::reference;
pub use resolve::{Config, Origin};
pub use schedule::{Schedule, splay};
pub use suggest::{closest, suggestion};
pub use table::Settings;
pub use unhonoured::{Neglect, Unhonoured, accepted_values, unhonoured};

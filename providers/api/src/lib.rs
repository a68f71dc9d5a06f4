//! What a provider implements ([`Provider`]), and its only way to the host ([`Reader`], [`Writer`]).
//!
//! `atomic` and `process` act on the host directly. They are for the agent's own files and
//! commands; a lint keeps providers from calling them.

pub mod atomic;
mod batch;
pub mod bucket;
mod change;
pub mod checksum;
mod delegate;
mod erased;
mod family;
pub mod groups;
mod host;
mod index;
pub mod leftovers;
pub mod limits;
pub mod log;
mod params;
pub mod pattern;
pub mod process;
mod provider;
pub mod remote;
mod resource;
mod schema;
pub mod selinux;
pub mod stop;
mod value;
pub mod wire;

pub use anyhow::{Context, Error, Result, anyhow, bail, ensure};
pub use batch::Batch;
pub use change::{Change, Plan};
pub use delegate::{Delegate, Route};
pub use erased::{AnyProvider, AnySpec, AnyState, AnyStep};
pub use family::Family;
pub use host::{
    Attributes, Conflict, Disturbance, Epoch, FileKind, Group, Host, HostSettings, Place, Reader, Stamp, Stat, Unsaved,
    User, Writer, names_accounts,
};
pub use index::CatalogIndex;
pub use params::Params;
pub use process::{Command, Output};
pub use provider::{Child, Provider, Relation, Relationship, Sharing};
pub use resource::{Resource, intern};
pub use schema::{Attribute, METAPARAMETERS, Role, Schema, is_metaparameter};
pub use value::Value;

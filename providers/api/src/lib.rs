//! What a provider implements ([`Provider`]), and its only way to the host ([`Reader`], [`Writer`]).

mod change;
mod delegate;
mod host;
mod index;
mod mode;
mod params;
mod provider;
mod resource;
mod schema;
mod value;
pub mod wire;

pub use anyhow::{Context, Error, Result, anyhow, bail, ensure};
pub use change::{Change, Plan};
pub use delegate::{Delegate, Route};
pub use host::{
    Attributes, Conflict, Disturbance, Epoch, FileKind, Group, Host, HostSettings, Reader, SafePath, Stamp, Stat,
    StepNotes, Unsaved, User, Writer, names_accounts,
};
pub use index::CatalogIndex;
pub use mode::Mode;
pub use params::Params;
pub use provider::*;
pub use ragent_base::process::{Command, Output};
pub use ragent_undo::Phase;
pub use resource::{Resource, capitalize, intern};
pub use schema::{Attribute, METAPARAMETERS, Role, Schema, is_metaparameter};
pub use value::Value;

/// Compiles the provider that the manual shows.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/architecture.md")]
struct Architecture;

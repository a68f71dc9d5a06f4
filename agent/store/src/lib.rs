//! The agent's own files and locks, kept as Puppet keeps them so that either agent can follow the other.

mod files;
mod lock;
#[doc(hidden)]
pub mod parsers;

pub use files::{Store, read, remove};
pub use lock::{PidLock, take_puppet_like_name};

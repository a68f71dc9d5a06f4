//! The agent's own files and locks, kept as Puppet keeps them so that either agent can follow the other.

mod files;
mod lock;
#[doc(hidden)]
pub mod parsers;

pub use files::{FileStore, read, remove};
pub use lock::{PidLock, lock_directory, take_puppet_like_name};

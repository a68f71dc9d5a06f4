//! Which Puppet or OpenVox agent the host has, and what differs between their releases and packages.
//!
//! ragent acts as the installed agent would. No other crate compares versions: each asks a [`Release`].

mod differences;
mod facter;
mod installation;
mod layout;
mod version;

pub use differences::{Behaviour, DEFAULTS, Product, Release, Since};
pub use facter::FactChange;
pub use installation::{Installation, VENDOR_PREFIX, is_vendor_ruby};
pub use layout::{DIRECTORIES, Layout};
pub use version::Version;

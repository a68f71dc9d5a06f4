//! Providers for packages, services and accounts.

mod account;
mod lookahead;
mod package;
#[doc(hidden)]
pub mod parsers;
mod service;
mod tools;

pub use package::lock::package_manager_at_work;
use ragent_api::AnyProvider;
pub use service::drift::{UnitDrift, UnitState, is_shutting_down, unit_states};

pub fn providers() -> Vec<AnyProvider> {
    vec![
        AnyProvider::new(package::Packages::default()),
        AnyProvider::new(service::Services::default()),
        AnyProvider::new(account::Users::default()),
        AnyProvider::new(account::Groups),
    ]
}

/// For the types that only the record of a run holds.
pub fn undo_providers() -> Vec<AnyProvider> {
    vec![AnyProvider::new(package::undo::PackageVersions::default())]
}

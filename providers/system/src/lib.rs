//! Providers for packages, services and accounts.

mod account;
mod package;
#[doc(hidden)]
pub mod parsers;
mod service;
mod tools;

use ragent_api::AnyProvider;

pub fn providers() -> Vec<AnyProvider> {
    vec![
        AnyProvider::new(package::Packages::default()),
        AnyProvider::new(service::Services),
        AnyProvider::new(account::Users),
        AnyProvider::new(account::Groups),
    ]
}

//! Providers for packages, services and accounts.

use ragent_api::AnyProvider;

pub fn providers() -> Vec<AnyProvider> {
    Vec::new()
}

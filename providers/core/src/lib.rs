//! Providers for whole files and commands.

use ragent_api::AnyProvider;

pub fn providers() -> Vec<AnyProvider> {
    Vec::new()
}

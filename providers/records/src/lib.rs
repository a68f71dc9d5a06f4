//! Providers that edit records inside shared files.

use ragent_api::AnyProvider;

pub fn providers() -> Vec<AnyProvider> {
    Vec::new()
}

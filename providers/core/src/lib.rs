//! Providers for whole files and commands.

mod anchor;
mod concat;
mod exec;
mod file;
mod filebucket;
mod managed;
mod notify;
#[doc(hidden)]
pub mod parsers;
mod paths;
mod tidy;

use ragent_api::AnyProvider;

pub fn providers() -> Vec<AnyProvider> {
    vec![
        AnyProvider::new(anchor::Anchors),
        AnyProvider::new(concat::ConcatFiles),
        AnyProvider::new(concat::Fragments),
        AnyProvider::new(exec::Execs),
        AnyProvider::new(file::Files::default()),
        AnyProvider::new(filebucket::Filebuckets),
        AnyProvider::new(notify::Notifies),
        AnyProvider::new(tidy::Tidies),
    ]
}

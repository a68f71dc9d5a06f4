//! Providers for whole files and commands.

mod anchor;
mod concat;
mod content;
mod exec;
mod file;
mod filebucket;
mod login_defs;
mod mounts;
mod notify;
#[doc(hidden)]
pub mod parsers;
mod paths;
mod resources;
mod schedule;
mod source;
mod tidy;
mod tree;

use std::rc::Rc;

use ragent_api::{AnyProvider, Delegate, Params, Resource};
use ragent_base::plugins::InstalledModules;

pub fn providers(modules: &Rc<InstalledModules>) -> Vec<AnyProvider> {
    vec![
        AnyProvider::new(anchor::Anchors),
        AnyProvider::new(concat::ConcatFiles(Rc::clone(modules))),
        AnyProvider::new(concat::Fragments(Rc::clone(modules))),
        AnyProvider::new(exec::Execs),
        AnyProvider::new(file::Files::new(Rc::clone(modules))),
        AnyProvider::new(filebucket::Filebuckets),
        AnyProvider::new(notify::Notifies),
        AnyProvider::new(schedule::Schedules),
        AnyProvider::new(tidy::Tidies),
    ]
}

/// The provider of `resources`, which purges the types of `others` and those of the delegate.
pub fn purging_provider(others: &[AnyProvider], delegate: Option<Rc<dyn Delegate>>) -> AnyProvider {
    AnyProvider::new(resources::Purge::new(others.to_vec(), delegate))
}

/// What every catalog has without declaring it.
pub fn implicit_resources(has_default_schedules: bool) -> Vec<Resource> {
    let mut resources = if has_default_schedules { schedule::default_schedules() } else { Vec::new() };
    resources.push(Resource::new("Filebucket", "puppet", Params::default()));
    resources
}

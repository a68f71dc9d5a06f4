//! Catalogs, and what plugins answer.

use std::hint::black_box;

use ragent_api::{Host, HostSettings, Params, Resource};
use ragent_bridge::parsers::recorded_provider;
use ragent_engine::{Catalog, Options, Registry, Report, Transaction};

use crate::{BUILT_IN, Input};

/// It never applies.
pub fn validate(input: &Input) {
    let Ok(catalog) = Catalog::parse(input.body) else { return };
    BUILT_IN.with(|registry| {
        // Validation would stop at the first resource that it refuses.
        for resource in catalog.resources().filter(|resource| resource.params.deferred().next().is_none()) {
            black_box(registry.get(resource.kind).map(|it| (it.identity(resource), it.parse(resource))));
        }
        let _ = black_box(Transaction::prepare(catalog, registry));
    });
}

/// Whatever a plugin says, the run ends with a report. No built-in type is there to act on what it generates.
pub fn plugin_answers(input: &Input) {
    let Ok(provider) = recorded_provider("Own", input.body) else { return };
    let registry = Registry::new([provider]);
    let resources = vec![
        Resource::new("Own", "a", Params::default()),
        Resource::new("Own", "b", Params::default().with("subscribe", "Own[a]")),
    ];
    let Ok(transaction) = Transaction::prepare(Catalog::of(resources), &registry) else { return };
    let mut report = Report::default();
    let _ = transaction.apply(Host::new(HostSettings::default(), None), &Options::default(), &mut report);
    serde_json::from_slice::<serde::de::IgnoredAny>(&report.to_json()).expect("the report is not JSON");
}

//! Catalogs, the small languages in their parameters, and what plugins answer.

use std::hint::black_box;

use ragent_api::pattern::{GlobRules, glob_matches, ruby_regex};
use ragent_api::{Host, HostSettings, Params, Resource};
use ragent_bridge::parsers::recorded_provider;
use ragent_core::parsers::Mode;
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

pub fn patterns(input: &Input) {
    let text = input.text();
    let (pattern, subject) = text.split_once('\n').unwrap_or((&text, ""));
    match input.label {
        "glob" => {
            black_box(
                [true, false]
                    .map(|on| glob_matches(pattern, subject, GlobRules { by_component: on, match_hidden: on })),
            );
        }
        "regex" => drop(black_box(ruby_regex(pattern))),
        "mode" => {
            let Some(mode) = Mode::parse(pattern) else { return };
            for (current, is_folder) in [(0, false), (0o644, false), (0o6750, true)] {
                assert!(mode.applied_to(current, is_folder) <= 0o7777);
            }
        }
        _ => {}
    }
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

//! Fuzz targets for settings, catalogs, state, shared files and package data.
#![no_main]

#[path = "../../../../providers/records/src/cron/jobs.rs"]
mod jobs;
#[path = "../../../../providers/records/src/lines.rs"]
mod lines;
mod packages;
#[path = "../../../../providers/records/src/property.rs"]
mod property;
mod records;
#[path = "../scratch.rs"]
mod scratch;

use ragent_api::pattern::{GlobRules, glob_matches, ruby_regex};
use ragent_api::remote::Metadata;
use ragent_api::{Host, HostSettings, Params, Resource};
use ragent_config::{CommandLine, Config, Section};
use ragent_engine::{Catalog, Options, Registry, Report, Transaction};

thread_local! {
    static REGISTRY: Registry =
        Registry::new([ragent_core::providers(), ragent_records::providers(), ragent_system::providers()].into_iter().flatten());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((label, body)) = scratch::labelled(input) else { return };
    REGISTRY.with(|registry| match scratch::TARGET.as_str() {
        "settings" => settings(label, body),
        "catalog" => catalog(label, body, registry),
        "state" => state(label, body, registry),
        "records" => records::edit(label, body, registry),
        "packages" => packages::read(label, body),
        other => panic!("there is no target {other}"),
    })
});

fn settings(flags: &str, file: &[u8]) {
    let own = format!("--config={}", scratch::file("puppet.conf", file).display());
    let arguments: Vec<_> =
        flags.split_whitespace().filter(|it| !it.contains("conf")).map(String::from).chain([own]).collect();
    let Ok(line) = CommandLine::parse(&arguments, &[]) else { return };
    if let Ok(config) = Config::load(&line, Section::Agent, || "node.test".into()) {
        config.strangers().for_each(drop);
    }
}

/// Validates, and never applies.
fn catalog(label: &str, body: &[u8], registry: &Registry) {
    let text = String::from_utf8_lossy(body);
    let (pattern, subject) = text.split_once('\n').unwrap_or_default();
    match label {
        "glob" => drop(
            [true, false].map(|on| glob_matches(pattern, subject, GlobRules { by_component: on, match_hidden: on })),
        ),
        "regex" => drop(ruby_regex(pattern)),
        "listing" => {
            for entry in serde_json::from_slice::<Vec<Metadata>>(body).unwrap_or_default() {
                let path = std::path::Path::new(&entry.relative_path);
                assert!(path.is_relative() && path.iter().all(|name| name != ".."));
            }
        }
        _ => {
            let Ok(catalog) = Catalog::parse(body) else { return };
            // The engine would catch a provider's panic.
            for resource in catalog.resources().filter(|resource| resource.params.deferred().next().is_none()) {
                drop(
                    registry.get(resource.kind).map(|provider| (provider.identity(resource), provider.parse(resource))),
                );
            }
            drop(Transaction::prepare(catalog, registry));
        }
    }
}

/// Whatever a state file holds, a run completes, and leaves a file that the next run can read.
fn state(label: &str, body: &[u8], registry: &Registry) {
    let (path, mut options) = (scratch::file("state", body), Options::default());
    *match label {
        "state" => &mut options.state_file,
        "values" => &mut options.transaction_store,
        "owed" => &mut options.owed_refreshes,
        _ => return,
    } = Some(path.clone());
    options.skip_tags = vec!["skipped".into()];
    for _ in 0..2 {
        let _ = std::fs::remove_file(path.with_extension("bad"));
        let skipped = Resource { tags: vec!["skipped"], ..Resource::new("Notify", "b", Params::default()) };
        let resources = vec![Resource::new("Notify", "a", Params::default().with("schedule", "daily")), skipped];
        let (transaction, mut report) =
            (Transaction::prepare(Catalog::of(resources), registry).unwrap(), Report::default());
        transaction.apply(Host::new(HostSettings::default(), None), &options, &mut report).unwrap();
        assert!(report.transaction_completed);
    }
    assert!(!path.with_extension("bad").exists(), "what was saved could not be read");
}

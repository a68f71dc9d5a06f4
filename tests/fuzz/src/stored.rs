//! What earlier runs and operators have left on disk.

use std::hint::black_box;
use std::path::Path;

use ragent_api::{Host, HostSettings, Params, Resource};
use ragent_core::parsers::Format;
use ragent_engine::{Catalog, Options, Outline, Report, Transaction};

use crate::{BUILT_IN, Input, write};

/// Whatever the state files hold, a run completes, and leaves files that the next run can read.
pub fn state(input: &Input) {
    let files = ["state", "values", "owed"].map(|name| input.saved_as(name));
    let set_aside = files.clone().map(|file| file.with_extension("bad"));
    let [state_file, transaction_store, pending_refreshes] = files.map(Some);
    let skip_tags = vec!["skipped".into()];
    let options = Options { state_file, transaction_store, pending_refreshes, skip_tags, ..Options::default() };
    for _ in 0..2 {
        for file in set_aside.iter() {
            let _ = std::fs::remove_file(file);
        }
        let skipped = Resource { tags: vec!["skipped"], ..Resource::new("Notify", "b", Params::default()) };
        let resources = vec![Resource::new("Notify", "a", Params::default().with("schedule", "daily")), skipped];
        let mut report = Report::default();
        BUILT_IN.with(|registry| {
            let transaction = Transaction::prepare(Catalog::of(resources), registry).unwrap();
            transaction.apply(Host::new(HostSettings::default(), None), &options, &mut report).unwrap();
        });
        assert!(report.transaction_completed);
    }
    assert_eq!(set_aside.iter().find(|file| file.exists()), None, "what was saved could not be read");
}

/// JSON and YAML, which crates parse, and which are then checked, merged or shown.
pub fn documents(input: &Input) {
    ragent::parsers::run_record(input.body);
    ragent::parsers::cached_catalog(input.body);
    ragent::parsers::spooled_report(input.body);
    ragent::parsers::watch_files(input.body);
    ragent::parsers::systemd_messages(input.body);
    if let Ok(outline) = Outline::read(input.body) {
        query(&outline);
    }

    // Each is written apart, as one that is damaged is moved aside.
    for name in
        ["state/ragent/agent.json", "state/ragent/daemon.json", "state/ragent/drift.json", "state/agent_disabled.lock"]
    {
        input.saved_as(name);
    }
    let config = input.scratch.config();
    for lock in [&config.agent_catalog_run_lockfile, &config.pidfile].into_iter().filter(|lock| !lock.exists()) {
        ragent_store::take_puppet_like_name().unwrap();
        write(lock.to_path_buf(), nix::unistd::gettid().to_string().as_bytes());
    }
    ragent::parsers::notes(config);

    let is_mapping = input.body.starts_with(b"oid_mapping");
    input.saved_as("custom_trusted_oid_mapping.yaml");
    write(config.csr_attributes.to_path_buf(), if is_mapping { b"extension_requests: {own: a}" } else { input.body });
    ragent_net::parsers::certificate_request(config);

    let fragments = [("own", br#"{"a": [1], "c": {"d": 2}}"#.to_vec()), ("given", input.body.to_vec())];
    for format in [Format::Yaml, Format::Json { pretty: false, as_list: false }] {
        let Ok(merged) = format.merge(&fragments, true, Vec::new()) else { continue };
        assert_eq!(format.merge(&fragments, true, merged.clone()).unwrap(), merged);
    }
}

fn query(outline: &Outline) {
    black_box((outline.responsible_for("File['/a/b']"), outline.reaching(Path::new("/a/b/c"))));
    for position in (0..outline.items.len()).take(4) {
        black_box((outline.outward(position), outline.ways_to(position, &[0, 1])));
    }
}

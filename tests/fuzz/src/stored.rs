//! What earlier runs have left on disk.

use std::hint::black_box;
use std::path::Path;

use ragent_api::{Host, HostSettings, Params, Resource};
use ragent_engine::{Catalog, Options, Outline, Report, Transaction};

use crate::{BUILT_IN, Input};

/// Whatever a state file holds, a run completes, and leaves a file that the next run can read.
pub fn state(input: &Input) {
    let mut options = Options { skip_tags: vec!["skipped".into()], ..Options::default() };
    let file = match input.label {
        "state" => &mut options.state_file,
        "values" => &mut options.transaction_store,
        "owed" => &mut options.owed_refreshes,
        _ => return,
    };
    let set_aside = file.insert(input.saved_as("state")).with_extension("bad");
    for _ in 0..2 {
        let _ = std::fs::remove_file(&set_aside);
        let skipped = Resource { tags: vec!["skipped"], ..Resource::new("Notify", "b", Params::default()) };
        let resources = vec![Resource::new("Notify", "a", Params::default().with("schedule", "daily")), skipped];
        let mut report = Report::default();
        BUILT_IN.with(|registry| {
            let transaction = Transaction::prepare(Catalog::of(resources), registry).unwrap();
            transaction.apply(Host::new(HostSettings::default(), None), &options, &mut report).unwrap();
        });
        assert!(report.transaction_completed);
    }
    assert!(!set_aside.exists(), "what was saved could not be read");
}

pub fn history(input: &Input) {
    match input.label {
        "run" => ragent::parsers::run_record(input.body),
        "cache" => ragent::parsers::cached_catalog(input.body),
        "spool" => ragent::parsers::spooled_report(input.body),
        "outline" => Outline::read(input.body).iter().for_each(query),
        _ => {}
    }
}

fn query(outline: &Outline) {
    black_box((outline.responsible_for("File['/a/b']"), outline.reaching(Path::new("/a/b/c"))));
    for position in (0..outline.items.len()).take(4) {
        black_box((outline.outward(position), outline.ways_to(position, &[0, 1])));
    }
}

//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;
use std::path::Path;

use crate::history::{self, RunRecord};
use crate::run::{cache, spool};

pub fn cached_catalog(bytes: &[u8]) {
    let _ = black_box(cache::read_own(Path::new(""), bytes).map(|cached| cached.to_string()));
}

pub fn spooled_report(bytes: &[u8]) {
    let _ = black_box(spool::decode(bytes.to_vec()));
}

pub fn run_record(bytes: &[u8]) {
    let Ok(run) = history::decode::<RunRecord>(bytes) else { return };
    black_box((run.tally(), run.catalog_name(), run.marks(), run.describe("", 3)));
}

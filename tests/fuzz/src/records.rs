//! Whatever a shared file holds, one edit brings a resource in sync, and the lines of others stay.

use std::hint::black_box;

use ragent_api::{Host, HostSettings, Params, Plan, Resource};
use ragent_engine::Registry;
use ragent_records::parsers::{Document, job_line, jobs};

use crate::{BUILT_IN, Input};

type Given = &'static [(&'static str, &'static str)];

pub fn tables(input: &Input) {
    const MOUNT: Given = &[("device", "/dev/own"), ("fstype", "xfs"), ("options", "ro"), ("dump", "0"), ("pass", "2")];
    match input.label {
        "Host" => edit(input, "own", &[("ip", "192.0.2.1"), ("host_aliases", "b")]),
        "Mailalias" => edit(input, "own", &[("recipient", "root")]),
        "Mount" => edit(input, "/own", MOUNT),
        _ => {}
    }
}

pub fn ini(input: &Input) {
    const SUBSETTING: Given = &[("section", "own"), ("setting", "own"), ("subsetting", "-X"), ("value", "1")];
    match input.label {
        "Ini_setting" => edit(input, "own", &[("section", "own"), ("setting", "own"), ("value", "1")]),
        "Ini_subsetting" => edit(input, "own", SUBSETTING),
        "Yumrepo" => edit(input, "own", &[("baseurl", "file:///own"), ("enabled", "1")]),
        _ => {}
    }
}

pub fn ssh_keys(input: &Input) {
    match input.label {
        "Sshkey" => edit(input, "own", &[("type", "rsa"), ("key", "B")]),
        "Ssh_authorized_key" => edit(input, "own", &[("user", "root"), ("type", "rsa"), ("key", "B")]),
        _ => {}
    }
}

pub fn lines(input: &Input) {
    let document = Document::parse(input.body);
    assert_eq!(document.print([]).unwrap(), input.body);
    match input.label {
        "Cron" => jobs(&document).iter().for_each(|job| drop(black_box(job_line(&job.values)))),
        "File_line" => edit(input, "own", &[("line", "own=1"), ("match", "^own=")]),
        _ => {}
    }
}

/// The label is the type.
fn edit(input: &Input, title: &str, given: Given) {
    let Some(written) = BUILT_IN.with(|registry| converge(input, title, given, registry)) else { return };
    // An indented line may continue the record, and a repo's options don't name it.
    let is_foreign = |text: &&str| !text.contains("own") && !text.contains('\\') && !text.starts_with([' ', '\t']);
    let is_option = |text: &&str| input.label == "Yumrepo" && (text.contains("baseurl") || text.contains("enabled"));
    let (before, after) = (Document::parse(input.body), Document::parse(&written));
    let mut kept = after.numbered().map(|(_, text)| text);
    for line in before.numbered().map(|(_, text)| text).filter(is_foreign).filter(|it| !is_option(it)) {
        assert!(kept.any(|text| text.trim_end_matches('\r') == line.trim_end_matches('\r')), "{line:?} is gone");
    }
}

/// The new content, if the file was changed.
fn converge(input: &Input, title: &str, given: Given, registry: &Registry) -> Option<Vec<u8>> {
    let (kind, path, bucket_folder) =
        (ragent_api::intern(input.label), input.saved_as("shared"), input.scratch.join("bucket"));
    let place = if kind.starts_with("Ini") || kind == "File_line" { "path" } else { "target" };
    let params = given.iter().fold(Params::default(), |params, (name, value)| params.with(name, *value));
    let params =
        params.with(place, path.to_str().unwrap()).with("ensure", if kind == "Mount" { "defined" } else { "present" });
    let provider = registry.get(kind).unwrap();
    let spec = provider.parse(&Resource::new(kind, title, params)).unwrap();
    let host = Host::new(HostSettings { bucket_folder: bucket_folder.clone(), ..HostSettings::default() }, None);
    let plan = || provider.plan(&spec, &provider.prefetch(&[&spec], host.reader())?, host.reader());
    let Ok(Plan::Change(_, step)) = plan() else { return None };
    let applied = provider.apply(&step, &mut host.writer());
    let _ = std::fs::remove_dir_all(bucket_folder);
    let written = std::fs::read(&path).unwrap();
    if applied.is_err() {
        assert_eq!(written, input.body);
        return None;
    }
    assert!(matches!(plan(), Ok(Plan::InSync)), "a second run would change it again");
    Some(written)
}

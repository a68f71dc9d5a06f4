//! Whatever a shared file holds, one edit brings a resource in sync, and the lines of others stay.

use ragent_api::{Host, HostSettings, Params, Plan, Resource};
use ragent_engine::Registry;
use ragent_records::parsers::{Document, job_line, jobs};

use crate::{BUILT_IN, Input};

type Given = &'static [(&'static str, &'static str)];

pub fn hosts(input: &Input) {
    edit(input, "Host", &[("ip", "192.0.2.1"), ("host_aliases", "b")]);
}

pub fn aliases(input: &Input) {
    edit(input, "Mailalias", &[("recipient", "root")]);
}

pub fn fstab(input: &Input) {
    edit(input, "Mount", &[("device", "/dev/own"), ("fstype", "xfs"), ("options", "ro"), ("dump", "0"), ("pass", "2")]);
}

pub fn ini(input: &Input) {
    edit(input, "Ini_setting", &[("section", "own"), ("setting", "own"), ("value", "1")]);
}

pub fn ini_subsettings(input: &Input) {
    edit(input, "Ini_subsetting", &[("section", "own"), ("setting", "own"), ("subsetting", "-X"), ("value", "1")]);
}

pub fn repo_files(input: &Input) {
    edit(input, "Yumrepo", &[("baseurl", "file:///own"), ("enabled", "1")]);
}

pub fn known_hosts(input: &Input) {
    edit(input, "Sshkey", &[("type", "rsa"), ("key", "B")]);
}

pub fn authorized_keys(input: &Input) {
    edit(input, "Ssh_authorized_key", &[("user", "root"), ("type", "rsa"), ("key", "B")]);
}

pub fn lines(input: &Input) {
    assert_eq!(Document::parse(input.body).print(), input.body);
    edit(input, "File_line", &[("line", "own=1"), ("match", "^own=")]);
}

/// A job that is written again is the same job.
pub fn crontabs(input: &Input) {
    let jobs_in = |bytes: &[u8]| jobs(&Vec::from_iter(Document::parse(bytes).numbered()));
    for line in jobs_in(input.body).iter().map(|job| job_line(&job.values)).filter(|it| it.is_ascii()) {
        let again = jobs_in(format!("\n{line}\n").as_bytes());
        assert_eq!(Vec::from_iter(again.iter().map(|job| job_line(&job.values))), [line]);
    }
}

fn edit(input: &Input, kind: &'static str, given: Given) {
    let Some(written) = BUILT_IN.with(|registry| converge(input, kind, given, registry)) else { return };
    // An indented line may continue the record, and a repo's options don't name it.
    let is_foreign = |text: &&str| !text.contains("own") && !text.contains('\\') && !text.starts_with([' ', '\t']);
    let is_option = |text: &&str| kind == "Yumrepo" && (text.contains("baseurl") || text.contains("enabled"));
    let before = Document::parse(input.body);
    let after = Document::parse(&written);
    let mut kept = after.numbered().map(|(_, text)| text);
    for line in before.numbered().map(|(_, text)| text).filter(is_foreign).filter(|it| !is_option(it)) {
        assert!(kept.any(|text| text.trim_end_matches('\r') == line.trim_end_matches('\r')), "{line:?} is gone");
    }
}

/// The new content, if the file was changed.
fn converge(input: &Input, kind: &'static str, given: Given, registry: &Registry) -> Option<Vec<u8>> {
    let path = input.saved_as("shared");
    let bucket_directory = input.directory().join("bucket");
    let title = if kind == "Mount" { "/own" } else { "own" };
    let place = if kind.starts_with("Ini") || kind == "File_line" { "path" } else { "target" };
    let params = given.iter().fold(Params::default(), |params, (name, value)| params.with(name, *value));
    let params =
        params.with(place, path.to_str().unwrap()).with("ensure", if kind == "Mount" { "defined" } else { "present" });
    let provider = registry.get(kind).unwrap();
    let spec = provider.parse(&Resource::new(kind, title, params)).unwrap();
    let host = Host::new(HostSettings { bucket_directory: bucket_directory.clone(), ..HostSettings::default() }, None);
    let plan = || provider.plan(&spec, &provider.prefetch(&[&spec], host.reader())?, host.reader());
    let Ok(Plan::Change(_, step)) = plan() else { return None };
    let applied = provider.apply(&step, &mut host.writer());
    let _ = std::fs::remove_dir_all(bucket_directory);
    let written = std::fs::read(&path).unwrap();
    if applied.is_err() {
        assert_eq!(written, input.body);
        return None;
    }
    assert!(matches!(plan(), Ok(Plan::InSync)), "the same run would change it again");
    let next_run = Host::new(HostSettings::default(), None);
    let state = provider.prefetch(&[&spec], next_run.reader()).unwrap();
    assert!(
        matches!(provider.plan(&spec, &state, next_run.reader()), Ok(Plan::InSync)),
        "a second run would change it again"
    );
    Some(written)
}

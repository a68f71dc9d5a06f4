//! Whatever a shared file holds, one edit brings a resource in sync, and the lines of others stay.

use ragent_api::{Host, HostSettings, Params, Plan, Resource};
use ragent_engine::Registry;

use crate::lines::Document;
use crate::{jobs, scratch};

const TYPES: [(&str, &str, &[(&str, &str)]); 9] = [
    ("Host", "own", &[("ip", "192.0.2.1"), ("host_aliases", "b")]),
    ("Mailalias", "own", &[("recipient", "root")]),
    ("Mount", "/own", &[("device", "/dev/own"), ("fstype", "xfs"), ("options", "ro"), ("dump", "0"), ("pass", "2")]),
    ("Sshkey", "own", &[("type", "rsa"), ("key", "B")]),
    ("Ssh_authorized_key", "own", &[("user", "root"), ("type", "rsa"), ("key", "B")]),
    ("Yumrepo", "own", &[("baseurl", "file:///own"), ("enabled", "1")]),
    ("File_line", "own", &[("line", "own=1"), ("match", "^own=")]),
    ("Ini_setting", "own", &[("section", "own"), ("setting", "own"), ("value", "1")]),
    ("Ini_subsetting", "own", &[("section", "own"), ("setting", "own"), ("subsetting", "-X"), ("value", "1")]),
];

pub fn edit(label: &str, body: &[u8], registry: &Registry) {
    let before = Document::parse(body);
    assert_eq!(before.print([]).unwrap(), body);
    if label == "Cron" {
        return jobs::read(&before).iter().for_each(|job| drop(jobs::job_line(&job.values)));
    }
    let Some((kind, title, given)) = TYPES.into_iter().find(|(kind, ..)| *kind == label) else { return };
    let (path, bucket_folder) = (scratch::file("shared", body), scratch::FOLDER.join("bucket"));
    let place = if kind.starts_with("Ini") || kind == "File_line" { "path" } else { "target" };
    let params = given.iter().fold(Params::default(), |params, (name, value)| params.with(name, *value));
    let params =
        params.with(place, path.to_str().unwrap()).with("ensure", if kind == "Mount" { "defined" } else { "present" });
    let provider = registry.get(kind).unwrap();
    let spec = provider.parse(&Resource::new(kind, title, params)).unwrap();
    let host = Host::new(HostSettings { bucket_folder: bucket_folder.clone(), ..HostSettings::default() }, None);
    let plan = || provider.plan(&spec, &provider.prefetch(&[&spec], host.reader())?, host.reader());
    let Ok(Plan::Change(_, step)) = plan() else { return };
    let applied = provider.apply(&step, &mut host.writer());
    let _ = std::fs::remove_dir_all(bucket_folder);
    let written = std::fs::read(&path).unwrap();
    if applied.is_err() {
        return assert_eq!(written, body);
    }
    assert!(matches!(plan(), Ok(Plan::InSync)), "a second run would change it again");
    // An indented line may continue the record, and a repo's options don't name it.
    let is_foreign = |text: &&str| !text.contains("own") && !text.contains('\\') && !text.starts_with([' ', '\t']);
    let is_option = |text: &&str| kind == "Yumrepo" && (text.contains("baseurl") || text.contains("enabled"));
    let after = Document::parse(&written);
    let mut kept = after.numbered().map(|(_, text)| text);
    for line in before.numbered().map(|(_, text)| text).filter(is_foreign).filter(|it| !is_option(it)) {
        assert!(kept.any(|text| text.trim_end_matches('\r') == line.trim_end_matches('\r')), "{line:?} is gone");
    }
}

//! Tests on fake machines: a scratch directory as the root, and no way to reach a real metadata service.

mod cloud;
mod external;
mod facter_conf;
mod hardware;
mod os;
mod software;
mod virtualization;
mod yaml;

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use ragent_release::Version;
use serde_json::Value;
use tempfile::TempDir;

use crate::host::Host;
use crate::{Facts, Options};

pub(crate) struct Machine {
    root: TempDir,
    options: Options,
    env: Vec<(&'static str, &'static str)>,
    signature: Option<&'static str>,
    metadata_service: Option<SocketAddr>,
    canonical_name: fn(&str) -> Option<String>,
}

impl Machine {
    pub fn new() -> Machine {
        let root = TempDir::new().unwrap();
        // Generous, so that a busy machine can't fail a test that isn't about time.
        let timeout = Duration::from_secs(120);
        let options = Options {
            facter: Version(4, 3, 0),
            cache_dir: Some(root.path().join("cache")),
            timeout,
            ..Options::default()
        };
        Machine { root, options, env: Vec::new(), signature: None, metadata_service: None, canonical_name: |_| None }
    }

    /// A fixture lists files as tail(1) does, each under a line `==> PATH <==`.
    fn from_fixture(name: &str) -> Machine {
        let machine = Machine::new();
        let text = fs::read_to_string(format!("{}/fixtures/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
        for (path, content) in text.split("==> ").filter_map(|section| section.split_once(" <==\n")) {
            machine.file(path, content);
        }
        machine
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    pub fn file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    fn dmi(&self, fields: &[(&str, &str)]) -> &Self {
        for (name, value) in fields {
            self.file(&format!("/sys/class/dmi/id/{name}"), value);
        }
        self
    }

    /// Another process writes it: while one of ours had it open, a fork in another test would keep it busy.
    fn program(&self, path: &str, script: &str) -> &Self {
        self.file("/source", format!("#!/bin/sh\n{script}\n"));
        let mut install = std::process::Command::new("install");
        assert!(install.arg("-D").arg(self.path("/source")).arg(self.path(path)).status().unwrap().success());
        self
    }

    pub fn host(&self) -> Host {
        Host {
            env: self.env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            facter: self.options.facter,
            hypervisor_signature: self.signature.map(String::from),
            metadata_service: self.metadata_service,
            timeout: self.options.timeout,
            canonical_name: self.canonical_name,
            output_of: crate::host::output_of,
            ..Host::fake(self.root.path())
        }
    }

    /// Queries are separated by spaces.
    fn gather(&self, queries: &str) -> Facts {
        let queries = queries.split_whitespace().map(String::from).collect();
        crate::gather::gather(self.host(), &Options { queries, ..self.options.clone() })
    }

    /// The answers in order, or the one answer. A missing fact is "". There must be no problem.
    #[track_caller]
    fn ask(&self, queries: &str) -> Value {
        let facts = self.gather(queries);
        assert_eq!(facts.problems, []);
        let answer = |query: &str| facts.select(&[query.into()], true);
        if queries.contains(' ') { queries.split_whitespace().map(answer).collect() } else { answer(queries) }
    }
}

/// All the problems as one text.
fn warnings(facts: &Facts) -> String {
    facts.problems.iter().map(|problem| format!("{problem}\n")).collect()
}

#[track_caller]
fn assert_warns(facts: &Facts, text: &str) {
    assert!(warnings(facts).contains(text), "{text:?} is not in:\n{}", warnings(facts));
}

#[test]
fn legacy_facts_are_marked_and_optional() {
    let mut machine = Machine::from_fixture("releases/rocky-9");
    let facts = machine.gather("");
    assert!(facts.is_legacy("osfamily") && !facts.is_legacy("os"));
    machine.options.include_legacy = false;
    assert!(!machine.gather("").values.contains_key("osfamily"));
    assert_eq!(machine.ask("osfamily"), "RedHat");
}

#[test]
fn a_name_service_that_hangs_costs_only_the_canonical_name() {
    let mut machine = Machine::new();
    machine.file("/etc/resolv.conf", "search example.test\n");
    machine.options.timeout = Duration::from_secs(3);
    machine.canonical_name = |_| loop {
        std::thread::park();
    };
    let facts = machine.gather("fqdn");
    assert_eq!(facts.values["fqdn"], "web1.example.test");
    assert_warns(&facts, "networking.fqdn: looking up 'web1': no answer");
    assert_eq!(facts.fatal_problems().count(), 1);
}

#[test]
fn a_core_fact_that_hangs_is_named_and_the_rest_arrive() {
    let mut machine = Machine::new();
    machine.file("/proc/loadavg", "0.50 0.25 1.00 1/80 7\n");
    nix::unistd::mkfifo(&machine.path("/proc/meminfo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    machine.options.timeout = Duration::from_secs(2);
    let facts = machine.gather("memory load_averages kernelversion");
    assert_eq!(warnings(&facts), "Facts: memory: no answer within 2 s; its facts are missing\n");
    assert_eq!(facts.fatal_problems().count(), 1);
    assert_eq!(facts.values["load_averages"]["5m"], 0.25);
    assert_eq!(facts.values["kernelversion"], "5.14.0");
}

#[test]
fn the_default_certname_follows_the_hostname_and_domain_facts() {
    let mut machine = Machine::new();
    let certname = |machine: &Machine| crate::gather::default_certname(machine.host());
    machine.file("/etc/resolv.conf", "search .\n");
    assert_eq!(certname(&machine), "web1");
    machine.file("/etc/resolv.conf", "# domain no\r\nsearch Lan.Test. other\r\n");
    assert_eq!(certname(&machine), "web1.lan.test");
    machine.canonical_name = |name| Some(format!("{name}.dns.test"));
    assert_eq!(certname(&machine), "web1.dns.test");
    machine.file("/etc/facter/facts.d/site.txt", "domain=site.test\n");
    machine.env.push(("FACTER_hostname", "web2"));
    assert_eq!(certname(&machine), "web2.site.test");
}

//! Fuzz targets for external facts, facter.conf and the files that core facts are read from.
#![no_main]

#[path = "../../../../agent/facts/src/config.rs"]
mod config;
#[path = "../../../../agent/facts/src/external.rs"]
mod external;
#[path = "../../../../agent/facts/src/host.rs"]
mod host;
#[path = "../../../../agent/facts/src/resolver.rs"]
mod resolver;
#[path = "../../../../agent/facts/src/resolvers/mod.rs"]
mod resolvers;
#[path = "../scratch.rs"]
mod scratch;
#[path = "../../../../agent/facts/src/tree.rs"]
mod tree;
#[path = "../../../../agent/facts/src/watch.rs"]
mod watch;
#[path = "../../../../agent/facts/src/yaml/mod.rs"]
mod yaml;

use std::fmt::Display;
use std::time::Duration;

use external::Kind;
use host::{Host, Kernel};

mod http {
    include!(concat!(env!("OUT_DIR"), "/http.rs"));

    pub fn read_reply(body: &[u8]) {
        drop((parse(body, false), parse(body, true)));
    }
}

mod netlink {
    include!(concat!(env!("OUT_DIR"), "/netlink.rs"));

    pub fn read_message(body: &[u8]) {
        // `dump` hands on no message that is shorter than its header.
        if body.len() >= 16 {
            drop((link(body), address(body), route(body)));
        }
    }
}

struct Problem;

impl Problem {
    fn new(_: impl Display, _: impl Display) -> Self {
        Self
    }
}

/// Files by the resolver that reads them.
const HOST_FILES: [(&str, &str); 16] = [
    ("os", "etc/os-release"),
    ("os", "etc/redhat-release"),
    ("os", "etc/debian_version"),
    ("os", "etc/lsb-release"),
    ("os", "etc/system-release"),
    ("memory", "proc/meminfo"),
    ("processors", "proc/cpuinfo"),
    ("processors", "sys/devices/system/cpu/online"),
    ("mountpoints", "proc/self/mounts"),
    ("filesystems", "proc/filesystems"),
    ("load_averages", "proc/loadavg"),
    ("system_uptime", "proc/uptime"),
    ("networking.fqdn", "etc/resolv.conf"),
    ("ssh", "etc/ssh/ssh_host_rsa_key.pub"),
    ("virtual", "proc/1/cgroup"),
    ("disks", "sys/block/sda/size"),
];

/// It has no programs, no name service and no metadata service.
fn made_up_host() -> Host {
    let [name, release, machine, hostname] = ["Linux", "6.1.0", "x86_64", "node"].map(String::from);
    Host {
        root: scratch::FOLDER.clone(),
        env: Vec::new(),
        kernel: Kernel { name, release, machine, hostname },
        is_root: true,
        hypervisor_signature: None,
        metadata_service: None,
        timeout: Duration::from_secs(10),
        canonical_name: |_| None,
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (Some((label, body)), host) = (scratch::labelled(input), made_up_host()) else { return };
    let external = |kind| external::resolve(&host, &scratch::file("fact", body), kind, Duration::ZERO);
    match (scratch::TARGET.as_str(), label) {
        ("external_facts", "txt") => drop(external(Kind::Text)),
        ("external_facts", "json") => drop(external(Kind::Json)),
        ("external_facts", "yaml") => drop(yaml::write(&external(Kind::Yaml).structured.into())),
        ("external_facts", "facter.conf") => {
            drop(config::Config::load(&host, Some(&scratch::file("facter.conf", body)), &mut Vec::new()))
        }
        ("core_facts", "http") => http::read_reply(body),
        ("core_facts", "netlink") => netlink::read_message(body),
        ("core_facts", _) => {
            let Some((name, path)) = HOST_FILES.into_iter().find(|(_, path)| *path == label) else { return };
            scratch::file("sys/block/sda/device/model", b"disk");
            let path = scratch::file(path, body);
            drop(resolvers::ALL.iter().find(|resolver| resolver.name == name).unwrap().run(&host));
            std::fs::remove_file(path).unwrap();
        }
        _ => {}
    }
});

//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::config::Config;
use crate::custom::apt;
use crate::external::{self, Kind};
use crate::host::{Host, Kernel};
use crate::resolvers::network::{dhcp::Leases, netlink};
use crate::resolvers::{self, cloud::http};
use crate::yaml;

/// It has no name service and no metadata service, and its programs are files that hold their output.
fn made_up_host(root: &Path) -> Host {
    let [name, release, machine, hostname] = ["Linux", "6.1.0", "x86_64", "node"].map(String::from);
    Host {
        root: root.to_owned(),
        env: Vec::new(),
        kernel: Kernel { name, release, machine, hostname },
        is_root: true,
        hypervisor_signature: None,
        metadata_service: None,
        timeout: Duration::from_secs(10),
        canonical_name: |_| None,
        output_of: |program, _, _| Ok(std::fs::read(program)?),
    }
}

/// Runs the resolver of this name, or for `dhcp` reads the leases. Returns whether there is such a one.
pub fn core_fact(root: &Path, name: &str) -> bool {
    let host = made_up_host(root);
    if name == "dhcp" {
        black_box(Leases::find(&host).server("eth0", Some(2)));
        return true;
    }
    let resolver = resolvers::ALL.iter().find(|resolver| resolver.name == name);
    black_box(resolver.map(|resolver| resolver.run(&host))).is_some()
}

/// A `.txt` or `.json` fact, or else facter.conf.
pub fn fact_file(path: &Path) {
    let host = made_up_host(path);
    let resolve = |kind| drop(black_box(external::resolve(&host, path, kind, Duration::ZERO)));
    match path.extension().and_then(|ending| ending.to_str()) {
        Some("txt") => resolve(Kind::Text),
        Some("json") => resolve(Kind::Json),
        _ => drop(black_box(Config::load(&host, Some(path), &mut Vec::new()))),
    }
}

pub fn read_yaml(text: &str) -> Option<Value> {
    yaml::read(text).ok()
}

pub fn metadata_reply(reply: &[u8]) {
    let _ = black_box((http::parse(reply, false), http::parse(reply, true)));
}

pub fn netlink_packet(packet: &[u8]) {
    netlink::read_every_way(packet);
}

pub fn apt_simulation(output: &str) {
    black_box(apt::read_simulation(output));
}

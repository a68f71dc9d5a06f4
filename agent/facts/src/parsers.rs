//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::config::Config;
use crate::custom::{self, apt};
use crate::external::{self, Kind};
use crate::host::{Host, Kernel};
use crate::resolvers::network::{self, dhcp::Leases, netlink};
use crate::resolvers::{self, cloud};
use crate::yaml;

/// It has no name service and no metadata service, and its programs are files that hold their output.
fn made_up_host(root: &Path) -> Host {
    let [name, release, machine, hostname] = ["Linux", "6.1.0", "x86_64", "node"].map(String::from);
    Host {
        root: root.to_owned(),
        facter: ragent_release::Version(6, 0, 0),
        env: Vec::new(),
        kernel: Kernel { name, release, machine, hostname, version: String::new() },
        is_root: true,
        hypervisor_signature: None,
        metadata_service: None,
        timeout: Duration::from_secs(10),
        canonical_name: |_| None,
        output_of: |command| Ok(std::fs::read(command.to_string().split(' ').next().unwrap_or_default())?),
    }
}

/// What the resolver of this name finds. `None` if there is no such one.
pub fn core_facts(root: &Path, name: &str) -> Option<Map<String, Value>> {
    let resolver = resolvers::ALL.iter().find(|resolver| resolver.name == name)?;
    Some(resolver.run(&made_up_host(root)).structured)
}

/// What the stand-ins for modules' facts find.
pub fn custom_facts(root: &Path, text: &str) -> Map<String, Value> {
    custom::parsers::run_all(made_up_host(root), text)
}

/// Each interface has its lease from another client.
pub fn dhcp_servers(root: &Path) -> [Option<String>; 3] {
    let host = made_up_host(root);
    let leases = Leases::find(&host);
    [leases.server("eth0", None), leases.server("eth1", None), leases.server("eth2", Some(2))]
}

pub fn bond(table: &str) {
    black_box(network::permanent_mac_in(table, "eth0"));
}

/// Reads the file as text, as JSON, as what a program printed, and as the environment.
pub fn external_facts(path: &Path, text: &str) {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let host = Host { env: pairs.map(|(name, value)| (name.into(), value.into())).collect(), ..made_up_host(path) };
    black_box([Kind::Text, Kind::Json].map(|kind| external::resolve(&host, path, kind, Duration::ZERO)));
    black_box((external::printed_facts(text).ok(), external::from_environment(&host)));
}

pub fn facter_conf(path: &Path) {
    drop(black_box(Config::load(&made_up_host(path), Some(path), &mut Vec::new())));
}

pub fn read_yaml(text: &str) -> Option<Value> {
    yaml::read(text).ok()
}

pub fn metadata_listing(listing: &str) {
    for line in listing.lines() {
        black_box(cloud::ec2_entry(line));
    }
}

pub fn netlink_packet(packet: &[u8]) {
    netlink::read_every_way(packet);
}

pub fn apt_simulation(output: &str) {
    black_box(apt::read_simulation(output));
}

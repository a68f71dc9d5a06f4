//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::custom::{self, apt};
use crate::external::{self, Kind};
use crate::facter_conf::FacterConf;
use crate::host::Host;
use crate::resolvers::network::{self, dhcp::Leases, netlink};
use crate::resolvers::{self, cloud};
use crate::yaml;

/// What the resolver of this name finds. `None` if there is no such one.
pub fn core_facts(root: &Path, name: &str) -> Option<Map<String, Value>> {
    let resolver = resolvers::ALL.iter().find(|resolver| resolver.name == name)?;
    Some(resolver.run(&Host::fake(root)).structured)
}

/// What the native equivalents of modules' facts find.
pub fn custom_facts(root: &Path, text: &str) -> Map<String, Value> {
    custom::parsers::run_all(Host::fake(root), text)
}

/// Each interface has its lease from another client.
pub fn dhcp_servers(root: &Path) -> [Option<String>; 3] {
    let host = Host::fake(root);
    let leases = Leases::find(&host);
    [leases.server("eth0", None), leases.server("eth1", None), leases.server("eth2", Some(2))]
}

pub fn bond(table: &str) {
    black_box(network::permanent_mac_in(table, "eth0"));
}

/// Reads the file as text, as JSON, as what a program printed, and as the environment.
pub fn external_facts(path: &Path, text: &str) {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let host = Host { env: pairs.map(|(name, value)| (name.into(), value.into())).collect(), ..Host::fake(path) };
    black_box(external::resolve(&host, path, Kind::Text, Duration::ZERO));
    black_box(external::resolve(&host, path, Kind::Json, Duration::ZERO));
    black_box(external::printed_facts(text).ok());
    black_box(external::from_environment(&host));
}

pub fn facter_conf(path: &Path) {
    drop(black_box(FacterConf::load(&Host::fake(path), Some(path), &mut Vec::new())));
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

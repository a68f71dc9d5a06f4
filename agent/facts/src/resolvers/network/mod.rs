//! `networking`, but for the host's names.

mod binding;
pub(crate) mod dhcp;
pub(crate) mod netlink;

use std::collections::HashMap;

use anyhow::Result;
use ragent_release::FactChange;
use serde_json::Value;

use self::binding::Binding;
use self::dhcp::Leases;
use self::netlink::{Link, Network};
use crate::host::Host;
use crate::resolver::Legacy::{Alias, Free};
use crate::resolver::{Output, Resolver};
use crate::tree::{self, Tree};

pub(super) const RESOLVER: Resolver = Resolver {
    name: "networking.interfaces",
    provides: &[
        "networking.dhcp",
        "networking.interfaces",
        "networking.ip",
        "networking.ip6",
        "networking.mac",
        "networking.mtu",
        "networking.netmask",
        "networking.netmask6",
        "networking.network",
        "networking.network6",
        "networking.primary",
        "networking.scope6",
    ],
    legacy: &[
        Alias("ipaddress", "networking.ip"),
        Alias("ipaddress6", "networking.ip6"),
        Alias("macaddress", "networking.mac"),
        Alias("netmask", "networking.netmask"),
        Alias("netmask6", "networking.netmask6"),
        Alias("network", "networking.network"),
        Alias("network6", "networking.network6"),
        Alias("scope6", "networking.scope6"),
        Free("dhcp_servers"),
        Free("interfaces"),
        Free("ipaddress_*"),
        Free("ipaddress6_*"),
        Free("macaddress_*"),
        Free("mtu_*"),
        Free("netmask_*"),
        Free("netmask6_*"),
        Free("network_*"),
        Free("network6_*"),
        Free("scope6_*"),
    ],
    resolve,
};

/// An interface's keys, and the names that their legacy facts start with.
const LEGACY_NAMES: [(&str, &str); 9] = [
    ("ip", "ipaddress"),
    ("ip6", "ipaddress6"),
    ("mac", "macaddress"),
    ("mtu", "mtu"),
    ("netmask", "netmask"),
    ("netmask6", "netmask6"),
    ("network", "network"),
    ("network6", "network6"),
    ("scope6", "scope6"),
];

/// A link, or an alias such as `eth0:1`, which has addresses and nothing else.
struct Interface<'a> {
    name: &'a str,
    link: Option<&'a Link>,
    master: Option<&'a str>,
    bindings: Vec<Binding>,
}

fn resolve(host: &Host, out: &mut Output) -> Result<()> {
    describe(host, &netlink::read()?, out);
    Ok(())
}

fn describe(host: &Host, network: &Network, out: &mut Output) {
    let interfaces = interfaces(network);
    let by_route =
        interfaces.iter().find(|each| each.link.is_some_and(|link| Some(link.index) == network.default_link));
    let by_address = || interfaces.iter().find(|each| each.bindings.iter().any(Binding::is_routable));
    let primary = by_route.or_else(by_address).map(|interface| interface.name);

    let leases = Leases::find(host);
    let mut all = Tree::new();
    let mut dhcp_servers = Tree::from_iter([("system".to_owned(), Value::Null)]);
    for interface in &interfaces {
        let name = interface.name;
        let facts = interface.facts(host, &leases);
        for (key, legacy) in LEGACY_NAMES {
            out.set_legacy(format!("{legacy}_{name}"), facts.get(key).cloned());
        }
        if let Some(server) = facts.get("dhcp") {
            dhcp_servers.insert(name.to_owned(), server.clone());
        }
        if primary == Some(name) {
            dhcp_servers["system"] = facts.get("dhcp").cloned().into();
            for (key, value) in facts.iter().filter(|(key, _)| is_shared_with_host(key)) {
                out.set(&format!("networking.{key}"), value.clone());
            }
        }
        all.insert(name.to_owned(), facts.into());
    }
    all.sort_keys();
    out.set_legacy("interfaces", all.keys().map(String::as_str).collect::<Vec<_>>().join(","));
    out.set_legacy("dhcp_servers", dhcp_servers);
    out.set("networking.interfaces", all);
    out.set("networking.primary", primary);
}

/// Whether the primary interface's key is also one of `networking`.
fn is_shared_with_host(key: &str) -> bool {
    key == "dhcp" || LEGACY_NAMES.iter().any(|(name, _)| *name == key)
}

/// In the kernel's order, which settles the primary interface when there is no default route.
fn interfaces(network: &Network) -> Vec<Interface<'_>> {
    let names: HashMap<u32, &str> = network.links.iter().map(|link| (link.index, link.name.as_str())).collect();
    let mut interfaces = Vec::new();
    let mut positions = HashMap::new();
    for link in &network.links {
        let master = link.master.and_then(|index| names.get(&index).copied());
        positions.insert(link.name.as_str(), interfaces.len());
        interfaces.push(Interface { name: &link.name, link: Some(link), master, bindings: Vec::new() });
    }
    for address in &network.addresses {
        let Some(name) = address.label.as_deref().or_else(|| names.get(&address.link).copied()) else { continue };
        let position = *positions.entry(name).or_insert(interfaces.len());
        if position == interfaces.len() {
            interfaces.push(Interface { name, link: None, master: None, bindings: Vec::new() });
        }
        let binding = Binding { ip: address.ip, prefix: Some(address.prefix), flags: address.flags };
        interfaces[position].bindings.push(binding);
    }
    for &(link, ip) in &network.route_sources {
        let Some(name) = names.get(&link) else { continue };
        let bindings = &mut interfaces[positions[name]].bindings;
        if bindings.iter().all(|binding| binding.ip != ip) {
            bindings.push(Binding { ip, prefix: None, flags: 0 });
        }
    }
    interfaces
}

impl Interface<'_> {
    fn facts(&self, host: &Host, leases: &Leases) -> Tree {
        let mut facts = tree::compact([
            ("mac", self.permanent_mac(host).or_else(|| self.mac()).into()),
            ("mtu", self.link.and_then(|link| link.mtu).into()),
            ("dhcp", leases.server(self.name, self.link.map(|link| link.index)).into()),
        ]);
        if host.has(FactChange::InterfaceState) {
            facts.extend(self.state(host));
        }
        for (suffix, is_ipv6) in [("", false), ("6", true)] {
            let bindings: Vec<_> = self.bindings.iter().filter(|binding| binding.ip.is_ipv6() == is_ipv6).collect();
            let Some(main) = bindings.iter().find(|binding| binding.is_routable()).or(bindings.first()) else {
                continue;
            };
            facts.insert(format!("bindings{suffix}"), bindings.iter().map(|binding| binding.to_value()).collect());
            facts.insert(format!("ip{suffix}"), main.address().into());
            facts.insert(format!("netmask{suffix}"), main.netmask().into());
            facts.insert(format!("network{suffix}"), main.network().into());
            if let Some(scope) = main.scope6() {
                facts.insert("scope6".to_owned(), scope.into());
            }
        }
        facts
    }

    /// Only a device has a speed. The kernel refuses to tell it while the link is down, and for Wi-Fi.
    fn state(&self, host: &Host) -> Tree {
        let directory = format!("/sys/class/net/{}", self.name);
        let attribute = |name: &str| host.value(&format!("{directory}/{name}"));
        let is_physical = host.exists(&format!("{directory}/device"));
        let of_device = |name: &str| if is_physical { attribute(name) } else { None };
        tree::compact([
            ("duplex", of_device("duplex").into()),
            ("operational_state", attribute("operstate").into()),
            ("physical", is_physical.into()),
            ("speed", of_device("speed").and_then(|speed| speed.parse::<i64>().ok()).into()),
        ])
    }

    fn mac(&self) -> Option<String> {
        let bytes = &self.link?.hardware_address;
        let is_mac = (6..=20).contains(&bytes.len()) && *bytes != [0; 6];
        is_mac.then(|| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
    }

    /// The members of a bond share its address, so their own is reported.
    fn permanent_mac(&self, host: &Host) -> Option<String> {
        permanent_mac_in(&host.read(&format!("/proc/net/bonding/{}", self.master?))?, self.name).map(String::from)
    }
}

pub(crate) fn permanent_mac_in<'a>(bond: &'a str, interface: &str) -> Option<&'a str> {
    let member = bond.split("Slave Interface: ").find(|member| member.lines().next() == Some(interface))?;
    member.lines().find_map(|line| line.strip_prefix("Permanent HW addr: "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Machine;

    #[test]
    fn a_bonds_member_has_its_own_mac_and_dhcpcds_lease_is_read() {
        let machine = Machine::new();
        let member = |name, mac| format!("Slave Interface: {name}\nMII Status: up\nPermanent HW addr: {mac}\n\n");
        machine.file(
            "/proc/net/bonding/bond0",
            member("eth10", "aa:00:00:00:00:10") + &member("eth1", "aa:00:00:00:00:01"),
        );
        machine.file("/var/lib/dhcpcd/bond0.lease", [&[0; 240][..], &[53, 1, 5, 0, 54, 4, 192, 0, 2, 1, 255]].concat());
        machine.file("/var/lib/dhcpcd/eth1.lease", [&[0; 240][..], &[53, 200, 5]].concat());
        let link = |index, name: &str, master| Link {
            index,
            name: name.into(),
            mtu: None,
            hardware_address: vec![2; 6],
            master,
        };
        let links = vec![link(2, "eth1", Some(3)), link(3, "bond0", None)];
        let mut out = Output::default();
        describe(&machine.host(), &Network { links, default_link: Some(3), ..Network::default() }, &mut out);
        assert_eq!(out.legacy["macaddress_eth1"], "aa:00:00:00:00:01");
        assert_eq!(out.structured["networking"]["mac"], "02:02:02:02:02:02");
        assert_eq!(out.legacy["dhcp_servers"], serde_json::json!({"system": "192.0.2.1", "bond0": "192.0.2.1"}));
    }
}

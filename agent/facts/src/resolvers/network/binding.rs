//! One address of an interface.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::Value;

use crate::tree;

/// The bits of `ifa_flags`, lowest first. "noad" is Facter's spelling.
const FLAGS: [&str; 8] =
    ["temporary", "noad", "optimistic", "dadfailed", "homeaddress", "deprecated", "tentative", "permanent"];

pub(super) struct Binding {
    pub ip: IpAddr,
    /// `None` for an address that is known only as a route's source.
    pub prefix: Option<u8>,
    pub flags: u8,
}

impl Binding {
    /// Whether the address is worth calling the interface's own, or the host's.
    pub fn is_routable(&self) -> bool {
        match self.ip {
            IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
            IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unicast_link_local() && !ip.is_unique_local(),
        }
    }

    pub fn address(&self) -> String {
        format_ip(self.ip)
    }

    pub fn netmask(&self) -> Option<String> {
        self.masked(match self.ip {
            IpAddr::V4(_) => Ipv4Addr::from_bits(u32::MAX).into(),
            IpAddr::V6(_) => Ipv6Addr::from_bits(u128::MAX).into(),
        })
    }

    pub fn network(&self) -> Option<String> {
        self.masked(self.ip)
    }

    fn masked(&self, ip: IpAddr) -> Option<String> {
        let prefix = u32::from(self.prefix?);
        Some(format_ip(match ip {
            IpAddr::V4(ip) => Ipv4Addr::from_bits(ip.to_bits() & !u32::MAX.unbounded_shr(prefix)).into(),
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() & !u128::MAX.unbounded_shr(prefix)).into(),
        }))
    }

    pub fn scope6(&self) -> Option<&'static str> {
        let IpAddr::V6(ip) = self.ip else { return None };
        Some(match ip {
            _ if ip.is_unicast_link_local() => "link",
            _ if ip.segments()[0] & 0xffc0 == 0xfec0 => "site",
            _ if ip.is_loopback() => "host",
            _ if (2..=u128::from(u32::MAX)).contains(&ip.to_bits()) => "compat,global",
            _ => "global",
        })
    }

    pub fn to_value(&self) -> Value {
        let scope6 = self.prefix.and(self.scope6());
        let flags = FLAGS.iter().enumerate().filter(|(bit, _)| self.flags >> bit & 1 == 1).map(|(_, name)| *name);
        Value::Object(tree::compact([
            ("address", self.address().into()),
            ("netmask", self.netmask().into()),
            ("network", self.network().into()),
            ("scope6", scope6.into()),
            ("flags", scope6.map(|_| flags.collect::<Value>()).into()),
        ]))
    }
}

/// As inet_ntop(3), which writes an IPv4-compatible address with dots.
fn format_ip(ip: IpAddr) -> String {
    match ip {
        IpAddr::V6(v6) => match u32::try_from(v6.to_bits()) {
            Ok(low) if low > 0xffff => format!("::{}", Ipv4Addr::from_bits(low)),
            _ => ip.to_string(),
        },
        IpAddr::V4(_) => ip.to_string(),
    }
}

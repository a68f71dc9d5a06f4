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
        let is_site_local = ip.segments()[0] & 0xffc0 == 0xfec0;
        let is_ipv4_compatible = (2..=u128::from(u32::MAX)).contains(&ip.to_bits());
        Some(if ip.is_unicast_link_local() {
            "link"
        } else if is_site_local {
            "site"
        } else if ip.is_loopback() {
            "host"
        } else if is_ipv4_compatible {
            "compat,global"
        } else {
            "global"
        })
    }

    pub fn to_value(&self) -> Value {
        let mut facts = tree::compact([
            ("address", self.address().into()),
            ("netmask", self.netmask().into()),
            ("network", self.network().into()),
        ]);
        if self.prefix.is_some()
            && let Some(scope) = self.scope6()
        {
            let set_bits = (0..FLAGS.len()).filter(|bit| self.flags & (1 << bit) != 0);
            facts.insert("scope6".into(), scope.into());
            facts.insert("flags".into(), set_bits.map(|bit| FLAGS[bit]).collect());
        }
        facts.into()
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

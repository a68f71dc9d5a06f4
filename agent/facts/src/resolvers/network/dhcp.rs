//! The DHCP server of an interface, from the leases of the usual clients.

use std::fs;
use std::net::Ipv4Addr;

use crate::host::Host;

const DHCLIENT_DIRS: [&str; 5] =
    ["/var/lib/dhclient", "/var/lib/dhcp", "/var/lib/dhcp3", "/var/lib/NetworkManager", "/var/db"];
const DHCPCD_DIRS: [&str; 3] = ["/var/lib/dhcpcd", "/var/lib/dhcpcd5", "/var/db/dhcpcd"];
const NETWORK_MANAGER_DIR: &str = "/var/lib/NetworkManager";
const NETWORKD_DIR: &str = "/run/systemd/netif/leases";

/// The directories are read once, however many interfaces there are.
pub(crate) struct Leases<'a> {
    host: &'a Host,
    networkd: Vec<String>,
    dhclient: Vec<String>,
    network_manager: Vec<String>,
    dhcpcd: Vec<String>,
}

impl<'a> Leases<'a> {
    pub fn find(host: &'a Host) -> Self {
        let dhclient_files = lease_files(host, &DHCLIENT_DIRS, "dhclient");
        Leases {
            host,
            networkd: host.list(NETWORKD_DIR),
            dhclient: dhclient_files.iter().filter_map(|path| host.read(path)).collect(),
            network_manager: lease_files(host, &[NETWORK_MANAGER_DIR], "internal"),
            dhcpcd: lease_files(host, &DHCPCD_DIRS, ""),
        }
    }

    pub fn server(&self, interface: &str, index: Option<u32>) -> Option<String> {
        index
            .and_then(|index| self.networkd_server(index))
            .or_else(|| self.dhclient.iter().find_map(|text| dhclient_server(text, interface)))
            .or_else(|| self.network_manager_server(interface))
            .or_else(|| self.dhcpcd_server(interface))
    }

    fn networkd_server(&self, index: u32) -> Option<String> {
        let name = index.to_string();
        if self.networkd.contains(&name) { self.server_address(&format!("{NETWORKD_DIR}/{name}")) } else { None }
    }

    fn network_manager_server(&self, interface: &str) -> Option<String> {
        let ending = format!("-{interface}.lease");
        self.server_address(self.network_manager.iter().find(|path| path.ends_with(&ending))?)
    }

    fn server_address(&self, path: &str) -> Option<String> {
        self.host.read(path)?.lines().find_map(|line| line.strip_prefix("SERVER_ADDRESS=")).map(String::from)
    }

    /// dhcpcd saves the server's reply as it came, in `IF.lease` or, for Wi-Fi, `IF-SSID.lease`.
    fn dhcpcd_server(&self, interface: &str) -> Option<String> {
        let is_own = |path: &&String| {
            let name = path.rsplit('/').next().unwrap_or(path).trim_start_matches("dhcpcd-");
            let between = name.strip_prefix(interface).and_then(|rest| rest.strip_suffix(".lease"));
            between.is_some_and(|ssid| ssid.is_empty() || ssid.starts_with('-'))
        };
        let server = |path: &String| server_identifier(&fs::read(self.host.path(path)).ok()?);
        self.dhcpcd.iter().filter(is_own).find_map(server).map(|ip| ip.to_string())
    }
}

/// The paths of the files that have `word` in their name, and ".lease" after it.
fn lease_files(host: &Host, dirs: &[&str], word: &str) -> Vec<String> {
    let is_lease = |name: &String| name.split_once(word).is_some_and(|(_, rest)| rest.contains(".lease"));
    let mut paths = Vec::new();
    for dir in dirs {
        paths.extend(host.list(dir).into_iter().filter(is_lease).map(|name| format!("{dir}/{name}")));
    }
    paths
}

/// The server of the first lease for the interface.
fn dhclient_server(text: &str, interface: &str) -> Option<String> {
    let (_, lease) = text.split_once(&format!("interface \"{interface}\""))?;
    let (_, server) = lease.split_once("dhcp-server-identifier ")?;
    server.split(';').next()?.trim().parse::<Ipv4Addr>().ok().map(|ip| ip.to_string())
}

/// Option 54 of a DHCP message (RFC 2132).
fn server_identifier(message: &[u8]) -> Option<Ipv4Addr> {
    const OPTIONS_OFFSET: usize = 240;
    let mut options = message.get(OPTIONS_OFFSET..)?;
    loop {
        options = match options {
            [0, rest @ ..] => rest,
            [54, 4, a, b, c, d, ..] => return Some(Ipv4Addr::new(*a, *b, *c, *d)),
            [1..=254, len, rest @ ..] => rest.get(usize::from(*len)..)?,
            _ => return None,
        };
    }
}

//! The kernel's links, addresses and routes, from three rtnetlink(7) dumps.

use std::collections::HashSet;
use std::hint::black_box;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

const ATTEMPTS: usize = 3;
const HEADER_LEN: usize = 16;
const LINK_HEADER_LEN: usize = 16;
const ADDRESS_HEADER_LEN: usize = 8;
const ROUTE_HEADER_LEN: usize = 12;
const RTNH_F_LINKDOWN: u32 = 16;
/// The kernel fills at most 32 KiB at a time, unless a single message is larger.
const BUFFER_LEN: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Network {
    pub links: Vec<Link>,
    pub addresses: Vec<Address>,
    /// The distinct source addresses of the main table's routes, by link index.
    pub route_sources: Vec<(u32, IpAddr)>,
    /// The link of the first IPv4 default route.
    pub default_link: Option<u32>,
}

#[derive(Default)]
pub(super) struct Link {
    pub index: u32,
    pub name: String,
    pub mtu: Option<u32>,
    pub hardware_address: Vec<u8>,
    pub master: Option<u32>,
}

pub(super) struct Address {
    pub link: u32,
    /// An alias such as `eth0:1`, or the link's own name. IPv6 has no labels.
    pub label: Option<String>,
    pub ip: IpAddr,
    pub prefix: u8,
    pub flags: u8,
}

/// A dump can skip entries while interfaces come and go. The kernel says so, and it is taken again.
pub(super) fn read() -> Result<Network> {
    for _ in 1..ATTEMPTS {
        let (network, is_consistent) = attempt()?;
        if is_consistent {
            return Ok(network);
        }
    }
    Ok(attempt()?.0)
}

fn attempt() -> Result<(Network, bool)> {
    let socket = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)
        .context("cannot open a netlink socket")?;
    let mut network = Network::default();
    let links_are_consistent = dump(&socket, libc::RTM_GETLINK, LINK_HEADER_LEN, |message| {
        if let Some(link) = link(message) {
            network.links.push(link);
        }
    })
    .context("cannot list interfaces")?;
    let addresses_are_consistent = dump(&socket, libc::RTM_GETADDR, ADDRESS_HEADER_LEN, |message| {
        if let Some(address) = address(message) {
            network.addresses.push(address);
        }
    })
    .context("cannot list addresses")?;
    // A router may have a million routes, so they are not kept.
    let mut seen = HashSet::new();
    dump(&socket, libc::RTM_GETROUTE, ROUTE_HEADER_LEN, |message| {
        let Some(route) = route(message) else { return };
        network.default_link = network.default_link.or(route.default_link);
        if let Some(source) = route.source
            && seen.insert(source)
        {
            network.route_sources.push(source);
        }
    })
    .context("cannot list routes")?;
    Ok((network, links_are_consistent && addresses_are_consistent))
}

/// Calls `each` with every message's payload, which is at least `header_len` long. Returns whether
/// the dump was consistent.
fn dump(socket: &OwnedFd, kind: u16, header_len: usize, mut each: impl FnMut(&[u8])) -> Result<bool> {
    let mut request = vec![0; HEADER_LEN + header_len];
    request[..4].copy_from_slice(&((HEADER_LEN + header_len) as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&kind.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    send(socket.as_raw_fd(), &request, MsgFlags::empty())?;
    let mut buffer = vec![0; BUFFER_LEN];
    let mut consistent = true;
    loop {
        let received = match recv(socket.as_raw_fd(), &mut buffer, MsgFlags::empty()) {
            Err(Errno::EINTR) => continue,
            other => other?,
        };
        if split_packet(&buffer[..received], header_len, &mut consistent, &mut each)? {
            return Ok(consistent);
        }
    }
}

/// Returns whether the packet ends the dump.
fn split_packet(
    mut rest: &[u8],
    header_len: usize,
    consistent: &mut bool,
    mut each: impl FnMut(&[u8]),
) -> Result<bool> {
    while let Some(len) = u32_at(rest, 0)
        && let Some(kind) = u16_at(rest, 4)
    {
        let payload = rest.get(HEADER_LEN..len as usize).context("truncated netlink message")?;
        let flags = i32::from(u16_at(rest, 6).unwrap_or(0));
        if flags & libc::NLM_F_DUMP_INTR != 0 {
            *consistent = false;
        }
        match i32::from(kind) {
            libc::NLMSG_DONE => return Ok(true),
            libc::NLMSG_ERROR => bail!(Errno::from_raw((u32_at(payload, 0).unwrap_or(0) as i32).wrapping_neg())),
            _ if payload.len() >= header_len => each(payload),
            _ => {}
        }
        rest = rest.get((len as usize).next_multiple_of(4)..).unwrap_or_default();
    }
    Ok(false)
}

/// Reads a packet as that of each kind of dump.
pub(crate) fn read_every_way(packet: &[u8]) {
    let _ = split_packet(packet, LINK_HEADER_LEN, &mut true, |message| drop(black_box(link(message))));
    let _ = split_packet(packet, ADDRESS_HEADER_LEN, &mut true, |message| _ = black_box(address(message)));
    let _ = split_packet(packet, ROUTE_HEADER_LEN, &mut true, |message| _ = black_box(route(message)));
}

fn link(message: &[u8]) -> Option<Link> {
    let get = |kind| attribute(&message[LINK_HEADER_LEN..], kind);
    Some(Link {
        index: u32_at(message, 4)?,
        name: text(get(libc::IFLA_IFNAME)?),
        mtu: get(libc::IFLA_MTU).and_then(|value| u32_at(value, 0)),
        hardware_address: get(libc::IFLA_ADDRESS).unwrap_or_default().to_vec(),
        master: get(libc::IFLA_MASTER).and_then(|value| u32_at(value, 0)),
    })
}

fn address(message: &[u8]) -> Option<Address> {
    let get = |kind| attribute(&message[ADDRESS_HEADER_LEN..], kind);
    Some(Address {
        link: u32_at(message, 4)?,
        label: get(libc::IFA_LABEL).map(text),
        // On a point-to-point link IFA_ADDRESS is the peer's.
        ip: ip(message[0], get(libc::IFA_LOCAL).or_else(|| get(libc::IFA_ADDRESS))?)?,
        prefix: message[1],
        flags: message[2],
    })
}

struct Route {
    source: Option<(u32, IpAddr)>,
    default_link: Option<u32>,
}

fn route(message: &[u8]) -> Option<Route> {
    let get = |kind| attribute(&message[ROUTE_HEADER_LEN..], kind);
    let family = message[0];
    let is_default = message[1] == 0;
    let table = message[4];
    let flags = u32_at(message, 8)?;
    if table != libc::RT_TABLE_MAIN || flags & libc::RTM_F_CLONED != 0 {
        return None;
    }
    let is_ipv4 = i32::from(family) == libc::AF_INET;
    let link = get(libc::RTA_OIF).and_then(|value| u32_at(value, 0));
    let mut route = Route { source: None, default_link: None };
    let is_up = flags & RTNH_F_LINKDOWN == 0;
    if is_up
        && (is_ipv4 || !is_default)
        && let Some(link) = link
    {
        route.source = get(libc::RTA_PREFSRC).and_then(|value| ip(family, value)).map(|source| (link, source));
    }
    if is_ipv4 && is_default {
        let first_hop = || u32_at(get(libc::RTA_MULTIPATH)?, 4);
        route.default_link = link.or_else(first_hop);
    }
    Some(route)
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let len = usize::from(u16_at(attributes, 0)?);
        let value = attributes.get(4..len)?;
        if u16_at(attributes, 2)? & libc::NLA_TYPE_MASK as u16 == wanted {
            return Some(value);
        }
        attributes = attributes.get(len.next_multiple_of(4)..)?;
    }
}

fn ip(family: u8, bytes: &[u8]) -> Option<IpAddr> {
    match i32::from(family) {
        libc::AF_INET => <[u8; 4]>::try_from(bytes).ok().map(IpAddr::from),
        libc::AF_INET6 => <[u8; 16]>::try_from(bytes).ok().map(IpAddr::from),
        _ => None,
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned()
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

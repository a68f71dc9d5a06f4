//! What comes over the network, or from the kernel.

use std::hint::black_box;
use std::path::Path;

use ragent_base::remote::Metadata;

use crate::Input;

pub fn netlink(input: &Input) {
    ragent_facts::parsers::netlink_packet(input.body);
}

pub fn dns(input: &Input) {
    ragent_net::parsers::dns_reply(input.body);
}

/// A metadata service's listing, a file listing, and an error with its Retry-After in the first line.
pub fn http(input: &Input) {
    ragent_facts::parsers::metadata_listing(&input.text());
    for entry in serde_json::from_slice::<Vec<Metadata>>(input.body).unwrap_or_default() {
        let path = Path::new(&entry.relative_path);
        assert!(path.is_relative() && path.iter().all(|name| name != ".."));
    }
    let (retry_after, body) = input.split();
    black_box(ragent_net::parsers::error_reply(retry_after, body).to_string());
}

//! Finds SSH keys and certificates by a file's content, since any type can write them.

use std::collections::HashSet;

/// No file of keys is larger.
pub(super) const LARGEST_KEY_FILE: u64 = 64 << 20;

const KEY_TYPES: [&str; 3] = ["ssh-", "ecdsa-sha2-", "sk-"];

pub(super) fn has_certificate(content: &[u8]) -> bool {
    String::from_utf8_lossy(content).contains("-----BEGIN CERTIFICATE-----")
}

pub(super) fn public_keys_in(content: &[u8]) -> HashSet<String> {
    let text = String::from_utf8_lossy(content);
    let mut keys = HashSet::new();
    for line in text.lines().filter(|line| line.contains(" AAAA") || line.contains("\tAAAA")) {
        if line.trim_start().starts_with('#') {
            continue;
        }
        let words: Vec<_> = line.split_whitespace().collect();
        for pair in words.windows(2) {
            if KEY_TYPES.iter().any(|start| pair[0].starts_with(start)) && pair[1].starts_with("AAAA") {
                keys.insert(pair[1].to_owned());
            }
        }
    }
    keys
}

//! Recognises the modules' Ruby files that have native equivalents. `known.txt` lists them.

mod installed;

pub use self::installed::{EmptiedSection, InstalledModules};
use crate::checksum::Algorithm;
use crate::ruby::normal_form;

/// One line of `known.txt`.
#[derive(Clone, Copy, Debug)]
pub struct KnownPlugin {
    pub fingerprint: &'static str,
    /// Below a module's `lib`.
    pub path: &'static str,
    /// Names the native equivalent, and which of its variants.
    pub behaviour: &'static str,
}

pub fn all_known() -> impl Iterator<Item = KnownPlugin> {
    let lines = include_str!("known.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| {
        let mut words = line.split_ascii_whitespace();
        Some(KnownPlugin { fingerprint: words.next()?, path: words.next()?, behaviour: words.next()? })
    })
}

/// The SHA-256 of the source's normal form, or else of its bytes.
pub fn fingerprint(source: &[u8]) -> String {
    let form = normal_form(source);
    Algorithm::Sha256.of(form.as_ref().map_or(source, String::as_bytes)).value
}

pub fn recognise(source: &[u8]) -> Option<KnownPlugin> {
    let fingerprint = fingerprint(source);
    all_known().find(|known| known.fingerprint == fingerprint)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_fingerprint_is_whole_and_listed_once() {
        let mut seen = HashSet::new();
        for known in all_known() {
            assert!(known.fingerprint.len() == 64 && known.path.ends_with(".rb"), "{known:?}");
            assert!(seen.insert(known.fingerprint), "{known:?}");
        }
    }
}

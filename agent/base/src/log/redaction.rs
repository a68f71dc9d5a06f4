//! Cuts secrets out of messages.

use std::sync::atomic::{AtomicBool, Ordering};

pub const REDACTED: &str = "[redacted]";

static HIDES_ADDRESSES: AtomicBool = AtomicBool::new(false);

/// `secrets` must come longest first, since one may be part of another.
pub fn redact(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
}

/// For work on an address that `is_secret`. Messages and errors spell an address in ways that [`redact`]
/// can't recognise, so every address is cut from them meanwhile.
pub fn hiding_addresses<T>(is_secret: bool, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    if !is_secret {
        return work();
    }
    let outer = HIDES_ADDRESSES.swap(true, Ordering::Relaxed);
    let result = work();
    HIDES_ADDRESSES.store(outer, Ordering::Relaxed);
    result.map_err(|error| anyhow::Error::msg(without_addresses(&format!("{error:#}"))))
}

pub(super) fn without_hidden_addresses(text: String) -> String {
    if HIDES_ADDRESSES.load(Ordering::Relaxed) { without_addresses(&text) } else { text }
}

fn without_addresses(text: &str) -> String {
    let words: Vec<_> = text.split(' ').map(|word| if word.contains("://") { REDACTED } else { word }).collect();
    words.join(" ")
}

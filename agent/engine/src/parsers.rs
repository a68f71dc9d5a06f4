//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;

use crate::outline::without_credentials;

pub fn urls_in(text: &str) {
    black_box(without_credentials(text.to_owned()));
}

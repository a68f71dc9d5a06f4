//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;

use crate::graph::outline::without_credentials;
use crate::types::purge::highest_system_uid_in;

pub fn login_defs(content: &str) {
    black_box(highest_system_uid_in(content));
}

pub fn urls_in(text: &str) {
    black_box(without_credentials(text.to_owned()));
}

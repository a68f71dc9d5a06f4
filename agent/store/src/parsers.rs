//! Ways in to this crate's private parsers, for `tests/fuzz`.

pub fn lock_table(table: &str) {
    std::hint::black_box(crate::lock::holders_in(table, 1).count());
}

//! Asking a tool about the resources to come in one command.

use std::cell::Cell;

/// A change voids the answers. So that many changes don't each cost a question about everything, only a run's
/// first question covers all. Later ones start small, and double for as long as nothing changes.
pub struct Lookahead<T> {
    upcoming: Vec<T>,
    size: Cell<usize>,
}

const SIZE_AFTER_A_CHANGE: usize = 16;

impl<T> Lookahead<T> {
    pub fn new(upcoming: Vec<T>, is_first: bool) -> Self {
        Self { upcoming, size: Cell::new(if is_first { usize::MAX } else { SIZE_AFTER_A_CHANGE }) }
    }

    /// What to ask about next, from the item that `is_wanted` on.
    pub fn next(&self, is_wanted: impl Fn(&T) -> bool) -> impl Iterator<Item = &T> {
        let size = self.size.get();
        self.size.set(size.saturating_mul(2));
        let (before, after) = self.upcoming.split_at(self.upcoming.iter().position(is_wanted).unwrap_or(0));
        after.iter().chain(before).take(size)
    }

    pub fn reset(&self) {
        self.size.set(SIZE_AFTER_A_CHANGE);
    }

    /// For when the tool refuses one of the items.
    pub fn disable(&self) {
        self.size.set(0);
    }
}

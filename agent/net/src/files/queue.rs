//! What the prefetcher expects to be asked for, in order.

use std::collections::HashMap;

/// A key is queued only once, even after its item was taken.
pub(super) struct Queue<T> {
    items: Vec<Option<T>>,
    positions: HashMap<String, usize>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { items: Vec::new(), positions: HashMap::new() }
    }
}

impl<T> Queue<T> {
    pub fn push(&mut self, key: &str, item: T) {
        if !self.positions.contains_key(key) {
            self.positions.insert(key.to_owned(), self.items.len());
            self.items.push(Some(item));
        }
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.positions.get(key).copied()
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        self.items[self.position(key)?].as_ref()
    }

    pub fn take(&mut self, key: &str) -> Option<T> {
        let position = self.position(key)?;
        self.items[position].take()
    }

    /// What is left in `length` places from `key` on. Nothing, if the item of `key` itself was taken.
    pub fn window(&self, key: &str, length: usize) -> impl Iterator<Item = &T> {
        self.items[self.window_start(key)..].iter().take(length).flatten()
    }

    pub fn take_window(&mut self, key: &str, length: usize) -> Vec<T> {
        let start = self.window_start(key);
        self.items[start..].iter_mut().take(length).filter_map(Option::take).collect()
    }

    fn window_start(&self, key: &str) -> usize {
        self.position(key).filter(|start| self.items[*start].is_some()).unwrap_or(self.items.len())
    }
}

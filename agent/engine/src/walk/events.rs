//! Events on their way to the resources that they refresh.

#[derive(Clone, Copy, Default)]
pub struct RefreshEvents {
    pub real: u32,
    /// Events of changes that noop did not make.
    pub noop: u32,
}

impl RefreshEvents {
    pub fn of(count: usize, is_noop: bool) -> Self {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        if is_noop { Self { real: 0, noop: count } } else { Self { real: count, noop: 0 } }
    }

    pub fn is_empty(self) -> bool {
        self.real == 0 && self.noop == 0
    }

    pub fn add(&mut self, other: Self) {
        self.real = self.real.saturating_add(other.real);
        self.noop = self.noop.saturating_add(other.noop);
    }

    /// What a container makes of all the events inside it.
    pub fn as_one(self) -> Self {
        Self::of(usize::from(!self.is_empty()), self.real == 0)
    }

    /// `'refresh' from 2 events`
    pub fn describe(self) -> String {
        let count = self.real.saturating_add(self.noop);
        format!("'refresh' from {count} event{}", if count == 1 { "" } else { "s" })
    }
}

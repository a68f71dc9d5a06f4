//! Waits that grow while something keeps happening. Nothing here reads a clock.

use std::time::Duration;

pub struct Policy {
    /// How many in a row cost no wait.
    free: u32,
    first_wait: Duration,
    longest_wait: Duration,
    /// A streak is over once nothing has happened for this long after its wait.
    calm: Duration,
}

/// Repairs that another writer undoes.
pub const FIGHTS: Policy = Policy {
    free: 4,
    first_wait: Duration::from_secs(5),
    longest_wait: Duration::from_secs(1800),
    calm: Duration::from_secs(600),
};

/// Checks that change nothing, as when a program keeps editing its own lines of a shared file.
pub const IDLE_CHECKS: Policy = Policy {
    free: 9,
    first_wait: Duration::from_secs(1),
    longest_wait: Duration::from_secs(60),
    calm: Duration::from_secs(10),
};

/// Tries of a repair that fails.
pub const RETRIES: Policy = Policy {
    free: 0,
    first_wait: Duration::from_secs(2),
    longest_wait: Duration::from_secs(1800),
    calm: Duration::from_secs(3600),
};

/// Times are on a monotonic clock with any origin.
#[derive(Clone, Copy, Default)]
pub struct Streak {
    pub count: u32,
    pub not_before: Duration,
}

impl Streak {
    pub fn extend(&mut self, now: Duration, policy: &Policy) {
        self.count = if self.is_over(now, policy) { 1 } else { self.count.saturating_add(1) };
        let wait = match self.count.checked_sub(policy.free + 1) {
            Some(doublings) => policy.longest_wait.min(policy.first_wait * (1 << doublings.min(16))),
            None => Duration::ZERO,
        };
        self.not_before = now + wait;
    }

    pub fn ends_at(&self, policy: &Policy) -> Duration {
        self.not_before + policy.calm
    }

    pub fn is_over(&self, now: Duration, policy: &Policy) -> bool {
        self.count == 0 || now >= self.ends_at(policy)
    }

    pub fn is_damped(&self, now: Duration, policy: &Policy) -> bool {
        self.count > policy.free && !self.is_over(now, policy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_gets_a_handful_of_repairs_and_then_longer_and_longer_waits() {
        let mut streak = Streak::default();
        let mut waits = Vec::new();
        for _ in 0..15 {
            let now = streak.not_before;
            streak.extend(now, &FIGHTS);
            waits.push((streak.not_before - now).as_secs());
        }
        assert_eq!(waits, [0, 0, 0, 0, 5, 10, 20, 40, 80, 160, 320, 640, 1280, 1800, 1800]);
        assert!(streak.is_damped(streak.not_before, &FIGHTS));

        let calm = streak.ends_at(&FIGHTS);
        assert!(!streak.is_damped(calm, &FIGHTS));
        streak.extend(calm, &FIGHTS);
        assert_eq!(streak.not_before, calm);
    }
}

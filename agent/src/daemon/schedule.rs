//! When the daemon runs. Nothing here reads a clock, so a whole fleet can be simulated.

use std::time::Duration;

/// Keeps `runinterval = 0` from spinning while runs end at once.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Runs take place in slots one interval apart, counted from the first. A run that is late, long, failed or asked for
/// by a signal moves no slot, so a fleet that was spread out before an outage still is afterwards.
///
/// Times are on a monotonic clock with any origin, so setting the host's date changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    first_slot: Duration,
    last_end: Option<Duration>,
    extra_run: Option<Duration>,
}

impl Schedule {
    pub fn new(start: Duration, splay: Duration) -> Self {
        Schedule { first_slot: start.saturating_add(splay), last_end: None, extra_run: None }
    }

    /// The first slot after the last run ended, or an extra run. A time in the past means now.
    pub fn next_run(&self, interval: Duration) -> Duration {
        let slot_after = |end: Duration| {
            let interval = interval.max(SHORTEST_INTERVAL).as_nanos();
            let since_a_slot = (end.as_nanos() + interval - self.first_slot.as_nanos() % interval) % interval;
            end.saturating_add(Duration::from_nanos_u128(interval - since_a_slot))
        };
        self.extra_run.or(self.last_end.map(slot_after)).unwrap_or(self.first_slot)
    }

    /// Has the next run take place at `time`, outside the slots. The earlier of two such times counts.
    pub fn add_extra_run(&mut self, time: Duration) {
        self.extra_run = Some(self.extra_run.map_or(time, |other| other.min(time)));
    }

    pub fn run_started(&mut self) {
        self.extra_run = None;
    }

    /// However it went. Slots that passed during the run are not made up for.
    pub fn run_ended(&mut self, now: Duration) {
        self.last_end = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn no_run_moves_the_slots() {
        let mut schedule = Schedule::new(at(1000), at(70));
        assert_eq!(schedule.next_run(at(100)), at(1070));
        for (end, next) in [(1070, 1170), (1175, 1270), (1699, 1770)] {
            schedule.run_ended(at(end));
            assert_eq!(schedule.next_run(at(100)), at(next));
        }
        schedule.add_extra_run(at(1710));
        schedule.add_extra_run(at(1900));
        assert_eq!(schedule.next_run(at(100)), at(1710));
        schedule.run_started();
        schedule.run_ended(at(1715));
        assert_eq!([100, 10, 0].map(|interval| schedule.next_run(at(interval))), [1770, 1720, 1716].map(at));
    }

    #[test]
    fn a_run_during_the_splay_ends_the_wait() {
        let mut schedule = Schedule::new(at(0), at(5030));
        schedule.run_ended(at(40));
        assert_eq!(schedule.next_run(at(100)), at(130));
    }
}

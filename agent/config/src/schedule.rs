//! When the daemon runs. Nothing here reads a clock, so a whole fleet can be simulated.

use std::time::Duration;

/// Keeps `runinterval = 0` from spinning while runs end at once.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// A host's wait before its first run: whole seconds up to `limit`, always the same, and even across a fleet.
pub fn splay(certname: &str, limit: Duration) -> Duration {
    // FNV-1a, and then SplitMix64's finish to part names such as web1 and web2. An upgrade must not change this.
    let mut hash = certname
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^= hash >> 31;
    Duration::from_secs(((u128::from(hash) * (u128::from(limit.as_secs()) + 1)) >> 64) as u64)
}

/// Runs take place in slots one interval apart, counted from the first. A run that is late, long, failed or asked for
/// by a signal moves no slot, so a fleet that was spread out before an outage still is afterwards.
///
/// Times are on a monotonic clock with any origin, so setting the host's date changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    first_slot: Duration,
    last_end: Option<Duration>,
    appointment: Option<Duration>,
}

impl Schedule {
    pub fn new(start: Duration, splay: Duration) -> Self {
        Schedule { first_slot: start.saturating_add(splay), last_end: None, appointment: None }
    }

    /// The first slot after the last run ended, or an appointment. A time in the past means now.
    pub fn next_run(&self, interval: Duration) -> Duration {
        let slot_after = |end: Duration| {
            let interval = interval.max(SHORTEST_INTERVAL).as_nanos();
            let since_a_slot = (end.as_nanos() + interval - self.first_slot.as_nanos() % interval) % interval;
            end.saturating_add(Duration::from_nanos_u128(interval - since_a_slot))
        };
        self.appointment.or(self.last_end.map(slot_after)).unwrap_or(self.first_slot)
    }

    /// Has the next run take place at `time`, outside the slots. The earlier of two appointments counts.
    pub fn appoint(&mut self, time: Duration) {
        self.appointment = Some(self.appointment.map_or(time, |other| other.min(time)));
    }

    pub fn run_started(&mut self) {
        self.appointment = None;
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
    fn splay_is_fixed_for_a_host_and_even_across_a_fleet() {
        assert_eq!(splay("node.test", at(1800)), at(211));
        assert_eq!(splay("node.test", at(0)), at(0));
        let mut by_minute = [0; 30];
        for n in 0..3000 {
            by_minute[splay(&format!("web{n}.test"), at(1799)).as_secs() as usize / 60] += 1;
        }
        assert!(by_minute.iter().all(|hosts| (70..130).contains(hosts)), "{by_minute:?}");
    }

    #[test]
    fn no_run_moves_the_slots() {
        let mut schedule = Schedule::new(at(1000), at(70));
        assert_eq!(schedule.next_run(at(100)), at(1070));
        for (end, next) in [(1070, 1170), (1175, 1270), (1699, 1770)] {
            schedule.run_ended(at(end));
            assert_eq!(schedule.next_run(at(100)), at(next));
        }
        schedule.appoint(at(1710));
        schedule.appoint(at(1900));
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

//! Decides when a failed request is made again.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use ragent_base::checksum::Algorithm;
use ragent_base::log;
use ragent_config::Settings;

use super::{Failure, pause};

/// As many times as Puppet obeys `Retry-After`.
const MOST_DEFERRALS: u32 = 100;
/// After this many requests in a row have failed for good in the same way, the server is taken to be down.
const MOST_GIVEN_UP: u32 = 3;
const LONGEST_DELAY: Duration = Duration::from_secs(300);

/// Which failures of a request are worth another try. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Patience {
    /// Only a server's `Retry-After`.
    Obliging,
    /// Transport errors, garbled replies and an overloaded server or proxy.
    Transport,
    /// A 500 too, for requests that change nothing.
    Reading,
    /// A 400 too, which is how older servers report a failed compile.
    Compile,
}

impl Patience {
    fn covers(self, failure: &Failure) -> bool {
        match failure {
            Failure::Transport { .. } | Failure::Garbled(_) => self >= Patience::Transport,
            Failure::Status { code: 408 | 429 | 502 | 503 | 504, .. } => self >= Patience::Transport,
            Failure::Status { code: 500, .. } => self >= Patience::Reading,
            Failure::Status { code: 400, .. } => self >= Patience::Compile,
            _ => false,
        }
    }
}

#[derive(Default)]
pub(crate) struct Retries {
    /// Fingerprints of the errors that outlasted their retries in the last run, and in this one.
    pub lasted_before: BTreeSet<String>,
    pub lasted: RefCell<BTreeSet<String>>,
    /// By topic, how the latest requests failed for good, and how many in a row. Against a dead server, a catalog
    /// with hundreds of sources would otherwise wait out the delays for each of them.
    given_up: RefCell<HashMap<String, (String, u32)>>,
    pub count: Cell<u32>,
}

impl Retries {
    /// `topic` is what the operator is told has failed, such as "retrieve a file".
    pub fn run<T>(
        &self,
        settings: &Settings,
        topic: &str,
        patience: Patience,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut retries = 0;
        let mut deferrals = 0;
        let mut timeouts = 0;
        let mut deferred_for = Duration::ZERO;
        loop {
            let failure = match attempt() {
                Err(failure) => failure,
                success => {
                    self.given_up.borrow_mut().remove(topic);
                    return success;
                }
            };
            let delay = match &failure {
                Failure::Status { code: 429 | 503, retry_after: Some(asked), .. } if deferrals < MOST_DEFERRALS => {
                    deferrals += 1;
                    let delay = spread(*asked, deferred_for).min(settings.runinterval).max(Duration::from_secs(1));
                    deferred_for += delay;
                    log::warning!("Sleeping for {} seconds before retrying the request", delay.as_secs());
                    delay
                }
                _ if !patience.covers(&failure) => return Err(failure),
                _ => {
                    // A timeout is slow and may leave the server at work, so it is tried again only once.
                    timeouts += u32::from(matches!(failure, Failure::Transport { timed_out: true, .. }));
                    if timeouts > 1 || retries >= self.allowed(settings, topic, patience, &failure) {
                        self.give_up(topic, &failure);
                        return Err(failure);
                    }
                    let delay = jittered(settings.server_retry_delay, retries);
                    retries += 1;
                    log::warning!("Trying again in {:.1} seconds to {topic}, after: {failure}", delay.as_secs_f32());
                    delay
                }
            };
            self.count.set(self.count.get() + 1);
            if !pause(delay) {
                return Err(failure);
            }
        }
    }

    /// How many retries a request gets that has just failed in this way.
    fn allowed(&self, settings: &Settings, topic: &str, patience: Patience, failure: &Failure) -> u32 {
        let is_down = |(latest, count): &(String, u32)| *latest == kind(failure) && *count >= MOST_GIVEN_UP;
        if self.given_up.borrow().get(topic).is_some_and(is_down) {
            return 0;
        } else if !self.lasted_before.contains(&fingerprint(topic, failure)) {
            return settings.server_retries;
        }
        // Broken code gives the same message every time, and each compile costs the server dearly.
        // Any other error says too little to be sure that it is still the same outage.
        if patience == Patience::Compile && matches!(failure, Failure::Status { code: 400 | 500, .. }) {
            log::notice!("Not trying again to {topic}: the last run ended on the same error");
            return 0;
        }
        settings.server_retries.min(1)
    }

    fn give_up(&self, topic: &str, failure: &Failure) {
        self.lasted.borrow_mut().insert(fingerprint(topic, failure));
        let mut given_up = self.given_up.borrow_mut();
        let before = given_up.remove(topic).filter(|(latest, _)| *latest == kind(failure));
        given_up.insert(topic.to_owned(), (kind(failure), before.map_or(1, |(_, count)| count + 1)));
    }
}

fn kind(failure: &Failure) -> String {
    match failure {
        Failure::Status { code, .. } => code.to_string(),
        Failure::Garbled(_) => "garbled".to_owned(),
        _ => "transport".to_owned(),
    }
}

/// Waiting no longer than `asked` would gather a whole fleet at the server's door during an outage.
fn spread(asked: Duration, waited: Duration) -> Duration {
    asked.saturating_add(waited.mul_f64(fastrand::f64()))
}

fn jittered(first: Duration, retries: u32) -> Duration {
    first.saturating_mul(1 << retries.min(16)).min(LONGEST_DELAY.max(first)).mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Words with digits are left out, so that a time or an id in the message doesn't make an old error look new.
fn fingerprint(topic: &str, failure: &Failure) -> String {
    let text = failure.to_string();
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_');
    let steady = words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()));
    let identity = format!("{topic} {} {}", kind(failure), Vec::from_iter(steady).join(" "));
    Algorithm::Sha256.of(identity.as_bytes()).value[..16].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_the_same_whatever_its_times_and_ids() {
        let print = |message: &str| fingerprint("compile", &Failure::Garbled(message.to_owned()));
        assert_eq!(
            print("no class a at 12:00:01 in 5b8f1c1e-aaaa-4000"),
            print("no class a at 13:30:59 in 77aa0c1e-ab1c-4abc")
        );
        assert_ne!(print("no class a"), print("no class b"));
    }

    #[test]
    fn a_wait_that_is_asked_for_again_is_spread_over_the_time_waited() {
        fastrand::seed(1);
        let asked = Duration::from_secs(60);
        let waited = Duration::from_secs(600);
        assert_eq!(spread(asked, Duration::ZERO), asked);
        let delays: BTreeSet<_> = (0..50).map(|_| spread(asked, waited).as_secs()).collect();
        assert!(delays.len() > 40 && delays.iter().all(|delay| (60..=660).contains(delay)));
    }

    #[test]
    fn delays_double_and_vary() {
        fastrand::seed(1);
        let delays: BTreeSet<_> = (0..50).map(|_| jittered(Duration::from_secs(2), 1)).collect();
        assert!(delays.len() > 40 && delays.iter().all(|delay| (2.0..=4.0).contains(&delay.as_secs_f64())));
    }
}

//! Decides when a failed request is made again.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use ragent_base::checksum::Algorithm;
use ragent_base::{log, stop};

use super::Failure;

/// As many times as Puppet obeys `Retry-After`.
const MAX_DEFERRALS: u32 = 100;
/// After this many requests in a row have used up their retries in the same way, the server is taken to be down.
const STREAK_WHEN_DOWN: u32 = 3;
const MAX_BACKOFF: Duration = Duration::from_secs(300);

/// Which failures of a request are worth another try. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RetryPolicy {
    OnlyRetryAfter,
    /// Transport errors, invalid bodies and an overloaded server or proxy.
    Transient,
    /// A 500 too, for requests that are safe to repeat.
    Idempotent,
    /// A 400 too, which is how older servers report a failed compile.
    Compile,
}

impl RetryPolicy {
    fn covers(self, failure: &Failure) -> bool {
        match failure {
            Failure::Transport { .. } | Failure::InvalidBody(_) => self >= RetryPolicy::Transient,
            Failure::Status { code: 408 | 429 | 502 | 503 | 504, .. } => self >= RetryPolicy::Transient,
            Failure::Status { code: 500, .. } => self >= RetryPolicy::Idempotent,
            Failure::Status { code: 400, .. } => self >= RetryPolicy::Compile,
            _ => false,
        }
    }
}

/// Requests in a row that used up their retries on the same kind of failure.
#[derive(Default)]
struct FailureStreak {
    kind: String,
    length: u32,
}

#[derive(Default)]
pub(crate) struct Retries {
    max_retries: u32,
    first_backoff: Duration,
    max_deferral: Duration,
    /// Fingerprints of the errors that outlasted their retries.
    pub exhausted: RefCell<BTreeSet<String>>,
    pub exhausted_last_run: BTreeSet<String>,
    /// By action. Against a dead server, a catalog with hundreds of sources would otherwise wait out the delays for
    /// each of them.
    streaks: RefCell<HashMap<String, FailureStreak>>,
    pub count: Cell<u32>,
}

impl Retries {
    pub fn new(max_retries: u32, first_backoff: Duration, max_deferral: Duration) -> Self {
        Retries { max_retries, first_backoff, max_deferral, ..Retries::default() }
    }

    /// `action` is what the operator is told has failed, such as "retrieve a file".
    pub fn run<T>(
        &self,
        action: &str,
        policy: RetryPolicy,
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
                    self.streaks.borrow_mut().remove(action);
                    return success;
                }
            };
            let delay;
            if let Failure::Status { code: 429 | 503, retry_after: Some(asked), .. } = failure
                && deferrals < MAX_DEFERRALS
            {
                delay = spread(asked, deferred_for).min(self.max_deferral).max(Duration::from_secs(1));
                deferrals += 1;
                deferred_for += delay;
                log::warning!("Sleeping for {} seconds before retrying the request", delay.as_secs());
            } else if policy.covers(&failure) {
                if matches!(failure, Failure::Transport { timed_out: true, .. }) {
                    timeouts += 1;
                }
                // A timeout is slow and may leave the server at work, so it is tried again only once.
                if timeouts > 1 || retries >= self.allowed(action, policy, &failure) {
                    self.give_up(action, &failure);
                    return Err(failure);
                }
                delay = jittered(self.first_backoff, retries);
                retries += 1;
                log::warning!("Trying again in {:.1} seconds to {action}, after: {failure}", delay.as_secs_f32());
            } else {
                return Err(failure);
            }
            self.count.set(self.count.get() + 1);
            if !stop::sleep(delay) {
                return Err(failure);
            }
        }
    }

    /// How many retries a request gets that has just failed in this way.
    fn allowed(&self, action: &str, policy: RetryPolicy, failure: &Failure) -> u32 {
        if let Some(streak) = self.streaks.borrow().get(action)
            && streak.kind == kind(failure)
            && streak.length >= STREAK_WHEN_DOWN
        {
            return 0;
        }
        if !self.exhausted_last_run.contains(&fingerprint(action, failure)) {
            return self.max_retries;
        }
        // Broken code gives the same message every time, and each compile costs the server dearly.
        // Any other error says too little to be sure that it is still the same outage.
        if policy == RetryPolicy::Compile && matches!(failure, Failure::Status { code: 400 | 500, .. }) {
            log::notice!("Not trying again to {action}: the last run ended on the same error");
            return 0;
        }
        self.max_retries.min(1)
    }

    fn give_up(&self, action: &str, failure: &Failure) {
        self.exhausted.borrow_mut().insert(fingerprint(action, failure));
        let mut streaks = self.streaks.borrow_mut();
        let streak = streaks.entry(action.to_owned()).or_default();
        if streak.kind != kind(failure) {
            *streak = FailureStreak { kind: kind(failure), length: 0 };
        }
        streak.length += 1;
    }
}

/// These words go into fingerprints, which are stored.
fn kind(failure: &Failure) -> String {
    match failure {
        Failure::Status { code, .. } => code.to_string(),
        Failure::InvalidBody(_) => "garbled".to_owned(),
        _ => "transport".to_owned(),
    }
}

/// Waiting no longer than `asked` would bring a whole fleet back at once after an outage.
fn spread(asked: Duration, waited: Duration) -> Duration {
    asked.saturating_add(waited.mul_f64(fastrand::f64()))
}

/// Exponential backoff, shortened at random by up to half.
fn jittered(first: Duration, retries: u32) -> Duration {
    let doubled = first.saturating_mul(1 << retries.min(16));
    let capped = doubled.min(MAX_BACKOFF.max(first));
    capped.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Words with digits are left out, so that a time or an id in the message doesn't make an old error look new.
fn fingerprint(action: &str, failure: &Failure) -> String {
    let text = failure.to_string();
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_');
    let stable: Vec<_> =
        words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit())).collect();
    let identity = format!("{action} {} {}", kind(failure), stable.join(" "));
    Algorithm::Sha256.of(identity.as_bytes()).value[..16].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_the_same_whatever_its_times_and_ids() {
        let print = |message: &str| fingerprint("compile", &Failure::InvalidBody(message.to_owned()));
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

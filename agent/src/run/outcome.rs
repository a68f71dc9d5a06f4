//! How a run ended, as its exit code tells it.

const SKIPPED_FOR_DAEMON: u8 = 75;
const UNCERTIFIED_FOR_DAEMON: u8 = 77;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the detailed exit code.
    Applied(u8),
    /// No catalog was applied, or not to its end.
    Failed,
    /// The agent is disabled, or another run holds the lock.
    Skipped,
    Uncertified,
}

impl Outcome {
    pub fn exit_code(self, detailed: bool) -> u8 {
        match self {
            Outcome::Applied(code) if detailed => code,
            Outcome::Applied(_) => 0,
            _ => 1,
        }
    }

    /// The exit code of a run that a daemon started.
    pub fn for_daemon(self) -> u8 {
        match self {
            Outcome::Skipped => SKIPPED_FOR_DAEMON,
            Outcome::Uncertified => UNCERTIFIED_FOR_DAEMON,
            other => other.exit_code(true),
        }
    }

    pub fn from_daemon_code(code: i32) -> Option<Self> {
        match u8::try_from(code).ok()? {
            code @ (0 | 2 | 4 | 6) => Some(Outcome::Applied(code)),
            1 => Some(Outcome::Failed),
            SKIPPED_FOR_DAEMON => Some(Outcome::Skipped),
            UNCERTIFIED_FOR_DAEMON => Some(Outcome::Uncertified),
            _ => None,
        }
    }
}

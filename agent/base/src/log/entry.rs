//! One line of the log.

use jiff::Timestamp;

/// The source of messages that are about no resource. Consoles leave it out.
pub const AGENT_SOURCE: &str = "Puppet";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Err,
    Alert,
    Emerg,
    Crit,
}

impl Level {
    pub const NAMED: [(&'static str, Level); 9] = [
        ("debug", Self::Debug),
        ("info", Self::Info),
        ("notice", Self::Notice),
        ("warning", Self::Warning),
        ("err", Self::Err),
        ("alert", Self::Alert),
        ("emerg", Self::Emerg),
        ("crit", Self::Crit),
        ("verbose", Self::Info),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, level)| *level)
    }
}

/// What a message is, so that nobody has to tell by its words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// About the run as a whole. From notice upwards, the run's record keeps it.
    Run,
    /// What the run's record does not need, or has from the report.
    Detail,
    /// What a resource's command printed.
    Output,
    Diff,
    /// Says that a resource is skipped because of a failed dependency.
    HeldBack,
}

impl Kind {
    pub(super) const ALL: [Kind; 5] = [Self::Run, Self::Detail, Self::Output, Self::Diff, Self::HeldBack];
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub level: Level,
    pub kind: Kind,
    pub message: String,
    /// `/Stage[main]/Main/File[/etc/motd]/content`, or [`AGENT_SOURCE`].
    pub source: String,
    pub resource: Option<String>,
    pub tags: Vec<&'static str>,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    pub time: Timestamp,
}

impl Entry {
    pub fn new(level: Level, kind: Kind, message: impl Into<String>) -> Self {
        Self {
            level,
            kind,
            message: message.into(),
            source: AGENT_SOURCE.to_owned(),
            resource: None,
            tags: Vec::new(),
            file: None,
            line: None,
            time: Timestamp::now(),
        }
    }
}

/// What entries say of a resource, and what they must not.
#[derive(Debug, Default)]
pub struct SubjectDetails {
    /// `/Stage[main]/Main/File[/etc/motd]`. Empty for work that serves several resources.
    pub path: String,
    /// `File[/etc/motd]`
    pub reference: String,
    pub tags: Vec<&'static str>,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    /// The resource's `loglevel`.
    pub level: Option<Level>,
    /// Its sensitive values, longest first.
    pub secrets: Vec<String>,
}

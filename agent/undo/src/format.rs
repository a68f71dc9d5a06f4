//! The journal's format: a [`Header`], and then one [`Line`] of JSON after another.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ragent_base::text::{decode_lossless, encode_lossless};
use serde::{Deserialize, Serialize};

use crate::snapshot::Snapshot;
use crate::sources::SourceAnswer;

pub(crate) const FORMAT: u32 = 1;
pub(crate) const JOURNAL: &str = "journal";
pub(crate) const SECRET_ENDING: &str = ".secret";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// The report's `transaction_uuid`.
    pub id: String,
    /// Seconds since the epoch.
    pub time: i64,
    /// `agent` or `apply`
    pub command: String,
    pub environment: String,
    pub version: String,
    /// The digest of all that the catalog asks for.
    pub catalog: String,
    /// The name of the catalog in the history.
    pub outline: String,
    pub probation: Option<Probation>,
}

/// The checks that passed before the run, and must pass again for it to stand.
#[derive(Clone, Serialize, Deserialize)]
pub struct Probation {
    pub reaches_server: bool,
    pub health_command: Option<String>,
    pub timeout_seconds: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    /// The entries that follow are its.
    Step(Step),
    Entry(Entry),
    /// The run's graph. It is only there if something was refreshed.
    Edges(Vec<Edge>),
    UndoBegun,
    /// The numbers of lines that have been taken back.
    Undone(Vec<usize>),
    UndoEnded,
}

/// From, to, and whether events travel along it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Edge(pub usize, pub usize, pub bool);

/// One passage through the engine's gate.
#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    /// A batch has several.
    pub causes: Vec<Cause>,
    /// If the step is a refresh: the resource, so that an undo can refresh it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<StoredResource>,
    /// If an earlier run left that refresh pending: when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_since: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Cause {
    pub resource: String,
    /// Its place in the graph, or its parent's.
    pub node: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refreshes_self: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceAnswer>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Path(Box<PathChange>),
    Attributes(Box<AttributeChange>),
    Inverse(Inverse),
    /// A resource that is in sync for as long as nobody changes what the step left. If not, its inverses are spared.
    LeftAs(serde_json::Value),
    /// Says what can't be taken back.
    Irreversible(String),
}

/// Something is made, replaced or removed. `None` means that nothing is there.
#[derive(Serialize, Deserialize)]
pub struct PathChange {
    pub path: StoredPath,
    pub before: Option<Snapshot>,
    pub after: Option<Snapshot>,
    /// Directories and symlinks need none, since their snapshot says all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
    /// What was there. Its certificate is of no use without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private_key: bool,
    /// Which of the step's causes it is for, if not for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<usize>,
}

/// The owner, group, mode or label changes.
#[derive(Serialize, Deserialize)]
pub struct AttributeChange {
    pub path: StoredPath,
    pub before: Snapshot,
    pub after: Snapshot,
    /// The SELinux context before, if the change sets one.
    pub label: Option<String>,
}

/// A resource that, when applied, takes back what the step's commands do.
#[derive(Serialize, Deserialize)]
pub struct Inverse {
    pub resource: StoredResource,
    pub phase: Phase,
    /// It was made once the result was known, and stands for the inverse before it.
    pub supersedes: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// In its place, as the run is gone through backwards.
    InReverse,
    /// With the refreshes, once all files are back. That is when to start a service.
    Last,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredResource {
    /// As a catalog has it.
    Public(serde_json::Value),
    Secret(Kept),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    File(KeptFile),
    Lost(Loss),
}

/// A file beside the journal.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct KeptFile {
    pub number: u64,
    /// If not, it is the old inode itself.
    pub is_copy: bool,
    /// It goes as soon as the run is no longer on probation.
    pub is_secret: bool,
}

impl KeptFile {
    pub(crate) fn name(self) -> String {
        let ending = if self.is_secret { SECRET_ENDING } else { "" };
        format!("{}{ending}", self.number)
    }
}

/// Why something was not kept.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Secret,
    TooLarge,
    DiskNearlyFull,
    Unreadable,
}

impl Loss {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Secret => "it held a secret, and those are not kept",
            Self::TooLarge => "it was not kept, for want of room within undo_max_size",
            Self::DiskNearlyFull => "it was not kept, so as to free a disk that was nearly full",
            Self::Unreadable => "it was not kept, since it could be neither linked nor copied",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredPath {
    /// Lossless text.
    text: String,
    /// The length of the part in which symlinks may be followed.
    pub trusted: usize,
    /// The path itself holds a secret, and must not be shown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_secret: bool,
}

impl StoredPath {
    pub fn new(path: &Path, trusted: usize, is_secret: bool) -> Self {
        Self { text: decode_lossless(path.as_os_str().as_bytes()), trusted, is_secret }
    }

    pub fn path(&self) -> PathBuf {
        OsString::from_vec(encode_lossless(&self.text)).into()
    }
}

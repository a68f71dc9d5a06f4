//! How providers reach the file server, web servers and a server's file bucket.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::checksum::{Algorithm, Checksum};
pub use crate::sink::Sink;
use crate::stat::FileKind;

/// Calls block. An implementation retries what is worth retrying, and its errors name the cause.
pub trait Remote {
    /// Describes a `puppet:` source; `None` if the server has no such file.
    fn metadata(&self, source: &str, query: &Query) -> Result<Option<Metadata>>;

    /// Lists a `puppet:` source recursively, itself included as `.`; `None` if it does not exist.
    fn search(&self, source: &str, query: &Query, recursion: &Recursion) -> Result<Option<Vec<Metadata>>>;

    /// Asks a web server about an `http:` or `https:` source; `None` on 404. The checksum is the best one that the
    /// headers offer, preferring `wanted` (which may be `etag`), or else the modification time, or else of type `none`.
    fn web_metadata(&self, source: &str, wanted: Algorithm) -> Result<Option<Metadata>>;

    /// Streams content. What fails [`Sink::check`] is fetched again, and `sink` is started over before each retry.
    fn download(&self, what: &Download, sink: &mut dyn Sink) -> Result<()>;

    /// Stores content in a server's bucket, unless it is there already.
    fn back_up(&self, bucket: &BucketServer, checksum: &Checksum, path: &str, content: File) -> Result<()>;

    /// A hint that [`Remote::metadata`] will be called, for a file that is to be copied to `destination`.
    fn expect_metadata(&self, _source: &str, _query: &Query, _destination: &Path) {}

    /// A hint that [`Remote::download`] will be called unless `destination` has the checksum.
    fn expect_download(&self, _what: &Download, _checksum: &Checksum, _destination: &Path) {}

    /// Drops the metadata that was fetched ahead of its turn. What this host has done since may have changed it.
    fn forget(&self) {}

    /// The local file behind a `puppet:///` source, when there is no server to ask.
    fn local_path(&self, _source: &str) -> Option<PathBuf> {
        None
    }

    /// What an operator should know when a `puppet:` source fails, such as that the catalog is a cached one.
    fn caveat(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug)]
pub enum Download {
    /// A `puppet:` URL, as the catalog spells it (not percent-encoded).
    Source(String),
    /// The `content_uri` from a static catalog's metadata; fetched with the catalog's `code_id`.
    Static(String),
    Web(String),
    Bucket(BucketServer, Checksum),
}

/// `None` stands for the server and port of the run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BucketServer {
    pub server: Option<String>,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub follow_links: bool,
    pub checksum: Algorithm,
    /// `ignore`, `use` or `use_when_creating`.
    pub source_permissions: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Recursion {
    pub limit: Option<u32>,
    pub ignore: Vec<String>,
    /// 0 is the server's soft limit, and -1 none.
    pub max_files: i64,
}

/// A file on the server, decoded from the server's JSON.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WireMetadata")]
pub struct Metadata {
    /// `.` for the source itself. It never leads out of the source.
    pub relative_path: String,
    pub kind: FileKind,
    pub mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
    pub checksum: Checksum,
    /// Where a link points.
    pub destination: Option<String>,
    /// In a static catalog: the source that this describes, and where its content is.
    pub source: Option<String>,
    pub content_uri: Option<String>,
}

impl Metadata {
    /// A plain file of which only the checksum is known.
    pub fn file(checksum: Checksum) -> Self {
        Self {
            relative_path: ".".into(),
            kind: FileKind::File,
            mode: None,
            owner: None,
            group: None,
            checksum,
            destination: None,
            source: None,
            content_uri: None,
        }
    }
}

#[derive(Deserialize)]
struct WireMetadata {
    relative_path: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    mode: Option<u32>,
    #[serde(default)]
    owner: serde_json::Value,
    #[serde(default)]
    group: serde_json::Value,
    checksum: Option<WireChecksum>,
    destination: Option<String>,
    source: Option<String>,
    content_uri: Option<String>,
}

#[derive(Deserialize)]
struct WireChecksum {
    value: Option<String>,
}

impl TryFrom<WireMetadata> for Metadata {
    type Error = anyhow::Error;

    fn try_from(wire: WireMetadata) -> Result<Self> {
        let relative_path = wire.relative_path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into());
        let stays_inside =
            relative_path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains('\0'));
        anyhow::ensure!(relative_path == "." || stays_inside, "the path {relative_path:?} leads out of its source");
        let kind = match wire.kind.as_str() {
            "file" => FileKind::File,
            "directory" => FileKind::Directory,
            "link" => FileKind::Link,
            other => anyhow::bail!("{relative_path} is of type {other}, which cannot be copied"),
        };
        let checksum = wire.checksum.and_then(|checksum| Checksum::parse(&checksum.value?));
        let checksum = match kind {
            FileKind::File => checksum.with_context(|| format!("{relative_path} has no checksum of a known type"))?,
            _ => checksum.unwrap_or(Checksum { algorithm: Algorithm::None, value: String::new() }),
        };
        let id = |value: &serde_json::Value| u32::try_from(value.as_u64()?).ok();
        Ok(Self {
            relative_path,
            kind,
            mode: wire.mode.map(|mode| mode & 0o7777),
            owner: id(&wire.owner),
            group: id(&wire.group),
            checksum,
            destination: wire.destination,
            source: wire.source,
            content_uri: wire.content_uri,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_path_cannot_leave_its_source() {
        let decode =
            |path| serde_json::from_value::<Metadata>(serde_json::json!({"relative_path": path, "type": "directory"}));
        for path in ["../x", "/etc/passwd", "a/../../x", "a//b", "a\0"] {
            assert!(decode(path).is_err(), "{path}");
        }
        assert_eq!(decode("a/b..c").unwrap().relative_path, "a/b..c");
    }
}

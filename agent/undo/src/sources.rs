//! What a server said of a file's source. A catalog can stay the same while that changes.

use anyhow::{Context, Result};
use ragent_base::checksum::Algorithm;
use ragent_base::remote::{Metadata, Query, Recursion, Remote};
use serde::{Deserialize, Serialize};

const SOURCE_PERMISSIONS: [&str; 3] = ["ignore", "use", "use_when_creating"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lookup {
    pub source: String,
    follow_links: bool,
    checksum: String,
    source_permissions: String,
    recursion: Option<Recursion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceAnswer {
    pub lookup: Lookup,
    pub digest: String,
}

impl SourceAnswer {
    /// `files` is empty if the source does not exist.
    pub fn new(source: &str, query: &Query, recursion: Option<&Recursion>, files: &[Metadata]) -> Self {
        let lookup = Lookup {
            source: source.to_owned(),
            follow_links: query.follow_links,
            checksum: query.checksum.name().to_owned(),
            source_permissions: query.source_permissions.to_owned(),
            recursion: recursion.cloned(),
        };
        Self { lookup, digest: digest(files) }
    }

    /// For a `puppet:` source.
    pub fn still_holds(&self, remote: &dyn Remote) -> Result<bool> {
        let Lookup { source, follow_links, checksum, source_permissions, recursion } = &self.lookup;
        let permissions = SOURCE_PERMISSIONS.into_iter().find(|known| known == source_permissions);
        let query = Query {
            follow_links: *follow_links,
            checksum: Algorithm::from_name(checksum).context("its checksum is of an unknown type")?,
            source_permissions: permissions.context("its source_permissions are unknown")?,
        };
        let files = match recursion {
            Some(recursion) => remote.search(source, &query, recursion)?.unwrap_or_default(),
            None => remote.metadata(source, &query)?.into_iter().collect(),
        };
        Ok(digest(&files) == self.digest)
    }
}

/// Times are left out, since they differ from one compiler to the next.
fn digest(files: &[Metadata]) -> String {
    let line = |file: &Metadata| {
        let content = if file.checksum.algorithm.is_digest() { file.checksum.value.as_str() } else { "" };
        let destination = file.destination.as_deref().unwrap_or_default();
        [&file.relative_path, file.kind.name(), content, destination, ""].join("\0")
    };
    let mut lines: Vec<_> = files.iter().map(line).collect();
    lines.sort_unstable();
    Algorithm::Sha256.of(lines.concat().as_bytes()).value
}

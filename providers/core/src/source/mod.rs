//! Where content comes from: the host, the file server, or the web.

pub mod lookup;

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use ragent_api::{Context, FileKind, Reader, Result, SafePath, Stat, bail};
use ragent_base::checksum::Checksum;
use ragent_base::remote::{Download, Metadata, Query, Recursion};

use crate::paths::normalize;
use crate::tree::{self, Entry, WalkOptions};

pub enum Source {
    Local(PathBuf),
    Server(String),
    Web(String),
}

/// A source that exists.
#[derive(Clone)]
pub struct SourceFile {
    pub kind: FileKind,
    pub origin: Origin,
    pub mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
    /// Where a link points.
    pub destination: Option<PathBuf>,
}

#[derive(Clone)]
pub enum Origin {
    Local(SafePath, Stat),
    Remote(Download, Checksum),
}

/// The files of a tree by their paths below it. The root has the empty path. A missing tree has no files.
pub type Listing = Vec<(PathBuf, SourceFile)>;

impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        if text.starts_with('/') {
            return Ok(Self::Local(normalize(text).into()));
        }
        let url = text.trim_end_matches('/').to_owned();
        match text.split_once(':') {
            Some(("file", rest)) if rest.starts_with('/') => {
                let path = without_host(rest).with_context(|| format!("The source {text} has no path"))?;
                Ok(Self::Local(normalize(path).into()))
            }
            Some(("puppet", rest)) if rest.starts_with('/') => Ok(Self::Server(url)),
            Some(("http" | "https", rest)) if rest.starts_with("//") => Ok(Self::Web(url)),
            Some((scheme, _)) => bail!("Cannot use URLs of type '{scheme}' as source for fileserving"),
            None => bail!("Cannot use relative URLs '{text}'"),
        }
    }

    fn local_path(&self, host: &Reader) -> Option<PathBuf> {
        match self {
            Self::Local(path) => Some(path.clone()),
            Self::Server(url) => host.remote().ok()?.local_path(url),
            Self::Web(_) => None,
        }
    }

    fn find(&self, query: &Query, host: &Reader) -> Result<Option<SourceFile>> {
        if let Some(path) = self.local_path(host) {
            return match tree::examine(SafePath::new(path), query.follow_links, host)? {
                Some(entry) if !is_dangling(&entry, query) => SourceFile::local(entry, host).map(Some),
                _ => Ok(None),
            };
        }
        match self {
            Self::Server(url) => {
                let found = host.remote()?.metadata(url, query)?;
                host.note_source(url, query, None, found.as_slice())?;
                Ok(found.map(|found| SourceFile::served(url, &found, query)))
            }
            Self::Web(url) => {
                let found = host.remote()?.web_metadata(url, query.checksum)?;
                host.note_source(url, query, None, found.as_slice())?;
                Ok(found.map(|found| SourceFile::remote(Download::Web(url.clone()), &found, query)))
            }
            Self::Local(_) => Ok(None),
        }
    }

    fn list(&self, title: &str, walk: &WalkOptions, query: &Query, host: &Reader) -> Result<Listing> {
        let mut listing = Listing::new();
        if let Some(root) = self.local_path(host) {
            let entries = tree::walk(SafePath::new(&root), walk, host)?;
            if entries.first().is_some_and(|root| !is_dangling(root, query)) {
                for entry in entries {
                    listing.push((entry.below(&root).to_owned(), SourceFile::local(entry, host)?));
                }
            }
        } else if let Self::Server(url) = self {
            listing = list_on_server(url, title, walk, query, host)?;
        } else if let Some(file) = self.find(query, host)? {
            listing.push((PathBuf::new(), file));
        }
        Ok(listing)
    }
}

/// The path in `//host/path` or `/path`.
fn without_host(address: &str) -> Option<&str> {
    let Some(host_and_path) = address.strip_prefix("//") else { return Some(address) };
    host_and_path.get(host_and_path.find('/')?..)
}

/// A link that is to be followed and leads nowhere is a source that does not exist.
fn is_dangling(entry: &Entry, query: &Query) -> bool {
    query.follow_links && entry.stat.kind == FileKind::Link
}

fn list_on_server(url: &str, title: &str, walk: &WalkOptions, query: &Query, host: &Reader) -> Result<Listing> {
    let listed = |found: &Metadata| match found.relative_path.as_str() {
        "." => (PathBuf::new(), SourceFile::served(url, found, query)),
        below => (below.into(), SourceFile::served(&format!("{url}/{below}"), found, query)),
    };
    if let Some(listings) = host.static_listings(title) {
        let own = listings.iter().find(|(source, _)| source.trim_end_matches('/') == url);
        return Ok(own.map(|(_, files)| files.iter().map(listed).collect()).unwrap_or_default());
    }
    let recursion = Recursion { limit: walk.limit, ignore: walk.ignore.clone(), max_files: walk.max_files };
    let files = host.remote()?.search(url, query, &recursion)?.unwrap_or_default();
    host.note_source(url, query, Some(&recursion), &files)?;
    Ok(files.iter().map(listed).collect())
}

/// A password in a web address is left out.
impl Display for Source {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => write!(out, "file://{}", path.display()),
            Self::Server(url) => out.write_str(url),
            Self::Web(url) => {
                let (scheme, rest) = url.split_once("//").unwrap_or_default();
                let authority = rest.split('/').next().unwrap_or_default();
                let host_start = authority.rfind('@').map_or(0, |at| at + 1);
                write!(out, "{scheme}//{}", &rest[host_start..])
            }
        }
    }
}

impl SourceFile {
    fn local(Entry { path, stat, was_followed }: Entry, host: &Reader) -> Result<Self> {
        let destination = if stat.kind == FileKind::Link { Some(host.read_link(&path)?) } else { None };
        let path = if was_followed { SafePath::new(host.follow(path.path())?) } else { path };
        let origin = Origin::Local(path, stat);
        Ok(Self {
            kind: stat.kind,
            origin,
            mode: Some(stat.mode),
            owner: Some(stat.uid),
            group: Some(stat.gid),
            destination,
        })
    }

    /// What a static catalog says of the source of the File resource with this title.
    pub fn in_static_catalog(title: &str, query: &Query, host: &Reader) -> Option<Self> {
        let found = host.static_metadata(title)?;
        Some(Self::served(found.source.as_deref().unwrap_or_default(), found, query))
    }

    fn served(url: &str, found: &Metadata, query: &Query) -> Self {
        let download = match &found.content_uri {
            Some(uri) => Download::Static(uri.clone()),
            None => Download::Source(url.into()),
        };
        Self::remote(download, found, query)
    }

    fn remote(download: Download, found: &Metadata, query: &Query) -> Self {
        let is_followed = found.kind == FileKind::Link && query.follow_links && found.checksum.algorithm.is_digest();
        Self {
            kind: if is_followed { FileKind::File } else { found.kind },
            origin: Origin::Remote(download, found.checksum.clone()),
            mode: found.mode,
            owner: found.owner,
            group: found.group,
            destination: found.destination.as_ref().map(PathBuf::from),
        }
    }
}

impl Origin {
    pub fn holds_secret(&self, host: &Reader) -> bool {
        matches!(self, Self::Local(path, _) if host.holds_secret(path.path()))
    }
}

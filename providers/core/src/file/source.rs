//! Finds and lists a file's sources: on the host, on the file server, or on the web.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use ragent_api::{Context, Error, FileKind, Reader, Result, SafePath, Stat, anyhow, bail};
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{self, Download, Metadata, Query};

use super::spec::{Body, Ensure, FileSpec, Options, Recursion};
use super::tree::{self, Descent, Found};
use crate::paths::normalize;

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

/// The files of a tree by their paths below it. The root has the empty path.
pub type Listing = Vec<(PathBuf, SourceFile)>;

impl Source {
    pub fn parse(text: &str) -> Result<Self> {
        let trimmed = text.trim_end_matches('/');
        Ok(match text.split_once(':') {
            _ if text.starts_with('/') => Self::Local(normalize(text).into()),
            Some(("file", rest)) if rest.starts_with('/') => {
                let path = rest.strip_prefix("//").map_or(Some(rest), |rest| rest.get(rest.find('/')?..));
                Self::Local(normalize(path.with_context(|| format!("The source {text} has no path"))?).into())
            }
            Some(("puppet", rest)) if rest.starts_with('/') => Self::Server(trimmed.into()),
            Some(("http" | "https", rest)) if rest.starts_with("//") => Self::Web(trimmed.into()),
            Some((scheme, _)) => bail!("Cannot use URLs of type '{scheme}' as source for fileserving"),
            None => bail!("Cannot use relative URLs '{text}'"),
        })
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
            // A link that is to be followed and leads nowhere is a source that does not exist.
            let descent = Descent { limit: Some(0), follows_links: query.follow_links, ..Descent::default() };
            return tree::walk(&path, &descent, |_| false, host)?
                .pop()
                .filter(|found| !(query.follow_links && found.stat.kind == FileKind::Link))
                .map(|found| SourceFile::local(found, host))
                .transpose();
        }
        Ok(match self {
            Self::Server(url) => {
                host.remote()?.metadata(url, query)?.map(|found| SourceFile::served(url, &found, query))
            }
            Self::Web(url) => {
                let found = host.remote()?.web_metadata(url, query.checksum)?;
                found.map(|found| SourceFile::remote(Download::Web(url.clone()), &found, query))
            }
            Self::Local(_) => None,
        })
    }

    fn list(&self, title: &str, descent: &Descent, query: &Query, host: &Reader) -> Result<Option<Listing>> {
        if let Some(root) = self.local_path(host) {
            let mut found = tree::walk(&root, descent, |_| false, host)?;
            if query.follow_links && found.first().is_some_and(|root| root.stat.kind == FileKind::Link) {
                found.clear();
            }
            let found = found.into_iter();
            let listing = found.map(|found| Ok((found.below(&root).to_owned(), SourceFile::local(found, host)?)));
            return Ok(Some(listing.collect::<Result<Listing>>()?).filter(|listing| !listing.is_empty()));
        }
        let Self::Server(url) = self else {
            return Ok(self.find(query, host)?.map(|file| vec![(PathBuf::new(), file)]));
        };
        let listed = |entries: &[Metadata]| {
            let entry = |found: &Metadata| match found.relative_path.as_str() {
                "." => (PathBuf::new(), SourceFile::served(url, found, query)),
                below => (below.into(), SourceFile::served(&format!("{url}/{below}"), found, query)),
            };
            entries.iter().map(entry).collect()
        };
        if let Some(listings) = host.static_listings(title) {
            let same = listings.iter().find(|(source, _)| source.trim_end_matches('/') == url);
            return Ok(same.map(|(_, entries)| listed(entries)));
        }
        let recursion =
            remote::Recursion { limit: descent.limit, ignore: descent.ignore.clone(), max_files: descent.max_files };
        Ok(host.remote()?.search(url, query, &recursion)?.map(|entries| listed(&entries)))
    }
}

/// A password in a web address is left out.
impl Display for Source {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => write!(out, "file://{}", path.display()),
            Self::Server(url) => out.write_str(url),
            Self::Web(url) => {
                let (scheme, rest) = url.split_once("//").unwrap_or_default();
                let credentials =
                    rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
                write!(out, "{scheme}//{}", &rest[credentials..])
            }
        }
    }
}

impl SourceFile {
    fn local(Found { place, stat, was_followed }: Found, host: &Reader) -> Result<Self> {
        let destination = (stat.kind == FileKind::Link).then(|| host.read_link(&place)).transpose()?;
        let place = if was_followed { SafePath::new(host.follow(place.path())?) } else { place };
        let mode = Some(stat.mode);
        let owner = Some(stat.uid);
        let group = Some(stat.gid);
        Ok(Self { kind: stat.kind, origin: Origin::Local(place, stat), mode, owner, group, destination })
    }

    fn served(url: &str, found: &Metadata, query: &Query) -> Self {
        Self::remote(
            found.content_uri.clone().map_or_else(|| Download::Source(url.into()), Download::Static),
            found,
            query,
        )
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

fn query(options: &Options, host: &Reader) -> Query {
    Query {
        follow_links: options.follows_links,
        checksum: options.checksum.unwrap_or(options.algorithm(host)),
        source_permissions: options.source_permissions.name(),
    }
}

/// A source may be missing only because the catalog is an old one. If so, the error says that too.
pub fn with_caveat(error: Error, host: &Reader) -> Error {
    match host.remote().ok().and_then(|remote| remote.caveat()) {
        Some(caveat) => anyhow!("{error:#} ({caveat})"),
        None => error,
    }
}

fn explained(error: Error, sources: &[Source], host: &Reader) -> Error {
    if sources.iter().any(|source| matches!(source, Source::Server(_))) { with_caveat(error, host) } else { error }
}

fn none_exists(sources: &[Source], host: &Reader) -> Error {
    let names: Vec<_> = sources.iter().map(Source::to_string).collect();
    let environment = &host.settings().environment;
    explained(
        anyhow!("Could not retrieve information from environment {environment} source(s) {}", names.join(", ")),
        sources,
        host,
    )
}

/// A source that can't be asked is an error, never a reason to use the next one.
fn first_existing(sources: &[Source], query: &Query, host: &Reader) -> Result<SourceFile> {
    for source in sources {
        let found = source.find(query, host).with_context(|| format!("Could not retrieve file metadata for {source}"));
        if let Some(found) = found.map_err(|error| explained(error, sources, host))? {
            return Ok(found);
        }
    }
    Err(none_exists(sources, host))
}

/// Tells the server's client what [`find`] and a download will ask for.
pub fn foresee(spec: &FileSpec, host: &Reader) {
    if spec.ensure == Some(Ensure::Absent)
        || spec.options.is_secret
        || !matches!(spec.body, Body::Sources(..) | Body::Copy(_))
    {
        return;
    }
    let (Ok(remote), query) = (host.remote(), query(&spec.options, host)) else { return };
    let expect = |file: &SourceFile| {
        if let (FileKind::File, Origin::Remote(what, checksum)) = (file.kind, &file.origin)
            && spec.options.replace
        {
            remote.expect_download(what, checksum, spec.place.path());
        }
    };
    match &spec.body {
        Body::Copy(file) => expect(file),
        Body::Sources(title, sources) => match (host.static_metadata(title), sources.first()) {
            (Some(found), _) => expect(&SourceFile::served(found.source.as_deref().unwrap_or_default(), found, &query)),
            (None, Some(Source::Server(url)))
                if host.static_listings(title).is_none() && matches!(spec.options.pinned_checksum(host), Ok(None)) =>
            {
                remote.expect_metadata(url, &query, spec.place.path());
            }
            _ => {}
        },
        _ => {}
    }
}

/// The source that a file is to be copied from.
pub fn find(title: &str, sources: &[Source], options: &Options, host: &Reader) -> Result<SourceFile> {
    let query = query(options, host);
    if let Some(found) = host.static_metadata(title) {
        return Ok(SourceFile::served(found.source.as_deref().unwrap_or_default(), found, &query));
    } else if host.static_listings(title).is_none() {
        return first_existing(sources, &query, host);
    }
    for source in sources {
        let listing = source.list(title, &Descent::default(), &query, host)?.unwrap_or_default();
        if let Some((_, root)) = listing.into_iter().find(|(below, _)| below.as_os_str().is_empty()) {
            return Ok(root);
        }
    }
    Err(none_exists(sources, host))
}

/// Everything that a tree is to be copied from. Where sources are merged, an earlier entry wins.
pub fn list(
    title: &str,
    sources: &[Source],
    recursion: &Recursion,
    options: &Options,
    host: &Reader,
) -> Result<Listing> {
    let query = query(options, host);
    let mut all = Listing::new();
    for source in sources {
        let listing =
            source.list(title, &recursion.descent, &query, host).with_context(|| format!("Could not list {source}"));
        all.extend(listing.map_err(|error| explained(error, sources, host))?.unwrap_or_default());
        if !all.is_empty() && !recursion.all_sources {
            break;
        }
    }
    if all.is_empty() { Err(none_exists(sources, host)) } else { Ok(all) }
}

/// The first of `sources` that exists, which must be a file.
pub fn first_file(sources: &[String], host: &Reader) -> Result<Origin> {
    let sources: Vec<_> = sources.iter().map(|source| Source::parse(source)).collect::<Result<_>>()?;
    let query = Query { follow_links: true, checksum: Algorithm::Sha256, source_permissions: "ignore" };
    let found = first_existing(&sources, &query, host)?;
    ragent_api::ensure!(found.kind == FileKind::File, "The source is a {}, not a file", found.kind.name());
    Ok(found.origin)
}

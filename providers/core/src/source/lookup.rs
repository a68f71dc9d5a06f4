//! Chooses among a resource's sources. One that can't be asked is an error, never a reason to use the next.

use ragent_api::{Context, Error, FileKind, Reader, Result, anyhow, ensure};
use ragent_base::checksum::Algorithm;
use ragent_base::remote::Query;

use super::{Listing, Origin, Source, SourceFile};
use crate::tree::WalkOptions;

/// The source that the File resource with this title is to be copied from.
pub fn find(title: &str, sources: &[Source], query: &Query, host: &Reader) -> Result<SourceFile> {
    if let Some(file) = SourceFile::in_static_catalog(title, query, host) {
        return Ok(file);
    }
    if host.static_listings(title).is_none() {
        return first_existing(sources, query, host);
    }
    for source in sources {
        let listing = source.list(title, &WalkOptions::default(), query, host)?;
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
    merges: bool,
    walk: &WalkOptions,
    query: &Query,
    host: &Reader,
) -> Result<Listing> {
    let mut all = Listing::new();
    for source in sources {
        let listing = source.list(title, walk, query, host).with_context(|| format!("Could not list {source}"));
        all.extend(listing.map_err(|error| explain(error, sources, host))?);
        if !all.is_empty() && !merges {
            break;
        }
    }
    ensure!(!all.is_empty(), none_exists(sources, host));
    Ok(all)
}

/// The first of `sources` that exists, which must be a file.
pub fn first_file(sources: &[String], host: &Reader) -> Result<Origin> {
    let sources: Vec<_> = sources.iter().map(|source| Source::parse(source)).collect::<Result<_>>()?;
    let query = Query { follow_links: true, checksum: Algorithm::Sha256, source_permissions: "ignore" };
    let found = first_existing(&sources, &query, host)?;
    ensure!(found.kind == FileKind::File, "The source is a {}, not a file", found.kind.name());
    Ok(found.origin)
}

fn first_existing(sources: &[Source], query: &Query, host: &Reader) -> Result<SourceFile> {
    for source in sources {
        let found = source.find(query, host).with_context(|| format!("Could not retrieve file metadata for {source}"));
        if let Some(found) = found.map_err(|error| explain(error, sources, host))? {
            return Ok(found);
        }
    }
    Err(none_exists(sources, host))
}

fn none_exists(sources: &[Source], host: &Reader) -> Error {
    let names: Vec<_> = sources.iter().map(Source::to_string).collect();
    let environment = &host.settings().environment;
    let error = anyhow!("Could not retrieve information from environment {environment} source(s) {}", names.join(", "));
    explain(error, sources, host)
}

fn explain(error: Error, sources: &[Source], host: &Reader) -> Error {
    let asks_server = sources.iter().any(|source| matches!(source, Source::Server(_)));
    if asks_server { with_caveat(error, host) } else { error }
}

/// A source may be missing only because the catalog is an old one. If so, the error says that too.
pub fn with_caveat(error: Error, host: &Reader) -> Error {
    match host.remote().ok().and_then(|remote| remote.caveat()) {
        Some(caveat) => anyhow!("{error:#} ({caveat})"),
        None => error,
    }
}

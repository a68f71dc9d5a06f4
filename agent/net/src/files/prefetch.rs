//! Prefetches file sources, several at once and whole directories in one listing.
//!
//! It is only a short cut. Only a plain success is used, so everything else takes the usual way and gets the usual
//! errors. Metadata holds only while the run changes nothing and runs no program. Content is checked when it is used.

use std::collections::{HashMap, HashSet};
use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{Download, Metadata, Query, Recursion};
use ragent_base::stat::FileKind;

use super::Files;
use super::queue::Queue;
use crate::http::Request;
use crate::http::url::encode;

/// How many of the coming sources are looked at in one go.
const WINDOW: usize = 64;
const MAX_CONTENT_BYTES: usize = 128 << 10;
const MAX_LISTING_BYTES: usize = 16 << 20;
/// With fewer sources in a directory, the two requests for its listing save nothing.
const MIN_SOURCES_FOR_LISTING: usize = 6;
/// The names that a listing leaves out must fit in its address.
const MAX_IGNORE_LIST_BYTES: usize = 2000;
/// After this long the server's code may have been replaced.
const METADATA_TTL: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct ExpectedSource {
    source: String,
    query: Query,
    destination: PathBuf,
}

impl ExpectedSource {
    /// Sources can share a listing if they have this in common.
    fn directory(&self) -> (String, Query) {
        let (directory, _) = self.source.rsplit_once('/').unwrap_or_default();
        (directory.to_owned(), self.query.clone())
    }
}

struct ExpectedDownload {
    what: Download,
    checksum: Checksum,
    destination: PathBuf,
}

struct CachedMetadata {
    metadata: Metadata,
    time: Instant,
    is_used: bool,
}

#[derive(Default)]
pub struct Prefetcher {
    /// One that the server would not describe is taken out.
    expected: Queue<ExpectedSource>,
    /// How many sources to ask about next, while that is fewer than [`WINDOW`]. It starts anew whenever answers go
    /// to waste, and then doubles, so that no more are wasted than used.
    window_size: Option<usize>,
    /// The sources that are expected of each directory.
    directories: HashMap<(String, Query), Vec<String>>,
    metadata: HashMap<String, CachedMetadata>,
    downloads: Queue<ExpectedDownload>,
    contents: HashMap<String, Vec<u8>>,
    is_disabled: bool,
}

fn key(what: &Download) -> Option<&str> {
    match what {
        Download::Source(address) | Download::Static(address) => Some(address),
        Download::Web(_) | Download::Bucket(..) => None,
    }
}

/// Other servers than the run's own are left alone.
fn is_on_own_server(source: &str) -> bool {
    source.starts_with("puppet:///")
}

impl Prefetcher {
    pub fn expect_metadata(&mut self, source: &str, query: &Query, destination: &Path) {
        if !is_on_own_server(source) || self.expected.position(source).is_some() {
            return;
        }
        let item = ExpectedSource { source: source.to_owned(), query: query.clone(), destination: destination.into() };
        self.directories.entry(item.directory()).or_default().push(source.to_owned());
        self.expected.push(source, item);
    }

    pub fn expect_download(&mut self, what: &Download, checksum: &Checksum, destination: &Path) {
        let Some(key) = key(what) else { return };
        if is_on_own_server(key) && checksum.algorithm.is_digest() {
            let item =
                ExpectedDownload { what: what.clone(), checksum: checksum.clone(), destination: destination.into() };
            self.downloads.push(key, item);
        }
    }

    pub fn forget(&mut self) {
        if self.window_size.is_some() || self.metadata.values().any(|cached| !cached.is_used) {
            self.window_size = Some(1);
        }
        self.metadata = HashMap::new();
    }

    pub fn metadata(&mut self, files: &Files, source: &str, query: &Query) -> Option<Metadata> {
        if self.expected.get(source)?.query != *query {
            return None;
        }
        if self.metadata.get(source).is_some_and(|cached| cached.time.elapsed() >= METADATA_TTL) {
            self.forget();
        }
        if !self.metadata.contains_key(source) {
            self.prefetch_metadata(files, source);
        }
        let cached = self.metadata.get_mut(source)?;
        cached.is_used = true;
        Some(cached.metadata.clone())
    }

    /// Asks about `source` and those that are expected after it.
    fn prefetch_metadata(&mut self, files: &Files, source: &str) {
        let window = self.expected.window(source, self.window_size.unwrap_or(WINDOW));
        let mut batch: Vec<_> = window.filter(|item| !self.metadata.contains_key(&item.source)).cloned().collect();
        self.window_size = self.window_size.map(|size| 2 * size).filter(|size| *size < WINDOW);
        if batch.len() < 2 {
            return;
        }
        let mut found = self.list_directories(files, &batch);
        // A listing also describes sources beyond the window.
        batch.extend(found.keys().filter_map(|source| self.expected.get(source)).cloned());
        let unlisted: Vec<_> = batch.iter().filter(|item| !found.contains_key(&item.source)).collect();
        if unlisted.len() > 1 {
            let requests = unlisted.iter().map(|item| files.metadata_request(&item.source, &item.query).ok()).collect();
            let bodies = self.fetch(files, requests, MAX_CONTENT_BYTES);
            for (item, body) in unlisted.into_iter().zip(bodies) {
                if let Some(metadata) = body.and_then(|body| serde_json::from_slice(&body).ok()) {
                    found.insert(item.source.clone(), metadata);
                }
            }
        }
        batch.sort_by_key(|item| self.expected.position(&item.source));
        batch.dedup_by(|one, other| one.source == other.source);
        for ExpectedSource { source, destination, .. } in batch {
            let Some(metadata) = found.remove(&source) else {
                self.expected.take(&source);
                continue;
            };
            if metadata.kind == FileKind::File {
                self.expect_download(&Download::Source(source.clone()), &metadata.checksum, &destination);
            }
            self.metadata.insert(source, CachedMetadata { metadata, time: Instant::now(), is_used: false });
        }
    }

    /// Lists, at most once in a run, each of the batch's directories from which enough sources are expected.
    fn list_directories(&mut self, files: &Files, batch: &[ExpectedSource]) -> HashMap<String, Metadata> {
        let mut found = HashMap::new();
        for item in batch {
            let Some(((directory, query), sources)) = self.directories.remove_entry(&item.directory()) else {
                continue;
            };
            if sources.len() >= MIN_SOURCES_FOR_LISTING {
                found.extend(self.list_sources(files, &directory, &query, &sources).unwrap_or_default());
            }
        }
        found
    }

    /// A directory may also hold huge files that this host never uses, and the server would read them for their
    /// checksums. So a first listing has no checksums, and the second leaves out all that is not wanted.
    fn list_sources(
        &mut self,
        files: &Files,
        directory: &str,
        query: &Query,
        sources: &[String],
    ) -> Option<Vec<(String, Metadata)>> {
        let wanted: HashSet<_> = sources.iter().filter_map(|source| source.get(directory.len() + 1..)).collect();
        let without_checksums = Query { checksum: Algorithm::None, ..query.clone() };
        let all = self.list(files, directory, &without_checksums, Vec::new())?;
        let names = all.into_iter().map(|entry| entry.relative_path);
        let unwanted: Vec<_> = names.filter(|name| name != "." && !wanted.contains(name.as_str())).collect();
        if !fits_ignore_list(&unwanted) {
            return None;
        }
        let mut found = Vec::new();
        for entry in self.list(files, directory, query, unwanted)? {
            if entry.kind == FileKind::File && wanted.contains(entry.relative_path.as_str()) {
                let source = format!("{directory}/{}", entry.relative_path);
                found.push((source, Metadata { relative_path: ".".into(), ..entry }));
            }
        }
        Some(found)
    }

    fn list(&mut self, files: &Files, directory: &str, query: &Query, ignore: Vec<String>) -> Option<Vec<Metadata>> {
        let recursion = Recursion { limit: Some(1), ignore, max_files: -1 };
        let request = files.search_request(directory, query, &recursion).ok()?;
        let body = self.fetch(files, Some(vec![request]), MAX_LISTING_BYTES).pop()??;
        serde_json::from_slice(&body).ok()
    }

    /// The first download shows that files are changing, so those of its neighbours that differ come along.
    pub fn content(&mut self, files: &Files, what: &Download) -> Option<Vec<u8>> {
        let wanted = key(what)?;
        let mut batch = self.downloads.take_window(wanted, WINDOW);
        batch.retain(|item| is_worth_fetching(&item.destination, &item.checksum));
        if batch.len() > 1 {
            let requests = batch.iter().map(|item| files.download_request(&item.what).ok()).collect();
            let bodies = self.fetch(files, requests, MAX_CONTENT_BYTES);
            self.contents.clear();
            for (item, body) in batch.iter().zip(bodies) {
                if let Some(body) = body
                    && item.checksum.algorithm.of(&body) == item.checksum
                {
                    self.contents.insert(key(&item.what)?.to_owned(), body);
                }
            }
        }
        self.contents.remove(wanted)
    }

    /// `requests` is `None` if one of them could not be built.
    fn fetch(&mut self, files: &Files, requests: Option<Vec<Request>>, max_bytes: usize) -> Vec<Option<Vec<u8>>> {
        let Some(requests) = requests else { return Vec::new() };
        if self.is_disabled {
            return Vec::new();
        }
        let prefetched = files.client.prefetch(&requests, max_bytes);
        self.is_disabled = prefetched.server_failed;
        prefetched.bodies
    }
}

/// The server takes each name as a glob.
fn fits_ignore_list(names: &[String]) -> bool {
    let length: usize = names.iter().map(|name| encode(name).len() + "&ignore=".len()).sum();
    length <= MAX_IGNORE_LIST_BYTES && !names.iter().any(|name| name.contains(['*', '?', '[', '{', '\\']))
}

/// Whether the file is missing, or small and different.
fn is_worth_fetching(destination: &Path, checksum: &Checksum) -> bool {
    let Ok(present) = destination.symlink_metadata() else { return true };
    if !present.is_file() || present.len() > MAX_CONTENT_BYTES as u64 {
        return false;
    }
    // It may have become a link or a FIFO since.
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let Ok(file) = OpenOptions::new().read(true).custom_flags(flags.bits()).open(destination) else { return false };
    checksum.algorithm.of_stream(file.take(MAX_CONTENT_BYTES as u64)).is_ok_and(|actual| actual != *checksum)
}

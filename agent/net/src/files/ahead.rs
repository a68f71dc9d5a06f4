//! Fetches sources ahead of their turn, several at once and whole directories in one listing.
//!
//! It is only a short cut. Only a plain success is used, so everything else takes the usual way and gets the usual
//! errors. Metadata holds only while the run changes nothing and runs no program. Content is checked when it is used.

use std::collections::{HashMap, HashSet};
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{Download, Metadata, Query, Recursion};
use ragent_base::stat::FileKind;

use super::Files;
use crate::http::Request;

/// How many of the coming sources are looked at in one go.
const WINDOW: usize = 64;
const LARGEST_CONTENT: usize = 128 << 10;
const LARGEST_LISTING: usize = 16 << 20;
/// With fewer sources in a directory, the two requests for its listing save nothing.
const FEWEST_FOR_A_LISTING: usize = 6;
/// The names that a listing leaves out must fit in its address.
const LONGEST_IGNORE_LIST: usize = 2000;
/// After this long the server's code may have been replaced.
const SHELF_LIFE: Duration = Duration::from_secs(2);

/// What is expected, in order. Each item is handed out once.
struct Queue<T> {
    items: Vec<Option<T>>,
    positions: HashMap<String, usize>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { items: Vec::new(), positions: HashMap::new() }
    }
}

impl<T> Queue<T> {
    fn push(&mut self, key: &str, item: T) {
        if !self.positions.contains_key(key) {
            self.positions.insert(key.to_owned(), self.items.len());
            self.items.push(Some(item));
        }
    }

    fn get(&self, key: &str) -> Option<&T> {
        self.items[*self.positions.get(key)?].as_ref()
    }

    /// Nothing, unless the item of `key` is itself still there.
    fn window(&self, key: &str, length: usize) -> impl Iterator<Item = &T> {
        let start = self.get(key).map_or(self.items.len(), |_| self.positions[key]);
        self.items[start..].iter().take(length).flatten()
    }

    fn take(&mut self, key: &str) -> Option<T> {
        self.items[*self.positions.get(key)?].take()
    }

    /// Nothing, unless the item of `key` is itself still there.
    fn take_window(&mut self, key: &str) -> Vec<T> {
        let start = self.positions.get(key).filter(|start| self.items[**start].is_some());
        start.map_or_else(Vec::new, |start| {
            self.items[*start..].iter_mut().take(WINDOW).flat_map(Option::take).collect()
        })
    }
}

#[derive(Clone)]
struct Wish {
    source: String,
    query: Query,
    destination: PathBuf,
}

struct Answer {
    metadata: Metadata,
    time: Instant,
    is_used: bool,
}

#[derive(Default)]
pub struct Ahead {
    /// In the order in which they are expected. One that the server would not describe is taken out.
    wishes: Queue<Wish>,
    /// How many sources to ask about next, while that is fewer than [`WINDOW`]. It starts anew whenever answers go
    /// to waste, and then doubles, so that no more are wasted than used.
    reach: Option<usize>,
    /// The sources that are expected of each directory.
    directories: HashMap<(String, Query), Vec<String>>,
    described: HashMap<String, Answer>,
    downloads: Queue<(Download, Checksum, PathBuf)>,
    contents: HashMap<String, Vec<u8>>,
    is_off: bool,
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

impl Ahead {
    pub fn expect_metadata(&mut self, source: &str, query: &Query, destination: &Path) {
        let Some((directory, _)) = source.rsplit_once('/').filter(|_| is_on_own_server(source)) else { return };
        if !self.wishes.positions.contains_key(source) {
            self.directories.entry((directory.to_owned(), query.clone())).or_default().push(source.to_owned());
            self.wishes.push(
                source,
                Wish { source: source.to_owned(), query: query.clone(), destination: destination.into() },
            );
        }
    }

    pub fn expect_download(&mut self, what: &Download, checksum: &Checksum, destination: &Path) {
        if let Some(key) = key(what).filter(|key| is_on_own_server(key) && checksum.algorithm.is_digest()) {
            self.downloads.push(key, (what.clone(), checksum.clone(), destination.into()));
        }
    }

    pub fn forget(&mut self) {
        if self.reach.is_some() || self.described.values().any(|answer| !answer.is_used) {
            self.reach = Some(1);
        }
        self.described = HashMap::new();
    }

    pub fn metadata(&mut self, files: &Files, source: &str, query: &Query) -> Option<Metadata> {
        self.wishes.get(source).filter(|wish| wish.query == *query)?;
        if self.described.get(source).is_some_and(|answer| answer.time.elapsed() >= SHELF_LIFE) {
            self.forget();
        }
        if !self.described.contains_key(source) {
            self.describe_from(files, source);
        }
        let answer = self.described.get_mut(source)?;
        answer.is_used = true;
        Some(answer.metadata.clone())
    }

    fn describe_from(&mut self, files: &Files, source: &str) {
        let window = self.wishes.window(source, self.reach.unwrap_or(WINDOW));
        let mut wishes = Vec::from_iter(window.filter(|wish| !self.described.contains_key(&wish.source)).cloned());
        self.reach = self.reach.map(|reach| 2 * reach).filter(|reach| *reach < WINDOW);
        if wishes.len() < 2 {
            return;
        }
        let mut found = HashMap::new();
        for position in 0..wishes.len() {
            let Wish { source, query, .. } = &wishes[position];
            let directory = (source.rsplit_once('/').unwrap_or_default().0.to_owned(), query.clone());
            let Some(sources) = self.directories.remove(&directory).filter(|all| all.len() >= FEWEST_FOR_A_LISTING)
            else {
                continue;
            };
            for (source, metadata) in self.list(files, &directory.0, &directory.1, &sources).unwrap_or_default() {
                wishes.extend(self.wishes.get(&source).cloned());
                found.insert(source, metadata);
            }
        }
        let singles = Vec::from_iter(wishes.iter().filter(|wish| !found.contains_key(&wish.source)));
        if singles.len() > 1 {
            let requests = singles.iter().map(|wish| files.metadata_request(&wish.source, &wish.query).ok());
            let bodies = self.fetch(files, requests.collect(), LARGEST_CONTENT);
            let read = |(wish, body): (&Wish, Option<Vec<u8>>)| {
                Some((wish.source.clone(), serde_json::from_slice(&body?).ok()?))
            };
            found.extend(singles.into_iter().zip(bodies).filter_map(read));
        }
        wishes.sort_by_key(|wish| self.wishes.positions.get(&wish.source).copied());
        wishes.dedup_by(|one, other| one.source == other.source);
        for Wish { source, destination, .. } in wishes {
            let Some(metadata) = found.remove(&source) else {
                self.wishes.take(&source);
                continue;
            };
            if metadata.kind == FileKind::File {
                self.expect_download(&Download::Source(source.clone()), &metadata.checksum, &destination);
            }
            self.described.insert(source, Answer { metadata, time: Instant::now(), is_used: false });
        }
    }

    /// A directory may also hold huge files that this host never uses, and the server would read them for their
    /// checksums. So a first listing has no checksums, and the second leaves out all that is not wanted.
    fn list(
        &mut self,
        files: &Files,
        directory: &str,
        query: &Query,
        sources: &[String],
    ) -> Option<Vec<(String, Metadata)>> {
        let names: HashSet<_> = sources.iter().filter_map(|source| source.get(directory.len() + 1..)).collect();
        let mut ask = |query: &Query, ignore| {
            let request = files.search_request(directory, query, &Recursion { limit: Some(1), ignore, max_files: -1 });
            let body = self.fetch(files, request.ok().map(|request| vec![request]), LARGEST_LISTING).pop()??;
            serde_json::from_slice::<Vec<Metadata>>(&body).ok()
        };
        let all = ask(&Query { checksum: Algorithm::None, ..query.clone() }, Vec::new())?.into_iter();
        let others =
            Vec::from_iter(all.map(|it| it.relative_path).filter(|name| name != "." && !names.contains(&**name)));
        let is_literal = |name: &String| !name.contains(['*', '?', '[', '{', '\\']);
        let length: usize = others.iter().map(|name| crate::client::encode(name).len() + "&ignore=".len()).sum();
        if length > LONGEST_IGNORE_LIST || !others.iter().all(is_literal) {
            return None;
        }
        let listed = ask(query, others)?.into_iter();
        let wanted = listed.filter(|it| it.kind == FileKind::File && names.contains(&*it.relative_path));
        Some(
            wanted
                .map(|it| (format!("{directory}/{}", it.relative_path), Metadata { relative_path: ".".into(), ..it }))
                .collect(),
        )
    }

    /// The first download shows that files are changing, so those of its neighbours that differ come along.
    pub fn content(&mut self, files: &Files, what: &Download) -> Option<Vec<u8>> {
        let wanted = key(what)?;
        let mut due = self.downloads.take_window(wanted);
        due.retain(|(_, checksum, destination)| is_worth_fetching(destination, checksum));
        if due.len() > 1 {
            let requests = due.iter().map(|(what, ..)| files.download_request(what).ok());
            let bodies = self.fetch(files, requests.collect(), LARGEST_CONTENT);
            let checked = |((what, checksum, _), body): (&(Download, Checksum, _), Option<Vec<u8>>)| {
                Some((key(what)?.to_owned(), body.filter(|body| checksum.algorithm.of(body) == *checksum)?))
            };
            self.contents = due.iter().zip(bodies).filter_map(checked).collect();
        }
        self.contents.remove(wanted)
    }

    fn fetch(&mut self, files: &Files, requests: Option<Vec<Request>>, largest: usize) -> Vec<Option<Vec<u8>>> {
        let Some(requests) = requests.filter(|_| !self.is_off) else { return Vec::new() };
        let harvest = files.client.send_all(&requests, largest);
        self.is_off = harvest.met_trouble;
        harvest.bodies
    }
}

/// Whether the file is missing, or small and different.
fn is_worth_fetching(destination: &Path, checksum: &Checksum) -> bool {
    let Ok(present) = destination.symlink_metadata() else { return true };
    let open =
        || OpenOptions::new().read(true).custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()).open(destination);
    let held = || checksum.algorithm.of_stream(std::io::Read::take(open().ok()?, LARGEST_CONTENT as u64)).ok();
    present.is_file() && present.len() <= LARGEST_CONTENT as u64 && held().is_some_and(|held| held != *checksum)
}

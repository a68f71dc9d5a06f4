//! Tells what tidy and purge must spare, under whatever name the catalog manages it.

mod paths;
mod resolver;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use paths::{Extent, Locations, ManagedPaths};
use ragent_api::{CatalogIndex, Epoch, FileKind, Reader, SafePath, Stat};
pub use resolver::would_loop;

/// Shared by all tidies and purges of a run, each of which would otherwise go through the whole catalog.
#[derive(Default)]
struct Shared(RefCell<Option<Rc<ManagedPaths>>>);

pub struct Managed<'a> {
    paths: Rc<ManagedPaths>,
    host: &'a Reader,
    /// The root of the File resource that asks, if it is one.
    own_tree: Option<&'a Path>,
    real_directories: RefCell<HashMap<PathBuf, PathBuf>>,
}

impl<'a> Managed<'a> {
    pub fn new(catalog: &CatalogIndex, own_tree: Option<&'a Path>, host: &'a Reader) -> Self {
        let shared = host.cache::<Shared>();
        let mut known = shared.0.borrow_mut();
        known.take_if(|paths| paths.claim_count != catalog.claim_count());
        let paths = Rc::clone(known.get_or_insert_with(|| Rc::new(ManagedPaths::of(catalog))));
        Self { paths, host, own_tree, real_directories: RefCell::default() }
    }

    /// A second look at what a tidy has chosen: the run may since have made a link through which it is managed.
    pub(super) fn needs_by_now(path: &SafePath, stat: &Stat, host: &'a Reader) -> bool {
        if host.epoch() == Epoch::default() {
            return false;
        }
        let Some(paths) = host.cache::<Shared>().0.borrow().clone() else { return false };
        let managed = Self { paths, host, own_tree: None, real_directories: RefCell::default() };
        managed.needs(path, stat.kind == FileKind::File)
    }

    /// Call this after making a link that the catalog does not spell out.
    pub fn forget_links(host: &Reader) {
        if let Some(paths) = &*host.cache::<Shared>().0.borrow() {
            paths.forget_locations();
        }
    }

    /// Whether removing `path` would remove something that is managed, or the way to it.
    pub fn needs(&self, path: &SafePath, is_regular_file: bool) -> bool {
        let extent = if is_regular_file && !self.has_claimed_name(path) { Extent::Followed } else { Extent::All };
        let locations = self.paths.locations(extent, self.host);
        if locations.needed.is_empty() {
            return false;
        }
        let location = self.locate(path, &locations);
        locations.needed.contains(&location) || self.paths.is_supplied(&location, self.own_tree, &locations, self.host)
    }

    /// Whether a File resource manages `path`, perhaps through a link or a bind mount.
    pub fn is_declared_elsewhere(&self, path: &SafePath) -> bool {
        let has_claimed_name = self.has_claimed_name(path);
        if !has_claimed_name && !self.paths.has_followed_files {
            return false;
        }
        let extent = if has_claimed_name { Extent::All } else { Extent::Followed };
        let locations = self.paths.locations(extent, self.host);
        locations.declared.contains(&self.locate(path, &locations))
    }

    fn has_claimed_name(&self, path: &SafePath) -> bool {
        path.path().file_name().is_some_and(|name| self.paths.names.contains(name))
    }

    fn locate(&self, path: &SafePath, locations: &Locations) -> PathBuf {
        // Only the first part of a `SafePath` can hold links.
        let (named, walked) = path.path().as_os_str().as_bytes().split_at(path.trusted_length());
        let named = Path::new(OsStr::from_bytes(named));
        let walked = OsStr::from_bytes(walked.strip_prefix(b"/").unwrap_or(walked));
        let mut known = self.real_directories.borrow_mut();
        let real = known
            .entry(named.to_owned())
            .or_insert_with(|| self.host.canonical(named).ok().flatten().unwrap_or_else(|| named.to_owned()));
        locations.mounts.locate(&real.join(walked))
    }
}

//! Tells what tidy and purge must spare, under whatever name the catalog manages it.

mod claims;
mod resolver;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use claims::{Claims, Extent, Located};
use ragent_api::{CatalogIndex, Reader, SafePath};
pub use resolver::would_loop;

/// Shared by all tidies and purges of a run, each of which would otherwise go through the whole catalog.
#[derive(Default)]
struct Shared(RefCell<Option<Rc<Claims>>>);

pub struct Managed<'a> {
    claims: Rc<Claims>,
    host: &'a Reader,
    /// The root of the File resource that asks, if it is one.
    own_tree: Option<&'a Path>,
    real_directories: RefCell<HashMap<PathBuf, PathBuf>>,
}

impl<'a> Managed<'a> {
    pub fn new(catalog: &CatalogIndex, own_tree: Option<&'a Path>, host: &'a Reader) -> Self {
        let shared = host.cache::<Shared>();
        let mut known = shared.0.borrow_mut();
        known.take_if(|claims| claims.count != catalog.claim_count());
        let claims = Rc::clone(known.get_or_insert_with(|| Rc::new(Claims::of(catalog))));
        Self { claims, host, own_tree, real_directories: RefCell::default() }
    }

    /// For a second look at what a tidy has chosen.
    pub fn again(host: &'a Reader) -> Option<Self> {
        let claims = host.cache::<Shared>().0.borrow().clone()?;
        Some(Self { claims, host, own_tree: None, real_directories: RefCell::default() })
    }

    /// Call this after making a link that the catalog does not spell out.
    pub fn forget_links(host: &Reader) {
        if let Some(claims) = &*host.cache::<Shared>().0.borrow() {
            claims.forget_locations();
        }
    }

    /// Whether removing `place` would remove something that is managed, or the way to it.
    pub fn needs(&self, place: &SafePath, is_regular_file: bool) -> bool {
        let extent = if is_regular_file && !self.has_claimed_name(place) { Extent::Followed } else { Extent::All };
        let located = self.claims.located(extent, self.host);
        if located.is_empty() {
            return false;
        }
        let location = self.locate(place, &located);
        located.needed.contains(&location) || self.claims.is_copied(&location, self.own_tree, &located, self.host)
    }

    /// Whether a File resource manages `place`, perhaps through a link or a bind mount.
    pub fn is_declared_elsewhere(&self, place: &SafePath) -> bool {
        let extent = match self.has_claimed_name(place) {
            true => Extent::All,
            false if self.claims.has_followed_files => Extent::Followed,
            false => return false,
        };
        let located = self.claims.located(extent, self.host);
        located.declared.contains(&self.locate(place, &located))
    }

    fn has_claimed_name(&self, place: &SafePath) -> bool {
        place.path().file_name().is_some_and(|name| self.claims.names.contains(name))
    }

    fn locate(&self, place: &SafePath, located: &Located) -> PathBuf {
        // Only the first part of a place can hold links.
        let (named, walked) = place.path().as_os_str().as_bytes().split_at(place.trusted_length());
        let named = Path::new(OsStr::from_bytes(named));
        let walked = OsStr::from_bytes(walked.strip_prefix(b"/").unwrap_or(walked));
        let mut known = self.real_directories.borrow_mut();
        let real = known
            .entry(named.to_owned())
            .or_insert_with(|| self.host.canonical(named).ok().flatten().unwrap_or_else(|| named.to_owned()));
        located.mounts.locate(&real.join(walked))
    }
}

/// Whether a File resource of its own manages this very path.
pub fn is_declared(path: &Path, catalog: &CatalogIndex) -> bool {
    catalog.is_claimed(path) && path.to_str().is_some_and(|path| catalog.find("File", path).is_some())
}

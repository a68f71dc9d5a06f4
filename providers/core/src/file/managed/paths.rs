//! What the catalog manages, and where on the host's file systems that is.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ragent_api::{CatalogIndex, Epoch, Reader, Resource};

use super::resolver::Resolver;
use crate::file::body::link_target;
use crate::file::supplied;
use crate::file::tidied::is_tidied;
use crate::mounts::Mounts;
use crate::paths::normalize;

#[derive(Default)]
pub struct ManagedPaths {
    /// See [`CatalogIndex::claim_count`].
    pub claim_count: usize,
    /// The last name of each path.
    pub names: HashSet<OsString>,
    /// Whether some File resource manages what a link leads to, whose name may be any.
    pub has_followed_files: bool,
    claims: Vec<Claim>,
    /// The path and the target of each link that a File resource makes.
    links: Vec<(PathBuf, PathBuf)>,
    trees: Vec<Tree>,
    /// By [`Extent`].
    locations: RefCell<[Option<Rc<Locations>>; 2]>,
}

struct Claim {
    path: PathBuf,
    /// What a link at the path leads to is managed too.
    follows: bool,
    is_file_resource: bool,
}

/// A File resource that copies or mirrors a tree.
struct Tree {
    root: PathBuf,
    resource: Resource,
    /// The paths below the root. `None` if the source could not be listed, so that anything may be managed.
    supplied: OnceCell<Option<HashSet<PathBuf>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Enough to judge a regular file whose name no claim has.
    Followed,
    All,
}

/// All paths in here are locations: see [`Mounts::locate`].
#[derive(Default)]
pub struct Locations {
    epoch: Epoch,
    pub mounts: Mounts,
    /// What is managed, and the directories and links on the way there.
    pub needed: HashSet<PathBuf>,
    /// What has a File resource of its own.
    pub declared: HashSet<PathBuf>,
    trees: HashMap<PathBuf, Vec<usize>>,
}

fn has_text(resource: &Resource, name: &str, wanted: &[&str]) -> bool {
    matches!(resource.params.text(name), Ok(Some(text)) if wanted.contains(&text.as_str()))
}

impl ManagedPaths {
    pub fn of(catalog: &CatalogIndex) -> Self {
        let mut managed = Self { claim_count: catalog.claim_count(), ..Self::default() };
        for (path, count) in catalog.claims() {
            let file = path.to_str().and_then(|path| catalog.file(path)).map(|file| &catalog[file]);
            let is_followed_file = file.is_some_and(|file| has_text(file, "links", &["follow"]));
            // Every other type writes through a link.
            let is_claimed_by_other_type = count > u32::from(file.is_some());
            let follows = is_followed_file || is_claimed_by_other_type;
            managed.has_followed_files |= is_followed_file;
            managed.names.extend(path.file_name().map(OsString::from));
            managed.claims.push(Claim { path: path.to_owned(), follows, is_file_resource: file.is_some() });
        }
        for (_, file) in catalog.of_kind("File").filter(|(_, file)| !is_tidied(file)) {
            let path = || PathBuf::from(normalize(&file.name("path")));
            let target = link_target(file);
            if has_text(file, "recurse", &["true", "remote"]) && (target.is_some() || file.params.has("source")) {
                managed.trees.push(Tree { root: path(), resource: file.clone(), supplied: OnceCell::new() });
            }
            if let Some(target) = target {
                managed.links.push((path(), target));
            }
        }
        managed
    }

    /// The catalog's own links are known beforehand, but a command may have made any.
    pub fn locations(&self, extent: Extent, host: &Reader) -> Rc<Locations> {
        let slot = &mut self.locations.borrow_mut()[extent as usize];
        slot.take_if(|locations| host.epoch().ran_commands_since(locations.epoch));
        Rc::clone(slot.get_or_insert_with(|| Rc::new(self.locate(extent, host))))
    }

    pub fn forget_locations(&self) {
        self.locations.take();
    }

    fn locate(&self, extent: Extent, host: &Reader) -> Locations {
        let claims: Vec<_> = self.claims.iter().filter(|claim| claim.follows || extent == Extent::All).collect();
        let mut locations = Locations { epoch: host.epoch(), ..Locations::default() };
        if claims.is_empty() && self.trees.is_empty() {
            return locations;
        }
        locations.mounts = Mounts::read(host);
        let mut resolver = Resolver::new(&self.links, host);
        for claim in claims {
            let mut ends = resolver.itself(&claim.path);
            if claim.follows {
                ends.extend(resolver.destination(&claim.path));
            }
            for real in ends {
                let location = locations.mounts.locate(&real);
                locations.need(&location);
                if claim.is_file_resource {
                    locations.declared.insert(location);
                }
            }
        }
        for (position, tree) in self.trees.iter().enumerate() {
            for real in resolver.destination(&tree.root) {
                locations.trees.entry(locations.mounts.locate(&real)).or_default().push(position);
            }
        }
        for real in resolver.passed() {
            let location = locations.mounts.locate(real);
            locations.need(&location);
        }
        locations
    }

    /// Whether a tree supplies `location`. Trees at or above `except` leave what is there to its own resource.
    pub fn is_supplied(&self, location: &Path, except: Option<&Path>, locations: &Locations, host: &Reader) -> bool {
        if locations.trees.is_empty() {
            return false;
        }
        for root in location.ancestors() {
            let Some(positions) = locations.trees.get(root) else { continue };
            let below = location.strip_prefix(root).unwrap_or(location);
            for tree in positions.iter().map(|position| &self.trees[*position]) {
                let is_excepted = except.is_some_and(|own| own.starts_with(&tree.root));
                if !is_excepted && tree.supplies(below, host) {
                    return true;
                }
            }
        }
        false
    }
}

impl Tree {
    fn supplies(&self, below: &Path, host: &Reader) -> bool {
        let supplied = self.supplied.get_or_init(|| supplied::paths(&self.resource, host).ok());
        supplied.as_ref().is_none_or(|paths| paths.contains(below))
    }
}

impl Locations {
    fn need(&mut self, location: &Path) {
        for step in location.ancestors() {
            if self.needed.contains(step) {
                break;
            }
            self.needed.insert(step.to_owned());
        }
    }
}

//! What the catalog manages, and where on the host's file systems that is.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ragent_api::{CatalogIndex, Epoch, Reader, Resource};

use super::resolver::Resolver;
use crate::file::mounts::Mounts;
use crate::file::{Sweep, link_target, supplied_paths};
use crate::paths::normalize;

pub struct Claims {
    /// See [`CatalogIndex::claim_count`].
    pub count: usize,
    /// The last name of each path.
    pub names: HashSet<OsString>,
    /// Whether some File resource manages what a link leads to, whose name may be any.
    pub has_followed_files: bool,
    paths: Vec<Claim>,
    /// The path and the target of each link that a File resource makes.
    links: Vec<(PathBuf, PathBuf)>,
    trees: Vec<Tree>,
    /// By [`Extent`].
    located: RefCell<[Option<Rc<Located>>; 2]>,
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
pub struct Located {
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

impl Claims {
    pub fn of(catalog: &CatalogIndex) -> Self {
        let mut claims = Self {
            count: catalog.claim_count(),
            names: HashSet::new(),
            has_followed_files: false,
            paths: Vec::new(),
            links: Vec::new(),
            trees: Vec::new(),
            located: RefCell::default(),
        };
        for (path, count) in catalog.claims() {
            let file = path.to_str().and_then(|path| catalog.find("File", path)).map(|file| &catalog[file]);
            let is_followed_file = file.is_some_and(|file| has_text(file, "links", &["follow"]));
            // Every other type writes through a link.
            let follows = is_followed_file || count > u32::from(file.is_some());
            claims.has_followed_files |= is_followed_file;
            claims.names.extend(path.file_name().map(OsString::from));
            claims.paths.push(Claim { path: path.to_owned(), follows, is_file_resource: file.is_some() });
        }
        for (_, file) in catalog.of_kind("File").filter(|(_, file)| !Sweep::marks(&file.params)) {
            let path = || PathBuf::from(normalize(&file.name("path")));
            let target = link_target(file);
            if has_text(file, "recurse", &["true", "remote"]) && (target.is_some() || file.params.has("source")) {
                claims.trees.push(Tree { root: path(), resource: file.clone(), supplied: OnceCell::new() });
            }
            claims.links.extend(target.map(|target| (path(), target)));
        }
        claims
    }

    /// The catalog's own links are known beforehand, but a command may have made any.
    pub fn located(&self, extent: Extent, host: &Reader) -> Rc<Located> {
        let slot = &mut self.located.borrow_mut()[extent as usize];
        slot.take_if(|located| host.epoch().ran_commands_since(located.epoch));
        Rc::clone(slot.get_or_insert_with(|| Rc::new(self.locate(extent, host))))
    }

    pub fn forget_locations(&self) {
        self.located.take();
    }

    fn locate(&self, extent: Extent, host: &Reader) -> Located {
        let claims = Vec::from_iter(self.paths.iter().filter(|claim| claim.follows || extent == Extent::All));
        let mut located = Located {
            epoch: host.epoch(),
            mounts: Mounts::default(),
            needed: HashSet::new(),
            declared: HashSet::new(),
            trees: HashMap::new(),
        };
        if claims.is_empty() && self.trees.is_empty() {
            return located;
        }
        located.mounts = Mounts::read(host);
        let mut resolver = Resolver::new(&self.links, host);
        for claim in claims {
            let mut ends = resolver.itself(&claim.path);
            if claim.follows {
                ends.extend(resolver.destination(&claim.path));
            }
            for real in ends {
                let location = located.mounts.locate(&real);
                located.need(&location);
                located.declared.extend(claim.is_file_resource.then_some(location));
            }
        }
        for (position, tree) in self.trees.iter().enumerate() {
            for real in resolver.destination(&tree.root) {
                located.trees.entry(located.mounts.locate(&real)).or_default().push(position);
            }
        }
        for real in resolver.passed() {
            let location = located.mounts.locate(real);
            located.need(&location);
        }
        located
    }

    /// Whether a tree supplies `location`. Trees at or above `except` leave what is there to its own resource.
    pub fn is_copied(&self, location: &Path, except: Option<&Path>, located: &Located, host: &Reader) -> bool {
        let supplies = |tree: &Tree, root: &Path| {
            let supplied = tree.supplied.get_or_init(|| supplied_paths(&tree.resource, host).ok());
            supplied.as_ref().is_none_or(|paths| location.strip_prefix(root).is_ok_and(|below| paths.contains(below)))
        };
        !located.trees.is_empty()
            && location.ancestors().any(|root| {
                let trees = located.trees.get(root).into_iter().flatten().map(|position| &self.trees[*position]);
                let mut others = trees.filter(|tree| except.is_none_or(|own| !own.starts_with(&tree.root)));
                others.any(|tree| supplies(tree, root))
            })
    }
}

impl Located {
    pub fn is_empty(&self) -> bool {
        self.needed.is_empty()
    }

    fn need(&mut self, location: &Path) {
        for step in location.ancestors() {
            if self.needed.contains(step) {
                break;
            }
            self.needed.insert(step.to_owned());
        }
    }
}

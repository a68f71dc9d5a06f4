//! Where a path leads: through the symlinks that are there, and through those that the run is to make.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use ragent_api::{FileKind, Reader, SafePath};

/// As in the kernel.
const MAX_LINKS: usize = 40;

/// A *real* path has no symlink above its last name. A path can stand for several, since links may change in the run.
pub struct Resolver<'host> {
    host: &'host Reader,
    /// By real path, the targets that a link there is to get.
    planned: HashMap<PathBuf, BTreeSet<PathBuf>>,
    /// Each real path that was passed, and where it leads.
    passed: HashMap<PathBuf, BTreeSet<PathBuf>>,
}

impl<'host> Resolver<'host> {
    /// `links` are the paths and targets of the links to come.
    pub fn new(links: &[(PathBuf, PathBuf)], host: &'host Reader) -> Self {
        let mut resolver = Self { host, planned: HashMap::new(), passed: HashMap::new() };
        // One such link may lie behind another.
        for _ in 0..MAX_LINKS {
            let mut found_more = false;
            for (path, target) in links {
                for real in resolver.itself(path) {
                    found_more |= resolver.planned.entry(real).or_default().insert(target.clone());
                }
            }
            resolver.passed.clear();
            if !found_more {
                break;
            }
        }
        resolver
    }

    /// What `path` names, if a link at its end is not followed.
    pub fn itself(&mut self, path: &Path) -> BTreeSet<PathBuf> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => self.destination(parent).iter().map(|parent| parent.join(name)).collect(),
            _ => self.destination(path),
        }
    }

    pub fn destination(&mut self, path: &Path) -> BTreeSet<PathBuf> {
        self.walk(path, 0)
    }

    /// Every directory and link on the way to what has been resolved.
    pub fn passed(&self) -> impl Iterator<Item = &Path> {
        self.passed.keys().map(PathBuf::as_path)
    }

    fn walk(&mut self, path: &Path, links_above: usize) -> BTreeSet<PathBuf> {
        let mut reached = BTreeSet::from([PathBuf::from("/")]);
        for component in path.components() {
            reached = match component {
                Component::Normal(name) => {
                    reached.iter().flat_map(|directory| self.pass(directory.join(name), links_above)).collect()
                }
                Component::ParentDir => reached.iter().map(|at| at.parent().unwrap_or(at).to_owned()).collect(),
                _ => reached,
            };
        }
        reached
    }

    fn pass(&mut self, real: PathBuf, links_above: usize) -> BTreeSet<PathBuf> {
        if let Some(known) = self.passed.get(&real) {
            return known.clone();
        }
        if links_above > MAX_LINKS {
            return BTreeSet::new();
        }
        let path = SafePath::new(&real);
        let is_link = matches!(self.host.lstat(&path), Ok(Some(stat)) if stat.kind == FileKind::Link);
        let mut targets = self.planned.get(&real).cloned().unwrap_or_default();
        let mut ends = BTreeSet::new();
        if is_link {
            targets.extend(self.host.read_link(&path));
        } else {
            ends.insert(real.clone());
        }
        // This is what a loop of links finds when it comes back.
        self.passed.insert(real.clone(), ends.clone());
        for target in targets {
            ends.extend(self.walk(&real.with_file_name(target), links_above + 1));
        }
        self.passed.insert(real, ends.clone());
        ends
    }
}

/// Whether a link at `path` would have to pass through itself to reach `target`.
pub fn would_loop(path: &Path, target: &Path, host: &Reader) -> bool {
    let mut resolver = Resolver::new(&[], host);
    let own = resolver.itself(path);
    resolver.destination(&path.with_file_name(target));
    own.iter().any(|real| resolver.passed.contains_key(real))
}

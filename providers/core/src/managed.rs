//! Tells what tidy and purge must spare, under whatever name the catalog manages it.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ragent_api::{CatalogIndex, FileKind, Place, Reader, Stat};

/// A device and an inode.
type Identity = (u64, u64);

pub struct Managed<'a> {
    catalog: &'a CatalogIndex,
    host: &'a Reader,
    /// Found only once a folder or a symlink is about to go, which in most runs is never.
    waypoints: OnceCell<HashSet<Identity>>,
}

fn identity(stat: &Stat) -> Identity {
    (stat.device, stat.inode)
}

impl<'a> Managed<'a> {
    pub fn new(catalog: &'a CatalogIndex, host: &'a Reader) -> Self {
        Self { catalog, host, waypoints: OnceCell::new() }
    }

    /// Whether removing `place` would remove something that is managed, or the way to it.
    pub fn needs(&self, place: &Place, is_regular_file: bool) -> bool {
        let path = place.path();
        if self.catalog.is_claimed(path) || self.catalog.has_claims_beneath(path) {
            return true;
        } else if is_regular_file && self.catalog.claims_named(path.file_name().unwrap_or_default()).is_empty() {
            return false;
        }
        let Ok(Some(stat)) = self.host.lstat(place) else { return false };
        let can_lead_on = matches!(stat.kind, FileKind::Directory | FileKind::Link);
        self.other_names(place, &stat).next().is_some()
            || can_lead_on && self.waypoints.get_or_init(|| self.find_waypoints()).contains(&identity(&stat))
    }

    /// Whether a File resource of its own manages the path.
    pub fn is_declared(&self, path: &Path) -> bool {
        self.catalog.is_claimed(path) && path.to_str().is_some_and(|path| self.catalog.find("File", path).is_some())
    }

    /// The same, for a resource that reaches `place` through a symlinked or bind-mounted folder.
    pub fn is_declared_elsewhere(&self, place: &Place, stat: &Stat) -> bool {
        self.other_names(place, stat).any(|name| self.is_declared(name))
    }

    fn other_names(&self, place: &Place, stat: &Stat) -> impl Iterator<Item = &PathBuf> {
        let named = self.catalog.claims_named(place.path().file_name().unwrap_or_default());
        named.iter().filter(move |claim| {
            matches!(self.host.lstat(&Place::new(claim)), Ok(Some(other)) if identity(&other) == identity(stat))
        })
    }

    /// Every folder and symlink that the kernel passes on its way to a managed path.
    fn find_waypoints(&self) -> HashSet<Identity> {
        let folders: HashSet<_> = self.catalog.claims().filter_map(Path::parent).collect();
        let mut pending: Vec<_> = folders.into_iter().map(Path::to_owned).collect();
        let (mut seen, mut found) = (HashSet::new(), HashSet::new());
        while let Some(path) = pending.pop() {
            for step in path.ancestors().take_while(|step| seen.insert(step.to_path_buf())) {
                let place = Place::new(step);
                let Ok(Some(stat)) = self.host.lstat(&place) else { continue };
                if found.insert(identity(&stat)) && stat.kind == FileKind::Link {
                    pending.extend(self.host.read_link(&place).map(|target| step.with_file_name(target)));
                }
            }
        }
        found
    }
}

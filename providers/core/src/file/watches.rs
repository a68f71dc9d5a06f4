//! What the daemon watches for a file, and for each file of a tree.

use ragent_api::{FileKind, Reader, Result, Watched, Watching};

use super::Files;
use super::body::Body;
use super::spec::FileSpec;
use crate::tree;

impl Watching for Files {
    fn watches(&self, spec: &FileSpec, host: &Reader) -> Result<Vec<Watched>> {
        self.child_watches(spec, spec, host)
    }

    fn child_watches(&self, spec: &FileSpec, root: &FileSpec, host: &Reader) -> Result<Vec<Watched>> {
        if matches!(spec.body, Body::Tidied(_)) {
            return Ok(Vec::new());
        }
        // A log whose owner is managed is written all day.
        let manages_content = !matches!(spec.body, Body::Unmanaged) && spec.options.replace && !spec.is_absent();
        let watch = if manages_content { Watched::Content } else { Watched::Attributes };
        let path = spec.path.path();
        let mut watched = vec![watch(path.to_owned())];
        if spec.options.follows_links
            && let Ok(real) = host.follow(path)
            && real != path
        {
            watched.push(watch(real));
        }
        watched.extend(new_entries(spec, root, host)?);
        Ok(watched)
    }

    fn purges(&self, spec: &FileSpec) -> bool {
        spec.recursion.as_ref().is_some_and(|recursion| recursion.purges)
    }
}

/// For a directory of the tree in which a new file would be managed.
fn new_entries(spec: &FileSpec, root: &FileSpec, host: &Reader) -> Result<Option<Watched>> {
    let Some(recursion) = root.recursion.as_ref().filter(|recursion| !recursion.remote_only) else { return Ok(None) };
    let path = spec.path.path();
    let depth = path.strip_prefix(root.path.path()).map_or(0, |below| below.components().count());
    if recursion.walk.limit.is_some_and(|limit| depth >= limit as usize) {
        return Ok(None);
    }
    let found = tree::examine(spec.path.clone(), spec.options.follows_links, host)?;
    let is_directory = found.is_some_and(|entry| entry.stat.kind == FileKind::Directory);
    Ok(is_directory.then(|| Watched::Entries { directory: path.to_owned(), ignore: recursion.walk.ignore.clone() }))
}

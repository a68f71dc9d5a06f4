//! The files of a tree: those that its source has, and those that are there already.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ragent_api::{CatalogIndex, Child, FileKind, Place, Reader, Result};

use super::source;
use super::spec::{Body, Ensure, FileSpec, Recursion};
use super::sweep::Sweep;
use super::tree::{self, Found};
use crate::paths::{is_managed, title_of};

/// By path below the root. Paths compare by component, so a folder comes right before what it holds.
type Wanted = BTreeMap<PathBuf, (Option<Ensure>, Body)>;

/// With `recurse`, a `target` that is a folder is mirrored: folders are made, and files are linked to.
pub fn mirrored_folder<'a>(spec: &'a FileSpec, host: &Reader) -> Result<Option<&'a Path>> {
    let Body::Link(target) = &spec.body else { return Ok(None) };
    let is_tree = spec.recursion.is_some()
        && target.is_absolute()
        && host.stat(target)?.is_some_and(|stat| stat.kind == FileKind::Directory);
    Ok(is_tree.then_some(target))
}

/// What the source or the mirrored folder asks for. `None` if the resource turns out not to be a tree.
fn supplied(spec: &FileSpec, recursion: &Recursion, host: &Reader) -> Result<Option<Wanted>> {
    let mut wanted = Wanted::new();
    match &spec.body {
        _ if spec.ensure == Some(Ensure::Absent) => {}
        Body::Unmanaged => {}
        Body::Sources(title, sources) => {
            for (below, file) in source::list(title, sources, recursion, &spec.options, host)? {
                if !below.as_os_str().is_empty() {
                    wanted.entry(below).or_insert((None, Body::Copy(Box::new(file))));
                } else if file.kind != FileKind::Directory {
                    return Ok(None);
                }
            }
        }
        _ => {
            let Some(folder) = mirrored_folder(spec, host)? else { return Ok(None) };
            let real = host.follow(folder)?;
            for found in tree::walk(&real, &recursion.descent, |_| false, host)?.iter().skip(1) {
                let below = found.below(&real);
                let is_folder = found.stat.kind == FileKind::Directory;
                let entry = if is_folder {
                    (Some(Ensure::Directory), Body::Unmanaged)
                } else {
                    (Some(Ensure::Link), Body::Link(folder.join(below)))
                };
                wanted.insert(below.to_owned(), entry);
            }
        }
    }
    Ok(Some(wanted))
}

pub fn children(spec: &FileSpec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Child<FileSpec>>> {
    let Some(recursion) = &spec.recursion else { return Ok(Vec::new()) };
    let root = spec.place.path();
    let Some(mut wanted) = supplied(spec, recursion, host)? else { return Ok(Vec::new()) };
    // A File resource of its own takes a path, and all below it, out of this tree.
    let has_own_resource = |path: &Path| {
        catalog.is_claimed(path) && path.to_str().is_some_and(|path| catalog.find("File", path).is_some())
    };
    let is_tidied = |path: &Path| {
        path.to_str()
            .and_then(|path| catalog.find("File", path))
            .is_some_and(|file| Sweep::marks(&catalog[file].params))
    };
    if !recursion.remote_only {
        let present = tree::walk(root, &recursion.descent, has_own_resource, host)?;
        let doomed = if recursion.purges { unmanaged(&present, root, &wanted, catalog, host) } else { HashSet::new() };
        for found in present.iter().skip(1).filter(|found| !is_tidied(found.place.path())) {
            let ensure = doomed.contains(found.place.path()).then_some(Ensure::Absent);
            wanted.entry(found.below(root).to_owned()).or_insert((ensure, Body::Unmanaged));
        }
    }

    let mut children: Vec<Child<FileSpec>> = Vec::with_capacity(wanted.len());
    let (mut above, mut excluded): (Vec<usize>, Option<PathBuf>) = (Vec::new(), None);
    for (below, (ensure, body)) in wanted {
        let place = if spec.options.follows_links { Place::new(root.join(&below)) } else { spec.place.join(&below) };
        if excluded.as_ref().is_some_and(|folder| below.starts_with(folder)) {
            continue;
        } else if has_own_resource(place.path()) {
            excluded = Some(below);
            continue;
        }
        while above.last().is_some_and(|&folder| !place.path().starts_with(children[folder].spec.place.path())) {
            above.pop();
        }
        let after = above.last().copied();
        above.push(children.len());
        children.push(Child {
            title: title_of(place.path()),
            spec: FileSpec::new(place, ensure, body, Rc::clone(&spec.options)),
            after,
        });
    }
    Ok(children)
}

/// What a purge removes: not what is managed, nor a folder above that, nor anything behind a stray symlink.
fn unmanaged<'a>(
    present: &'a [Found],
    root: &Path,
    wanted: &Wanted,
    catalog: &CatalogIndex,
    host: &Reader,
) -> HashSet<&'a Path> {
    let (mut doomed, mut stray_link) = (HashSet::new(), None);
    for found in present.iter().skip(1).filter(|found| !wanted.contains_key(found.below(root))) {
        let path = found.place.path();
        if stray_link.is_some_and(|link| path.starts_with(link)) {
            continue;
        } else if is_managed(&found.place, &found.stat, catalog, host) {
            for folder in path.ancestors() {
                doomed.remove(folder);
            }
        } else {
            doomed.insert(path);
            stray_link = found.was_followed.then_some(path);
        }
    }
    doomed
}

/// The paths that recursive File resources copy into a part of the host.
#[derive(Default)]
pub struct Copied {
    paths: HashSet<PathBuf>,
    /// Trees whose source could not be listed. Anything in them may be managed.
    unknown: Vec<PathBuf>,
}

impl Copied {
    pub fn covers(&self, path: &Path) -> bool {
        self.paths.contains(path) || self.unknown.iter().any(|tree| path.starts_with(tree))
    }
}

/// For the trees above and below `folder`.
pub fn copied_paths(folder: &str, catalog: &CatalogIndex, host: &Reader) -> Copied {
    let above = Path::new(folder).ancestors().filter_map(|path| catalog.find("File", path.to_str()?));
    let trees =
        above.chain(catalog.files_beneath(folder)).map(|file| &catalog[file]).filter(|file| file.params.has("recurse"));
    let mut copied = Copied::default();
    for file in trees {
        let root = PathBuf::from(crate::paths::normalize(&file.name("path")));
        let listed = FileSpec::parse(file)
            .and_then(|spec| spec.recursion.as_ref().map_or(Ok(None), |recursion| supplied(&spec, recursion, host)));
        match listed {
            Ok(wanted) => copied.paths.extend(wanted.unwrap_or_default().keys().map(|below| root.join(below))),
            Err(_) => copied.unknown.push(root),
        }
    }
    copied
}

//! The files of a tree: those that its source has, and those that are there already.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ragent_api::{CatalogIndex, Child, FileKind, Reader, Resource, Result, SafePath};
use ragent_base::log::{Level, hiding_addresses};

use super::spec::{Body, Ensure, FileSpec, Recursion};
use super::sweep::Sweep;
use super::tree::{self, Found};
use super::{mounts, source};
use crate::managed::{Managed, is_declared};
use crate::paths::title_of;

/// By path below the root. Paths compare by component, so a directory comes right before what it holds.
type Wanted = BTreeMap<PathBuf, (Option<Ensure>, Body)>;

/// With `recurse`, a `target` that is a directory is mirrored: directories are made, and files are linked to.
pub fn mirrored_directory<'a>(spec: &'a FileSpec, host: &Reader) -> Result<Option<&'a Path>> {
    let Body::Link(target) = &spec.body else { return Ok(None) };
    let is_tree = spec.recursion.is_some()
        && target.is_absolute()
        && host.stat(target)?.is_some_and(|stat| stat.kind == FileKind::Directory);
    Ok(is_tree.then_some(target))
}

/// What the source or the mirrored directory asks for. `None` if the resource turns out not to be a tree.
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
            let Some(directory) = mirrored_directory(spec, host)? else { return Ok(None) };
            let real = host.follow(directory)?;
            for found in tree::walk(&real, &recursion.descent, |_| false, host)?.iter().skip(1) {
                let below = found.below(&real);
                let is_directory = found.stat.kind == FileKind::Directory;
                let entry = if is_directory {
                    (Some(Ensure::Directory), Body::Unmanaged)
                } else {
                    (Some(Ensure::Link), Body::Link(directory.join(below)))
                };
                wanted.insert(below.to_owned(), entry);
            }
        }
    }
    Ok(Some(wanted))
}

pub fn children(spec: &FileSpec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Child<FileSpec>>> {
    let Some(recursion) = &spec.recursion else { return Ok(Vec::new()) };
    if recursion.purges && !recursion.remote_only {
        catalog.ensure_claims_are_known()?;
    }
    let root = spec.place.path();
    let Some(mut wanted) = supplied(spec, recursion, host)? else { return Ok(Vec::new()) };
    // A File resource of its own takes a path, and all below it, out of this tree.
    let has_own_resource = |path: &Path| is_declared(path, catalog);
    let is_tidied = |path: &Path| {
        path.to_str()
            .and_then(|path| catalog.find("File", path))
            .is_some_and(|file| Sweep::marks(&catalog[file].params))
    };
    if !recursion.remote_only {
        let managed = Managed::new(catalog, Some(root), host);
        let mut present = tree::walk(root, &recursion.descent, has_own_resource, host)?;
        leave_out_declared(&mut present, &managed);
        let doomed =
            if recursion.purges { unmanaged(&present, spec, &wanted, &managed, host)? } else { HashSet::new() };
        for found in present.iter().skip(1).filter(|found| !is_tidied(found.place.path())) {
            let ensure = doomed.contains(found.place.path()).then_some(Ensure::Absent);
            wanted.entry(found.below(root).to_owned()).or_insert((ensure, Body::Unmanaged));
        }
    }

    let mut children: Vec<Child<FileSpec>> = Vec::with_capacity(wanted.len());
    let (mut above, mut excluded): (Vec<usize>, Option<PathBuf>) = (Vec::new(), None);
    for (below, (ensure, body)) in wanted {
        let place = if spec.options.follows_links { SafePath::new(root.join(&below)) } else { spec.place.join(&below) };
        if excluded.as_ref().is_some_and(|directory| below.starts_with(directory)) {
            continue;
        } else if has_own_resource(place.path()) {
            excluded = Some(below);
            continue;
        }
        while above.last().is_some_and(|&directory| !place.path().starts_with(children[directory].spec.place.path())) {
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

/// Takes out what a File resource manages under another name, with all below it.
fn leave_out_declared(present: &mut Vec<Found>, managed: &Managed) {
    let mut is_root = true;
    let mut declared = None::<PathBuf>;
    present.retain(|found| {
        if declared.as_ref().is_some_and(|directory| found.place.path().starts_with(directory)) {
            return false;
        }
        let is_declared = !std::mem::take(&mut is_root) && managed.is_declared_elsewhere(&found.place);
        declared = is_declared.then(|| found.place.path().to_owned());
        !is_declared
    });
}

/// What a purge removes: nothing that is managed or leads to it, and nothing behind a stray symlink or mount point.
fn unmanaged<'a>(
    present: &'a [Found],
    spec: &FileSpec,
    wanted: &Wanted,
    managed: &Managed,
    host: &Reader,
) -> Result<HashSet<&'a Path>> {
    let root = spec.place.path();
    let strays = Vec::from_iter(present.iter().skip(1).filter(|found| !wanted.contains_key(found.below(root))));
    let has_directories = strays.iter().any(|found| found.stat.kind == FileKind::Directory);
    let mounted = if has_directories { mounts::within(root, host)? } else { Vec::new() };
    let mut doomed = HashSet::new();
    let mut boundary = None;
    for found in strays {
        let path = found.place.path();
        if boundary.is_some_and(|boundary| path.starts_with(boundary)) {
            continue;
        }
        let is_mounted = mounted.iter().any(|point| point == path);
        if is_mounted {
            host.log(Level::Notice, format_args!("Not purging {}: a file system is mounted there", path.display()));
            boundary = Some(path);
        }
        if is_mounted || managed.needs(&found.place, found.stat.kind == FileKind::File && !found.was_followed) {
            for directory in path.ancestors() {
                doomed.remove(directory);
            }
        } else {
            doomed.insert(path);
            boundary = found.was_followed.then_some(path);
        }
    }
    Ok(doomed)
}

/// The paths that a recursive File resource puts below its root.
pub fn supplied_paths(file: &Resource, host: &Reader) -> Result<HashSet<PathBuf>> {
    let spec = FileSpec::parse(file)?;
    let Some(recursion) = &spec.recursion else { return Ok(HashSet::new()) };
    let wanted = hiding_addresses(spec.options.is_secret, || supplied(&spec, recursion, host))?;
    Ok(wanted.unwrap_or_default().into_keys().collect())
}

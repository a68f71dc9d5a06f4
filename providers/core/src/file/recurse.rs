//! The files of a tree: those that its source has, and those that are there already.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ragent_api::{CatalogIndex, Child, FileKind, Reader, Result, SafePath};
use ragent_base::log::Level;

use super::body::{Body, Ensure};
use super::managed::Managed;
use super::spec::{FileSpec, Recursion};
use super::supplied::{self, TreeFiles};
use super::tidied::is_tidied;
use crate::mounts;
use crate::paths::title_of;
use crate::tree::{self, Entry};

pub fn children(spec: &FileSpec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Child<FileSpec>>> {
    let Some(recursion) = &spec.recursion else { return Ok(Vec::new()) };
    if recursion.purges {
        catalog.ensure_claims_are_known()?;
    }
    let Some(mut files) = supplied::files(spec, recursion, host)? else { return Ok(Vec::new()) };
    if !recursion.remote_only {
        add_present(&mut files, spec.path.path(), recursion, catalog, host)?;
    }
    Ok(into_children(files, spec, catalog))
}

/// A File resource of its own takes a path, and all below it, out of the tree.
fn has_own_resource(path: &Path, catalog: &CatalogIndex) -> bool {
    catalog.is_claimed(path) && path.to_str().is_some_and(|path| catalog.file(path).is_some())
}

fn add_present(
    files: &mut TreeFiles,
    root: &Path,
    recursion: &Recursion,
    catalog: &CatalogIndex,
    host: &Reader,
) -> Result<()> {
    let managed = Managed::new(catalog, Some(root), host);
    let skips = |path: &Path| has_own_resource(path, catalog);
    let found = tree::walk_filtered(SafePath::new(root), &recursion.walk, skips, |_, _| true, host)?;
    let present = without_declared(found.get(1..).unwrap_or_default(), &managed);
    let mut purged = HashSet::new();
    if recursion.purges {
        let strays: Vec<_> = present.iter().copied().filter(|entry| !files.contains_key(entry.below(root))).collect();
        purged = choose_purged(&strays, root, &managed, host)?;
    }
    for entry in present {
        let path = entry.path.path();
        let own_resource = path.to_str().and_then(|path| catalog.file(path));
        if own_resource.is_none_or(|file| !is_tidied(&catalog[file])) {
            let ensure = purged.contains(path).then_some(Ensure::Absent);
            files.entry(entry.below(root).to_owned()).or_insert((ensure, Body::Unmanaged));
        }
    }
    Ok(())
}

/// Leaves out what a File resource manages under another name, with all below it.
fn without_declared<'a>(entries: &'a [Entry], managed: &Managed) -> Vec<&'a Entry> {
    let mut kept = Vec::with_capacity(entries.len());
    let mut left_out = None;
    for entry in entries {
        if left_out.is_some_and(|directory| entry.path.path().starts_with(directory)) {
            continue;
        }
        if managed.is_declared_elsewhere(&entry.path) {
            left_out = Some(entry.path.path());
        } else {
            left_out = None;
            kept.push(entry);
        }
    }
    kept
}

/// What a purge removes: nothing that is managed or leads to it, and nothing behind a stray symlink or mount point.
fn choose_purged<'a>(strays: &[&'a Entry], root: &Path, managed: &Managed, host: &Reader) -> Result<HashSet<&'a Path>> {
    let has_directories = strays.iter().any(|entry| entry.stat.kind == FileKind::Directory);
    let mount_points = if has_directories { mounts::within(root, host)? } else { Vec::new() };
    let mut purged = HashSet::new();
    let mut boundary = None;
    for entry in strays {
        let path = entry.path.path();
        if boundary.is_some_and(|boundary| path.starts_with(boundary)) {
            continue;
        }
        let is_mounted = mount_points.iter().any(|point| point == path);
        if is_mounted {
            host.log(Level::Notice, format_args!("Not purging {}: a file system is mounted there", path.display()));
            boundary = Some(path);
        }
        let is_regular_file = entry.stat.kind == FileKind::File && !entry.was_followed;
        if is_mounted || managed.needs(&entry.path, is_regular_file) {
            for directory in path.ancestors() {
                purged.remove(directory);
            }
        } else {
            purged.insert(path);
            boundary = entry.was_followed.then_some(path);
        }
    }
    Ok(purged)
}

/// Each child waits for the directory that holds it.
fn into_children(files: TreeFiles, root: &FileSpec, catalog: &CatalogIndex) -> Vec<Child<FileSpec>> {
    let mut children: Vec<Child<FileSpec>> = Vec::with_capacity(files.len());
    let mut ancestors: Vec<usize> = Vec::new();
    let mut left_out: Option<PathBuf> = None;
    for (below, (ensure, body)) in files {
        if left_out.as_ref().is_some_and(|directory| below.starts_with(directory)) {
            continue;
        }
        let path = if root.options.follows_links {
            SafePath::new(root.path.path().join(&below))
        } else {
            root.path.join(&below)
        };
        if has_own_resource(path.path(), catalog) {
            left_out = Some(below);
            continue;
        }
        while ancestors.last().is_some_and(|&last| !path.path().starts_with(children[last].spec.path.path())) {
            ancestors.pop();
        }
        let after = ancestors.last().copied();
        ancestors.push(children.len());
        let title = title_of(path.path());
        children.push(Child { title, spec: FileSpec::new(path, ensure, body, Rc::clone(&root.options)), after });
    }
    children
}

//! What a recursive file's source, or the directory that it mirrors, puts below its root.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use ragent_api::{FileKind, Reader, Resource, Result, SafePath};
use ragent_base::log::hiding_addresses;

use super::body::{Body, Ensure};
use super::spec::{FileSpec, Recursion};
use crate::source::lookup;
use crate::tree;

/// By path below the root. Paths compare by component, so a directory comes right before what it holds.
pub type TreeFiles = BTreeMap<PathBuf, (Option<Ensure>, Body)>;

/// `None` if the resource turns out not to be a tree.
pub fn files(spec: &FileSpec, recursion: &Recursion, host: &Reader) -> Result<Option<TreeFiles>> {
    let mut files = TreeFiles::new();
    if spec.is_absent() || matches!(spec.body, Body::Unmanaged) {
        return Ok(Some(files));
    }
    if let Body::Sources(title, sources) = &spec.body {
        let query = spec.options.query(host);
        for (below, file) in lookup::list(title, sources, recursion.merges_sources, &recursion.walk, &query, host)? {
            if !below.as_os_str().is_empty() {
                files.entry(below).or_insert((None, Body::Copy(Box::new(file))));
            } else if file.kind != FileKind::Directory {
                return Ok(None);
            }
        }
        return Ok(Some(files));
    }
    let Some(directory) = mirrored_directory(spec, host)? else { return Ok(None) };
    let real = host.follow(directory)?;
    for entry in tree::walk(SafePath::new(&real), &recursion.walk, host)?.iter().skip(1) {
        let below = entry.below(&real);
        let mirror = match entry.stat.kind {
            FileKind::Directory => (Some(Ensure::Directory), Body::Unmanaged),
            _ => (Some(Ensure::Link), Body::Link(directory.join(below))),
        };
        files.insert(below.to_owned(), mirror);
    }
    Ok(Some(files))
}

pub fn paths(file: &Resource, host: &Reader) -> Result<HashSet<PathBuf>> {
    let spec = FileSpec::parse(file)?;
    let Some(recursion) = &spec.recursion else { return Ok(HashSet::new()) };
    let files = hiding_addresses(spec.options.is_secret, || files(&spec, recursion, host))?;
    Ok(files.unwrap_or_default().into_keys().collect())
}

/// With `recurse`, a `target` that is a directory is mirrored: directories are made, and files are linked to.
pub fn mirrored_directory<'a>(spec: &'a FileSpec, host: &Reader) -> Result<Option<&'a Path>> {
    let Body::Link(target) = &spec.body else { return Ok(None) };
    let is_tree = spec.recursion.is_some()
        && target.is_absolute()
        && host.stat(target)?.is_some_and(|stat| stat.kind == FileKind::Directory);
    Ok(is_tree.then_some(target))
}

//! Which of yum's files hold which repository. It is kept for the run, so that no resource has to read them all.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use ragent_api::{Epoch, FileKind, Reader, SafePath, Stamp};
use ragent_base::log;

use super::layout::Layout;
use super::repo_file::RepoFile;
use super::watch::Watch;

/// To check fewer files after each command costs less than to watch them.
const FEWEST_FILES_TO_WATCH: usize = 32;

#[derive(Default)]
struct RepoIndex {
    layout: Layout,
    /// The device and inode of each of the layout's directories.
    inodes: Vec<Option<(u64, u64)>>,
    updated_at: Option<Epoch>,
    stamps: HashMap<PathBuf, Stamp>,
    /// These are checked in every update, since they change when a file of any name does.
    symlinks: HashSet<PathBuf>,
    /// By id, the files that hold it or once did.
    holders: HashMap<String, BTreeSet<PathBuf>>,
    watch: Option<Watch>,
    watch_has_failed: bool,
}

/// The layout, and the files in it that hold the repository `name`, in yum's order. `None` stands for any name.
pub fn find(name: Option<&str>, host: &Reader) -> Result<(Layout, Vec<RepoFile>)> {
    let index = host.cache::<RefCell<RepoIndex>>();
    let mut index = index.borrow_mut();
    index.update(host)?;
    let RepoIndex { layout, holders, stamps, .. } = &*index;
    let mut paths: Vec<_> = match name {
        Some(name) => holders.get(name).into_iter().flatten().collect(),
        None => stamps.keys().collect(),
    };
    paths.retain(|path| layout.covers(path) && is_file(path, host));
    paths.sort_by_key(|path| (layout.directories.iter().position(|it| path.parent() == Some(it)), *path));
    let mut files = paths.into_iter().map(|path| RepoFile::read(path, host)).collect::<Result<Vec<_>>>()?;
    if let Some(name) = name {
        files.retain(|file| file.has(name));
    }
    Ok((layout.clone(), files))
}

impl RepoIndex {
    fn update(&mut self, host: &Reader) -> Result<()> {
        if self.updated_at == Some(host.epoch()) {
            return Ok(());
        }
        let mut changed = self.take_changed_names(host);
        // After an error, the next update checks every file.
        self.updated_at = None;

        let layout = Layout::read(host)?;
        let inodes: Vec<_> = layout.directories.iter().map(|directory| inode(directory, host)).collect();
        if layout != self.layout || inodes != self.inodes {
            changed = None;
        }
        self.layout = layout;
        self.inodes = inodes;
        if changed.is_none() {
            self.restart_watch(host);
        }

        let mut paths = vec![self.layout.main.clone()];
        paths.extend(self.symlinks.iter().cloned());
        for directory in &self.layout.directories {
            let names = match &changed {
                Some(names) => names,
                None => &host.list(directory)?.unwrap_or_default(),
            };
            paths.extend(names.iter().filter(|name| is_repo_file_name(name)).map(|name| directory.join(name)));
        }
        for path in paths {
            self.check_file(path, host)?;
        }
        self.updated_at = Some(host.epoch());
        Ok(())
    }

    /// The names of the files that have changed since the last update. `None` if any file may have.
    fn take_changed_names(&self, host: &Reader) -> Option<Vec<OsString>> {
        let mut names = host.take_changed_names();
        if host.epoch().ran_commands_since(self.updated_at?) {
            names.extend(self.watch.as_ref()?.take_changed_names()?);
        }
        Some(names)
    }

    /// A check of every file must follow, which adds each to the new watch.
    fn restart_watch(&mut self, host: &Reader) {
        self.watch = None;
        if self.stamps.len() >= FEWEST_FILES_TO_WATCH && !self.watch_has_failed {
            match Watch::new(&self.layout.directories, host) {
                Ok(watch) => self.watch = Some(watch),
                Err(error) => self.stop_watching(&error),
            }
        }
    }

    fn stop_watching(&mut self, error: &anyhow::Error) {
        log::debug!("Could not watch yum's files, so all are checked after each command: {error:#}");
        self.watch = None;
        self.watch_has_failed = true;
    }

    fn check_file(&mut self, path: PathBuf, host: &Reader) -> Result<()> {
        // The watch comes first, so that no change can fall between it and the reading.
        if let Some(watch) = &mut self.watch
            && let Err(error) = watch.add_file(&path)
        {
            self.stop_watching(&error);
        }
        if host.lstat(&SafePath::new(&path))?.is_some_and(|stat| stat.kind == FileKind::Link) {
            self.symlinks.insert(path.clone());
        }
        let stamp = host.stamp(&path)?;
        let is_unchanged = self.stamps.get(&path).is_some_and(|known| known.still_matches(&stamp));
        if !is_unchanged && is_file(&path, host) {
            for name in RepoFile::read(&path, host)?.names() {
                self.holders.entry(name.to_owned()).or_default().insert(path.clone());
            }
            self.stamps.insert(path, stamp);
        }
        Ok(())
    }
}

fn inode(path: &Path, host: &Reader) -> Option<(u64, u64)> {
    let stat = host.stat(path).ok()??;
    Some((stat.device, stat.inode))
}

fn is_file(path: &Path, host: &Reader) -> bool {
    matches!(host.stat(path), Ok(Some(stat)) if stat.kind == FileKind::File)
}

fn is_repo_file_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(b".repo") && !name.as_encoded_bytes().starts_with(b".")
}

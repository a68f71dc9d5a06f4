//! Which of yum's files hold which repository. It is kept for the run, so that no resource has to read them all.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ragent_api::{Epoch, FileKind, Reader, SafePath, Stamp};

use super::layout::Layout;
use super::repo_file::RepoFile;

#[derive(Default)]
struct Directory {
    layout: Layout,
    /// The device and inode of each of the layout's directories.
    identities: Vec<Option<(u64, u64)>>,
    /// When it was last brought up to date.
    epoch: Option<Epoch>,
    stamps: HashMap<PathBuf, Stamp>,
    /// These change when a file of any name does.
    links: HashSet<PathBuf>,
    /// By id, the files that hold it or once did.
    holders: HashMap<String, BTreeSet<PathBuf>>,
}

/// The layout, and the files in it that hold the repository `name`, in yum's order. `None` stands for any name.
pub fn find(name: Option<&str>, host: &Reader) -> Result<(Layout, Vec<RepoFile>)> {
    let directory = host.cache::<RefCell<Directory>>();
    let mut directory = directory.borrow_mut();
    directory.update(host)?;
    let Directory { layout, holders, stamps, .. } = &*directory;
    let mut paths = match name {
        Some(name) => Vec::from_iter(holders.get(name).into_iter().flatten()),
        None => Vec::from_iter(stamps.keys()),
    };
    paths.retain(|path| layout.covers(path) && is_file(path, host));
    paths.sort_by_key(|path| (layout.directories.iter().position(|it| path.parent() == Some(it)), *path));
    let mut files = paths.into_iter().map(|path| RepoFile::read(path, host)).collect::<Result<Vec<_>>>()?;
    files.retain(|file| name.is_none_or(|name| file.has(name)));
    Ok((layout.clone(), files))
}

fn is_file(path: &Path, host: &Reader) -> bool {
    matches!(host.stat(path), Ok(Some(stat)) if stat.kind == FileKind::File)
}

fn is_listed(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(b".repo") && !name.as_encoded_bytes().starts_with(b".")
}

impl Directory {
    fn update(&mut self, host: &Reader) -> Result<()> {
        if self.epoch == Some(host.epoch()) {
            return Ok(());
        }
        let earlier = self.epoch.take();
        let changed = host.take_changed_names();
        let layout = Layout::read(host)?;
        let identity = |directory| host.stat(directory).ok().flatten().map(|stat| (stat.device, stat.inode));
        let identities = Vec::from_iter(layout.directories.iter().map(identity));
        let only_own_writes = earlier.is_some_and(|earlier| !host.epoch().ran_commands_since(earlier))
            && layout == self.layout
            && identities == self.identities;
        let mut paths = Vec::from_iter(self.links.iter().chain([&layout.main]).cloned());
        for directory in &layout.directories {
            let names = if only_own_writes { &changed } else { &host.list(directory)?.unwrap_or_default() };
            paths.extend(names.iter().filter(|name| is_listed(name)).map(|name| directory.join(name)));
        }
        paths.into_iter().try_for_each(|path| self.look_at(path, host))?;
        self.layout = layout;
        self.identities = identities;
        self.epoch = Some(host.epoch());
        Ok(())
    }

    fn look_at(&mut self, path: PathBuf, host: &Reader) -> Result<()> {
        let stamp = host.stamp(&path)?;
        if self.stamps.get(&path).is_some_and(|known| known.still_matches(&stamp)) {
            return Ok(());
        }
        if host.lstat(&SafePath::new(&path))?.is_some_and(|stat| stat.kind == FileKind::Link) {
            self.links.insert(path.clone());
        }
        if is_file(&path, host) {
            for name in RepoFile::read(&path, host)?.names() {
                self.holders.entry(name.to_owned()).or_default().insert(path.clone());
            }
            self.stamps.insert(path, stamp);
        }
        Ok(())
    }
}

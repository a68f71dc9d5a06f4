//! Hears of changes to paths. One inotify instance watches their directories, and the way to those.
//!
//! An event only says where to look. Whenever the way itself changes, the daemon makes a new instance and looks at
//! everything, so no watch is ever removed or left over.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
use ragent_api::Watched;

const NEW_NAME: Flags = Flags::IN_CREATE.union(Flags::IN_MOVED_TO);
const NAMES: Flags = NEW_NAME.union(Flags::IN_DELETE).union(Flags::IN_MOVED_FROM);
/// A write to a memory map only shows when the file is closed.
const WRITES: Flags = Flags::IN_MODIFY.union(Flags::IN_CLOSE_WRITE);
const DEPARTURE: Flags = Flags::IN_MOVE_SELF.union(Flags::IN_DELETE_SELF);
const ADD_TO_MASK: Flags = Flags::from_bits_retain(nix::libc::IN_MASK_ADD);
const MAX_LINKS: u32 = 40;
/// A storm must not keep the daemon from its signals and timers.
const MAX_READS: usize = 1000;

/// A resource's index in the list, and one of its watches.
pub type WatchId = (u32, u32);

pub struct PathEvents {
    inotify: Inotify,
    nodes: HashMap<WatchDescriptor, Node>,
    /// Why some paths have no watch.
    pub problem: Option<String>,
}

/// Who is concerned by the events of one inode.
#[derive(Default)]
struct Node {
    by_name: HashMap<Box<OsStr>, Vec<WatchId>>,
    on_new_names: Vec<WatchId>,
    on_itself: Vec<WatchId>,
    /// Names on the way to a watched path that are missing, or are links.
    steps: HashSet<Box<OsStr>>,
}

/// What has happened since the last look.
#[derive(Default)]
pub struct Heard {
    pub touched: HashSet<WatchId>,
    /// The watches no longer cover the paths.
    pub has_new_layout: bool,
    pub has_overflowed: bool,
    pub count: usize,
}

/// Sets up the watches.
pub struct Builder {
    events: PathEvents,
    /// By path as it is spelled: where the directory really is, and its device.
    directories: HashMap<PathBuf, Option<(PathBuf, u64)>>,
    masks: HashMap<PathBuf, (WatchDescriptor, Flags)>,
}

impl Builder {
    pub fn new() -> Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK);
        let inotify = inotify.context("Could not start to watch files; see fs.inotify.max_user_instances")?;
        let events = PathEvents { inotify, nodes: HashMap::new(), problem: None };
        Ok(Builder { events, directories: HashMap::new(), masks: HashMap::new() })
    }

    pub fn finish(self) -> PathEvents {
        self.events
    }

    pub fn add(&mut self, target: &Watched, id: WatchId) {
        match target {
            Watched::Attributes(path) => self.add_path(path, Flags::IN_ATTRIB, id),
            Watched::Content(path) => self.add_path(path, Flags::IN_ATTRIB | WRITES, id),
            Watched::Entries { directory, .. } => {
                if let Some((real, _)) = self.directory(directory, MAX_LINKS)
                    && let Some(node) = self.node(&real, NEW_NAME)
                {
                    node.on_new_names.push(id);
                }
            }
            Watched::Mount(_) | Watched::Unit(_) => {}
        }
    }

    /// Any new file of this name counts as a new layout.
    pub fn add_step(&mut self, path: &Path) {
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name())
            && let Some((real, _)) = self.directory(parent, MAX_LINKS)
            && let Some(node) = self.node(&real, NAMES)
        {
            node.steps.insert(name.into());
        }
    }

    fn add_path(&mut self, path: &Path, changes: Flags, id: WatchId) {
        let mut parent_device = None;
        if let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
            let Some((real, device)) = self.directory(parent, MAX_LINKS) else { return };
            parent_device = Some(device);
            if let Some(node) = self.node(&real, NAMES | changes) {
                node.by_name.entry(name.into()).or_insert_with(|| Vec::with_capacity(1)).push(id);
            }
        }
        // Its directory hears nothing of a mount point, nor of a write through another hard link.
        let Ok(found) = path.symlink_metadata() else { return };
        if Some(found.dev()) != parent_device || found.is_file() && found.nlink() > 1 {
            let changes = if found.is_dir() { Flags::IN_ATTRIB } else { changes };
            if let Some(node) = self.node(path, changes) {
                node.on_itself.push(id);
            }
        }
    }

    /// Watches the way to a directory, as far as it leads.
    fn directory(&mut self, path: &Path, links_left: u32) -> Option<(PathBuf, u64)> {
        if let Some(known) = self.directories.get(path) {
            return known.clone();
        }
        // This also ends a loop of links.
        self.directories.insert(path.to_owned(), None);
        let found = match (path.parent(), path.components().next_back()) {
            (Some(parent), Some(Component::Normal(name))) => {
                let (parent, _) = self.directory(parent, links_left)?;
                self.step(&parent, name, links_left)
            }
            (Some(parent), _) => {
                let (real, _) = self.directory(parent, links_left)?;
                self.directory(real.parent().unwrap_or(&real), links_left)
            }
            (None, _) => Some((path.to_owned(), path.metadata().ok()?.dev())),
        };
        self.directories.insert(path.to_owned(), found.clone());
        found
    }

    /// A plain directory reports its own departure, which spares the daemon all else that happens in /tmp or /var.
    fn step(&mut self, parent: &Path, name: &OsStr, links_left: u32) -> Option<(PathBuf, u64)> {
        let path = parent.join(name);
        self.node(&path, DEPARTURE | Flags::IN_ONLYDIR);
        if let Some(found) = path.symlink_metadata().ok().filter(|found| found.is_dir() && self.is_covered(&path)) {
            return Some((path, found.dev()));
        }
        if let Some(node) = self.node(parent, NAMES) {
            node.steps.insert(name.into());
        }
        let found = path.symlink_metadata().ok()?;
        if found.is_symlink() {
            return self.directory(&parent.join(path.read_link().ok()?), links_left.checked_sub(1)?);
        }
        found.is_dir().then(|| (path, found.dev()))
    }

    fn is_covered(&self, path: &Path) -> bool {
        self.masks.contains_key(path)
    }

    /// `None` if the path can't be watched. One that has gone meanwhile is found by the look that follows.
    fn node(&mut self, path: &Path, wanted: Flags) -> Option<&mut Node> {
        let known = self.masks.get(path).copied();
        let descriptor = match known {
            Some((descriptor, mask)) if mask.contains(wanted) => descriptor,
            _ => {
                let added = self.events.inotify.add_watch(path, wanted | ADD_TO_MASK | Flags::IN_DONT_FOLLOW);
                let descriptor = added.inspect_err(|error| self.note_failure(path, *error)).ok()?;
                let mask = known.map_or(wanted, |(_, mask)| mask | wanted);
                self.masks.insert(path.to_owned(), (descriptor, mask));
                descriptor
            }
        };
        Some(self.events.nodes.entry(descriptor).or_default())
    }

    fn note_failure(&mut self, path: &Path, error: Errno) {
        let problem = match error {
            Errno::ENOENT | Errno::ENOTDIR => return,
            Errno::ENOSPC => "There are too few inotify watches; raise fs.inotify.max_user_watches".to_owned(),
            _ => format!("Could not watch {}: {}", path.display(), error.desc()),
        };
        self.events.problem.get_or_insert(problem);
    }
}

impl PathEvents {
    pub fn read(&self, heard: &mut Heard) {
        for _ in 0..MAX_READS {
            let Ok(events) = self.inotify.read_events() else { return };
            heard.count += events.len();
            for event in events {
                self.sort(&event, heard);
            }
        }
    }

    fn sort(&self, event: &InotifyEvent, heard: &mut Heard) {
        heard.has_overflowed |= event.mask.contains(Flags::IN_Q_OVERFLOW);
        let Some(node) = self.nodes.get(&event.wd) else { return };
        let Some(name) = event.name.as_deref() else {
            heard.has_new_layout |= event.mask.intersects(DEPARTURE | Flags::IN_IGNORED | Flags::IN_UNMOUNT);
            heard.touched.extend(&node.on_itself);
            return;
        };
        heard.has_new_layout |= event.mask.intersects(NAMES) && node.steps.contains(name);
        heard.touched.extend(node.by_name.get(name).into_iter().flatten());
        if event.mask.intersects(NEW_NAME) {
            heard.touched.extend(&node.on_new_names);
        }
    }
}

impl AsFd for PathEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

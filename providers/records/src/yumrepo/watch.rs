//! Tells which repository files other programs have changed, at a cost that does not grow with their number.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use nix::sys::statfs::{self, FsType};
use ragent_api::Reader;

const DIRECTORY_EVENTS: AddWatchFlags =
    AddWatchFlags::IN_CREATE.union(AddWatchFlags::IN_DELETE).union(AddWatchFlags::IN_MOVE);
/// A write to a memory map only shows when the file is closed.
const FILE_EVENTS: AddWatchFlags = AddWatchFlags::IN_MODIFY.union(AddWatchFlags::IN_CLOSE_WRITE);

/// inotify misses what other hosts do to a network file system.
const LOCAL_FILE_SYSTEMS: [FsType; 5] = [
    statfs::EXT4_SUPER_MAGIC,
    statfs::XFS_SUPER_MAGIC,
    statfs::BTRFS_SUPER_MAGIC,
    statfs::TMPFS_MAGIC,
    statfs::OVERLAYFS_SUPER_MAGIC,
];

pub struct Watch {
    inotify: Inotify,
    /// A mount can replace a file without an inotify event.
    mount_table: File,
    /// Hard links give one file several names.
    file_names: HashMap<WatchDescriptor, HashSet<OsString>>,
}

impl Watch {
    pub fn new(directories: &[PathBuf], host: &Reader) -> Result<Self> {
        let watch = Self {
            inotify: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?,
            mount_table: host.open_followed(Path::new("/proc/self/mountinfo"))?.context("/proc is missing")?,
            file_names: HashMap::new(),
        };
        for directory in directories {
            watch.add(directory, DIRECTORY_EVENTS)?;
        }
        Ok(watch)
    }

    /// Each file needs a watch of its own: its directory hears nothing of a write through a hard link elsewhere.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        match self.add(path, FILE_EVENTS) {
            Ok(descriptor) => {
                let name = path.file_name().unwrap_or_default();
                self.file_names.entry(descriptor).or_default().insert(name.to_owned());
                Ok(())
            }
            Err(error) if error.downcast_ref() == Some(&Errno::ENOENT) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn add(&self, path: &Path, events: AddWatchFlags) -> Result<WatchDescriptor> {
        let file_system = statfs::statfs(path)?.filesystem_type();
        ensure!(LOCAL_FILE_SYSTEMS.contains(&file_system), "{} may not be on a local file system", path.display());
        Ok(self.inotify.add_watch(path, events)?)
    }

    /// The names of the files that have changed since the last call. `None` if any file may have.
    pub fn take_changed_names(&self) -> Option<HashSet<OsString>> {
        let mount_changes = PollFd::new(self.mount_table.as_fd(), PollFlags::POLLPRI);
        if poll(&mut [mount_changes], PollTimeout::ZERO) != Ok(0) {
            return None;
        }
        let mut names = HashSet::new();
        loop {
            let events = match self.inotify.read_events() {
                Ok(events) => events,
                Err(Errno::EAGAIN) => return Some(names),
                Err(_) => return None,
            };
            for event in events {
                match (event.name, self.file_names.get(&event.wd)) {
                    (Some(name), _) => names.extend([name]),
                    (None, Some(file_names)) => names.extend(file_names.iter().cloned()),
                    // The queue has overflowed, or a directory is gone.
                    (None, None) => return None,
                }
            }
        }
    }
}

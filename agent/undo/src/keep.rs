//! Keeps what a change would destroy, within the store's bounds.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstat};
use nix::sys::statfs::{FsType, TMPFS_MAGIC, fstatfs};
use nix::sys::statvfs::fstatvfs;
use nix::unistd::{UnlinkatFlags, linkat, syncfs, unlinkat};
use ragent_base::stat::{FileKind, Stat};

use crate::format::{Kept, KeptFile, Loss};
use crate::store::{Listed, Stage, room_for};

const RAMFS_MAGIC: FsType = FsType(0x8584_58f6_u32 as _);
/// With more copies than this, one wait for the whole file system is the shorter.
const MOST_SINGLE_SYNCS: usize = 16;

/// What is about to be replaced or removed.
pub(crate) struct Original<'a> {
    pub directory: &'a OwnedFd,
    pub name: &'a OsStr,
    pub stat: Stat,
    /// Opened with the rights that the change is made with, if the content is needed.
    pub opened: Option<File>,
    pub is_secret: bool,
    pub is_removed: bool,
    pub is_tidied: bool,
}

impl Original<'_> {
    pub fn open(&self) -> Option<File> {
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        if self.stat.kind != FileKind::File {
            return None;
        }
        let file = File::from(openat(self.directory, self.name, flags, Mode::empty()).ok()?);
        file.metadata().ok()?.is_file().then_some(file)
    }

    /// Many modules don't mark a key as Sensitive. One that everyone may read is no secret.
    pub fn is_private_key(&self) -> bool {
        const LARGEST_KEY_FILE: u64 = 64 << 10;
        const MARK: &str = "PRIVATE KEY";
        if self.stat.mode & 0o004 != 0 || !(1..=LARGEST_KEY_FILE).contains(&self.stat.size) {
            return false;
        }
        let mut content = Vec::new();
        let is_read = self.open().is_some_and(|file| file.take(LARGEST_KEY_FILE).read_to_end(&mut content).is_ok());
        is_read
            && String::from_utf8_lossy(&content).lines().any(|line| line.contains("-----BEGIN") && line.contains(MARK))
    }

    /// A secret is put there so that it reaches no disk.
    fn is_in_memory(&self) -> bool {
        fstatfs(self.directory).is_ok_and(|system| [TMPFS_MAGIC, RAMFS_MAGIC].contains(&system.filesystem_type()))
    }
}

/// The files beside one journal.
pub(crate) struct KeptFiles {
    directory: File,
    device: u64,
    is_nearly_full: bool,
    max_size: u64,
    /// The closed records, the oldest last.
    earlier: Vec<Listed>,
    earlier_size: u64,
    pub size: u64,
    removed_size: u64,
    count: u64,
    unsynced_copies: Vec<KeptFile>,
    has_new_names: bool,
}

impl KeptFiles {
    pub fn new(directory: File, max_size: u64, mut earlier: Vec<Listed>) -> io::Result<Self> {
        earlier.retain(|record| matches!(record.stage, Stage::Closed { .. }));
        Ok(Self {
            device: fstat(&directory)?.st_dev,
            is_nearly_full: is_nearly_full(&directory),
            directory,
            max_size,
            earlier_size: earlier.iter().map(Listed::size).sum(),
            earlier,
            size: 0,
            removed_size: 0,
            count: 0,
            unsynced_copies: Vec::new(),
            has_new_names: true,
        })
    }

    /// Why the original is not to be kept, if so. What is removed gets half the room, so that a large tidy leaves some.
    fn objection(&self, original: &Original) -> Option<Loss> {
        let size = room_for(original.stat.size);
        let is_within_half = !original.is_removed || self.removed_size.saturating_add(size) <= self.max_size / 2;
        if original.is_tidied && self.is_nearly_full && original.stat.device == self.device {
            Some(Loss::DiskNearlyFull)
        } else if self.size.saturating_add(size) > self.max_size || !is_within_half {
            Some(Loss::TooLarge)
        } else {
            None
        }
    }

    /// An error means that the store took nothing, as when its disk is full.
    pub fn keep(&mut self, original: Original) -> io::Result<Kept> {
        if let Some(loss) = self.objection(&original) {
            return Ok(Kept::Lost(loss));
        }
        let size = room_for(original.stat.size);
        self.make_room(size);
        let mut file = self.next_file(original.is_secret);
        match linkat(original.directory, original.name, &self.directory, &*file.name(), AtFlags::empty()) {
            Ok(()) => {}
            Err(full @ (Errno::ENOSPC | Errno::EDQUOT | Errno::EIO)) => return Err(full.into()),
            Err(_) if original.is_secret && original.is_in_memory() => return Ok(Kept::Lost(Loss::Secret)),
            Err(_) => {
                let reopened = || original.open();
                let opened = original.opened.as_ref().and_then(|opened| opened.try_clone().ok());
                let Some(content) = opened.or_else(reopened) else { return Ok(Kept::Lost(Loss::Unreadable)) };
                file = self.write(file, &mut content.take(original.stat.size))?;
            }
        }
        self.size += size;
        if original.is_removed {
            self.removed_size += size;
        }
        Ok(Kept::File(file))
    }

    pub fn keep_secret(&mut self, mut content: &[u8]) -> io::Result<KeptFile> {
        let file = self.next_file(true);
        self.write(file, &mut content)
    }

    fn next_file(&mut self, is_secret: bool) -> KeptFile {
        self.count += 1;
        self.has_new_names = true;
        KeptFile { number: self.count, is_copy: false, is_secret }
    }

    fn write(&mut self, file: KeptFile, content: &mut impl Read) -> io::Result<KeptFile> {
        let name = file.name();
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut copy = File::from(openat(&self.directory, &*name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
        if let Err(error) = io::copy(content, &mut copy) {
            let _ = unlinkat(&self.directory, &*name, UnlinkatFlags::NoRemoveDir);
            return Err(error);
        }
        self.unsynced_copies.push(file);
        Ok(KeptFile { is_copy: true, ..file })
    }

    /// The oldest records give way.
    fn make_room(&mut self, size: u64) {
        while self.earlier_size + self.size + size > self.max_size
            && let Some(oldest) = self.earlier.pop()
        {
            self.earlier_size -= oldest.size();
            oldest.remove();
        }
    }

    pub fn sync(&mut self) -> io::Result<()> {
        let copies = std::mem::take(&mut self.unsynced_copies);
        if copies.len() > MOST_SINGLE_SYNCS {
            return Ok(syncfs(&self.directory)?);
        }
        for copy in copies {
            let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC;
            File::from(openat(&self.directory, &*copy.name(), flags, Mode::empty())?).sync_data()?;
        }
        if std::mem::take(&mut self.has_new_names) {
            ragent_base::atomic::sync_directory(&self.directory)?;
        }
        Ok(())
    }
}

/// Under a tenth is free, and that is not much in itself either.
fn is_nearly_full(directory: &File) -> bool {
    const AMPLE_BYTES: u64 = 1 << 30;
    const AMPLE_INODES: u64 = 100_000;
    let Ok(usage) = fstatvfs(directory) else { return false };
    let free_bytes = usage.blocks_available().saturating_mul(usage.fragment_size());
    let lacks_bytes = usage.blocks_available() < usage.blocks() / 10 && free_bytes < AMPLE_BYTES;
    let lacks_inodes = usage.files_available() < usage.files() / 10 && usage.files_available() < AMPLE_INODES;
    lacks_bytes || lacks_inodes
}

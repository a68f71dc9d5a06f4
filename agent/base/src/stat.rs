//! What the file system says about a path.

use std::time::{SystemTime, UNIX_EPOCH};

use nix::sys::stat::FileStat;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    File,
    Directory,
    Link,
    Fifo,
    Socket,
    BlockDevice,
    CharacterDevice,
}

impl FileKind {
    /// As Puppet's `ensure` and `type` name it.
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Link => "link",
            Self::Fifo => "fifo",
            Self::Socket => "socket",
            Self::BlockDevice => "blockSpecial",
            Self::CharacterDevice => "characterSpecial",
        }
    }
}

/// Times are seconds and nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub kind: FileKind,
    /// Permission bits only.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub device: u64,
    pub inode: u64,
    pub atime: (i64, i64),
    pub mtime: (i64, i64),
    pub ctime: (i64, i64),
}

impl From<FileStat> for Stat {
    fn from(raw: FileStat) -> Self {
        let kind = match raw.st_mode & libc::S_IFMT {
            libc::S_IFDIR => FileKind::Directory,
            libc::S_IFLNK => FileKind::Link,
            libc::S_IFIFO => FileKind::Fifo,
            libc::S_IFSOCK => FileKind::Socket,
            libc::S_IFBLK => FileKind::BlockDevice,
            libc::S_IFCHR => FileKind::CharacterDevice,
            _ => FileKind::File,
        };
        Self {
            kind,
            mode: raw.st_mode & 0o7777,
            uid: raw.st_uid,
            gid: raw.st_gid,
            size: raw.st_size.unsigned_abs(),
            device: raw.st_dev,
            inode: raw.st_ino,
            atime: (raw.st_atime, raw.st_atime_nsec),
            mtime: (raw.st_mtime, raw.st_mtime_nsec),
            ctime: (raw.st_ctime, raw.st_ctime_nsec),
        }
    }
}

/// Tells whether a file has changed, without reading it.
#[derive(Clone, Debug)]
pub struct Stamp {
    stat: Option<Stat>,
    /// Timestamps are coarse, so a file that had only just changed could change again unnoticed.
    settled: bool,
}

impl Stamp {
    pub fn new(stat: Option<Stat>) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0.0, |now| now.as_secs_f64());
        let settled = stat.is_none_or(|Stat { ctime: (seconds, nanoseconds), .. }| {
            let resolution = if nanoseconds == 0 { 2.0 } else { 0.02 };
            now - (seconds as f64 + nanoseconds as f64 / 1e9) > resolution
        });
        Self { stat: stat.map(|stat| Stat { atime: (0, 0), ..stat }), settled }
    }

    /// Whether the file is surely the same as when this stamp was taken.
    pub fn still_matches(&self, later: &Stamp) -> bool {
        self.settled && self.stat == later.stat
    }
}

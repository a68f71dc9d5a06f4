//! Tells whether something that is watched has changed, without reading any content.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use ragent_api::Watched;
use ragent_base::pattern::{GlobRules, glob_matches};
use serde::{Deserialize, Serialize};

/// It matches nothing, so that the resource is checked.
const UNSURE: u64 = 0;
const ABSENT: u64 = 1;
const PRESENT: u64 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Watch {
    pub target: Watched,
    /// For a unit, it is the daemon's to fill in.
    pub fingerprint: u64,
    /// For a directory's entries: the sorted hashes of their names.
    #[serde(default, skip_serializing_if = "<[u64]>::is_empty")]
    names: Box<[u64]>,
    /// It belongs to what noop left out of sync.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_out_of_sync: bool,
}

/// Looks at the host. It reads the mount table once.
#[derive(Default)]
pub struct Scanner {
    /// What has changed since then may have changed after it was read.
    trusts_until: Option<Timestamp>,
    mount_table: OnceCell<Vec<u8>>,
}

impl Scanner {
    /// File times come from a clock that is at most this far behind.
    pub(crate) const CLOCK_TICK: Duration = Duration::from_millis(20);

    /// For a run that has been reading the host since `start`.
    pub(crate) fn reading_since(start: Timestamp) -> Self {
        Scanner { trusts_until: start.checked_sub(Self::CLOCK_TICK).ok(), mount_table: OnceCell::new() }
    }

    pub fn take(&self, target: Watched) -> Watch {
        let mut watch = Watch { target, fingerprint: UNSURE, names: Box::default(), is_out_of_sync: false };
        if let Watched::Entries { directory, ignore } = &watch.target {
            watch.names = hashes_of(&names_in(directory, ignore));
        }
        watch.fingerprint = self.fingerprint(&watch.target);
        watch
    }

    /// Brings the watch up to date, and gives the paths that have changed. A unit never has.
    pub fn update(&self, watch: &mut Watch) -> Vec<PathBuf> {
        let Some(path) = watch.target.path() else { return Vec::new() };
        let mut changed = Vec::new();
        let fingerprint = self.fingerprint(&watch.target);
        if let Watched::Entries { directory, ignore } = &watch.target {
            let names = names_in(directory, ignore);
            let is_new = |name: &&OsString| watch.names.binary_search(&hash(name.as_bytes())).is_err();
            changed.extend(names.iter().filter(is_new).map(|name| directory.join(name)));
            watch.names = hashes_of(&names);
        }
        if changed.is_empty() && fingerprint != watch.fingerprint {
            changed.push(path.clone());
        }
        watch.fingerprint = fingerprint;
        changed
    }

    pub(crate) fn fingerprint(&self, target: &Watched) -> u64 {
        match target {
            Watched::Attributes(path) => path.symlink_metadata().map_or(ABSENT, |found| attributes(path, &found)),
            Watched::Content(path) => match path.symlink_metadata() {
                Err(_) => ABSENT,
                Ok(found) if found.is_dir() => attributes(path, &found),
                Ok(found) if self.is_too_new(&found) => UNSURE,
                Ok(found) => content(&found),
            },
            Watched::Entries { directory, .. } => match directory.metadata() {
                Err(_) => ABSENT,
                Ok(found) if self.is_too_new(&found) => UNSURE,
                Ok(_) => PRESENT,
            },
            Watched::Mount(point) if self.is_mount_point(point) => PRESENT,
            Watched::Mount(_) => ABSENT,
            Watched::Unit(_) => UNSURE,
        }
    }

    fn is_too_new(&self, found: &Metadata) -> bool {
        let Some(limit) = self.trusts_until else { return false };
        let Ok(changed) = Timestamp::new(found.ctime(), found.ctime_nsec() as i32) else { return false };
        // A time in the future is from before the clock was set back.
        changed >= limit && changed.duration_since(Timestamp::now()) < SignedDuration::from_secs(1)
    }

    fn is_mount_point(&self, point: &Path) -> bool {
        const MOUNT_POINT_FIELD: usize = 4;
        let mut escaped = Vec::new();
        for &byte in point.as_os_str().as_bytes() {
            match byte {
                b' ' | b'\t' | b'\n' | b'\\' => escaped.extend(format!("\\{byte:03o}").bytes()),
                _ => escaped.push(byte),
            }
        }
        let table = self.mount_table.get_or_init(|| fs::read("/proc/self/mountinfo").unwrap_or_default());
        let mut lines = table.split(|byte| *byte == b'\n');
        lines.any(|line| line.split(|byte| *byte == b' ').nth(MOUNT_POINT_FIELD) == Some(&escaped))
    }
}

impl Watch {
    pub(crate) fn distrust(&mut self) {
        self.fingerprint = UNSURE;
    }
}

fn attributes(path: &Path, found: &Metadata) -> u64 {
    let mut bytes = [found.mode(), found.uid(), found.gid()].map(u32::to_le_bytes).concat();
    bytes.extend(xattr::get(path, "security.selinux").ok().flatten().unwrap_or_default());
    hash(&bytes)
}

/// Every change to a file moves its ctime, which no program can set.
fn content(found: &Metadata) -> u64 {
    let identity = [found.dev(), found.ino(), found.size(), found.mode().into()];
    let times = [found.ctime(), found.ctime_nsec(), found.mtime(), found.mtime_nsec()];
    hash(&[identity.map(u64::to_le_bytes).concat(), times.map(i64::to_le_bytes).concat()].concat())
}

fn names_in(directory: &Path, ignore: &[String]) -> Vec<OsString> {
    let is_ignored =
        |name: &OsStr| ignore.iter().any(|glob| glob_matches(glob, &name.to_string_lossy(), GlobRules::default()));
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name()).filter(|name| !is_ignored(name)).collect()
}

fn hashes_of(names: &[OsString]) -> Box<[u64]> {
    let mut hashes: Box<[u64]> = names.iter().map(|name| hash(name.as_bytes())).collect();
    hashes.sort_unstable();
    hashes
}

/// FNV-1a. The standard library's hash may differ between a running daemon and an upgraded binary.
fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

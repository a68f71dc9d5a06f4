//! Makes many staged files durable at the price of one wait for the disk.

use std::fs::File;
use std::io;
use std::thread::{self, JoinHandle};

use nix::sys::statfs;
use nix::unistd::syncfs;

use super::{Attributes, Staged};
use anyhow::{Context, Result};

const FEWEST_FOR_SYNCFS: usize = 16;

/// Files that are to be committed together. Dropping it removes them.
#[derive(Default)]
pub struct Batch {
    files: Vec<Staged>,
    /// A sync that began after the last file was added.
    syncing: Option<JoinHandle<nix::Result<()>>>,
}

impl Batch {
    /// Gives a file its attributes, and has it wait for the others.
    pub fn add(&mut self, mut staged: Staged, attributes: &Attributes) -> Result<()> {
        assert!(self.syncing.is_none(), "the sync would not cover this file");
        staged.apply_attributes(attributes).with_context(|| format!("Could not write {}", staged.target.display()))?;
        self.files.push(staged);
        Ok(())
    }

    /// Has the disk work while the run does something else.
    pub fn start_sync(&mut self) {
        if let Some(file) = self.file_for_syncfs().and_then(|file| file.try_clone().ok()) {
            self.syncing = thread::Builder::new().spawn(move || syncfs(&file)).ok();
        }
    }

    /// The only way to get the files back.
    pub fn into_durable(mut self) -> io::Result<Vec<Staged>> {
        let whole_sync = match self.syncing.take() {
            Some(syncing) => Some(syncing.join().map_err(|_| io::Error::other("the sync was cut short"))?),
            None => self.file_for_syncfs().map(syncfs),
        };
        if whole_sync.transpose()?.is_some() {
            // Before Linux 5.8, only each file itself tells of an error in writing it.
            self.files.iter().try_for_each(|each| each.write_back(libc::SYNC_FILE_RANGE_WAIT_AFTER))?;
        } else {
            // The writes overlap at least. Where this call is not supported, the next does all the work.
            for each in self.files.iter() {
                let _ = each.write_back(libc::SYNC_FILE_RANGE_WRITE);
            }
            self.files.iter().try_for_each(Staged::sync)?;
        }
        Ok(std::mem::take(&mut self.files))
    }

    fn file_for_syncfs(&self) -> Option<&File> {
        if self.files.len() < FEWEST_FOR_SYNCFS {
            return None;
        }
        let first = &self.files[0];
        let is_one_device = self.files.iter().all(|each| each.device == first.device);
        (is_one_device && can_sync_whole(&first.file)).then_some(&first.file)
    }
}

impl Drop for Batch {
    /// The thread's open file would keep the file system from being unmounted.
    fn drop(&mut self) {
        let _ = self.syncing.take().map(JoinHandle::join);
    }
}

/// Syncing a file system also writes what other programs have left pending, so it is only done while that is little.
/// On others than these, it may promise less than syncing each file.
fn can_sync_whole(file: &File) -> bool {
    const MOST_DIRTY_KIB: u64 = 256 << 10;
    let dirty = || {
        let memory = std::fs::read_to_string("/proc/meminfo").ok()?;
        memory.lines().find_map(|line| line.strip_prefix("Dirty:"))?.split_whitespace().next()?.parse::<u64>().ok()
    };
    let known = [statfs::EXT4_SUPER_MAGIC, statfs::XFS_SUPER_MAGIC, statfs::BTRFS_SUPER_MAGIC];
    statfs::fstatfs(file).is_ok_and(|system| known.contains(&system.filesystem_type()))
        && dirty().is_some_and(|pending| pending < MOST_DIRTY_KIB)
}

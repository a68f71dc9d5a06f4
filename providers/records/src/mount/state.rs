//! Prefetch: what fstab lists, and what the kernel has mounted.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use ragent_api::{Epoch, Reader};
use ragent_base::text::decode_lossless;

use super::fstab::{Entries, Entry, unescape};
use super::spec::{Spec, Status};
use crate::file;
use crate::record_index::RecordIndex;
use crate::shared::SharedFile;

/// The position of the mount point in a line of /proc/self/mountinfo.
const MOUNT_POINT_FIELD: usize = 4;

pub struct State {
    pub fstab: SharedFile,
    pub entries: Rc<RecordIndex<Entries>>,
    pub mounted: Rc<HashSet<String>>,
}

impl State {
    pub fn read(target: &Path, host: &Reader) -> Result<Self> {
        let fstab = file::open(target, host)?;
        Ok(Self { entries: RecordIndex::of(&fstab), fstab, mounted: mounted_points(host)? })
    }

    pub fn lists(&self, point: &str) -> bool {
        self.entries.named(point).next().is_some()
    }

    /// All entries that the resource stands for.
    pub fn entries_of(&self, spec: &Spec) -> Vec<&Entry> {
        let mut entries: Vec<_> = self.entries.named(&spec.point).collect();
        // Swap areas share the name `none`, so one that is to go is told from the others by its device.
        if spec.ensure == Some(Status::Absent)
            && !spec.is_path()
            && let Some(device) = spec.property("device")
        {
            entries.retain(|entry| entry.has(device));
        }
        entries
    }

    /// The entry that the resource manages: the last with its device, or else the last.
    pub fn entry_of(&self, spec: &Spec) -> Option<&Entry> {
        let device = spec.property("device");
        self.entries_of(spec).into_iter().max_by_key(|entry| device.is_some_and(|device| entry.has(device)))
    }

    pub fn status(&self, spec: &Spec, host: &Reader) -> Status {
        let is_listed = self.entry_of(spec).is_some();
        // A mere link to somebody else's mount is not ours to unmount.
        let follows_links = spec.is_path() && (is_listed || spec.ensure == Some(Status::Mounted));
        let is_mounted =
            self.mounted.contains(&spec.point) || (follows_links && self.leads_to_mount(&spec.point, host));
        match (is_listed, is_mounted) {
            (true, true) => Status::Mounted,
            (true, false) => Status::Unmounted,
            (false, true) => Status::Ghost,
            (false, false) => Status::Absent,
        }
    }

    /// The kernel lists a mount under its real path.
    fn leads_to_mount(&self, point: &str, host: &Reader) -> bool {
        let Ok(Some(real)) = host.canonical(point) else { return false };
        real.to_str().is_some_and(|real| self.mounted.contains(real) && !self.lists(real))
    }
}

#[derive(Default)]
struct MountedCache(RefCell<Option<(Epoch, Rc<HashSet<String>>)>>);

/// The points at which something is mounted. They are read again after each command.
fn mounted_points(host: &Reader) -> Result<Rc<HashSet<String>>> {
    let cache = host.cache::<MountedCache>();
    if let Some((read_at, points)) = &*cache.0.borrow()
        && !host.epoch().ran_commands_since(*read_at)
    {
        return Ok(Rc::clone(points));
    }
    let table = host.read("/proc/self/mountinfo")?.context("Could not tell what is mounted: /proc is missing")?;
    let table = decode_lossless(&table);
    let points = table.lines().filter_map(|line| line.split(' ').nth(MOUNT_POINT_FIELD));
    let points = Rc::new(points.map(unescape).collect());
    cache.0.replace(Some((host.epoch(), Rc::clone(&points))));
    Ok(points)
}

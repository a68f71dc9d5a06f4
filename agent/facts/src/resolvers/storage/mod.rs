//! Disks, partitions, mounts and ZFS.

mod block;
mod mounts;
mod signatures;
mod zfs;

use crate::resolver::Legacy::Tied;
use crate::resolver::Resolver;

pub(super) const DISKS: Resolver = Resolver {
    name: "disks",
    provides: &["disks"],
    legacy: &[Tied("blockdevices", "disks"), Tied("blockdevice_*", "disks")],
    resolve: block::disks,
};
pub(super) const PARTITIONS: Resolver = Resolver::new(&["partitions"], block::partitions);
pub(super) const MOUNTPOINTS: Resolver = Resolver::new(&["mountpoints"], mounts::mountpoints);
pub(super) const ZFS: Resolver = Resolver::new(&["zfs_version", "zfs_featurenumbers"], zfs::zfs);
pub(super) const ZPOOL: Resolver =
    Resolver::new(&["zpool_version", "zpool_featureflags", "zpool_featurenumbers"], zfs::zpool);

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
pub(super) const PARTITIONS: Resolver =
    Resolver { name: "partitions", provides: &["partitions"], legacy: &[], resolve: block::partitions };
pub(super) const MOUNTPOINTS: Resolver =
    Resolver { name: "mountpoints", provides: &["mountpoints"], legacy: &[], resolve: mounts::mountpoints };
pub(super) const ZFS: Resolver =
    Resolver { name: "zfs_version", provides: &["zfs_version", "zfs_featurenumbers"], legacy: &[], resolve: zfs::zfs };
pub(super) const ZPOOL: Resolver = Resolver {
    name: "zpool_version",
    provides: &["zpool_version", "zpool_featureflags", "zpool_featurenumbers"],
    legacy: &[],
    resolve: zfs::zpool,
};

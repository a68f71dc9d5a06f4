//! The core facts. Names, types and quirks are those of the installed Facter on Linux.

pub(crate) mod cloud;
mod dmi;
pub(crate) mod hostname;
mod kernel;
mod memory;
pub(crate) mod network;
mod os;
mod process;
mod processors;
mod software;
mod ssh;
mod storage;
mod units;
mod virtualization;

use crate::resolver::Resolver;

pub(crate) static ALL: &[Resolver] = &[
    kernel::LOAD,
    memory::RESOLVER,
    hostname::RESOLVER,
    network::RESOLVER,
    os::RESOLVER,
    kernel::VERSION,
    kernel::FILESYSTEMS,
    kernel::FIPS,
    kernel::UPTIME,
    process::IDENTITY,
    process::PATH,
    process::TIMEZONE,
    processors::RESOLVER,
    dmi::RESOLVER,
    virtualization::VIRTUAL,
    virtualization::HYPERVISORS,
    virtualization::XEN,
    storage::DISKS,
    storage::PARTITIONS,
    storage::MOUNTPOINTS,
    storage::ZFS,
    storage::ZPOOL,
    ssh::RESOLVER,
    software::AIO_AGENT,
    software::AUGEAS,
    software::FACTER,
    software::RUBY,
    cloud::PROVIDER,
    cloud::EC2_METADATA,
    cloud::EC2_USERDATA,
    cloud::GCE,
    cloud::AZURE,
];

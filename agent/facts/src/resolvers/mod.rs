//! The core facts. Names, types and quirks are those of Facter 4.3 on Linux.

pub(crate) mod hostname;
mod kernel;
mod network;
mod os;
mod process;

use crate::resolver::Resolver;

pub(crate) static ALL: &[Resolver] = &[
    hostname::RESOLVER,
    network::RESOLVER,
    os::RESOLVER,
    kernel::VERSION,
    kernel::FILESYSTEMS,
    kernel::FIPS,
    kernel::LOAD,
    process::IDENTITY,
    process::PATH,
    process::TIMEZONE,
];

//! What Facter gives differently from one release to the next. Facter 4.3 is the starting point.
//!
//! The line forks after 4.10: later 4.x releases are Puppet's, and 5 and above are OpenFact.

use std::ops::Range;

use crate::Version;

const OPENFACT: Version = Version(5, 0, 0);
const NO_END: Version = Version(u32::MAX, 0, 0);

/// A fact that was added, or whose value changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactChange {
    /// `processors.isa` is all that `uname -p` prints, dots included.
    WholeInstructionSet,
    /// Oracle Linux's `os.distro.id` and `description` are its own, and not RHEL's.
    OracleLabels,
    /// The SSH keys in `gce` are lists.
    GceKeyLists,
    /// Executable facts get `INSIDE_FACTER`, so that `facter` does not start them again.
    MarksExecutables,
    /// SLES for SAP is SLES.
    SlesForSap,
    /// A fact with a zero byte in its value is left out.
    RefusesZeroBytes,
    /// Without the sys-filesystem gem, `mountpoints` is empty and not missing.
    EmptyMountpoints,
    /// Interfaces have `physical`, `operational_state`, `speed` and `duplex`.
    InterfaceState,
    /// Amazon Linux's release is not that of /etc/system-release, but for version 2.
    AmazonReleaseWithoutFile,
    /// It is the version of the rpm that owns os-release. In later releases rpm refuses the query.
    AmazonReleaseFromRpm,
    /// A symlink named /dev/xvda1 is no sign of Xen.
    IgnoresXenDiskLink,
    /// `dmi.product.version` and `productversion`.
    ProductVersion,
    /// `virtual` may be `illumos-lx`.
    IllumosZone,
    /// `processors.extensions`.
    ProcessorExtensions,
    /// Arch's `os.release` is the kernel's.
    ArchRelease,
    /// CBL-Mariner is of the Red Hat family, and so has `os.distro.release`.
    MarinerIsRedHat,
    /// Process 1's `container` variable is matched whole, and may name podman or crio.
    ContainerManagers,
    /// There, LXC is mistaken for an unknown container.
    LxcUnrecognised,
    /// There, `lxc-virtwhat` is known, and `zone` is no container.
    LaterContainerManagers,
    /// There, `oci` is known.
    OciContainer,
    /// /.dockerenv means Docker, the cgroup outweighs that variable, and an unknown value means nothing.
    DockerMark,
    /// `partitions.*.parttype`.
    PartitionType,
    /// A domain in resolv.conf that starts with a dot is ignored.
    IgnoresDottedDomain,
    /// `dmi.chassis.type` knows types 33 to 36, such as `Mini PC`.
    SmallChassisTypes,
    /// `zfs_*` and `zpool_*`.
    Zfs,
    /// /usr/local/etc/facter/facts.d holds external facts.
    LocalFactsDirectory,
    /// `os.support.end`.
    SupportEnd,
    /// `processors.isa` is the machine's type where `uname -p` does not know.
    MachineAsInstructionSet,
    /// Custom facts find programs in /opt/puppetlabs/bin too.
    SearchesVendorPrograms,
}

impl FactChange {
    /// Whether that release of Facter or OpenFact has it.
    pub fn is_in(self, facter: Version) -> bool {
        self.releases().contains(&facter)
    }

    fn releases(self) -> Range<Version> {
        match self {
            Self::WholeInstructionSet | Self::OracleLabels => Version(4, 4, 1)..NO_END,
            Self::GceKeyLists | Self::MarksExecutables => Version(4, 4, 1)..NO_END,
            Self::SlesForSap | Self::RefusesZeroBytes => Version(4, 4, 2)..NO_END,
            Self::InterfaceState | Self::EmptyMountpoints => Version(4, 5, 0)..NO_END,
            Self::AmazonReleaseWithoutFile | Self::IgnoresXenDiskLink => Version(4, 5, 2)..NO_END,
            Self::AmazonReleaseFromRpm => Version(4, 5, 2)..Version(4, 6, 0),
            Self::ProductVersion | Self::IllumosZone => Version(4, 6, 0)..NO_END,
            Self::ProcessorExtensions | Self::ArchRelease => Version(4, 8, 0)..NO_END,
            Self::MarinerIsRedHat | Self::ContainerManagers => Version(4, 8, 0)..NO_END,
            Self::LxcUnrecognised => Version(4, 8, 0)..Version(4, 9, 0),
            Self::PartitionType => Version(4, 9, 0)..NO_END,
            Self::IgnoresDottedDomain => Version(4, 10, 0)..NO_END,
            Self::LaterContainerManagers => Version(4, 11, 0)..NO_END,
            // Puppet published these two with 4.15. Their commits' dates suggest the releases that first had them.
            Self::DockerMark => Version(4, 12, 0)..OPENFACT,
            Self::SmallChassisTypes => Version(4, 13, 0)..OPENFACT,
            Self::Zfs => OPENFACT..NO_END,
            Self::LocalFactsDirectory => Version(5, 1, 0)..NO_END,
            Self::SupportEnd => Version(5, 2, 0)..NO_END,
            Self::OciContainer | Self::MachineAsInstructionSet => Version(5, 6, 0)..NO_END,
            Self::SearchesVendorPrograms => Version(6, 0, 0)..NO_END,
        }
    }
}

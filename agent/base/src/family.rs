//! Which family of distributions the host belongs to, as far as default providers go.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Debian,
    RedHat,
    /// SUSE, Alpine, Arch and the rest, whose package managers are not built in.
    Other,
}

impl Family {
    pub fn of_host() -> Self {
        let release = ["/etc/os-release", "/usr/lib/os-release"].iter().find_map(|path| std::fs::read(path).ok());
        let release = String::from_utf8_lossy(release.as_deref().unwrap_or_default());
        let lists = release.lines().filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
        let ids: Vec<_> = lists.flat_map(|list| list.split(['"', '\'', ' ', '\r'])).collect();
        let is_like = |names: &[&str]| ids.iter().any(|id| names.iter().any(|name| id.starts_with(name)));
        let has = |path| Path::new(path).exists();
        // These come first, since software that was ported may have brought another family's marker file.
        if is_like(&["suse", "opensuse", "sles", "sled", "alpine", "arch", "manjaro", "gentoo", "photon", "mageia"]) {
            Self::Other
        } else if has("/etc/debian_version") {
            Self::Debian
        } else if has("/etc/redhat-release") || has("/etc/system-release") || is_like(&["fedora", "rhel", "azurelinux"])
        {
            Self::RedHat
        } else {
            Self::Other
        }
    }
}

//! Where each kind of package keeps the agent's files.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// The all-in-one packages of Puppet and OpenVox. Their paths are also those of an unpatched gem.
    Aio,
    /// Debian's and Ubuntu's packages.
    Debian,
    /// Fedora's and EPEL's packages.
    Fedora,
}

/// A setting, and for each layout of [`Layout::ALL`] its default for root and for other users.
pub const DIRECTORIES: &[(&str, [[&str; 2]; 3])] = &[
    (
        "confdir",
        [
            ["/etc/puppetlabs/puppet", "~/.puppetlabs/etc/puppet"],
            ["/etc/puppet", "~/.puppet/etc"],
            ["/etc/puppet", "~/.puppetlabs/etc/puppet"],
        ],
    ),
    ("ssldir", [["$confdir/ssl"; 2], ["/var/lib/puppet/ssl", "$confdir/ssl"], ["$confdir/ssl"; 2]]),
    (
        "vardir",
        [
            ["/opt/puppetlabs/puppet/cache", "~/.puppetlabs/opt/puppet/cache"],
            ["/var/cache/puppet", "~/.puppet/cache"],
            ["/var/lib/puppet", "~/.puppetlabs/opt/puppet/cache"],
        ],
    ),
    (
        "publicdir",
        [
            ["/opt/puppetlabs/puppet/public", "~/.puppetlabs/opt/puppet/public"],
            ["/var/cache/puppet/public", "~/.puppet/cache/public"],
            ["/var/lib/puppet/public", "~/.puppetlabs/opt/puppet/public"],
        ],
    ),
    (
        "rundir",
        [
            ["/var/run/puppetlabs", "~/.puppetlabs/var/run"],
            ["/run/puppet", "~/.puppet/var/run"],
            ["/var/run/puppetlabs", "~/.puppetlabs/var/run"],
        ],
    ),
    (
        "logdir",
        [
            ["/var/log/puppetlabs/puppet", "~/.puppetlabs/var/log"],
            ["/var/log/puppet", "~/.puppet/var/log"],
            ["/var/log/puppet", "~/.puppetlabs/var/log"],
        ],
    ),
    (
        "codedir",
        [
            ["/etc/puppetlabs/code", "~/.puppetlabs/etc/code"],
            ["/etc/puppet/code", "~/.puppet/code"],
            ["/etc/puppet/code", "~/.puppetlabs/etc/code"],
        ],
    ),
    (
        "basemodulepath",
        [
            ["$codedir/modules:/opt/puppetlabs/puppet/modules"; 2],
            ["$codedir/modules:/usr/share/puppet/modules"; 2],
            ["$codedir/modules:/usr/share/puppet/modules"; 2],
        ],
    ),
    (
        "vendormoduledir",
        [
            ["/opt/puppetlabs/puppet/vendor_modules"; 2],
            ["/usr/share/puppet/vendor_modules"; 2],
            ["/usr/share/puppet/vendor_modules"; 2],
        ],
    ),
];

/// What a package leaves behind when it is removed, strongest sign first. All of a row's paths must exist.
const LEFTOVERS: &[(&[&str], Layout)] = &[
    (&["etc/puppetlabs/puppet/ssl/private_keys"], Layout::Aio),
    (&["etc/puppet/ssl/private_keys", "etc/redhat-release"], Layout::Fedora),
    (&["var/lib/puppet/ssl/private_keys"], Layout::Debian),
    (&["etc/puppetlabs/puppet/puppet.conf"], Layout::Aio),
    (&["etc/puppet/puppet.conf", "etc/redhat-release"], Layout::Fedora),
    (&["etc/puppet/puppet.conf"], Layout::Debian),
];

impl Layout {
    pub const ALL: [Layout; 3] = [Layout::Aio, Layout::Debian, Layout::Fedora];

    pub fn name(self) -> &'static str {
        match self {
            Layout::Aio => "aio",
            Layout::Debian => "debian",
            Layout::Fedora => "fedora",
        }
    }

    /// The setting's default, if the layout decides it.
    pub fn directory(self, setting: &str, for_root: bool) -> Option<&'static str> {
        let (_, defaults) = DIRECTORIES.iter().find(|(name, _)| *name == setting)?;
        let [of_root, of_others] = defaults[self as usize];
        Some(if for_root { of_root } else { of_others })
    }

    /// The layout of a host that has no agent installed.
    pub fn of_leftovers(root: &Path) -> Self {
        let found = LEFTOVERS.iter().find(|(paths, _)| paths.iter().all(|path| root.join(path).exists()));
        found.map_or(Layout::Aio, |(_, layout)| *layout)
    }

    /// Distributions patch their paths into the library's `run_mode.rb`, and each has a `vardir` of its own.
    pub(crate) fn of_run_mode(source: &str) -> Self {
        let is_named = |layout: &Layout| {
            layout.directory("vardir", true).is_some_and(|vardir| source.contains(&format!("\"{vardir}\"")))
        };
        Self::ALL.into_iter().find(is_named).unwrap_or(Layout::Aio)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_outweigh_settings_files_among_leftovers() {
        let root = tempfile::tempdir().unwrap();
        let after = |path: &str| {
            std::fs::create_dir_all(root.path().join(path)).unwrap();
            Layout::of_leftovers(root.path())
        };
        assert_eq!(after("etc/puppetlabs/facter"), Layout::Aio);
        assert_eq!(after("etc/puppet/puppet.conf"), Layout::Debian);
        assert_eq!(after("etc/redhat-release"), Layout::Fedora);
        assert_eq!(after("etc/puppetlabs/puppet/puppet.conf"), Layout::Aio);
        assert_eq!(after("etc/puppet/ssl/private_keys"), Layout::Fedora);
        assert_eq!(after("etc/puppetlabs/puppet/ssl/private_keys"), Layout::Aio);
    }
}

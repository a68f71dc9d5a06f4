//! Where Debian's Puppet and the all-in-one packages of Puppet and OpenVox keep their files.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::unistd::{Uid, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Debian,
    Aio,
}

/// A folder's setting, then its default for root and for other users, on Debian and then on AIO.
pub(crate) const FOLDERS: &[(&str, [&str; 4])] = &[
    ("confdir", ["/etc/puppet", "~/.puppet/etc", "/etc/puppetlabs/puppet", "~/.puppetlabs/etc/puppet"]),
    ("ssldir", ["/var/lib/puppet/ssl", "$confdir/ssl", "$confdir/ssl", "$confdir/ssl"]),
    (
        "vardir",
        ["/var/cache/puppet", "~/.puppet/cache", "/opt/puppetlabs/puppet/cache", "~/.puppetlabs/opt/puppet/cache"],
    ),
    (
        "publicdir",
        [
            "/var/cache/puppet/public",
            "~/.puppet/cache/public",
            "/opt/puppetlabs/puppet/public",
            "~/.puppetlabs/opt/puppet/public",
        ],
    ),
    ("rundir", ["/run/puppet", "~/.puppet/var/run", "/var/run/puppetlabs", "~/.puppetlabs/var/run"]),
    ("logdir", ["/var/log/puppet", "~/.puppet/var/log", "/var/log/puppetlabs/puppet", "~/.puppetlabs/var/log"]),
    ("codedir", ["/etc/puppet/code", "~/.puppet/code", "/etc/puppetlabs/code", "~/.puppetlabs/etc/code"]),
];

/// Signs of a layout, strongest first. A host may keep the files of a package that it no longer has.
const SIGNS: &[(&str, Layout)] = &[
    ("opt/puppetlabs/puppet/bin/puppet", Layout::Aio),
    ("usr/lib/ruby/vendor_ruby/puppet.rb", Layout::Debian),
    ("etc/puppetlabs/puppet/ssl/private_keys", Layout::Aio),
    ("var/lib/puppet/ssl/private_keys", Layout::Debian),
    ("etc/puppetlabs/puppet/puppet.conf", Layout::Aio),
    ("etc/puppet/puppet.conf", Layout::Debian),
];

impl Layout {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::detect(Path::new("/"))),
            "debian" => Ok(Layout::Debian),
            "aio" => Ok(Layout::Aio),
            _ => bail!("Invalid value for --layout: '{name}' is not one of auto, debian, aio"),
        }
    }

    fn detect(root: &Path) -> Self {
        SIGNS.iter().find(|(sign, _)| root.join(sign).exists()).map_or(Layout::Aio, |&(_, layout)| layout)
    }

    pub fn folder(self, name: &str) -> Option<&'static str> {
        let (_, defaults) = FOLDERS.iter().find(|(folder, _)| *folder == name)?;
        let user = Uid::effective();
        // Debian lets the account that owns the system's ssldir use it.
        let owns_ssldir =
            || name == "ssldir" && Path::new(defaults[0]).metadata().is_ok_and(|it| it.uid() == user.as_raw());
        Some(match self {
            Layout::Debian if user.is_root() || owns_ssldir() => defaults[0],
            Layout::Debian => defaults[1],
            Layout::Aio if user.is_root() => defaults[2],
            Layout::Aio => defaults[3],
        })
    }
}

pub(crate) fn home() -> Result<PathBuf> {
    let from_environment = std::env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
    from_environment
        .or_else(|| Some(User::from_uid(Uid::effective()).ok()??.dir))
        .context("this user has no home folder")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installed_puppet_outweighs_leftover_files() {
        let root = tempfile::tempdir().unwrap();
        let add = |path: &str| std::fs::create_dir_all(root.path().join(path)).unwrap();
        assert_eq!(Layout::detect(root.path()), Layout::Aio);
        add("etc/puppetlabs/facter");
        add("etc/puppet/puppet.conf");
        assert_eq!(Layout::detect(root.path()), Layout::Debian);
        add("etc/puppetlabs/puppet/ssl/private_keys");
        assert_eq!(Layout::detect(root.path()), Layout::Aio);
        add("usr/lib/ruby/vendor_ruby/puppet.rb");
        assert_eq!(Layout::detect(root.path()), Layout::Debian);
    }
}

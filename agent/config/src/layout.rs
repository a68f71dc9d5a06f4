//! The default directories of this host and user.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{Uid, User};
use ragent_release::{Installation, Layout};

/// The layout that `--layout` names.
pub(crate) fn named(name: &str, installed: Option<&Installation>) -> Result<Layout> {
    if name == "auto" {
        return Ok(installed.map_or_else(|| Layout::of_leftovers(Path::new("/")), |agent| agent.layout));
    }
    let found = Layout::ALL.into_iter().find(|layout| layout.name() == name);
    found.with_context(|| format!("Invalid value for --layout: '{name}' is not one of auto, aio, debian, fedora"))
}

pub(crate) fn directory(layout: Layout, setting: &str) -> Option<&'static str> {
    let user = Uid::effective();
    let of_root = layout.directory(setting, true)?;
    // Debian lets the account that owns the system's ssldir use it.
    let owns_ssldir = || setting == "ssldir" && Path::new(of_root).metadata().is_ok_and(|it| it.uid() == user.as_raw());
    layout.directory(setting, user.is_root() || owns_ssldir())
}

pub(crate) fn home() -> Result<PathBuf> {
    let from_environment = std::env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
    from_environment
        .or_else(|| Some(User::from_uid(Uid::effective()).ok()??.dir))
        .context("this user has no home directory")
}

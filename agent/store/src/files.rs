//! Makes the directories and writes the files that settings name, with their modes and owners.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::{Uid, User};
use ragent_base::atomic;
use ragent_config::{Place, Settings};

/// The file's content, or `None` if it does not exist.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).with_context(|| format!("Could not read {}", path.display())),
    }
}

/// Whether there was a file to remove.
pub fn remove(path: &Path) -> Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true).with_context(|| format!("Could not remove {}", path.display())),
    }
}

#[derive(Clone, Copy)]
pub struct Store<'a>(pub &'a Settings);

impl Store<'_> {
    /// Makes the directory if need be, and corrects its mode and owners.
    pub fn directory(self, place: &Place) -> Result<()> {
        let attempt = || -> Result<()> {
            let is_new = !place.is_dir();
            if is_new {
                make_parents(place)?;
                DirBuilder::new().recursive(true).mode(place.mode.unwrap_or(0o755)).create(place)?;
            }
            if is_new || self.0.manage_internal_file_permissions { self.correct(place) } else { Ok(()) }
        };
        attempt().with_context(|| format!("Could not prepare the directory {}", place.display()))
    }

    /// Corrects the mode and owners of a file, if it exists.
    pub fn tend(self, place: &Place) -> Result<()> {
        if !self.0.manage_internal_file_permissions || !place.exists() {
            return Ok(());
        }
        self.correct(place).with_context(|| format!("Could not set the mode and owners of {}", place.display()))
    }

    /// Replaces the file whole or not at all.
    pub fn write(self, place: &Place, content: &[u8]) -> Result<()> {
        self.write_with(place, |out| out.write_all(content))
    }

    pub fn write_with(self, place: &Place, produce: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        make_parents(place).with_context(|| format!("Could not make the directory of {}", place.display()))?;
        atomic::write_with(place, place.mode.unwrap_or(0o644), produce)?;
        self.correct(place).with_context(|| format!("Could not set the owners of {}", place.display()))
    }

    /// Leaves alone a symlink, which the `service` user may have planted, and a file system that is read-only.
    fn correct(self, place: &Place) -> Result<()> {
        let found = place.symlink_metadata()?;
        let me = Uid::effective();
        if found.is_symlink() || !(me.is_root() || found.uid() == me.as_raw()) {
            return Ok(());
        }
        let unless_read_only = |result: io::Result<()>| match result {
            Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => Ok(()),
            other => other,
        };
        if me.is_root() && self.0.manage_internal_file_permissions {
            let owner =
                find_id(&place.owner, &self.0.user, |name| Ok(User::from_name(name)?.map(|it| it.uid.as_raw())))?;
            let group = find_id(&place.group, &self.0.group, |name| {
                Ok(ragent_base::groups::named(name)?.map(|it| it.gid.as_raw()))
            })?;
            if owner.is_some_and(|uid| uid != found.uid()) || group.is_some_and(|gid| gid != found.gid()) {
                match lchown(place, owner, group) {
                    // In a container, root may be unable to give a file away. It then stays root's.
                    Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::PermissionDenied) => {}
                    other => unless_read_only(other)?,
                }
            }
        }
        if let Some(mode) = place.mode.filter(|&mode| mode != found.mode() & 0o7777) {
            unless_read_only(fs::set_permissions(place, Permissions::from_mode(mode)))?;
        }
        Ok(())
    }
}

/// A `service` account that doesn't exist leaves the owner as it is. Any other must exist.
fn find_id(name: &Option<String>, service: &str, look_up: fn(&str) -> nix::Result<Option<u32>>) -> Result<Option<u32>> {
    match name.as_deref() {
        None => Ok(None),
        Some("service") => Ok(look_up(service).unwrap_or_default()),
        Some(name) => look_up(name)?.with_context(|| format!("there is no account or group named {name}")).map(Some),
    }
}

pub(crate) fn make_parents(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) if !parent.is_dir() => DirBuilder::new().recursive(true).mode(0o755).create(parent),
        _ => Ok(()),
    }
}

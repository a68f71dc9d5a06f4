//! Makes the directories and writes the files that settings name, with their modes and owners.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::{Uid, User};
use ragent_base::atomic;
use ragent_config::{ManagedPath, Settings};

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

#[derive(Clone)]
pub struct FileStore {
    /// Whether what exists already has its mode and owners corrected.
    manages_permissions: bool,
    service_user: String,
    service_group: String,
}

impl FileStore {
    pub fn new(settings: &Settings) -> Self {
        FileStore {
            manages_permissions: settings.manage_internal_file_permissions,
            service_user: settings.user.clone(),
            service_group: settings.group.clone(),
        }
    }

    /// Makes the directory if need be, and corrects its mode and owners.
    pub fn directory(&self, path: &ManagedPath) -> Result<()> {
        let attempt = || -> Result<()> {
            let is_new = !path.is_dir();
            if is_new {
                make_parents(path)?;
                DirBuilder::new().recursive(true).mode(path.mode.unwrap_or(0o755)).create(path)?;
            }
            if is_new || self.manages_permissions { self.correct(path) } else { Ok(()) }
        };
        attempt().with_context(|| format!("Could not prepare the directory {}", path.display()))
    }

    /// Corrects the mode and owners of a file, if it exists.
    pub fn correct_if_present(&self, path: &ManagedPath) -> Result<()> {
        if !self.manages_permissions || !path.exists() {
            return Ok(());
        }
        self.correct(path).with_context(|| format!("Could not set the mode and owners of {}", path.display()))
    }

    /// Replaces the file whole or not at all.
    pub fn write(&self, path: &ManagedPath, content: &[u8]) -> Result<()> {
        self.write_with(path, |out| out.write_all(content))
    }

    pub fn write_with(&self, path: &ManagedPath, produce: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        make_parents(path).with_context(|| format!("Could not make the directory of {}", path.display()))?;
        atomic::write_with(path, path.mode.unwrap_or(0o644), produce)?;
        self.correct(path).with_context(|| format!("Could not set the owners of {}", path.display()))
    }

    /// Leaves alone a symlink, which the `service` user may have planted, and a file system that is read-only.
    fn correct(&self, path: &ManagedPath) -> Result<()> {
        let found = path.symlink_metadata()?;
        let me = Uid::effective();
        if found.is_symlink() || !(me.is_root() || found.uid() == me.as_raw()) {
            return Ok(());
        }
        if me.is_root() && self.manages_permissions {
            self.correct_owners(path, &found)?;
        }
        if let Some(mode) = path.mode.filter(|&mode| mode != found.mode() & 0o7777) {
            unless_read_only(fs::set_permissions(path, Permissions::from_mode(mode)))?;
        }
        Ok(())
    }

    fn correct_owners(&self, path: &ManagedPath, found: &fs::Metadata) -> Result<()> {
        let owner = find_id(&path.owner, &self.service_user, user_id)?;
        let group = find_id(&path.group, &self.service_group, group_id)?;
        if owner.is_none_or(|uid| uid == found.uid()) && group.is_none_or(|gid| gid == found.gid()) {
            return Ok(());
        }
        match lchown(path, owner, group) {
            // In a container, root may be unable to give a file away. It then stays root's.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::PermissionDenied) => Ok(()),
            other => Ok(unless_read_only(other)?),
        }
    }
}

fn unless_read_only(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => Ok(()),
        other => other,
    }
}

fn user_id(name: &str) -> nix::Result<Option<u32>> {
    Ok(User::from_name(name)?.map(|user| user.uid.as_raw()))
}

fn group_id(name: &str) -> nix::Result<Option<u32>> {
    Ok(ragent_base::groups::named(name)?.map(|group| group.gid.as_raw()))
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

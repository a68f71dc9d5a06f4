//! Puts back what a run replaced or removed, whole or not at all.

use std::fs::{File, FileTimes};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, linkat};
use ragent_undo::Snapshot;

use super::{Attributes, FileKind, SafePath, Writer};

impl Writer<'_> {
    /// `kept` is the old inode itself, unless it `is_copy`.
    pub fn restore_file(&mut self, place: &SafePath, old: &Snapshot, kept: &Path, is_copy: bool) -> Result<()> {
        if !is_copy {
            let keep_as_it_is = &Attributes::default();
            let linked =
                self.appear_whole(place, ".old", UnlinkatFlags::NoRemoveDir, keep_as_it_is, |directory, name| {
                    linkat(AT_FDCWD, kept, directory, name, AtFlags::empty())
                });
            self.accounts.forget();
            self.directories.forget();
            // Something may have been mounted since.
            if linked.is_ok() || old.kind != FileKind::File {
                return linked;
            }
        }
        self.restore_copy(place, old, kept).with_context(|| format!("Could not restore {place}"))
    }

    fn restore_copy(&mut self, place: &SafePath, old: &Snapshot, kept: &Path) -> Result<()> {
        let modified = SystemTime::from(jiff::Timestamp::new(old.modified.0, i32::try_from(old.modified.1)?)?);
        let mut staged = self.stage(place)?;
        io::copy(&mut File::open(kept)?, &mut staged)?;
        staged.apply_attributes(&self.attributes_of(old))?;
        old.write_extended_attributes(&staged.file)?;
        staged.file.set_times(FileTimes::new().set_modified(modified))?;
        staged.sync()?;
        self.put_in_place(staged)?;
        self.directories.forget();
        Ok(())
    }

    pub fn restore_directory(&mut self, place: &SafePath, old: &Snapshot) -> Result<()> {
        self.appear_whole(place, ".dir", UnlinkatFlags::RemoveDir, &self.attributes_of(old), |directory, name| {
            mkdirat(directory, name, Mode::S_IRWXU)?;
            let opened =
                openat(directory, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())?;
            old.write_extended_attributes(&opened.into()).map_err(|error| error.try_into().unwrap_or(nix::Error::EIO))
        })
    }

    pub fn restore_link(&mut self, place: &SafePath, old: &Snapshot) -> Result<()> {
        let target = old.target().context("The record names no target")?;
        self.link(place, &target, &self.attributes_of(old))
    }

    /// Only root can give something away.
    fn attributes_of(&self, old: &Snapshot) -> Attributes {
        let owner = self.is_root().then_some(old.owner);
        Attributes { mode: Some(old.mode), owner, group: Some(old.group), label: old.label() }
    }
}

//! Carries out a planned change. Nothing old is removed before its replacement is whole and has been accepted.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use ragent_api::{Attributes, Command, FileKind, Result, SafePath, Writer, bail, ensure};
use ragent_base::atomic::{Batch, Staged};
use ragent_base::checksum::Checksum;
use ragent_base::log::Level;

use super::managed::Managed;
use super::options::{Options, SourcePermissions, Validator};
use crate::content::Content;
use crate::mounts;
use crate::source::Origin;
use crate::tree::{self, Entry, WalkOptions};

pub struct Step {
    pub(super) path: SafePath,
    pub(super) action: Action,
    pub(super) attributes: Attributes,
    pub(super) obstacle: Option<String>,
    pub(super) options: Rc<Options>,
    pub(super) is_batchable: bool,
    pub(super) is_copy: bool,
    /// The first step of a batch holds the files of all, if they were staged ahead.
    pub(super) staged: Cell<Option<Box<Batch>>>,
}

pub enum Action {
    /// Only attributes change.
    Keep,
    /// `None` makes an empty file.
    Write(Option<(Checksum, Content)>),
    MakeDirectory,
    MakeLink(PathBuf),
    Remove,
    RemoveEmptyDirectory,
    /// A regular file that is tidied.
    Discard,
}

impl Action {
    pub fn is_download(&self) -> bool {
        matches!(self, Self::Write(Some((_, Content::From(Origin::Remote(..))))))
    }
}

impl Step {
    pub fn apply(&self, host: &mut Writer) -> Result<()> {
        let Self { path, attributes, .. } = self;
        if let Some(obstacle) = &self.obstacle {
            bail!("{obstacle}");
        }
        match &self.action {
            Action::Keep => host.set_attributes(path, attributes),
            Action::Write(content) => self.write(content.is_some(), host),
            Action::MakeDirectory => {
                self.remove(host)?;
                match self.options.source_permissions {
                    SourcePermissions::UseWhenCreating => host.create_directory_whole(path, attributes),
                    _ => host.create_directory(path, attributes),
                }
            }
            Action::MakeLink(target) => {
                self.make_way(host)?;
                if self.is_copy {
                    Managed::forget_links(host);
                }
                host.link(path, target, attributes)
            }
            Action::Remove => self.remove(host),
            Action::RemoveEmptyDirectory => host.remove_empty_directory(path),
            Action::Discard => host.discard_file(path),
        }
    }

    fn write(&self, has_content: bool, host: &mut Writer) -> Result<()> {
        let mut staged = self.stage(host)?;
        if has_content && let Some(validator) = self.options.validator() {
            host.seal(&mut staged, &self.attributes)?;
            self.validate(&staged.plain_path()?, validator, host)?;
            self.make_way(host)?;
            host.put_in_place(staged)?;
        } else {
            self.make_way(host)?;
            host.commit(staged, &self.attributes)?;
        }
        host.forget_earlier_secret(self.path.path());
        Ok(())
    }

    fn stage(&self, host: &mut Writer) -> Result<Staged> {
        let Action::Write(content) = &self.action else { bail!("Only a write can be staged") };
        let location = self.options.rare.as_ref().and_then(|rare| rare.staging_location.as_deref());
        let mut staged = host.stage_in(&self.path, location)?;
        if let Some((expected, content)) = content {
            content.write_to(&mut staged, expected, host)?;
        }
        Ok(staged)
    }

    fn validate(&self, staged_path: &str, validator: &Validator, host: &mut Writer) -> Result<()> {
        // A validator quotes the lines that it objects to.
        let is_secret = host.holds_secret(self.path.path()) || validator.is_secret;
        let line = validator.command.replace(&validator.placeholder, staged_path);
        let output = host.probe(&Command::line(&line).combined().sensitive(is_secret))?.checked()?;
        if !is_secret {
            for line in output.text().lines() {
                host.log(Level::Debug, line);
            }
        }
        Ok(())
    }

    fn remove(&self, host: &mut Writer) -> Result<()> {
        if self.make_way(host)? {
            host.remove_file(&self.path)?;
        }
        Ok(())
    }

    /// Backs up what is at the path, and removes it if it is a directory.
    /// Returns whether something else is still there, which a rename can replace in one step.
    fn make_way(&self, host: &mut Writer) -> Result<bool> {
        let Some(stat) = host.lstat(&self.path)? else { return Ok(false) };
        match stat.kind {
            FileKind::BlockDevice | FileKind::CharacterDevice => {
                bail!("Could not remove files of type {}", stat.kind.name())
            }
            FileKind::Directory => self.remove_tree(host)?,
            _ => {
                let old = Entry { path: self.path.clone(), stat, was_followed: false };
                self.options.backup.keep(&[old], self.options.is_secret, host)?;
            }
        }
        Ok(stat.kind != FileKind::Directory)
    }

    fn remove_tree(&self, host: &mut Writer) -> Result<()> {
        let Self { path, options, .. } = self;
        ensure!(options.force, "Not removing directory {path}; use 'force' to override");
        if let Some(point) = mounts::within(path.path(), host)?.first() {
            bail!("Not removing directory {path}: a file system is mounted at {}", point.display());
        }
        let entries = tree::walk(path.clone(), &WalkOptions::default(), host)?;
        options.backup.keep(&entries, options.is_secret, host)?;
        for entry in entries.iter().rev() {
            match entry.stat.kind {
                FileKind::Directory => host.remove_empty_directory(&entry.path)?,
                _ => host.remove_file(&entry.path)?,
            }
        }
        Ok(())
    }
}

/// After an error [`write_all`] starts over, which is why nothing is downloaded here.
pub fn stage_ahead(steps: &[&Step], host: &mut Writer) {
    if steps.iter().any(|step| step.action.is_download()) {
        return;
    }
    let mut files = Batch::default();
    if stage_all(steps, &mut files, host).is_ok() {
        files.start_sync();
        steps[0].staged.set(Some(Box::new(files)));
    }
}

/// If one fails, those before it are still put in place, so that their content is not fetched again.
pub fn write_all(steps: &[&Step], host: &mut Writer) -> Result<()> {
    if let Some(files) = steps[0].staged.take() {
        host.commit_all(*files)?;
    } else {
        let mut files = Batch::default();
        let staging = stage_all(steps, &mut files, host);
        host.commit_all(files)?;
        staging?;
    }
    for step in steps {
        host.forget_earlier_secret(step.path.path());
    }
    Ok(())
}

fn stage_all(steps: &[&Step], files: &mut Batch, host: &mut Writer) -> Result<()> {
    for step in steps {
        ensure!(!ragent_base::stop::requested(), "The run is stopping");
        files.add(step.stage(host)?, &step.attributes)?;
    }
    Ok(())
}

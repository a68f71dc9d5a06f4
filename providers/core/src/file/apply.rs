//! Carries out a planned change. Nothing old is removed before its replacement is whole and has been accepted.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use ragent_api::{Attributes, Command, FileKind, Result, SafePath, Writer, bail, ensure};
use ragent_base::atomic::Batch;
use ragent_base::atomic::Staged;
use ragent_base::checksum::Checksum;
use ragent_base::log::Level;

use super::content::Content;
use super::mounts;
use super::source::Origin;
use super::spec::{Options, SourcePermissions};
use super::tree::{self, Descent};
use crate::managed::Managed;

pub struct Step {
    pub(super) place: SafePath,
    pub(super) action: Action,
    pub(super) attributes: Attributes,
    pub(super) obstacle: Option<String>,
    pub(super) options: Rc<Options>,
    /// It only writes a file, whose content no other write can affect, and so may be done together with others.
    pub(super) is_self_contained: bool,
    /// A source says what the path is to be.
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

fn stage_all(steps: &[&Step], files: &mut Batch, host: &mut Writer) -> Result<()> {
    steps.iter().try_for_each(|step| {
        let Action::Write(content) = &step.action else { bail!("Only writes are made together") };
        ensure!(!ragent_base::stop::requested(), "The run is stopping");
        let staged = step.stage(content.as_ref(), host)?;
        files.add(staged, &step.attributes)
    })
}

/// After an error [`write_all`] starts over, which is why nothing is downloaded here.
pub fn stage_ahead(steps: &[&Step], host: &mut Writer) {
    let mut files = Batch::default();
    if !steps.iter().any(|step| step.is_download()) && stage_all(steps, &mut files, host).is_ok() {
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
        let outcome = stage_all(steps, &mut files, host);
        host.commit_all(files).and(outcome)?;
    }
    for step in steps {
        host.forget_earlier_secret(step.place.path());
    }
    Ok(())
}

impl Step {
    pub fn is_download(&self) -> bool {
        matches!(self.action, Action::Write(Some((_, Content::From(Origin::Remote(..))))))
    }

    pub fn apply(&self, host: &mut Writer) -> Result<()> {
        let Self { place, attributes, .. } = self;
        if let Some(obstacle) = &self.obstacle {
            bail!("{obstacle}");
        }
        match &self.action {
            Action::Keep => host.set_attributes(place, attributes),
            Action::Write(content) => {
                self.write(content.as_ref(), host)?;
                host.forget_earlier_secret(place.path());
                Ok(())
            }
            Action::MakeDirectory => {
                if self.make_way(host)? {
                    host.remove_file(place)?;
                }
                match self.options.source_permissions {
                    SourcePermissions::UseWhenCreating => host.create_directory_whole(place, attributes),
                    _ => host.create_directory(place, attributes),
                }
            }
            Action::MakeLink(target) => {
                self.make_way(host)?;
                if self.is_copy {
                    Managed::forget_links(host);
                }
                host.link(place, target, attributes)
            }
            Action::Remove if self.make_way(host)? => host.remove_file(place),
            Action::Remove => Ok(()),
            Action::RemoveEmptyDirectory => host.remove_empty_directory(place),
            Action::Discard => host.discard_file(place),
        }
    }

    fn stage(&self, content: Option<&(Checksum, Content)>, host: &mut Writer) -> Result<Staged> {
        let rare = self.options.rare.as_deref();
        let mut staged = host.stage_in(&self.place, rare.and_then(|rare| rare.staging_location.as_deref()))?;
        if let Some((expected, content)) = content {
            content.write_to(&mut staged, expected, host)?;
        }
        Ok(staged)
    }

    fn write(&self, content: Option<&(Checksum, Content)>, host: &mut Writer) -> Result<()> {
        let rare = self.options.rare.as_deref();
        let mut staged = self.stage(content, host)?;
        let Some((command, token)) = rare.and_then(|rare| rare.validation.as_ref()).filter(|_| content.is_some())
        else {
            self.make_way(host)?;
            return host.commit(staged, &self.attributes);
        };
        host.seal(&mut staged, &self.attributes)?;
        // A validator quotes the lines that it objects to.
        let is_secret = host.holds_secret(self.place.path()) || rare.is_some_and(|rare| rare.has_secret_validation);
        let command = Command::line(&command.replace(token, &staged.plain_path()?)).combined().sensitive(is_secret);
        let output = host.run(&command)?.checked()?;
        if !is_secret {
            for line in output.text().lines() {
                host.log(Level::Debug, line);
            }
        }
        self.make_way(host)?;
        host.put_in_place(staged)
    }

    /// Backs up what is at the path, and removes it if it is a directory.
    /// Returns whether something else is still there, which a rename can replace in one step.
    fn make_way(&self, host: &mut Writer) -> Result<bool> {
        let Self { place, options, .. } = self;
        let Some(stat) = host.lstat(place)? else { return Ok(false) };
        match stat.kind {
            FileKind::BlockDevice | FileKind::CharacterDevice => {
                bail!("Could not remove files of type {}", stat.kind.name())
            }
            FileKind::Directory => {
                ensure!(options.force, "Not removing directory {place}; use 'force' to override");
                if let Some(point) = mounts::within(place.path(), host)?.first() {
                    bail!("Not removing directory {place}: a file system is mounted at {}", point.display());
                }
                let contents = tree::walk_from(place.clone(), &Descent::default(), |_| false, host)?;
                options.backup.keep(&contents, options.is_secret, host)?;
                for found in contents.iter().rev() {
                    if found.stat.kind == FileKind::Directory {
                        host.remove_empty_directory(&found.place)
                    } else {
                        host.remove_file(&found.place)
                    }?;
                }
                Ok(false)
            }
            _ => {
                options.backup.keep(
                    &[tree::Found { place: place.clone(), stat, was_followed: false }],
                    options.is_secret,
                    host,
                )?;
                Ok(true)
            }
        }
    }
}

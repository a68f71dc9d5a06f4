//! Works out how a path differs from what its resource asks for.

mod attributes;
mod content;

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use ragent_api::{Attributes, Change, FileKind, Plan, Reader, Result, SafePath, Stat, bail, names_accounts};
use ragent_base::log::Level;

use super::apply::{Action, Step};
use super::backup::Backup;
use super::body::{Body, Ensure};
use super::managed::{Managed, would_loop};
use super::spec::FileSpec;
use super::supplied::mirrored_directory;
use crate::source::{SourceFile, lookup};

struct Planner<'a> {
    spec: &'a FileSpec,
    host: &'a Reader,
    /// What is examined and changed: the path, or where it leads if links are followed.
    observed: SafePath,
    current: Option<Stat>,
    ensure: Option<Ensure>,
    source: Option<SourceFile>,
    target: Option<PathBuf>,
    changes: Vec<Change>,
    /// Why the changes can't be made. Under noop they are shown all the same.
    obstacle: Option<String>,
}

pub fn plan(spec: &FileSpec, host: &Reader) -> Result<Plan<Step>> {
    if let Body::Assembled(assembly) = &spec.body
        && assembly.is_unwanted(&spec.path, host)?
    {
        let absent = FileSpec::new(spec.path.clone(), Some(Ensure::Absent), Body::Unmanaged, Rc::clone(&spec.options));
        return plan(&absent, host);
    }
    let mut planner = Planner {
        spec,
        host,
        observed: spec.path.clone(),
        current: host.lstat(&spec.path)?,
        ensure: spec.ensure,
        source: None,
        target: None,
        changes: Vec::new(),
        obstacle: None,
    };
    if !spec.is_absent() {
        planner.settle_kind()?;
        planner.follow_link()?;
    }
    let action = planner.action()?;
    let attributes = match planner.kind_after(&action) {
        Some(kind) if !spec.is_absent() => planner.attributes(kind)?,
        _ => Attributes::default(),
    };
    if planner.changes.is_empty() {
        return Ok(Plan::InSync);
    }
    if let Action::MakeLink(target) = &action
        && planner.current.is_some()
        && would_loop(spec.path.path(), target, host)
    {
        planner.obstacle = Some(format!("Not replacing {} by a link that would lead back to itself", spec.path));
    }
    planner.changes.shrink_to_fit();
    let step = Step {
        is_batchable: planner.is_batchable(&action),
        path: planner.observed,
        action,
        attributes,
        obstacle: planner.obstacle,
        options: Rc::clone(&spec.options),
        is_copy: spec.is_copy(),
        staged: Cell::default(),
    };
    Ok(Plan::Change(planner.changes, step))
}

impl Planner<'_> {
    fn current_kind(&self) -> Option<FileKind> {
        self.current.map(|stat| stat.kind)
    }

    /// A source or a target has a say in what the path is to be.
    fn settle_kind(&mut self) -> Result<()> {
        let Self { spec, host, .. } = *self;
        match &spec.body {
            // With a checksum to go by, the source is only needed once the file turns out to differ.
            Body::Sources(..) if spec.options.pinned_checksum(host)?.is_some() => {
                self.ensure.get_or_insert(Ensure::File);
            }
            Body::Sources(title, sources) => {
                self.take_source(lookup::find(title, sources, &spec.options.query(host), host)?)?;
            }
            Body::Copy(source) => self.take_source((**source).clone())?,
            Body::Link(_) if mirrored_directory(spec, host)?.is_some() => self.ensure = Some(Ensure::Directory),
            Body::Link(target) => {
                self.target = Some(target.clone());
                if self.ensure != Some(Ensure::Present) || self.current.is_none() {
                    self.ensure = Some(Ensure::Link);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take_source(&mut self, source: SourceFile) -> Result<()> {
        self.ensure = Some(match source.kind {
            FileKind::File => Ensure::File,
            FileKind::Directory => Ensure::Directory,
            FileKind::Link if self.spec.options.follows_links => bail!("The source is a symlink that leads nowhere"),
            FileKind::Link => Ensure::Link,
            other => bail!("Cannot copy files of type {}", other.name()),
        });
        if source.kind == FileKind::Link {
            self.target = source.destination.clone();
        }
        self.source = Some(source);
        Ok(())
    }

    fn follow_link(&mut self) -> Result<()> {
        let wants_link = self.target.is_some() || self.ensure == Some(Ensure::Link);
        if self.spec.options.follows_links && self.current_kind() == Some(FileKind::Link) && !wants_link {
            self.observed = SafePath::new(self.host.follow(self.spec.path.path())?);
            self.current = self.host.lstat(&self.observed)?;
        }
        Ok(())
    }

    fn action(&mut self) -> Result<Action> {
        let Some(ensure) = self.ensure else { return Ok(Action::Keep) };
        let Some(stat) = self.current else {
            return if ensure == Ensure::Absent { Ok(Action::Keep) } else { self.creation(ensure) };
        };
        if !self.spec.options.replace {
            return Ok(Action::Keep);
        }
        match (ensure, stat.kind) {
            (Ensure::Absent, _) => self.removal(&stat),
            (Ensure::Link, FileKind::Link) => self.relink(),
            (Ensure::Present, _) if self.target.is_some() => self.relink(),
            (Ensure::Present | Ensure::File, FileKind::File) => self.rewrite(&stat),
            (Ensure::Present, kind) => {
                if !matches!(self.spec.body, Body::Unmanaged) {
                    let warning =
                        format!("Ensure set to :present but file type is {} so no content will be synced", kind.name());
                    self.host.log(Level::Warning, warning);
                }
                Ok(Action::Keep)
            }
            (Ensure::Directory, FileKind::Directory) => Ok(Action::Keep),
            _ => self.creation(ensure),
        }
    }

    fn ensure_change(&self, ensure: Ensure, event: &'static str) -> Change {
        let change = Change::new("ensure", self.current_kind().map(FileKind::name), ensure.name());
        change.event(event).sensitive(self.spec.options.is_secret)
    }

    fn removal(&mut self, stat: &Stat) -> Result<Action> {
        let Self { spec, host, .. } = *self;
        let mut action = Action::Remove;
        if let Body::Tidied(tidied) = &spec.body {
            if Managed::needs_by_now(&spec.path, stat, host) || !tidied.still_applies(&spec.path, stat, host)? {
                return Ok(Action::Keep);
            }
            match stat.kind {
                FileKind::Directory => action = Action::RemoveEmptyDirectory,
                FileKind::File => action = Action::Discard,
                _ => {}
            }
        } else if stat.kind == FileKind::Directory && !spec.options.force {
            host.log(Level::Notice, "Not removing directory; use 'force' to override");
            return Ok(Action::Keep);
        }
        self.changes.push(self.ensure_change(Ensure::Absent, "file_removed"));
        Ok(action)
    }

    fn creation(&mut self, ensure: Ensure) -> Result<Action> {
        let path = &self.spec.path;
        if let Some(kind) = self.current_kind()
            && self.observed != *path
        {
            self.obstacle =
                Some(format!("Not replacing the {} {}, which {path} only links to", kind.name(), self.observed));
        }
        match ensure {
            Ensure::Directory => {
                self.changes.push(self.ensure_change(ensure, "directory_created"));
                Ok(Action::MakeDirectory)
            }
            Ensure::Link => {
                if self.target.is_none() {
                    self.obstacle = Some("Cannot create a symlink without a target".into());
                }
                self.changes.push(self.ensure_change(ensure, "link_created"));
                Ok(Action::MakeLink(self.target.clone().unwrap_or_default()))
            }
            _ => self.first_write(self.ensure_change(ensure, "file_created")),
        }
    }

    fn relink(&mut self) -> Result<Action> {
        let Some(target) = self.target.clone() else { return Ok(Action::Keep) };
        let is_link = self.current_kind() == Some(FileKind::Link);
        let current = if is_link { self.host.read_link(&self.spec.path)? } else { "notlink".into() };
        if is_link && current.as_os_str() == target.as_os_str() {
            return Ok(Action::Keep);
        }
        self.changes.push(Change::new("target", &*current.to_string_lossy(), &*target.to_string_lossy()));
        Ok(Action::MakeLink(target))
    }

    fn kind_after(&self, action: &Action) -> Option<FileKind> {
        match action {
            Action::Keep => self.current_kind(),
            Action::Write(_) => Some(FileKind::File),
            Action::MakeDirectory => Some(FileKind::Directory),
            Action::MakeLink(_) => Some(FileKind::Link),
            Action::Remove | Action::RemoveEmptyDirectory | Action::Discard => None,
        }
    }

    /// Whether it only writes a file, whose content no other write can affect.
    fn is_batchable(&self, action: &Action) -> bool {
        let FileSpec { body, options, path, .. } = self.spec;
        let is_independent = action.is_download() || matches!(body, Body::Unmanaged | Body::Content(_) | Body::Copy(_));
        matches!(action, Action::Write(_))
            && is_independent
            && !names_accounts(path.path())
            && !options.is_secret
            && options.validator().is_none()
            && self.obstacle.is_none()
            && self.observed == *path
            && self.current.is_none_or(|old| old.kind == FileKind::File && options.backup == Backup::None)
    }
}

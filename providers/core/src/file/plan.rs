//! Works out how a path differs from what its resource asks for.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use ragent_api::{Attributes, Change, FileKind, Plan, Reader, Result, SafePath, Stat, Value, bail, names_accounts};
use ragent_base::checksum::Checksum;
use ragent_base::log::Level;

use super::apply::{Action, Step};
use super::backup::Backup;
use super::content::{self, Content};
use super::mode::Mode;
use super::selinux;
use super::source::{self, Origin, SourceFile};
use super::spec::{Body, Ensure, FileSpec, SourcePermissions, bucketed};
use super::sweep::Sweep;
use super::{diff, recurse};
use crate::managed::would_loop;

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
    let mut planner = Planner::new(spec, host)?;
    let action = planner.action()?;
    // What the path will be, if anything.
    let kind = match &action {
        Action::Keep => planner.current.map(|stat| stat.kind),
        Action::Write(_) => Some(FileKind::File),
        Action::MakeDirectory => Some(FileKind::Directory),
        Action::MakeLink(_) => Some(FileKind::Link),
        Action::Remove | Action::RemoveEmptyDirectory | Action::Discard => None,
    };
    let attributes = match kind.filter(|_| planner.ensure != Some(Ensure::Absent)) {
        Some(kind) => planner.attributes(kind)?,
        None => Attributes::default(),
    };
    if planner.changes.is_empty() {
        return Ok(Plan::InSync);
    }
    if let Action::MakeLink(target) = &action
        && planner.current.is_some()
        && would_loop(spec.place.path(), target, host)
    {
        planner.obstacle = Some(format!("Not replacing {} by a link that would lead back to itself", spec.place));
    }
    planner.changes.shrink_to_fit();
    let is_self_contained = planner.is_self_contained(&action);
    let Planner { observed, changes, obstacle, .. } = planner;
    let step = Step {
        place: observed,
        action,
        attributes,
        obstacle,
        options: Rc::clone(&spec.options),
        is_self_contained,
        is_copy: matches!(spec.body, Body::Sources(..) | Body::Copy(_)),
        staged: Cell::default(),
    };
    Ok(Plan::Change(changes, step))
}

impl<'a> Planner<'a> {
    fn new(spec: &'a FileSpec, host: &'a Reader) -> Result<Self> {
        let observed = spec.place.clone();
        let current = host.lstat(&spec.place)?;
        let mut this = Self {
            spec,
            host,
            observed,
            current,
            ensure: spec.ensure,
            source: None,
            target: None,
            changes: Vec::new(),
            obstacle: None,
        };
        match &spec.body {
            _ if spec.ensure == Some(Ensure::Absent) => return Ok(this),
            // With a checksum to go by, the source is only needed once the file turns out to differ.
            Body::Sources(..) if spec.options.pinned_checksum(host)?.is_some() => {
                this.ensure = spec.ensure.or(Some(Ensure::File))
            }
            Body::Sources(title, sources) => this.take_source(source::find(title, sources, &spec.options, host)?)?,
            Body::Copy(source) => this.take_source((**source).clone())?,
            Body::Link(_) if recurse::mirrored_directory(spec, host)?.is_some() => {
                this.ensure = Some(Ensure::Directory)
            }
            Body::Link(target) => {
                this.target = Some(target.clone());
                this.ensure =
                    spec.ensure.filter(|ensure| *ensure == Ensure::Present && current.is_some()).or(Some(Ensure::Link));
            }
            _ => {}
        }
        let is_link = current.is_some_and(|stat| stat.kind == FileKind::Link);
        if is_link && spec.options.follows_links && this.target.is_none() && this.ensure != Some(Ensure::Link) {
            this.observed = SafePath::new(host.follow(spec.place.path())?);
            this.current = host.lstat(&this.observed)?;
        }
        Ok(this)
    }

    fn is_self_contained(&self, action: &Action) -> bool {
        let (Action::Write(content), FileSpec { body, options, place, .. }) = (action, self.spec) else { return false };
        let is_download = matches!(content, Some((_, Content::From(Origin::Remote(..)))));
        let reads_the_host = !is_download && !matches!(body, Body::Unmanaged | Body::Content(_) | Body::Copy(_));
        let leaves_no_trace = |old: Stat| old.kind == FileKind::File && matches!(options.backup, Backup::None);
        !(reads_the_host || names_accounts(place.path()) || options.is_secret || self.obstacle.is_some())
            && options.rare.as_ref().is_none_or(|rare| rare.validation.is_none())
            && self.observed == *place
            && self.current.is_none_or(leaves_no_trace)
    }

    /// The source's kind decides what the path is to be.
    fn take_source(&mut self, source: SourceFile) -> Result<()> {
        self.ensure = Some(match source.kind {
            FileKind::File => Ensure::File,
            FileKind::Directory => Ensure::Directory,
            FileKind::Link if self.spec.options.follows_links => bail!("The source is a symlink that leads nowhere"),
            FileKind::Link => Ensure::Link,
            other => bail!("Cannot copy files of type {}", other.name()),
        });
        self.target = source.destination.clone().filter(|_| source.kind == FileKind::Link);
        self.source = Some(source);
        Ok(())
    }

    fn action(&mut self) -> Result<Action> {
        let options = &self.spec.options;
        let (Some(ensure), kind) = (self.ensure, self.current.map(|stat| stat.kind)) else { return Ok(Action::Keep) };
        match (ensure, kind) {
            (Ensure::Absent, None) => Ok(Action::Keep),
            (_, Some(_)) if !options.replace => Ok(Action::Keep),
            (Ensure::Absent, Some(_)) => self.removal(),
            (Ensure::Link, Some(FileKind::Link)) => self.relink(),
            (Ensure::Present, Some(_)) if self.target.is_some() => self.relink(),
            (Ensure::Present | Ensure::File, Some(FileKind::File)) => self.rewrite(),
            (Ensure::Present, Some(kind)) => {
                if !matches!(self.spec.body, Body::Unmanaged) {
                    let kind = kind.name();
                    self.host.log(
                        Level::Warning,
                        format_args!("Ensure set to :present but file type is {kind} so no content will be synced"),
                    );
                }
                Ok(Action::Keep)
            }
            (Ensure::Directory, Some(FileKind::Directory)) => Ok(Action::Keep),
            (ensure, _) => self.creation(ensure),
        }
    }

    fn ensure_change(&self, ensure: Ensure, event: &'static str) -> Change {
        Change::new("ensure", self.current.map(|stat| stat.kind.name()), ensure.name())
            .event(event)
            .sensitive(self.spec.options.is_secret)
    }

    fn removal(&mut self) -> Result<Action> {
        let Some(stat) = self.current else { return Ok(Action::Keep) };
        if let Body::Swept(sweep) = &self.spec.body {
            if !sweep.still_applies(&self.spec.place, &stat, self.host)? {
                return Ok(Action::Keep);
            }
        } else if stat.kind == FileKind::Directory && !self.spec.options.force {
            self.host.log(Level::Notice, "Not removing directory; use 'force' to override");
            return Ok(Action::Keep);
        }
        self.changes.push(self.ensure_change(Ensure::Absent, "file_removed"));
        Ok(match (&self.spec.body, stat.kind) {
            (Body::Swept(Sweep::Directory { .. }), _) => Action::RemoveEmptyDirectory,
            (Body::Swept(_), FileKind::File) => Action::Discard,
            _ => Action::Remove,
        })
    }

    fn creation(&mut self, ensure: Ensure) -> Result<Action> {
        if let Some(behind_link) = self.current.filter(|_| self.observed != self.spec.place) {
            let Self { spec, observed, .. } = &*self;
            let kind = behind_link.kind.name();
            self.obstacle = Some(format!("Not replacing the {kind} {observed}, which {} only links to", spec.place));
        }
        let (change, action) = match ensure {
            Ensure::Directory => (self.ensure_change(ensure, "directory_created"), Action::MakeDirectory),
            Ensure::Link => {
                if self.target.is_none() {
                    self.obstacle = Some("Cannot create a symlink without a target".into());
                }
                (self.ensure_change(ensure, "link_created"), Action::MakeLink(self.target.clone().unwrap_or_default()))
            }
            _ => {
                let mut change = self.ensure_change(ensure, "file_created");
                let algorithm = self.spec.options.algorithm(self.host);
                let host = self.host;
                let content = self.content()?;
                change.sensitive |= content.as_ref().is_some_and(|content| self.copies_secret(content));
                let content = content.map(|content| content.loaded_if_small(algorithm, host)).transpose()?;
                let content = content.map(|content| anyhow::Ok((self.expected(&content)?, content))).transpose()?;
                if let Some((checksum, _)) = content.as_ref().filter(|_| !self.is_pinned_source()) {
                    change = change.message(format!("defined content as '{checksum}'"));
                }
                (change, Action::Write(content))
            }
        };
        self.changes.push(change);
        Ok(action)
    }

    fn relink(&mut self) -> Result<Action> {
        let Some(target) = self.target.clone() else { return Ok(Action::Keep) };
        let is_link = self.current.is_some_and(|stat| stat.kind == FileKind::Link);
        let current = if is_link { self.host.read_link(&self.spec.place)? } else { "notlink".into() };
        if is_link && current.as_os_str() == target.as_os_str() {
            return Ok(Action::Keep);
        }
        self.changes.push(Change::new("target", &*current.to_string_lossy(), &*target.to_string_lossy()));
        Ok(Action::MakeLink(target))
    }

    fn is_pinned_source(&self) -> bool {
        matches!(self.spec.body, Body::Sources(..)) && self.source.is_none()
    }

    fn content(&mut self) -> Result<Option<Content>> {
        let spec = self.spec;
        let host = self.host;
        Ok(Some(match (&spec.body, &self.source) {
            (_, Some(source)) => Content::From(source.origin.clone()),
            (Body::Content(bytes), _) => Content::Bytes(bytes.clone()),
            (Body::Sources(title, sources), _) => {
                Content::From(source::find(title, sources, &spec.options, host)?.origin)
            }
            (Body::Checksum(text), _) => match bucketed(text, host)? {
                Some(checksum) => Content::From(spec.options.backup.locate(&checksum, host)?),
                None => Content::Bytes(text.as_bytes().into()),
            },
            (Body::Assembled(assembly), _) => assembly.build(&self.observed, host)?,
            _ => return Ok(None),
        }))
    }

    /// A copy of a file that holds a secret holds one too.
    fn copies_secret(&self, content: &Content) -> bool {
        let is_secret =
            matches!(content, Content::From(Origin::Local(source, _)) if self.host.holds_secret(source.path()));
        if is_secret {
            self.host.mark_secret(self.observed.path());
        }
        is_secret
    }

    /// The checksum that the manifest itself gives.
    fn stated_checksum(&self) -> Result<Option<Checksum>> {
        match &self.spec.body {
            Body::Checksum(text) => bucketed(text, self.host),
            Body::Content(_) | Body::Sources(..) => self.spec.options.pinned_checksum(self.host),
            _ => Ok(None),
        }
    }

    fn expected(&self, content: &Content) -> Result<Checksum> {
        let checksum = self
            .stated_checksum()?
            .map_or_else(|| content.checksum(self.spec.options.algorithm(self.host), self.host), Ok)?;
        if !matches!(self.spec.body, Body::Content(_)) {
            let _ = self.spec.seen.set(Box::new(checksum.clone()));
        }
        Ok(checksum)
    }

    fn rewrite(&mut self) -> Result<Action> {
        let host = self.host;
        let options = &self.spec.options;
        let Some(stat) = self.current else { return Ok(Action::Keep) };
        let stated = self.stated_checksum()?;
        if stated.as_ref().map(|stated| content::has_checksum(&self.observed, &stat, stated, host)).transpose()?
            == Some(true)
        {
            return Ok(Action::Keep);
        }
        let Some(mut content) = self.content()? else { return Ok(Action::Keep) };
        let equal = if stated.is_some() {
            Some(false)
        } else {
            content.equals_file(&self.observed, &stat, options.algorithm(host), host)?
        };
        if equal == Some(true) {
            if let (Content::Bytes(bytes), Body::Assembled(_)) = (&content, &self.spec.body) {
                let _ = self.spec.seen.set(Box::new(options.algorithm(host).of(bytes)));
            }
            return Ok(Action::Keep);
        }
        let wanted = self.expected(&content)?;
        if equal.is_none() && content::has_checksum(&self.observed, &stat, &wanted, host)? {
            return Ok(Action::Keep);
        }

        let held = content::checksum_of(&self.observed, &stat, wanted.algorithm, host)?;
        let mut change = match self.is_pinned_source() {
            true => Change::new("checksum_value", held.value, wanted.value.clone()),
            false => Change::new("content", held.to_string(), wanted.to_string()),
        };
        // Another resource may have put a secret there, or this one did in an earlier run.
        let is_secret = self.copies_secret(&content) || options.is_secret || host.holds_secret(self.observed.path());
        if host.settings().show_diff && options.show_diff {
            // A source that can't be read now fails the change itself, with a better message.
            change.diff = if is_secret {
                Some(String::new())
            } else {
                diff::diff(&self.observed, &stat, &mut content, &wanted, host).ok()
            };
        }
        self.changes.push(change.sensitive(is_secret));
        Ok(Action::Write(Some((wanted, content))))
    }

    /// The attributes to give a path of this kind. For one that is being created they are part of that one change.
    fn attributes(&mut self, kind: FileKind) -> Result<Attributes> {
        let host = self.host;
        let options = &self.spec.options;
        let existing = self
            .current
            .filter(|_| self.changes.first().is_none_or(|change| change.property != "ensure"))
            .filter(|stat| stat.kind == kind);
        let copies = match options.source_permissions {
            SourcePermissions::Ignore => false,
            SourcePermissions::Use => true,
            SourcePermissions::UseWhenCreating => self.current.is_none(),
        };
        let copied = self.source.as_ref().filter(|_| copies);
        let (owner, group, mode) =
            copied.map_or((None, None, None), |source| (source.owner, source.group, source.mode));
        let or_copied = |given: &'a [String], id: Option<u32>| match id.filter(|_| given.is_empty() && host.is_root()) {
            Some(id) => std::borrow::Cow::Owned(vec![id.to_string()]),
            None => given.into(),
        };

        let mut attributes = Attributes {
            owner: self.account(Account::Owner, &or_copied(&options.owner, owner), existing.map(|stat| stat.uid))?,
            group: self.account(Account::Group, &or_copied(&options.group, group), existing.map(|stat| stat.gid))?,
            ..Attributes::default()
        };
        if kind != FileKind::Link {
            let copied_mode = Vec::from_iter(mode.map(Mode::Octal));
            attributes.mode =
                self.mode(if options.mode.is_empty() { &copied_mode } else { &options.mode }, kind, existing);
        }
        attributes.label = selinux::plan(&self.observed, kind, existing.is_some(), options, &mut self.changes, host)?;
        Ok(attributes)
    }

    fn account(&mut self, account: Account, wanted: &[String], current: Option<u32>) -> Result<Option<u32>> {
        let Some(first) = wanted.first() else { return Ok(None) };
        let ids: Vec<_> = wanted.iter().map(|name| account.id(name, self.host)).collect::<Result<_>>()?;
        if current.is_some() && ids.contains(&current) {
            return Ok(current);
        } else if account == Account::Owner && !self.host.is_root() && ids[0].is_some() {
            if ids[0] != Some(nix::unistd::Uid::effective().as_raw()) || current.is_some() {
                self.host.log(Level::Warning, "Cannot manage ownership unless running as root");
            }
            return Ok(None);
        } else if ids[0].is_none() {
            self.obstacle.get_or_insert(format!(
                "Could not find {} {first}",
                if account == Account::Owner { "user" } else { "group" }
            ));
        }
        if let Some(current) = current {
            let desired = ids[0].map_or_else(|| first.into(), Value::from);
            let shown = ids[0].map_or_else(|| desired.to_string(), |id| account.shown(id, self.host));
            let property = if account == Account::Owner { "owner" } else { "group" };
            self.changes.push(Change::new(property, current, desired).shown(account.shown(current, self.host), shown));
        }
        Ok(ids[0])
    }

    fn mode(&mut self, wanted: &[Mode], kind: FileKind, existing: Option<Stat>) -> Option<u32> {
        let first = wanted.first()?;
        let is_directory = kind == FileKind::Directory;
        let Some(current) = existing.map(|stat| stat.mode) else {
            return Some(first.applied_to(if is_directory { 0o755 } else { 0o644 }, is_directory));
        };
        // chown clears the set-ID bits, and a symbolic mode that doesn't ask for them must not bring them back.
        let changes_hands = !is_directory && self.changes.iter().any(|it| matches!(it.property, "owner" | "group"));
        let base = if changes_hands { current & !0o6000 } else { current };
        if let Some(holding) = wanted.iter().find(|mode| mode.applied_to(current, is_directory) == current) {
            return Some(holding.applied_to(base, is_directory));
        }
        let bits = first.applied_to(base, is_directory);
        let old = format!("{current:04o}");
        let new = format!("{bits:04o}");
        self.changes.push(match first {
            Mode::Octal(_) => Change::new("mode", old, new),
            Mode::Symbolic(text) => {
                let change = Change::new("mode", &old, &**text).shown(format!("'{old}'"), format!("'{text:0>4}'"));
                change.message(format!("mode changed '{old}' to '{new}' ({text})"))
            }
        });
        Some(bits)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Account {
    Owner,
    Group,
}

impl Account {
    fn id(self, name: &str, host: &Reader) -> Result<Option<u32>> {
        if self == Self::Owner { host.uid(name) } else { host.gid(name) }
    }

    fn shown(self, id: u32, host: &Reader) -> String {
        let name = match self {
            Self::Owner => host.user(&id.to_string()).ok().flatten().map(|user| user.name),
            Self::Group => host.group(&id.to_string()).ok().flatten().map(|group| group.name),
        };
        name.map_or_else(|| id.to_string(), |name| Value::from(name).to_string())
    }
}

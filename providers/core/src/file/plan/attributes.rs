//! Plans the owner, group, mode and SELinux context.

use nix::unistd::Uid;
use ragent_api::{Attributes, Change, FileKind, Reader, Result, Stat, Value};
use ragent_base::log::Level;

use super::Planner;
use crate::file::mode::{FileMode, SET_GID, SET_UID};
use crate::file::options::SourcePermissions;
use crate::file::selinux;

#[derive(Clone, Copy, PartialEq)]
enum Account {
    Owner,
    Group,
}

impl Planner<'_> {
    /// The attributes to give a path of this kind. For one that is being created they are part of that one change.
    pub(super) fn attributes(&mut self, kind: FileKind) -> Result<Attributes> {
        let host = self.host;
        let options = &self.spec.options;
        let is_created = self.changes.first().is_some_and(|change| change.property == "ensure");
        let existing = self.current.filter(|stat| stat.kind == kind && !is_created);
        let copied = self.permissions_of_source();
        let owner = self.account(Account::Owner, &options.owner, copied.owner, existing.map(|stat| stat.uid))?;
        let group = self.account(Account::Group, &options.group, copied.group, existing.map(|stat| stat.gid))?;
        let copied_mode = copied.mode.map(FileMode::Octal);
        let modes = if options.mode.is_empty() { copied_mode.as_slice() } else { &options.mode };
        let mode = if kind == FileKind::Link { None } else { self.mode(modes, kind, existing) };
        let label = selinux::plan(&self.observed, kind, existing.is_some(), options, &mut self.changes, host)?;
        Ok(Attributes { owner, group, mode, label })
    }

    fn permissions_of_source(&self) -> Attributes {
        let are_copied = match self.spec.options.source_permissions {
            SourcePermissions::Ignore => false,
            SourcePermissions::Use => true,
            SourcePermissions::UseWhenCreating => self.current.is_none(),
        };
        match &self.source {
            Some(source) if are_copied => {
                Attributes { owner: source.owner, group: source.group, mode: source.mode, label: None }
            }
            _ => Attributes::default(),
        }
    }

    fn account(
        &mut self,
        account: Account,
        given: &[String],
        copied: Option<u32>,
        current: Option<u32>,
    ) -> Result<Option<u32>> {
        let host = self.host;
        let wanted = match copied {
            Some(id) if given.is_empty() && host.is_root() => &[id.to_string()],
            _ => given,
        };
        let Some(first_name) = wanted.first() else { return Ok(None) };
        let ids: Vec<_> = wanted.iter().map(|name| account.id(name, host)).collect::<Result<_>>()?;
        if current.is_some() && ids.contains(&current) {
            return Ok(current);
        }
        let (desired, shown) = match ids[0] {
            Some(id) if account == Account::Owner && !host.is_root() => {
                if id != Uid::effective().as_raw() || current.is_some() {
                    host.log(Level::Warning, "Cannot manage ownership unless running as root");
                }
                return Ok(None);
            }
            Some(id) if current.is_none() => return Ok(Some(id)),
            Some(id) => (Value::from(id), account.shown(id, host)),
            None => {
                let noun = if account == Account::Owner { "user" } else { "group" };
                self.obstacle.get_or_insert(format!("Could not find {noun} {first_name}"));
                (Value::from(first_name), Value::from(first_name).to_string())
            }
        };
        if let Some(current) = current {
            let property = if account == Account::Owner { "owner" } else { "group" };
            self.changes.push(Change::new(property, current, desired).shown(account.shown(current, host), shown));
        }
        Ok(ids[0])
    }

    fn mode(&mut self, wanted: &[FileMode], kind: FileKind, existing: Option<Stat>) -> Option<u32> {
        let first = wanted.first()?;
        let is_directory = kind == FileKind::Directory;
        let Some(current) = existing.map(|stat| stat.mode) else {
            let default = if is_directory { 0o755 } else { 0o644 };
            return Some(first.applied_to(default, is_directory));
        };
        // chown clears the set-ID bits, and a symbolic mode that doesn't ask for them must not bring them back.
        let is_chowned = self.changes.iter().any(|change| matches!(change.property, "owner" | "group"));
        let base = if is_chowned && !is_directory { current & !(SET_UID | SET_GID) } else { current };
        if let Some(in_sync) = wanted.iter().find(|mode| mode.applied_to(current, is_directory) == current) {
            return Some(in_sync.applied_to(base, is_directory));
        }
        let bits = first.applied_to(base, is_directory);
        let old = format!("{current:04o}");
        let new = format!("{bits:04o}");
        self.changes.push(match first {
            FileMode::Octal(_) => Change::new("mode", old, new),
            FileMode::Symbolic(text) => Change::new("mode", &old, &**text)
                .shown(format!("'{old}'"), format!("'{text:0>4}'"))
                .message(format!("mode changed '{old}' to '{new}' ({text})")),
        });
        Some(bits)
    }
}

impl Account {
    fn id(self, name: &str, host: &Reader) -> Result<Option<u32>> {
        if self == Self::Owner { host.uid(name) } else { host.gid(name) }
    }

    fn shown(self, id: u32, host: &Reader) -> String {
        let number = id.to_string();
        let name = match self {
            Self::Owner => host.user(&number).unwrap_or_default().map(|user| user.name),
            Self::Group => host.group(&number).unwrap_or_default().map(|group| group.name),
        };
        name.map_or(number, |name| Value::from(name).to_string())
    }
}

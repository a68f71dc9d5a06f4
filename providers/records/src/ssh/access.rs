//! Whose rights a key file is read and written with. Root never follows a path that a user could have redirected.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use ragent_api::{Attributes, FileKind, Reader, SafePath, Sharing, User, Writer};

use super::key_lines::KeyLines;
use crate::file::Plain;
use crate::shared::{Rewrite, SharedFile, Store};
use crate::table::Format;

const MOST_LINKS: u8 = 8;

#[derive(Clone, Debug)]
pub struct Access {
    pub user: Option<String>,
    pub target: Option<PathBuf>,
    pub drop_privileges: bool,
}

impl Access {
    /// `None` for the default file of a user who does not exist yet.
    pub fn path(&self, host: &Reader) -> Result<Option<PathBuf>> {
        match &self.target {
            Some(target) => Ok(Some(target.clone())),
            None => Ok(self.account(host)?.map(|user| user.dir.join(KeyLines::DEFAULT_TARGET))),
        }
    }

    pub fn account(&self, host: &Reader) -> Result<Option<User>> {
        self.user.as_ref().map_or(Ok(None), |name| host.user(name))
    }

    pub fn open(&self, host: &Reader) -> Result<SharedFile> {
        let Some(path) = self.path(host)? else { return Ok(SharedFile::detached(None, self.clone())) };
        let real = self.with_read_rights(&path, host, || host.follow(&path))?;
        SharedFile::open(&path, real, self.clone(), host)
    }

    pub fn sharing(&self, host: &Reader) -> Sharing {
        match (self.account(host), self.open(host)) {
            (Ok(Some(_)), Ok(file)) => file.sharing(),
            _ => Sharing::Unknown,
        }
    }

    fn with_read_rights<T>(&self, path: &Path, host: &Reader, read: impl FnOnce() -> Result<T>) -> Result<T> {
        match self.account(host)? {
            Some(user) if !is_trusted(path, host, MOST_LINKS) => {
                let _as_user = host.act_as(&user)?;
                read().with_context(|| format!("As user {}", user.name))
            }
            _ => read(),
        }
    }
}

impl Store for Access {
    fn access(&self) -> String {
        format!("{self:?}")
    }

    fn read(&self, real: &Path, host: &Reader) -> Result<Option<Vec<u8>>> {
        self.with_read_rights(&self.path(host)?.unwrap_or_default(), host, || Plain.read(real, host))
    }

    fn write(&self, real: &Path, content: Rewrite, host: &mut Writer) -> Result<()> {
        let replace =
            |attributes: &Attributes, host: &mut Writer| Plain.write(real, Rewrite { attributes, ..content }, host);
        let name = self.user.as_ref().context("Cannot write SSH authorized keys without user")?;
        let user = self.account(host)?.with_context(|| format!("User '{name}' does not exist"))?;
        let path = &self.path(host)?.unwrap_or_default();
        let uid = user.uid.as_raw();
        let trusted = is_trusted(path, host, MOST_LINKS);
        let mut attributes = Attributes { mode: Some(0o600), ..Attributes::default() };
        if !self.drop_privileges {
            ensure!(trusted, "drop_privileges is false but the target path is not trusted");
            attributes.owner = Some(uid);
            attributes.group = Some(user.gid.as_raw());
            return replace(&attributes, host);
        }
        // The user may write this file, but not the directory in which its replacement is made.
        if trusted && host.stat(path)?.is_some_and(|stat| stat.uid == uid) {
            return replace(&attributes, host);
        }
        let groups = host.groups_of(&user)?;
        let as_user = host.act_as(&user)?;
        if as_user.is_some() && host.stat(path).is_ok_and(|stat| stat.is_some_and(|it| !groups.contains(&it.gid))) {
            attributes.group = Some(user.gid.as_raw());
        }
        let context = || format!("As user {name}");
        if let Some(directory) = path.parent()
            && !host.exists(directory)
        {
            let private = Attributes { mode: Some(0o700), ..Attributes::default() };
            host.create_directory(&SafePath::new(directory), &private).with_context(context)?;
        }
        replace(&attributes, host).with_context(context)
    }
}

/// Whether only root and the agent can write to each directory on the way to `path`, through any symlinks.
fn is_trusted(path: &Path, host: &Reader, depth: u8) -> bool {
    path.ancestors().filter(|step| step.parent().is_some()).all(|step| {
        let place = SafePath::new(step);
        match host.lstat(&place) {
            Ok(Some(stat)) if stat.kind == FileKind::Link => {
                let leads_to = host.read_link(&place).map(|link| step.with_file_name(link));
                depth > 0 && leads_to.is_ok_and(|next| is_trusted(&next, host, depth - 1))
            }
            Ok(Some(stat)) if stat.kind == FileKind::Directory => {
                [0, Uid::effective().as_raw()].contains(&stat.uid) && stat.mode & 0o022 == 0
            }
            found => found.is_ok(),
        }
    })
}

//! Whose rights a key file is read and written with. Root never follows a path that a user could have redirected.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use ragent_api::{Attributes, FileKind, Place, Reader, User, Writer};

use super::key_lines::KeyLines;
use crate::file::{Patch, Snapshot};
use crate::table::Format;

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

    pub fn read(&self, host: &Reader) -> Result<Rc<Snapshot>> {
        let Some(path) = self.path(host)? else { return Ok(Snapshot::new(Path::new(""), None)) };
        match self.account(host)? {
            Some(user) if !is_trusted(&path, host, LINK_DEPTH) => {
                let _as_user = host.act_as(&user)?;
                Snapshot::read(&path, host).with_context(|| format!("As user {}", user.name))
            }
            _ => Snapshot::read(&path, host),
        }
    }

    pub fn write(&self, patch: &Patch, host: &mut Writer) -> Result<()> {
        let name = self.user.as_ref().context("Cannot write SSH authorized keys without user")?;
        let user = self.account(host)?.with_context(|| format!("User '{name}' does not exist"))?;
        let (path, uid) = (&patch.file.path, user.uid.as_raw());
        let trusted = is_trusted(path, host, LINK_DEPTH);
        let mut attributes = Attributes { mode: Some(0o600), ..Attributes::default() };
        patch.file.back_up(host)?;
        if !self.drop_privileges {
            ensure!(trusted, "drop_privileges is false but the target path is not trusted");
            (attributes.owner, attributes.group) = (Some(uid), Some(user.gid.as_raw()));
            return replace(patch, &attributes, host);
        }
        // The user may write this file, but not the folder in which its replacement is made.
        if trusted && host.stat(path)?.is_some_and(|stat| stat.uid == uid) {
            return replace(patch, &attributes, host);
        }
        let groups = host.groups_of(&user)?;
        let as_user = host.act_as(&user)?;
        if as_user.is_some() && host.stat(path).is_ok_and(|stat| stat.is_some_and(|it| !groups.contains(&it.gid))) {
            attributes.group = Some(user.gid.as_raw());
        }
        let folder = path.parent().filter(|folder| !host.exists(folder)).map(Place::new);
        let private = Attributes { mode: Some(0o700), ..Attributes::default() };
        let created = folder.map_or(Ok(()), |folder| host.create_folder(&folder, &private));
        created.and_then(|()| replace(patch, &attributes, host)).with_context(|| format!("As user {name}"))
    }
}

fn replace(patch: &Patch, attributes: &Attributes, host: &mut Writer) -> Result<()> {
    let place = Place::new(host.follow(&patch.file.path)?);
    let mut staged = host.stage(&place)?;
    staged.write_all(&patch.content()?).with_context(|| format!("Could not write {place}"))?;
    let unchanged = host.read(place.path())? == patch.file.bytes;
    ensure!(unchanged, "{place} was changed by another program meanwhile, and is left as it is");
    host.commit(staged, attributes)
}

const LINK_DEPTH: u8 = 8;

/// Whether only root and the agent can write to each folder on the way to `path`, through any symlinks.
fn is_trusted(path: &Path, host: &Reader, depth: u8) -> bool {
    path.ancestors().filter(|step| step.parent().is_some()).all(|step| {
        let place = Place::new(step);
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

//! Users and groups, looked up through NSS.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CString;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::unistd::{self, Gid, Uid};
pub use nix::unistd::{Group, User};

use super::Reader;
use ragent_base::groups;

/// Answers since the last command or change of a shared file, by name or by number.
#[derive(Default)]
pub(super) struct Accounts {
    users: RefCell<HashMap<String, Option<User>>>,
    groups: RefCell<HashMap<String, Option<Group>>>,
}

impl Accounts {
    pub fn forget(&self) {
        self.users.borrow_mut().clear();
        self.groups.borrow_mut().clear();
    }
}

fn remembered<T: Clone>(
    known: &RefCell<HashMap<String, Option<T>>>,
    key: &str,
    look_up: impl FnOnce() -> nix::Result<Option<T>>,
) -> Result<Option<T>> {
    if let Some(answer) = known.borrow().get(key) {
        return Ok(answer.clone());
    }
    let answer = match look_up() {
        // Some NSS modules say "not found" with one of these.
        Err(Errno::ENOENT | Errno::ESRCH) => None,
        answer => answer.with_context(|| format!("Could not look up the account {key}"))?,
    };
    known.borrow_mut().insert(key.to_owned(), answer.clone());
    Ok(answer)
}

impl Reader {
    /// A user by name or, if `key` is all digits, by number.
    pub fn user(&self, key: &str) -> Result<Option<User>> {
        remembered(&self.accounts.users, key, || match key.parse() {
            Ok(id) => User::from_uid(Uid::from_raw(id)),
            Err(_) => User::from_name(key),
        })
    }

    /// A group by name or, if `key` is all digits, by number. It comes without its members, who may be very many.
    pub fn group(&self, key: &str) -> Result<Option<Group>> {
        remembered(&self.accounts.groups, key, || {
            let found = key.parse().map_or_else(|_| groups::named(key), |id| groups::numbered(Gid::from_raw(id)))?;
            Ok(found.map(|group| Group { mem: Vec::new(), ..group }))
        })
    }

    /// The number of a user. A number stands for itself, whether or not anyone has it.
    pub fn uid(&self, key: &str) -> Result<Option<u32>> {
        key.parse().map_or_else(|_| Ok(self.user(key)?.map(|user| user.uid.as_raw())), |id| Ok(Some(id)))
    }

    /// The number of a group. A number stands for itself, whether or not any group has it.
    pub fn gid(&self, key: &str) -> Result<Option<u32>> {
        key.parse().map_or_else(|_| Ok(self.group(key)?.map(|group| group.gid.as_raw())), |id| Ok(Some(id)))
    }

    /// Every group of `user`, the primary one included.
    pub fn groups_of(&self, user: &User) -> Result<Vec<u32>> {
        let groups = unistd::getgrouplist(&CString::new(user.name.as_str())?, user.gid);
        Ok(groups
            .with_context(|| format!("Could not list the groups of {}", user.name))?
            .into_iter()
            .map(Gid::as_raw)
            .collect())
    }

    pub fn is_root(&self) -> bool {
        Uid::effective().is_root()
    }

    /// Until the guard is dropped, files are read and written with the rights of `user` alone.
    /// It does nothing for an agent that is not root.
    pub fn act_as(&self, user: &User) -> Result<Option<Impersonation>> {
        if !self.is_root() || user.uid.is_root() {
            return Ok(None);
        }
        let groups: Vec<_> = self.groups_of(user)?.into_iter().map(Gid::from_raw).collect();
        let guard = Impersonation { gid: Gid::effective(), groups: unistd::getgroups()? };
        // A handle that root opened would let the user past directories that are closed to them.
        self.directories.forget();
        unistd::setgroups(&groups)
            .and_then(|()| unistd::setegid(user.gid))
            .and_then(|()| unistd::seteuid(user.uid))
            .with_context(|| format!("Could not act as {}", user.name))?;
        Ok(Some(guard))
    }
}

#[must_use]
pub struct Impersonation {
    gid: Gid,
    groups: Vec<Gid>,
}

impl Drop for Impersonation {
    fn drop(&mut self) {
        let restored = unistd::seteuid(Uid::from_raw(0))
            .and_then(|()| unistd::setegid(self.gid))
            .and_then(|()| unistd::setgroups(&self.groups));
        if let Err(error) = restored {
            // Going on would give every later file the wrong owner.
            ragent_base::log::error!("Could not become root again: {error}");
            std::process::abort();
        }
    }
}

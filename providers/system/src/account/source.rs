//! Looks an account up in NSS or, for `forcelocal`, in the files in /etc alone.

use std::collections::HashSet;

use ragent_api::{Reader, Result, ensure};

use super::entries::{Group, Shadow, User};
use super::files::{AccountFile, AccountFiles};
use super::nss;
use super::nss_module::Database;
use super::nsswitch::FilePrecedence;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Nss,
    Files,
}

impl Source {
    pub fn of(forcelocal: Option<bool>) -> Self {
        if forcelocal == Some(true) { Self::Files } else { Self::Nss }
    }

    pub fn user(self, name: &str, files: &AccountFiles, host: &Reader) -> Result<Option<User>> {
        self.look_up(Database::Passwd, name, files, files.users(host), nss::user)
    }

    pub fn group(self, name: &str, files: &AccountFiles, host: &Reader) -> Result<Option<Group>> {
        self.look_up(Database::Group, name, files, files.groups(host), nss::group)
    }

    pub fn shadow(self, name: &str, files: &AccountFiles, host: &Reader) -> Result<Option<Shadow>> {
        ensure!(host.is_root(), "Only root can read the password, ageing and expiry of {name}");
        self.look_up(Database::Shadow, name, files, files.shadows(host), nss::shadow)
    }

    /// NSS is only asked where its answer can differ from the file's.
    fn look_up<T: Clone>(
        self,
        database: Database,
        name: &str,
        files: &AccountFiles,
        table: Result<&AccountFile<T>>,
        ask_nss: fn(&str) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let precedence = files.nsswitch.precedence(database);
        if self == Self::Nss && precedence == FilePrecedence::Unknown && table.is_err() {
            return ask_nss(name);
        }
        let table = table?;
        let entry = table.named(name);
        let file_decides = self == Self::Files
            || precedence == FilePrecedence::Only
            || (precedence == FilePrecedence::First && entry.is_some())
            || (table.is_long() && files.nsswitch.others_lack(database, name));
        if file_decides { Ok(entry.cloned()) } else { ask_nss(name) }
    }

    /// The groups that list the user as a member.
    pub fn memberships(self, user: &User, files: &AccountFiles, host: &Reader) -> Result<Vec<String>> {
        // NSS gives numbers, which hide the second of two groups that share one.
        let mut names = files.groups_of(&user.name, host)?;
        let table = files.groups(host)?;
        let file_decides = self == Self::Files
            || files.nsswitch.has_only_local_memberships()
            || (table.is_long() && files.nsswitch.others_lack_memberships(&user.name));
        if !file_decides {
            let file_is_first = files.nsswitch.precedence(Database::Group) != FilePrecedence::Unknown;
            for gid in nss::gids_of(user)? {
                let is_local = file_is_first && table.numbered(gid.as_raw()).is_some();
                if !is_local
                    && let Some(group) = nss::group_numbered(gid)?
                    && group.members.contains(&user.name)
                {
                    names.push(group.name);
                }
            }
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Ok(names)
    }
}

//! The account files, each read once for all resources. NSS would read them anew for every look-up.

use std::cell::OnceCell;
use std::collections::HashMap;

use ragent_api::{Reader, Result, Stamp};

use super::entries::{Group, Shadow, User, entries_in};
use super::nsswitch::{NSSWITCH_CONF, Nsswitch};

const FILES: [&str; 4] = ["/etc/passwd", "/etc/group", "/etc/shadow", NSSWITCH_CONF];
/// The C library scans a file with fewer entries in no time.
const LONG_FILE: usize = 100;

/// Each file is read on first need. Of two entries with one name or number, the first counts.
pub struct AccountFiles {
    stamps: Vec<Stamp>,
    pub nsswitch: Nsswitch,
    users: OnceCell<AccountFile<User>>,
    groups: OnceCell<AccountFile<Group>>,
    shadows: OnceCell<AccountFile<Shadow>>,
    /// The positions of each member's groups.
    memberships: OnceCell<HashMap<String, Vec<usize>>>,
}

impl AccountFiles {
    pub fn new(host: &Reader) -> Result<Self> {
        let stamps = FILES.iter().map(|path| host.stamp(path)).collect::<Result<_>>()?;
        Ok(Self {
            stamps,
            nsswitch: Nsswitch::read(host)?,
            users: OnceCell::new(),
            groups: OnceCell::new(),
            shadows: OnceCell::new(),
            memberships: OnceCell::new(),
        })
    }

    pub fn is_unchanged(&self, host: &Reader) -> bool {
        let mut stamps = FILES.iter().zip(&self.stamps);
        stamps.all(|(path, before)| host.stamp(path).is_ok_and(|now| before.still_matches(&now)))
    }

    pub fn users(&self, host: &Reader) -> Result<&AccountFile<User>> {
        get_or_read(&self.users, || {
            AccountFile::read("/etc/passwd", host, User::from_fields, |user| (&user.name, Some(user.uid)))
        })
    }

    pub fn groups(&self, host: &Reader) -> Result<&AccountFile<Group>> {
        get_or_read(&self.groups, || {
            AccountFile::read("/etc/group", host, Group::from_fields, |group| (&group.name, Some(group.gid)))
        })
    }

    pub fn shadows(&self, host: &Reader) -> Result<&AccountFile<Shadow>> {
        get_or_read(&self.shadows, || {
            AccountFile::read("/etc/shadow", host, Shadow::from_fields, |shadow| (&shadow.name, None))
        })
    }

    /// The groups that list the user as a member.
    pub fn groups_of(&self, user: &str, host: &Reader) -> Result<Vec<String>> {
        let groups = &self.groups(host)?.entries;
        let memberships = self.memberships.get_or_init(|| {
            let mut memberships = HashMap::<_, Vec<_>>::new();
            for (position, group) in groups.iter().enumerate() {
                for member in group.members.iter() {
                    memberships.entry(member.clone()).or_default().push(position);
                }
            }
            memberships
        });
        Ok(memberships.get(user).into_iter().flatten().map(|position| groups[*position].name.clone()).collect())
    }
}

pub struct AccountFile<T> {
    entries: Vec<T>,
    by_name: HashMap<String, usize>,
    by_number: HashMap<u32, usize>,
}

impl<T> AccountFile<T> {
    fn read(
        path: &str,
        host: &Reader,
        parse: fn(&[&str]) -> Option<T>,
        keys: fn(&T) -> (&String, Option<u32>),
    ) -> Result<Self> {
        let entries = entries_in(&host.read(path)?.unwrap_or_default(), parse);
        let mut table = Self { entries, by_name: HashMap::new(), by_number: HashMap::new() };
        for (position, (name, number)) in table.entries.iter().map(keys).enumerate().rev() {
            table.by_name.insert(name.clone(), position);
            if let Some(number) = number {
                table.by_number.insert(number, position);
            }
        }
        Ok(table)
    }

    pub fn is_long(&self) -> bool {
        self.entries.len() >= LONG_FILE
    }

    pub fn named(&self, name: &str) -> Option<&T> {
        self.by_name.get(name).map(|position| &self.entries[*position])
    }

    pub fn numbered(&self, number: u32) -> Option<&T> {
        self.by_number.get(&number).map(|position| &self.entries[*position])
    }
}

fn get_or_read<T>(cell: &OnceCell<T>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(known) = cell.get() {
        return Ok(known);
    }
    let value = read()?;
    Ok(cell.get_or_init(|| value))
}

//! The account files, each read once for all resources. NSS would read them anew for every look-up.

use std::cell::OnceCell;
use std::collections::HashMap;

use ragent_api::{Context, Reader, Result, Stamp};

use super::database::{Group, Shadow, User, records_in};

const FILES: [&str; 4] = ["/etc/passwd", "/etc/group", "/etc/shadow", "/etc/nsswitch.conf"];

/// Each file is read on first need. Of two entries with one name or number, the first counts.
pub struct Local {
    stamps: Vec<Stamp>,
    nsswitch: String,
    users: OnceCell<Table<User>>,
    groups: OnceCell<Table<Group>>,
    shadows: OnceCell<Table<Shadow>>,
    /// The positions of each member's groups.
    memberships: OnceCell<HashMap<String, Vec<usize>>>,
}

/// Where a file stands among the sources of NSS.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Only,
    /// An entry of the file is just what NSS would answer.
    First,
    Unsure,
}

pub struct Table<T> {
    entries: Vec<T>,
    by_name: HashMap<String, usize>,
    by_number: HashMap<u32, usize>,
}

impl<T> Table<T> {
    fn read(
        path: &str,
        host: &Reader,
        parse: fn(&[&str]) -> Option<T>,
        keys: fn(&T) -> (&String, Option<u32>),
    ) -> Result<Self> {
        let entries = records_in(&host.read(path)?.unwrap_or_default(), parse);
        let mut table = Self { entries, by_name: HashMap::new(), by_number: HashMap::new() };
        for (position, (name, number)) in table.entries.iter().map(keys).enumerate().rev() {
            table.by_name.insert(name.clone(), position);
            table.by_number.extend(number.map(|number| (number, position)));
        }
        Ok(table)
    }

    pub fn named(&self, name: &str) -> Option<&T> {
        self.by_name.get(name).map(|position| &self.entries[*position])
    }

    pub fn numbered(&self, number: u32) -> Option<&T> {
        self.by_number.get(&number).map(|position| &self.entries[*position])
    }
}

fn once<T>(cell: &OnceCell<T>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => read().map(|value| cell.get_or_init(|| value)),
    }
}

impl Local {
    pub fn new(host: &Reader) -> Result<Self> {
        let stamps = FILES.iter().map(|path| host.stamp(path)).collect::<Result<_>>()?;
        let nsswitch = host.read("/etc/nsswitch.conf").context("Could not tell where accounts come from")?;
        Ok(Self {
            stamps,
            nsswitch: String::from_utf8_lossy(&nsswitch.unwrap_or_default()).into_owned(),
            users: OnceCell::new(),
            groups: OnceCell::new(),
            shadows: OnceCell::new(),
            memberships: OnceCell::new(),
        })
    }

    pub fn is_unchanged(&self, host: &Reader) -> bool {
        FILES
            .iter()
            .zip(&self.stamps)
            .all(|(path, before)| host.stamp(path).is_ok_and(|now| before.still_matches(&now)))
    }

    /// The words of a database's line in nsswitch.conf. None unless there is just one such line.
    fn services(&self, database: &str) -> Vec<&str> {
        let lines = self.nsswitch.lines().filter_map(|line| line.split('#').next()?.split_once(':'));
        match lines.filter(|(name, _)| name.trim() == database).collect::<Vec<_>>()[..] {
            [(_, services)] => services.split_whitespace().collect(),
            _ => Vec::new(),
        }
    }

    pub fn standing(&self, database: &str) -> Standing {
        match self.services(database)[..] {
            ["files"] => Standing::Only,
            ["files", next, ..] if !next.starts_with('[') => Standing::First,
            _ => Standing::Unsure,
        }
    }

    /// Whether NSS knows no memberships but those in /etc/group.
    pub fn has_all_memberships(&self) -> bool {
        self.standing("group") == Standing::Only && matches!(self.services("initgroups")[..], [] | ["files"])
    }

    pub fn users(&self, host: &Reader) -> Result<&Table<User>> {
        once(&self.users, || Table::read("/etc/passwd", host, User::from_fields, |user| (&user.name, Some(user.uid))))
    }

    pub fn groups(&self, host: &Reader) -> Result<&Table<Group>> {
        once(&self.groups, || {
            Table::read("/etc/group", host, Group::from_fields, |group| (&group.name, Some(group.gid)))
        })
    }

    pub fn shadows(&self, host: &Reader) -> Result<&Table<Shadow>> {
        once(&self.shadows, || Table::read("/etc/shadow", host, Shadow::from_fields, |shadow| (&shadow.name, None)))
    }

    /// The groups that list the user as a member.
    pub fn groups_of(&self, user: &str, host: &Reader) -> Result<Vec<&Group>> {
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
        Ok(memberships.get(user).into_iter().flatten().map(|position| &groups[*position]).collect())
    }
}

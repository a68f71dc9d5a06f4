//! The entries of /etc/passwd, /etc/group and /etc/shadow.

use std::rc::Rc;

use jiff::Span;
use jiff::civil::date;

#[derive(Clone)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub comment: String,
    pub home: String,
    pub shell: String,
}

#[derive(Clone)]
pub struct Group {
    pub name: String,
    pub gid: u32,
    pub members: Rc<[String]>,
}

/// Numbers are days, and -1 where the field is empty.
#[derive(Clone)]
pub struct Shadow {
    pub name: String,
    pub password: String,
    /// The minimum age, the maximum age and the warning period.
    pub ages: [i64; 3],
    pub expiry: i64,
}

impl From<ragent_api::User> for User {
    fn from(user: ragent_api::User) -> Self {
        Self {
            name: user.name,
            uid: user.uid.as_raw(),
            gid: user.gid.as_raw(),
            comment: user.gecos.to_string_lossy().into_owned(),
            home: user.dir.to_string_lossy().into_owned(),
            shell: user.shell.to_string_lossy().into_owned(),
        }
    }
}

impl From<ragent_api::Group> for Group {
    fn from(group: ragent_api::Group) -> Self {
        Self { name: group.name, gid: group.gid.as_raw(), members: group.mem.into() }
    }
}

/// The lines of a file such as /etc/passwd. Like the C library, this passes over those that make no sense.
pub fn entries_in<T>(content: &[u8], parse: impl Fn(&[&str]) -> Option<T>) -> Vec<T> {
    let content = String::from_utf8_lossy(content);
    let lines = content.trim_start_matches('\u{feff}').split('\n').map(str::trim_start);
    let lines = lines.filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| parse(&line.split(':').collect::<Vec<_>>())).collect()
}

impl User {
    pub fn from_fields(fields: &[&str]) -> Option<Self> {
        let [name, _, uid, gid, ref rest @ ..] = *fields else { return None };
        // The C library takes a line that ends early, and one whose shell has a colon.
        let text = |at: usize| rest.get(at).copied().unwrap_or_default().to_owned();
        Some(Self {
            name: name.into(),
            uid: uid.trim_start().parse().ok()?,
            gid: gid.trim_start().parse().ok()?,
            comment: text(0),
            home: text(1),
            shell: rest.get(2..).unwrap_or_default().join(":"),
        })
    }
}

impl Group {
    pub fn from_fields(fields: &[&str]) -> Option<Self> {
        let [name, _, gid, ref rest @ ..] = *fields else { return None };
        let list = rest.first().copied().unwrap_or_default();
        let members = list.split(',').map(str::trim_start).filter(|member| !member.is_empty());
        Some(Self {
            name: name.into(),
            gid: gid.trim_start().parse().ok()?,
            members: members.map(str::to_owned).collect(),
        })
    }
}

impl Shadow {
    pub fn expiry_date(&self) -> Option<String> {
        if self.expiry < 0 {
            return None;
        }
        let days = Span::new().try_days(self.expiry).ok()?;
        Some(date(1970, 1, 1).checked_add(days).ok()?.to_string())
    }

    pub fn from_fields(fields: &[&str]) -> Option<Self> {
        let days = |at: usize| fields.get(at).and_then(|field| field.parse().ok()).unwrap_or(-1);
        let password = (*fields.get(1)?).to_owned();
        Some(Self { name: fields[0].into(), password, ages: [days(3), days(4), days(5)], expiry: days(7) })
    }
}

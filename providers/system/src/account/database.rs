//! Accounts as NSS or, for `forcelocal`, the files in /etc describe them.

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char};
use std::rc::Rc;

use nix::errno::Errno;
use ragent_api::{Context, Reader, Result, ensure};
use ragent_base::groups;

use super::local::{Local, Standing};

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

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Nss,
    Files,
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

/// Some NSS modules say "not found" with an error.
fn found<T>(answer: nix::Result<Option<T>>, name: &str) -> Result<Option<T>> {
    match answer {
        Err(Errno::ENOENT | Errno::ESRCH) => Ok(None),
        answer => answer.with_context(|| format!("Could not look up the account {name}")),
    }
}

/// The lines of a file such as /etc/passwd. Like the C library, this passes over those that make no sense.
pub fn records_in<T>(content: &[u8], parse: impl Fn(&[&str]) -> Option<T>) -> Vec<T> {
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
        let members = fields
            .get(3)
            .into_iter()
            .flat_map(|list| list.split(','))
            .map(str::trim_start)
            .filter(|member| !member.is_empty());
        let members = members.map(str::to_owned).collect();
        Some(Self { name: fields[0].into(), gid: fields.get(2)?.parse().ok()?, members })
    }
}

impl Shadow {
    pub fn from_fields(fields: &[&str]) -> Option<Self> {
        let days = |at: usize| fields.get(at).and_then(|field| field.parse().ok()).unwrap_or(-1);
        let password = (*fields.get(1)?).to_owned();
        Some(Self { name: fields[0].into(), password, ages: [days(3), days(4), days(5)], expiry: days(7) })
    }
}

impl Source {
    pub fn of(forcelocal: Option<bool>) -> Self {
        if forcelocal == Some(true) { Self::Files } else { Self::Nss }
    }

    /// NSS is only asked where its answer can differ from the file's.
    fn choose<'a, T: Clone + 'a>(
        self,
        standing: Standing,
        in_file: impl FnOnce() -> Result<Option<&'a T>>,
        in_nss: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if self == Self::Files || standing == Standing::Only {
            return Ok(in_file()?.cloned());
        }
        let entry = if standing == Standing::First { in_file()?.cloned() } else { None };
        entry.map_or_else(in_nss, |entry| Ok(Some(entry)))
    }

    pub fn user(self, name: &str, local: &Local, host: &Reader) -> Result<Option<User>> {
        let in_nss = || Ok(found(ragent_api::User::from_name(name), name)?.map(User::from));
        self.choose(local.standing("passwd"), || Ok(local.users(host)?.named(name)), in_nss)
    }

    pub fn group(self, name: &str, local: &Local, host: &Reader) -> Result<Option<Group>> {
        let in_nss = || Ok(found(groups::named(name), name)?.map(Group::from));
        self.choose(local.standing("group"), || Ok(local.groups(host)?.named(name)), in_nss)
    }

    pub fn shadow(self, name: &str, local: &Local, host: &Reader) -> Result<Option<Shadow>> {
        ensure!(host.is_root(), "Only root can read the password, ageing and expiry of {name}");
        let in_nss = || found(shadow_from_nss(&CString::new(name)?), name);
        self.choose(local.standing("shadow"), || Ok(local.shadows(host)?.named(name)), in_nss)
    }

    /// The groups that list the user as a member.
    pub fn memberships(self, user: &User, local: &Local, host: &Reader) -> Result<Vec<String>> {
        // NSS gives numbers, which hide the second of two groups that share one.
        let in_file = local.groups_of(&user.name, host)?;
        let mut names: Vec<_> = in_file.iter().map(|group| group.name.clone()).collect();
        if self == Self::Nss && !local.has_all_memberships() {
            let gids = nix::unistd::getgrouplist(&CString::new(user.name.as_str())?, user.gid.into());
            for gid in gids.with_context(|| format!("Could not list the groups of {}", user.name))? {
                if local.standing("group") != Standing::Unsure && local.groups(host)?.numbered(gid.as_raw()).is_some() {
                    continue;
                }
                let group = found(groups::numbered(gid), &gid.to_string())?;
                names.extend(group.filter(|group| group.mem.contains(&user.name)).map(|group| group.name));
            }
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Ok(names)
    }
}

#[allow(clippy::useless_conversion, reason = "a C long has 32 bits on some machines")]
fn shadow_from_nss(name: &CStr) -> nix::Result<Option<Shadow>> {
    let mut buffer = vec![0 as c_char; 64 << 10];
    // SAFETY: spwd holds integers and pointers, for which zeroes are valid.
    let (mut entry, mut result): (libc::spwd, _) = (unsafe { std::mem::zeroed() }, std::ptr::null_mut());
    // SAFETY: every pointer is to live memory, and the length is the buffer's.
    let code = unsafe { libc::getspnam_r(name.as_ptr(), &mut entry, buffer.as_mut_ptr(), buffer.len(), &mut result) };
    if code != 0 {
        return Err(Errno::from_raw(code));
    } else if result.is_null() || entry.sp_pwdp.is_null() {
        return Ok(None);
    }
    // SAFETY: on success sp_pwdp is a C string inside the buffer, which is still alive.
    let password = unsafe { CStr::from_ptr(entry.sp_pwdp) }.to_string_lossy().into_owned();
    let ages = [entry.sp_min, entry.sp_max, entry.sp_warn].map(i64::from);
    Ok(Some(Shadow { name: name.to_string_lossy().into_owned(), password, ages, expiry: entry.sp_expire.into() }))
}

/// Every user that NSS will list. Of two with one name, the first counts.
pub fn all_users() -> Vec<User> {
    let mut users = Vec::new();
    // SAFETY: only this thread walks the database, and each entry is copied before the next call replaces it.
    unsafe {
        libc::setpwent();
        while let Some(entry) = libc::getpwent().as_ref() {
            users.push(User::from(ragent_api::User::from(entry)));
        }
        libc::endpwent();
    }
    let mut seen = HashSet::new();
    users.retain(|user| seen.insert(user.name.clone()));
    users
}

/// Every group that NSS will list. Of two with one name, the first counts.
pub fn all_groups() -> Vec<Group> {
    let mut groups = Vec::new();
    // SAFETY: only this thread walks the database, and each entry is copied before the next call replaces it.
    unsafe {
        libc::setgrent();
        while let Some(entry) = libc::getgrent().as_ref() {
            groups.push(Group::from(ragent_api::Group::from(entry)));
        }
        libc::endgrent();
    }
    let mut seen = HashSet::new();
    groups.retain(|group| seen.insert(group.name.clone()));
    groups
}

//! Accounts as the C library finds them through NSS.

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char};

use nix::errno::Errno;
use nix::unistd::Gid;
use ragent_api::{Context, Result};
use ragent_base::groups;

use super::entries::{Group, Shadow, User};

const SHADOW_BUFFER_SIZE: usize = 64 << 10;

pub fn user(name: &str) -> Result<Option<User>> {
    Ok(found(ragent_api::User::from_name(name), name)?.map(User::from))
}

pub fn group(name: &str) -> Result<Option<Group>> {
    Ok(found(groups::named(name), name)?.map(Group::from))
}

pub fn group_numbered(gid: Gid) -> Result<Option<Group>> {
    Ok(found(groups::numbered(gid), &gid.to_string())?.map(Group::from))
}

pub fn shadow(name: &str) -> Result<Option<Shadow>> {
    found(getspnam(&CString::new(name)?), name)
}

/// The primary group is among them.
pub fn gids_of(user: &User) -> Result<Vec<Gid>> {
    let gids = nix::unistd::getgrouplist(&CString::new(user.name.as_str())?, user.gid.into());
    gids.with_context(|| format!("Could not list the groups of {}", user.name))
}

/// Some NSS modules say "not found" with an error.
fn found<T>(answer: nix::Result<Option<T>>, name: &str) -> Result<Option<T>> {
    match answer {
        Err(Errno::ENOENT | Errno::ESRCH) => Ok(None),
        answer => answer.with_context(|| format!("Could not look up the account {name}")),
    }
}

#[allow(clippy::useless_conversion, reason = "a C long has 32 bits on some machines")]
fn getspnam(name: &CStr) -> nix::Result<Option<Shadow>> {
    let mut buffer = vec![0 as c_char; SHADOW_BUFFER_SIZE];
    // SAFETY: spwd holds integers and pointers, for which zeroes are valid.
    let mut entry: libc::spwd = unsafe { std::mem::zeroed() };
    let mut result = std::ptr::null_mut();
    // SAFETY: every pointer is to live memory, and the length is the buffer's.
    let code = unsafe { libc::getspnam_r(name.as_ptr(), &mut entry, buffer.as_mut_ptr(), buffer.len(), &mut result) };
    if code != 0 {
        return Err(Errno::from_raw(code));
    }
    if result.is_null() || entry.sp_pwdp.is_null() {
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

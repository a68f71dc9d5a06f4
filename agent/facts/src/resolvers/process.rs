//! Facts about the agent's own process.

use std::ffi::CStr;

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, getgid, getuid};

use crate::host::Host;
use crate::resolver::Legacy::Alias;
use crate::resolver::{Output, Resolver};

pub(super) const IDENTITY: Resolver = Resolver {
    name: "identity",
    provides: &["identity"],
    legacy: &[Alias("id", "identity.user"), Alias("gid", "identity.group")],
    resolve: identity,
};
pub(super) const PATH: Resolver = Resolver::new(&["path"], path);
pub(super) const TIMEZONE: Resolver = Resolver::new(&["timezone"], timezone);

fn identity(_: &Host, out: &mut Output) -> Result<()> {
    let uid = getuid();
    out.set("identity.uid", uid.as_raw());
    out.set("identity.privileged", uid.is_root());
    let user = User::from_uid(uid).with_context(|| format!("cannot look up user {uid}"))?;
    let gid = user.as_ref().map_or_else(getgid, |user| user.gid);
    out.set("identity.gid", gid.as_raw());
    out.set("identity.user", user.map(|user| user.name));
    let group = ragent_base::groups::numbered(gid).with_context(|| format!("cannot look up group {gid}"))?;
    out.set("identity.group", group.map(|group| group.name));
    Ok(())
}

fn path(host: &Host, out: &mut Output) -> Result<()> {
    out.set("path", host.env("PATH"));
    Ok(())
}

unsafe extern "C" {
    fn tzset();
}

fn timezone(_: &Host, out: &mut Output) -> Result<()> {
    // SAFETY: an all-zero `tm` is valid, and both pointers given to localtime_r are to live locals.
    // tzset makes a daemon notice a changed zone. `tm_zone` is checked for null, and otherwise
    // points to a string that the C library never frees.
    let zone = unsafe {
        tzset();
        let now = libc::time(std::ptr::null_mut());
        let mut local: libc::tm = std::mem::zeroed();
        ensure!(!libc::localtime_r(&now, &mut local).is_null() && !local.tm_zone.is_null(), "no local time zone");
        CStr::from_ptr(local.tm_zone).to_string_lossy().into_owned()
    };
    out.set("timezone", zone);
    Ok(())
}

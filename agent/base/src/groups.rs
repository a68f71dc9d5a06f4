//! Groups of any size from NSS. nix's look-ups give up at 1 MiB, which a directory's largest groups exceed.

use std::ffi::{CString, c_char, c_int};

use nix::errno::Errno;
use nix::unistd::{Gid, Group};

pub fn named(name: &str) -> nix::Result<Option<Group>> {
    let Ok(name) = CString::new(name) else { return Ok(None) };
    // SAFETY: every pointer is to live memory, and the length is the buffer's.
    look_up(|entry, buffer, found| unsafe {
        libc::getgrnam_r(name.as_ptr(), entry, buffer.as_mut_ptr(), buffer.len(), found)
    })
}

pub fn numbered(gid: Gid) -> nix::Result<Option<Group>> {
    // SAFETY: every pointer is to live memory, and the length is the buffer's.
    look_up(|entry, buffer, found| unsafe {
        libc::getgrgid_r(gid.as_raw(), entry, buffer.as_mut_ptr(), buffer.len(), found)
    })
}

fn look_up(
    call: impl Fn(&mut libc::group, &mut [c_char], &mut *mut libc::group) -> c_int,
) -> nix::Result<Option<Group>> {
    // The limit only stops a module that asks for more room whatever it gets.
    for size in (14..=30).step_by(2).map(|power| 1 << power) {
        let mut buffer = vec![0; size];
        // SAFETY: the entry holds integers and pointers, for which zeroes are valid.
        let mut entry = unsafe { std::mem::zeroed() };
        let mut found = std::ptr::null_mut();
        match call(&mut entry, &mut buffer, &mut found) {
            0 => return Ok((!found.is_null()).then(|| Group::from(&entry))),
            libc::ERANGE => {}
            error => return Err(Errno::from_raw(error)),
        }
    }
    Err(Errno::ERANGE)
}

//! Asks one NSS module whether it knows a name.
//!
//! The C library can only ask all sources in turn, and scans the account file each time. Where every other module
//! knows nothing, our indexed copy of that file has the answer. In any other case the C library is asked after all.

use std::ffi::{CString, c_char, c_int, c_long, c_void};
use std::mem::ManuallyDrop;

use libloading::Library;

/// From `enum nss_status`.
const UNAVAILABLE: c_int = -1;
const NOT_FOUND: c_int = 0;

type GetByName = unsafe extern "C" fn(*const c_char, *mut c_void, *mut c_char, usize, *mut c_int) -> c_int;
type InitGroups = unsafe extern "C" fn(
    *const c_char,
    libc::gid_t,
    *mut c_long,
    *mut c_long,
    *mut *mut libc::gid_t,
    c_long,
    *mut c_int,
) -> c_int;

#[derive(Clone, Copy)]
pub enum Database {
    Passwd,
    Group,
    Shadow,
}

impl Database {
    pub fn name(self) -> &'static str {
        ["passwd", "group", "shadow"][self as usize]
    }
}

pub struct NssModule<'a> {
    name: &'a str,
    library: ManuallyDrop<Library>,
}

impl<'a> NssModule<'a> {
    /// `None` if it is not installed, in which case the C library passes over it too. Neither of us unloads it.
    pub fn load(name: &'a str) -> Option<Self> {
        // SAFETY: it is the library that the C library loads for this source.
        let library = unsafe { Library::new(format!("libnss_{name}.so.2")) }.ok()?;
        Some(Self { name, library: ManuallyDrop::new(library) })
    }

    fn symbol(&self, function: &str) -> Vec<u8> {
        format!("_nss_{}_{function}", self.name).into_bytes()
    }

    /// Whether it surely has no entry with this name.
    pub fn lacks(&self, database: Database, name: &str) -> bool {
        let function = ["getpwnam_r", "getgrnam_r", "getspnam_r"][database as usize];
        let Ok(name) = CString::new(name) else { return false };
        // Room for a `passwd`, a `group` or an `spwd`, which is never read.
        let mut entry = [0_usize; 16];
        let mut buffer = [0; 4096];
        let mut errno = 0;
        // SAFETY: NSS gives these functions this signature. Every pointer is to live memory of the stated size.
        let status = unsafe {
            let Ok(get) = self.library.get::<GetByName>(&self.symbol(function)) else { return false };
            get(name.as_ptr(), entry.as_mut_ptr().cast(), buffer.as_mut_ptr(), buffer.len(), &mut errno)
        };
        status == NOT_FOUND || (status == UNAVAILABLE && errno == libc::ENOENT)
    }

    /// Whether it surely lists the user in no group.
    pub fn lacks_memberships(&self, user: &str) -> bool {
        const SKIP_NO_GROUP: libc::gid_t = libc::gid_t::MAX;
        const NO_LIMIT: c_long = -1;
        let Ok(user) = CString::new(user) else { return false };
        let mut count = 0;
        let mut capacity = 16;
        let mut errno = 0;
        // SAFETY: NSS gives this function this signature. The list comes from malloc, since the module may grow it.
        unsafe {
            let Ok(list_groups) = self.library.get::<InitGroups>(&self.symbol("initgroups_dyn")) else { return false };
            let mut gids = libc::calloc(capacity as usize, size_of::<libc::gid_t>()).cast::<libc::gid_t>();
            if gids.is_null() {
                return false;
            }
            list_groups(user.as_ptr(), SKIP_NO_GROUP, &mut count, &mut capacity, &mut gids, NO_LIMIT, &mut errno);
            libc::free(gids.cast());
        }
        count == 0
    }
}

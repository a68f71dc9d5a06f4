//! What the SELinux policy says. libselinux is loaded only where SELinux is on.
//!
//! Every context here is raw, as a file's attribute holds it, whether or not mcstransd runs.

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use libloading::Library;
use nix::sys::stat::SFlag;
use nix::sys::statfs::statfs;

use crate::stat::FileKind;

/// The magic numbers of ext, xfs, btrfs, tmpfs, gfs, jfs and zfs: the file systems that Puppet labels.
const LABELLED: [u32; 7] = [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x0116_1970, 0x3153_464A, 0x2FC1_2FC1];
const MATCHPATHCON_NOTRANS: c_uint = 2;

pub fn is_enabled() -> bool {
    static ENABLED: LazyLock<bool> = LazyLock::new(|| Path::new("/sys/fs/selinux/enforce").exists());
    *ENABLED
}

/// Whether SELinux is on, and the file system that holds `path`, or would, has labels.
pub fn applies_to(path: &Path) -> bool {
    if !is_enabled() {
        return false;
    }
    // A directory may be a mount point, but a link must not be followed.
    let is_directory = path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let system = path.ancestors().skip(usize::from(!is_directory)).find_map(|path| statfs(path).ok());
    system.is_some_and(|system| LABELLED.contains(&(system.filesystem_type().0 as u32)))
}

fn library() -> Result<&'static Library> {
    // SAFETY: libselinux's initialiser only reads the kernel's SELinux status.
    static LOADED: LazyLock<Result<Library, libloading::Error>> =
        LazyLock::new(|| unsafe { Library::new("libselinux.so.1") });
    LOADED.as_ref().map_err(|error| anyhow!("SELinux is enabled, but its library can't be loaded: {error}"))
}

/// # Safety
/// If `call` returns 0, it must have left null or a context that is the caller's to free.
unsafe fn context_from(call: impl FnOnce(*mut *mut c_char) -> c_int) -> Result<Option<String>> {
    // SAFETY: the signature is that in selinux.h, and the context is copied before it is freed.
    unsafe {
        let free = library()?.get::<unsafe extern "C" fn(*mut c_char)>(b"freecon\0")?;
        let mut context = std::ptr::null_mut();
        if call(&raw mut context) != 0 || context.is_null() {
            return Ok(None);
        }
        let text = CStr::from_ptr(context).to_string_lossy().into_owned();
        free(context);
        Ok(Some(text))
    }
}

pub fn default_context(path: &Path, kind: FileKind) -> Result<Option<String>> {
    let format = match kind {
        FileKind::File => SFlag::S_IFREG,
        FileKind::Directory => SFlag::S_IFDIR,
        FileKind::Link => SFlag::S_IFLNK,
        _ => SFlag::empty(),
    };
    let library = library()?;
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the signatures are those in selinux.h.
    let context = unsafe {
        library.get::<unsafe extern "C" fn(c_uint)>(b"set_matchpathcon_flags\0")?(MATCHPATHCON_NOTRANS);
        let look_up =
            library.get::<unsafe extern "C" fn(*const c_char, c_uint, *mut *mut c_char) -> c_int>(b"matchpathcon\0")?;
        context_from(|context| look_up(path.as_ptr(), format.bits(), context))?
    };
    Ok(context.filter(|context| context != "<<none>>"))
}

/// `context` as a file would show it: without aliases or mcstransd's names, and with its range in the shortest form.
/// One that the policy doesn't know stays as it is.
pub fn canonical(context: &str) -> Result<String> {
    let mut context = context.to_owned();
    for name in ["selinux_trans_to_raw_context\0", "security_canonicalize_context_raw\0"] {
        let given = CString::new(context.as_str())?;
        // SAFETY: both functions have this signature in selinux.h.
        let converted = unsafe {
            let convert =
                library()?.get::<unsafe extern "C" fn(*const c_char, *mut *mut c_char) -> c_int>(name.as_bytes())?;
            context_from(|result| convert(given.as_ptr(), result))?
        };
        context = converted.filter(|converted| !converted.is_empty()).unwrap_or(context);
    }
    Ok(context)
}

/// The path of setrans.conf.
pub fn translations() -> Result<Option<PathBuf>> {
    // SAFETY: the signature is that in selinux.h, and the result is null or a C string that the library keeps.
    unsafe {
        let path = library()?.get::<unsafe extern "C" fn() -> *const c_char>(b"selinux_translations_path\0")?();
        Ok((!path.is_null()).then(|| CStr::from_ptr(path).to_string_lossy().into_owned().into()))
    }
}

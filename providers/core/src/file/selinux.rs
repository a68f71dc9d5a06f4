//! SELinux contexts. The policy's defaults come from libselinux, which is loaded only where SELinux is on.

use std::cell::OnceCell;
use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::Library;
use nix::sys::stat::SFlag;
use nix::sys::statfs::statfs;
use ragent_api::{Change, Context, FileKind, Place, Reader, Result, anyhow};

use super::spec::Options;

pub const PARTS: [&str; 4] = ["seluser", "selrole", "seltype", "selrange"];

/// The magic numbers of ext, xfs, btrfs, tmpfs, gfs, jfs and zfs: the file systems that Puppet labels.
const LABELLED: [u32; 7] = [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x0116_1970, 0x3153_464A, 0x2FC1_2FC1];

#[derive(Default)]
pub struct Selinux {
    enabled: OnceCell<bool>,
    library: OnceCell<Result<Library, String>>,
}

pub fn split(context: &str) -> Vec<String> {
    context.splitn(4, ':').map(str::to_owned).collect()
}

/// `table` is the text of setrans.conf.
pub fn range_named<'a>(wanted: &str, table: &'a str) -> Option<&'a str> {
    let mut pairs =
        table.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(|line| line.split_once('='));
    pairs.find(|(_, name)| name.trim() == wanted).map(|(range, _)| range.trim())
}

impl Selinux {
    pub fn applies_to(&self, path: &Path, host: &Reader) -> bool {
        let is_labelled = || {
            let system = path.ancestors().skip(1).chain([path]).find_map(|path| statfs(path).ok());
            let own = host
                .lstat(&Place::new(path))
                .ok()
                .flatten()
                .filter(|stat| stat.kind == FileKind::Directory)
                .and_then(|_| statfs(path).ok());
            own.or(system).is_some_and(|system| LABELLED.contains(&(system.filesystem_type().0 as u32)))
        };
        *self.enabled.get_or_init(|| host.exists("/sys/fs/selinux/enforce")) && is_labelled()
    }

    /// The context that the path should have. If it `exists`, each part that differs becomes a change.
    pub fn plan(
        &self,
        place: &Place,
        kind: FileKind,
        exists: bool,
        options: &Options,
        changes: &mut Vec<Change>,
        host: &Reader,
    ) -> Result<Option<String>> {
        if !self.applies_to(place.path(), host) {
            return Ok(None);
        }
        let default = if options.uses_default_context { self.default_context(place.path(), kind)? } else { None };
        let default = default.as_deref().map(split).unwrap_or_default();
        let mut wanted = options.rare.as_ref().map(|rare| rare.context.clone()).unwrap_or_default();
        wanted[3] = wanted[3].take().map(|range| self.untranslated(range, host)).transpose()?;
        for (part, default) in wanted.iter_mut().zip(default) {
            part.get_or_insert(default);
        }
        if wanted.iter().all(Option::is_none) {
            return Ok(None);
        }

        let inherited = || host.label(&Place::new(host.follow(place.path().parent().unwrap_or(place.path()))?));
        let current = if exists { host.label(place)? } else { inherited()? }.as_deref().map(split).unwrap_or_default();
        let mut parts = Vec::new();
        for (at, wanted) in wanted.into_iter().enumerate() {
            let held = current.get(at).cloned();
            if exists && wanted.is_some() && wanted != held {
                changes.push(Change::new(PARTS[at], held.clone(), wanted.clone()));
            }
            match wanted.or(held) {
                Some(part) => parts.push(part),
                None => {
                    ragent_api::ensure!(at == 3, "{place} has no SELinux context, so {} must be given too", PARTS[at])
                }
            }
        }
        Ok(Some(parts.join(":")))
    }

    fn library(&self) -> Result<&Library> {
        // SAFETY: libselinux's initialiser only reads the kernel's SELinux status.
        let loaded =
            self.library.get_or_init(|| unsafe { Library::new("libselinux.so.1") }.map_err(|error| error.to_string()));
        loaded.as_ref().map_err(|error| anyhow!("SELinux is enabled, but its library can't be loaded: {error}"))
    }

    fn default_context(&self, path: &Path, kind: FileKind) -> Result<Option<String>> {
        let format = match kind {
            FileKind::File => SFlag::S_IFREG,
            FileKind::Directory => SFlag::S_IFDIR,
            FileKind::Link => SFlag::S_IFLNK,
            _ => SFlag::empty(),
        };
        let (library, path) = (self.library()?, CString::new(path.as_os_str().as_bytes())?);
        // SAFETY: the signatures are those in selinux.h. On success `context` is a C string that we own,
        // and it is copied before it is freed.
        unsafe {
            let look_up = library
                .get::<unsafe extern "C" fn(*const c_char, c_uint, *mut *mut c_char) -> c_int>(b"matchpathcon\0")?;
            let free = library.get::<unsafe extern "C" fn(*mut c_char)>(b"freecon\0")?;
            let mut context = std::ptr::null_mut();
            if look_up(path.as_ptr(), format.bits(), &mut context) != 0 || context.is_null() {
                return Ok(None);
            }
            let text = CStr::from_ptr(context).to_string_lossy().into_owned();
            free(context);
            Ok(Some(text).filter(|text| text != "<<none>>"))
        }
    }

    /// A range may be given by the name that setrans.conf has for it, such as `SystemLow`.
    fn untranslated(&self, range: String, host: &Reader) -> Result<String> {
        // SAFETY: the signature is that in selinux.h, and the result is null or a C string that the library keeps.
        let path = unsafe {
            let path =
                self.library()?.get::<unsafe extern "C" fn() -> *const c_char>(b"selinux_translations_path\0")?();
            (!path.is_null()).then(|| CStr::from_ptr(path).to_string_lossy().into_owned())
        };
        let table = path
            .map(|path| host.read(path))
            .transpose()
            .context("Could not translate selrange")?
            .flatten()
            .unwrap_or_default();
        Ok(range_named(&range, &String::from_utf8_lossy(&table)).unwrap_or(&range).to_owned())
    }
}

//! Paths that a swapped-in symlink can't redirect.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fmt::{self, Display, Formatter};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat, openat2};
use nix::sys::stat::Mode;

use super::links;

/// A path whose first part the operator wrote, and whose rest was found by walking a tree.
/// Symlinks are followed only in the directories of the first part, and there only if they are safe (see `links`).
#[derive(Clone, Debug, PartialEq)]
pub struct SafePath {
    path: PathBuf,
    /// The length in bytes of the directory that may be reached through symlinks.
    trusted: usize,
}

impl SafePath {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { trusted: path.parent().map_or(path.as_os_str().len(), |parent| parent.as_os_str().len()), path }
    }

    /// A path below this one, which is reached only if this one and all between are real directories.
    pub fn join(&self, relative: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(relative), trusted: self.trusted }
    }

    /// Reads back what [`SafePath::path`] and [`SafePath::trusted_length`] gave.
    pub fn from_parts(path: PathBuf, trusted_length: usize) -> Self {
        let place = Self::new(path);
        Self { trusted: place.trusted.min(trusted_length), ..place }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn trusted_length(&self) -> usize {
        self.trusted
    }

    pub(super) fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or(OsStr::new("."))
    }
}

impl Display for SafePath {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(out)
    }
}

/// Cuts a path at slashes into relative ones that are short enough for the kernel.
fn stretches(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    const LONGEST: usize = libc::PATH_MAX as usize - 1;
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(|byte| *byte != b'/')?..];
        let cut = rest.get(..LONGEST).and_then(|start| start.iter().rposition(|byte| *byte == b'/'));
        rest.split_off(..cut.unwrap_or(rest.len()))
    })
}

/// Handles of the directories used last. Most work goes through one directory, or two when copying.
#[derive(Default)]
pub(super) struct Directories(RefCell<Vec<(SafePath, Rc<OwnedFd>)>>);

impl Directories {
    const KEPT: usize = 4;

    /// The directory that holds `place`.
    pub fn parent_of(&self, place: &SafePath) -> io::Result<Rc<OwnedFd>> {
        let directory = place.path.parent().unwrap_or(&place.path).as_os_str();
        let mut kept = self.0.borrow_mut();
        let same = |known: &SafePath| known.trusted == place.trusted && known.path.as_os_str() == directory;
        if let Some((_, handle)) = kept.iter().find(|(known, _)| same(known)) {
            return Ok(Rc::clone(handle));
        }
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let (trusted, walked) = directory.as_bytes().split_at(place.trusted.min(directory.len()));
        let mut handle =
            links::open_directory(Path::new(OsStr::from_bytes(if trusted.is_empty() { b"." } else { trusted })))?;
        for stretch in stretches(walked) {
            let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
            // Name by name is the way before Linux 5.6, and tells a symlink from a loop of them.
            handle = match stretch.contains(&b'/').then(|| openat2(&handle, stretch, how)) {
                Some(Ok(reached)) => reached,
                _ => (stretch.split(|byte| *byte == b'/').filter(|name| !name.is_empty()))
                    .try_fold(handle, |above, name| openat(&above, name, flags | OFlag::O_NOFOLLOW, Mode::empty()))?,
            };
        }
        let handle = Rc::new(handle);
        kept.truncate(Self::KEPT - 1);
        kept.insert(0, (SafePath { path: directory.into(), trusted: place.trusted }, Rc::clone(&handle)));
        Ok(handle)
    }

    /// For when directories may have moved. An open handle would also keep a file system from being unmounted.
    pub fn forget(&self) {
        self.0.borrow_mut().clear();
    }
}

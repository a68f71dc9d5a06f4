//! Looking at the host. Nothing here changes it.

use std::any::TypeId;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use nix::dir::Dir;
use nix::fcntl::{AtFlags, OFlag, open, openat, readlinkat};
use nix::sys::stat::{Mode, fstat, fstatat, stat, umask};
use nix::unistd::{AccessFlags, eaccess};

use super::links;
use super::{Epoch, FileKind, HostSettings, Reader, SafePath, Stamp, Stat};
use crate::{Command, Output};
use ragent_base::log::{self, Level, Subject};
use ragent_base::remote::{Metadata, Remote};
use ragent_base::{atomic, process};

/// Where system tools are, even when the agent's own `PATH` lacks them.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Opening a FIFO must not wait for a writer.
const READ: OFlag = OFlag::O_RDONLY.union(OFlag::O_NONBLOCK).union(OFlag::O_NOCTTY).union(OFlag::O_CLOEXEC);

fn unless_missing<T>(result: io::Result<T>, action: &str, path: &Path) -> Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error).with_context(|| format!("Could not {action} {}", path.display())),
    }
}

fn names_in(directory: Dir) -> io::Result<Vec<OsString>> {
    chosen_names_in(directory, |_| true)
}

/// `keeps_file` is asked about those that the listing itself shows to be regular files.
fn chosen_names_in(mut directory: Dir, keeps_file: impl Fn(&OsStr) -> bool) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in directory.iter() {
        let entry = entry?;
        match entry.file_name().to_bytes() {
            b"." | b".." => {}
            name if entry.file_type() == Some(nix::dir::Type::File) && !keeps_file(OsStr::from_bytes(name)) => {}
            name => names.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    names.sort_unstable();
    Ok(names)
}

fn regular_file(opened: OwnedFd, path: &Path) -> Result<File> {
    let kind = Stat::from(fstat(&opened)?).kind;
    ensure!(kind == FileKind::File, "Could not read {}: it is a {}, not a file", path.display(), kind.name());
    Ok(opened.into())
}

impl Reader {
    /// The run's one value of this type, for what several resources would each have to read.
    /// Whoever keeps something in it must tell by [`Reader::epoch`] when that is stale.
    pub fn cache<T: Default + 'static>(&self) -> Rc<T> {
        let mut caches = self.caches.borrow_mut();
        let cache = caches.entry(TypeId::of::<T>()).or_insert_with(|| Rc::new(T::default()));
        Rc::clone(cache).downcast().expect("each cache is kept under its own type")
    }

    /// The last names of the paths that the run itself has written, made or removed since the previous call.
    /// They are only noted from the first call on, and so for one caller.
    pub fn take_changed_names(&self) -> Vec<OsString> {
        self.changed_names.replace(Some(Vec::new())).unwrap_or_default()
    }

    pub fn has_unsaved_edits(&self) -> bool {
        !self.unsaved.borrow().files.is_empty()
    }

    /// Whether a shared file with unsaved edits, or a directory above one, has this name.
    pub fn has_unsaved_edits_at(&self, name: &OsStr) -> bool {
        self.unsaved.borrow().names.contains(name)
    }

    /// A private file without a name, for what is too large to keep in memory.
    pub fn scratch_file(&self) -> Result<File> {
        let path = self.settings.vardir.join(format!(".scratch.{:016x}{}", fastrand::u64(..), atomic::SUFFIX));
        let created = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path);
        let unnamed = created.and_then(|file| std::fs::remove_file(&path).map(|()| file));
        unnamed.with_context(|| format!("Could not make a scratch file in {}", self.settings.vardir.display()))
    }

    /// The agent's umask.
    pub fn umask(&self) -> u32 {
        // To ask for it is to set it, and meanwhile another thread may create a file.
        let mask = umask(Mode::from_bits_truncate(0o077));
        umask(mask);
        mask.bits()
    }

    pub fn mode(&self) -> crate::Mode {
        self.mode
    }

    pub fn settings(&self) -> &HostSettings {
        &self.settings
    }

    pub fn remote(&self) -> Result<&dyn Remote> {
        let remote = self.remote.as_deref().context("There is no server to ask in this run")?;
        if self.remote_epoch.replace(self.epoch()) != self.epoch() {
            remote.forget();
        }
        Ok(remote)
    }

    pub fn static_metadata(&self, title: &str) -> Option<&Metadata> {
        self.static_files.get(title)
    }

    pub fn static_listings(&self, title: &str) -> Option<&HashMap<String, Vec<Metadata>>> {
        self.static_trees.get(title)
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch.get()
    }

    /// The resource at hand, for messages about one property or at its `loglevel`.
    pub fn subject(&self) -> Rc<Subject> {
        Rc::clone(&self.subject.borrow())
    }

    /// Logs a message about the resource at hand.
    pub fn log(&self, level: Level, message: impl std::fmt::Display) {
        if log::enabled(level) {
            self.subject.borrow().log(level, None, &message.to_string());
        }
    }

    /// The whole of a regular file.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        let path = path.as_ref();
        let Some(mut file) = self.open_followed(path)? else { return Ok(None) };
        let mut content = Vec::new();
        file.read_to_end(&mut content).with_context(|| format!("Could not read {}", path.display()))?;
        Ok(Some(content))
    }

    pub fn open_followed(&self, path: &Path) -> Result<Option<File>> {
        let opened = unless_missing(open(path, READ, Mode::empty()).map_err(Into::into), "read", path)?;
        opened.map(|opened| regular_file(opened, path)).transpose()
    }

    pub fn stat(&self, path: impl AsRef<Path>) -> Result<Option<Stat>> {
        unless_missing(stat(path.as_ref()).map(Stat::from).map_err(Into::into), "examine", path.as_ref())
    }

    /// False also for what can't be examined.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        stat(path.as_ref()).is_ok()
    }

    pub fn stamp(&self, path: impl AsRef<Path>) -> Result<Stamp> {
        self.stat(path).map(Stamp::new)
    }

    /// The sorted names in a directory.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Option<Vec<OsString>>> {
        let opened = Dir::open(path.as_ref(), READ | OFlag::O_DIRECTORY, Mode::empty());
        unless_missing(opened.map_err(Into::into).and_then(names_in), "list", path.as_ref())
    }

    /// The path with every symlink resolved.
    pub fn canonical(&self, path: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        unless_missing(std::fs::canonicalize(path.as_ref()), "resolve", path.as_ref())
    }

    /// Where a chain of symlinks ends, whether or not anything is there. A link that is not safe is an error.
    pub fn follow(&self, path: &Path) -> Result<PathBuf> {
        let mut place = SafePath::new(path);
        let mut passed: Vec<(SafePath, u32)> = Vec::new();
        let end = loop {
            match self.lstat(&place)? {
                Some(stat) if stat.kind == FileKind::Link => {
                    let next = SafePath::new(place.path().with_file_name(self.read_link(&place)?));
                    passed.push((place, stat.uid));
                    place = next;
                }
                end => break end,
            }
            if passed.len() > links::MOST_LINKS {
                bail!("{} is a loop of symlinks", path.display());
            }
        };
        for (link, owner) in &passed {
            // What is missing would be created, and so goes by the directory that is to hold it.
            let nearest = end.or_else(|| place.path().ancestors().find_map(|above| self.stat(above).ok()?));
            links::check_owner(link.path(), *owner, nearest.map_or(0, |stat| stat.uid))?;
        }
        let real = match (place.path().parent(), place.path().file_name()) {
            (Some(parent), Some(name)) => self.canonical(parent)?.map(|parent| parent.join(name)),
            _ => self.canonical(place.path())?,
        };
        Ok(real.unwrap_or_else(|| place.path().to_owned()))
    }

    /// The whole of a regular file that is not itself a symlink.
    pub fn read_at(&self, place: &SafePath) -> Result<Option<Vec<u8>>> {
        let opened = self.at(place, |directory, name| openat(directory, name, READ | OFlag::O_NOFOLLOW, Mode::empty()));
        let Some(opened) = unless_missing(opened, "read", place.path())? else { return Ok(None) };
        let mut content = Vec::new();
        let read = regular_file(opened, place.path())?.read_to_end(&mut content);
        read.with_context(|| format!("Could not read {place}"))?;
        Ok(Some(content))
    }

    pub fn lstat(&self, place: &SafePath) -> Result<Option<Stat>> {
        let found = self.at(place, |directory, name| fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW));
        unless_missing(found.map(Stat::from), "examine", place.path())
    }

    /// Opens a regular file.
    pub fn open(&self, place: &SafePath) -> Result<File> {
        let opened = self.at(place, |directory, name| openat(directory, name, READ | OFlag::O_NOFOLLOW, Mode::empty()));
        regular_file(opened.with_context(|| format!("Could not read {place}"))?, place.path())
    }

    /// The sorted names in a real directory.
    pub fn entries(&self, place: &SafePath) -> Result<Option<Vec<OsString>>> {
        self.chosen_entries(place, |_| true)
    }

    /// The same, but regular files that are not `wanted` may be left out.
    pub fn chosen_entries(&self, place: &SafePath, wanted: impl Fn(&OsStr) -> bool) -> Result<Option<Vec<OsString>>> {
        let flags = READ | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW;
        let opened = self.at(place, |directory, name| Dir::openat(directory, name, flags, Mode::empty()));
        unless_missing(opened.and_then(|directory| chosen_names_in(directory, wanted)), "list", place.path())
    }

    pub fn read_link(&self, place: &SafePath) -> Result<PathBuf> {
        let target = self.at(place, |directory, name| readlinkat(directory, name));
        Ok(target.with_context(|| format!("Could not read the link {place}"))?.into())
    }

    /// The SELinux context, if the file has one.
    pub fn label(&self, place: &SafePath) -> Result<Option<String>> {
        let read = self.through_proc(place, |path| xattr::get(path, "security.selinux"));
        let label = match read {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => None,
            read => unless_missing(read, "read the SELinux context of", place.path())?.flatten(),
        };
        Ok(label.map(|label| String::from_utf8_lossy(&label).trim_end_matches('\0').to_owned()))
    }

    pub fn is_executable(&self, path: &Path) -> bool {
        matches!(self.stat(path), Ok(Some(Stat { kind: FileKind::File, .. })))
            && eaccess(path, AccessFlags::X_OK).is_ok()
    }

    /// Finds a program in the agent's `PATH` or the system's directories.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let own = std::env::var_os("PATH").unwrap_or_default();
        let directories = std::env::split_paths(&own).chain(std::env::split_paths(SYSTEM_PATH));
        directories.map(|directory| directory.join(program)).find(|path| path.is_absolute() && self.is_executable(path))
    }

    /// Runs a command of ours that is known to change nothing, such as a package query.
    pub fn query(&self, command: &Command) -> Result<Output> {
        self.log(Level::Debug, format_args!("Executing: '{command}'"));
        process::run(command)
    }

    /// Runs a check that the operator wrote, such as `unless`. As in Puppet, this happens under noop too.
    pub fn probe(&self, command: &Command) -> Result<Output> {
        self.run_unknown(command)
    }

    /// Runs a command that could change anything.
    pub(super) fn run_unknown(&self, command: &Command) -> Result<Output> {
        self.yield_to_others();
        self.query(command)
    }

    /// Call this before another program works on the host. It counts as a probe.
    pub fn yield_to_others(&self) {
        self.epoch.set(Epoch { probes: self.epoch().probes + 1, ..self.epoch() });
        self.directories.forget();
        self.accounts.forget();
        self.sync_directories();
    }

    /// An error is kept for the end of the run. The resource at hand is not its cause, and to fail that one would
    /// lose a refresh, or have a service taken for stopped.
    pub(super) fn sync_directories(&self) {
        // A change must not outlast a power cut that its record does not.
        if let Some(Err(error)) = self.journal().map(|mut journal| journal.sync()) {
            self.sync_error.set(Some(error));
        }
        for directory in self.unsynced.take() {
            if let Err(error) = atomic::sync_directory(&directory) {
                self.sync_error.set(Some(error.into()));
            }
        }
    }

    /// Makes a system call relative to the directory that holds `place`.
    pub(super) fn at<T>(&self, place: &SafePath, call: impl Fn(&OwnedFd, &OsStr) -> nix::Result<T>) -> io::Result<T> {
        self.with_descriptors(|| Ok(call(&*self.directories.parent_of(place)?, place.name())?))
    }

    /// If there are no descriptors left, lets go of those that are only held for speed, and tries again.
    pub(super) fn with_descriptors<T>(&self, attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match attempt() {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                self.directories.forget();
                self.sync_directories();
                attempt()
            }
            result => result,
        }
    }

    /// For calls that only take a path: one that leads through the handle of the directory that holds `place`.
    pub(super) fn through_proc<T>(&self, place: &SafePath, call: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let directory = self.directories.parent_of(place)?;
        call(&Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(place.name()))
    }
}

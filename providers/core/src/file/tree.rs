//! Lists a tree on the host. A symlink is entered only if the resource says to follow links.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ragent_api::{FileKind, Reader, Result, SafePath, Stat, ensure};
use ragent_base::pattern::{GlobRules, glob_matches};

#[derive(Clone, Default)]
pub struct Descent {
    /// How many levels below the root.
    pub limit: Option<u32>,
    pub ignore: Vec<String>,
    /// Globs. If given, files with other names need not be listed.
    pub matches: Option<Vec<String>>,
    /// No limit unless positive.
    pub max_files: i64,
    pub follows_links: bool,
}

impl Descent {
    pub fn is_match(&self, name: &OsStr) -> bool {
        let rules = GlobRules { by_component: true, match_hidden: true };
        let fits = |glob: &String| glob_matches(glob, &name.to_string_lossy(), rules);
        self.matches.as_ref().is_none_or(|globs| globs.iter().any(fits))
    }
}

pub struct Found {
    pub place: SafePath,
    pub stat: Stat,
    /// It is a symlink, and `stat` describes what it points to.
    pub was_followed: bool,
}

impl Found {
    /// Its path below `root`, which is empty for the root itself.
    pub fn below(&self, root: &Path) -> &Path {
        let rest = self.place.path().as_os_str().as_bytes().get(root.as_os_str().len()..).unwrap_or_default();
        Path::new(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
    }
}

/// The root and all below it, each directory before what it holds, in the order of their names.
/// Below the root, what `skips` says is left out with everything in it.
pub fn walk(root: &Path, descent: &Descent, skips: impl Fn(&Path) -> bool, host: &Reader) -> Result<Vec<Found>> {
    walk_from(SafePath::new(root), descent, skips, host)
}

pub fn walk_from(
    root: SafePath,
    descent: &Descent,
    skips: impl Fn(&Path) -> bool,
    host: &Reader,
) -> Result<Vec<Found>> {
    walk_with(root, descent, skips, |_, name| descent.max_files > 0 || descent.is_match(name), host)
}

/// For when only names matter: what its directory lists as a regular file is not examined, and comes second if it matches.
pub fn walk_by_name(root: &Path, descent: &Descent, host: &Reader) -> Result<(Vec<Found>, Vec<SafePath>)> {
    let files = RefCell::new(Vec::new());
    let examines = |directory: &SafePath, name: &OsStr| {
        files.borrow_mut().extend(descent.is_match(name).then(|| directory.join(name)));
        false
    };
    let others = walk_with(SafePath::new(root), descent, |_| false, examines, host)?;
    let mut files = files.into_inner();
    files.sort_unstable_by(|one, other| one.path().as_os_str().cmp(other.path().as_os_str()));
    Ok((others, files))
}

/// `examines` is asked about the regular files of each directory, where its listing tells kinds.
fn walk_with(
    root: SafePath,
    descent: &Descent,
    skips: impl Fn(&Path) -> bool,
    examines: impl Fn(&SafePath, &OsStr) -> bool,
    host: &Reader,
) -> Result<Vec<Found>> {
    let shown = root.path().to_owned();
    let mut found = Vec::new();
    let mut pending = vec![(root, 0)];
    // The directories above the entry at hand, to notice a symlink that leads back into one.
    let mut above: Vec<(u64, u64)> = Vec::new();
    while let Some((place, depth)) = pending.pop() {
        let Some(own) = host.lstat(&place)? else { continue };
        let followed =
            if descent.follows_links && own.kind == FileKind::Link { host.stat(place.path())? } else { None };
        let stat = followed.unwrap_or(own);
        above.truncate(depth);
        if stat.kind == FileKind::Directory && descent.limit.is_none_or(|limit| depth < limit as usize) {
            ensure!(
                followed.is_none() || !above.contains(&(stat.device, stat.inode)),
                "{place} is a symlink to a directory that holds it"
            );
            above.push((stat.device, stat.inode));
            let wanted = |name: &OsStr| examines(&place, name);
            let names =
                if followed.is_some() { host.list(place.path())? } else { host.chosen_entries(&place, wanted)? };
            for name in names.unwrap_or_default().iter().rev() {
                let entry = if followed.is_some() {
                    SafePath::new(PathBuf::from_iter([place.path(), name.as_ref()]))
                } else {
                    place.join(name)
                };
                let is_ignored =
                    descent.ignore.iter().any(|glob| glob_matches(glob, &name.to_string_lossy(), GlobRules::default()));
                if !is_ignored && !skips(entry.path()) {
                    pending.push((entry, depth + 1));
                }
            }
        }
        ensure!(
            descent.max_files <= 0 || found.len() as i64 <= descent.max_files,
            "The directory '{}' contains more than the {} entries that max_files allows",
            shown.display(),
            descent.max_files
        );
        found.push(Found { place, stat, was_followed: followed.is_some() });
    }
    Ok(found)
}

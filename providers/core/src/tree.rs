//! Lists a tree on the host. A symlink is entered only if the resource says to follow links.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ragent_api::{FileKind, Reader, Result, SafePath, Stat, ensure};
use ragent_base::pattern::{GlobRules, glob_matches};

#[derive(Default)]
pub struct WalkOptions {
    /// How many levels below the root.
    pub limit: Option<u32>,
    pub ignore: Vec<String>,
    /// No limit unless positive.
    pub max_files: i64,
    pub follows_links: bool,
}

impl WalkOptions {
    fn ignores(&self, name: &OsStr) -> bool {
        self.ignore.iter().any(|glob| glob_matches(glob, &name.to_string_lossy(), GlobRules::default()))
    }
}

pub struct Entry {
    pub path: SafePath,
    pub stat: Stat,
    /// It is a symlink, and `stat` describes what it points to.
    pub was_followed: bool,
}

impl Entry {
    /// Its path below `root`, which is empty for the root itself.
    pub fn below(&self, root: &Path) -> &Path {
        let whole = self.path.path().as_os_str().as_bytes();
        let rest = whole.get(root.as_os_str().len()..).unwrap_or_default();
        Path::new(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
    }
}

/// The root and all below it, each directory before what it holds, in the order of their names.
pub fn walk(root: SafePath, options: &WalkOptions, host: &Reader) -> Result<Vec<Entry>> {
    walk_filtered(root, options, |_| false, |_, _| true, host)
}

/// Below the root, what `skips` names is left out with everything in it.
///
/// `wants_file` gets a directory and the name of a regular file in it, and saves an `lstat` by refusing the file.
/// It is not asked on a file system whose listings don't tell kinds.
pub fn walk_filtered(
    root: SafePath,
    options: &WalkOptions,
    skips: impl Fn(&Path) -> bool,
    wants_file: impl Fn(&SafePath, &OsStr) -> bool,
    host: &Reader,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut pending = vec![(root.clone(), 0)];
    // The directories above the entry at hand, to notice a symlink that leads back into one.
    let mut ancestors = Vec::new();
    while let Some((path, depth)) = pending.pop() {
        let Some(entry) = examine(path, options.follows_links, host)? else { continue };
        let Entry { path, stat, was_followed } = &entry;
        ancestors.truncate(depth);
        if stat.kind == FileKind::Directory && options.limit.is_none_or(|limit| depth < limit as usize) {
            let inode = (stat.device, stat.inode);
            ensure!(!was_followed || !ancestors.contains(&inode), "{path} is a symlink to a directory that holds it");
            ancestors.push(inode);
            let names = if *was_followed {
                host.list(path.path())?
            } else {
                host.chosen_entries(path, |name| wants_file(path, name))?
            };
            for name in names.unwrap_or_default().iter().rev() {
                let child = if *was_followed { SafePath::new(path.path().join(name)) } else { path.join(name) };
                if !options.ignores(name) && !skips(child.path()) {
                    pending.push((child, depth + 1));
                }
            }
        }
        let max_files = options.max_files;
        ensure!(
            max_files <= 0 || entries.len() as i64 <= max_files,
            "The directory '{root}' contains more than the {max_files} entries that max_files allows"
        );
        entries.push(entry);
    }
    Ok(entries)
}

/// A link that leads nowhere is not followed.
pub fn examine(path: SafePath, follows_links: bool, host: &Reader) -> Result<Option<Entry>> {
    let Some(own) = host.lstat(&path)? else { return Ok(None) };
    let followed = if follows_links && own.kind == FileKind::Link { host.stat(path.path())? } else { None };
    Ok(Some(Entry { path, stat: followed.unwrap_or(own), was_followed: followed.is_some() }))
}

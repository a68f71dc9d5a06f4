//! Pluginsync: makes two local directories mirror the modules' `lib` and `facts.d`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ragent_api::FileKind;
use ragent_base::atomic;
use ragent_base::checksum::Verifying;
use ragent_base::log::{self, Kind, Level};
use ragent_base::pattern::{GlobRules, glob_matches};
use ragent_base::remote::{Download, Metadata, Query, Recursion, Remote};
use ragent_config::{Place, Settings};
use ragent_store::Store;

/// Gives the paths that changed, or `None`, having changed nothing, if the server has no such environment.
pub(super) fn sync(settings: &Settings, remote: &dyn Remote) -> Result<Option<Vec<PathBuf>>> {
    let changed = RefCell::default();
    let ignore: Vec<_> = settings.pluginsignore.split_whitespace().map(str::to_owned).collect();
    let mirror = |name: &str, source, destination, keeps_modes| {
        log::info!("Retrieving {name}");
        let mirror = Mirror { settings, remote, source, destination, keeps_modes, ignore: &ignore, changed: &changed };
        mirror.update().with_context(|| format!("Failed to retrieve {name}"))
    };
    if !mirror("pluginfacts", &settings.pluginfactsource, &settings.pluginfactdest, true)? {
        return Ok(None);
    }
    ensure!(
        mirror("plugin", &settings.pluginsource, &settings.plugindest, false)?,
        "Failed to retrieve plugin: the server has no {}",
        settings.pluginsource
    );
    Ok(Some(changed.take()))
}

struct Mirror<'a> {
    settings: &'a Settings,
    remote: &'a dyn Remote,
    source: &'a str,
    destination: &'a Place,
    /// External facts need their execute bit.
    keeps_modes: bool,
    ignore: &'a [String],
    changed: &'a RefCell<Vec<PathBuf>>,
}

/// Files by relative path, with `None` for a directory. A directory sorts before its contents.
type Wanted<'a> = BTreeMap<&'a Path, Option<&'a Metadata>>;

impl Mirror<'_> {
    fn update(&self) -> Result<bool> {
        let source_permissions = if self.keeps_modes { "use" } else { "ignore" };
        let query = Query { follow_links: true, checksum: super::apply::digest(self.settings), source_permissions };
        let recursion = Recursion { limit: None, ignore: self.ignore.to_vec(), max_files: -1 };
        let Some(listing) = self.remote.search(self.source, &query, &recursion)? else { return Ok(false) };
        let wanted = self.wanted(&listing)?;

        Store(self.settings).directory(self.destination)?;
        // After the purge no symlink is left on a wanted path, so nothing can be written outside the destination.
        self.purge(Path::new(""), &wanted)?;
        for (relative, file) in wanted.iter().filter_map(|(relative, file)| Some((relative, (*file)?))) {
            self.remote.expect_download(&self.download_of(file), &file.checksum, &self.destination.join(relative));
        }
        for (relative, file) in wanted {
            let path = self.destination.join(relative);
            let outcome = match file {
                Some(file) => self.update_file(&path, file),
                None if path.is_dir() => Ok(()),
                None => DirBuilder::new()
                    .mode(0o755)
                    .create(&path)
                    .map(|()| self.tell(&path, "ensure", "created"))
                    .map_err(Into::into),
            };
            outcome.with_context(|| format!("Could not update {}", path.display()))?;
        }
        Ok(true)
    }

    fn is_ignored(&self, relative: &Path) -> bool {
        let matches = |name: &str| self.ignore.iter().any(|pattern| glob_matches(pattern, name, GlobRules::default()));
        relative.iter().any(|name| matches(&name.to_string_lossy()))
    }

    fn wanted<'a>(&self, listing: &'a [Metadata]) -> Result<Wanted<'a>> {
        let mut wanted = Wanted::new();
        for entry in listing.iter().filter(|entry| entry.relative_path != ".") {
            let relative = Path::new(&entry.relative_path);
            if self.is_ignored(relative) {
                continue;
            }
            let file = match entry.kind {
                FileKind::File => Some(entry),
                FileKind::Directory => None,
                _ => bail!("{} is neither a file nor a directory", entry.relative_path),
            };
            wanted.entry(relative).or_insert(file);
            for directory in relative.ancestors().skip(1).filter(|directory| !directory.as_os_str().is_empty()) {
                wanted.entry(directory).or_insert(None);
            }
        }
        Ok(wanted)
    }

    fn purge(&self, directory: &Path, wanted: &Wanted) -> Result<()> {
        let whole = self.destination.join(directory);
        for entry in fs::read_dir(&whole).with_context(|| format!("Could not list {}", whole.display()))? {
            let entry = entry?;
            let (relative, kind): (PathBuf, _) = (directory.join(entry.file_name()), entry.file_type()?);
            match wanted.get(relative.as_path()) {
                Some(None) if kind.is_dir() => self.purge(&relative, wanted)?,
                Some(Some(_)) if kind.is_file() => {}
                _ if self.is_ignored(&relative) => {}
                _ => {
                    let path = entry.path();
                    let removal = if kind.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
                    removal.with_context(|| format!("Could not remove {}", path.display()))?;
                    self.tell(&path, "ensure", "removed");
                }
            }
        }
        Ok(())
    }

    fn download_of(&self, file: &Metadata) -> Download {
        Download::Source(format!("{}/{}", self.source.trim_end_matches('/'), file.relative_path))
    }

    fn update_file(&self, path: &Path, wanted: &Metadata) -> Result<()> {
        let algorithm = wanted.checksum.algorithm;
        let new = &wanted.checksum;
        ensure!(algorithm.is_digest(), "the server gave no checksum of its content");
        let mode = wanted.mode.filter(|_| self.keeps_modes).map_or(0o644, |mode| mode & 0o777);
        let present = File::open(path).ok();
        let old = present.as_ref().map(|file| algorithm.of_stream(file)).transpose()?;
        if let Some(file) = present.filter(|_| old.as_ref() == Some(new)) {
            let found = file.metadata()?.mode() & 0o7777;
            if self.keeps_modes && found != mode {
                file.set_permissions(Permissions::from_mode(mode))?;
                self.tell(path, "mode", &format!("mode changed '{found:04o}' to '{mode:04o}'"));
            }
            return Ok(());
        }
        let download = self.download_of(wanted);
        atomic::receive(path, mode, |staged| self.remote.download(&download, &mut Verifying::new(new, staged)))?;
        match old {
            Some(old) => self.tell(path, "content", &format!("content changed '{old}' to '{new}'")),
            None => self.tell(path, "ensure", &format!("defined content as '{new}'")),
        }
        Ok(())
    }

    fn tell(&self, path: &Path, property: &str, message: &str) {
        self.changed.borrow_mut().push(path.to_owned());
        let source = format!("/File[{}]/{property}", path.display());
        log::event(Level::Notice, Kind::Detail, Some(&source), message);
    }
}

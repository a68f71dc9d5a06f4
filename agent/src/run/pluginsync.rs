//! Pluginsync: makes two local directories mirror the modules' `lib` and `facts.d`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ragent_api::FileKind;
use ragent_base::atomic;
use ragent_base::checksum::{Algorithm, Checksum, Verifying};
use ragent_base::log::{self, Kind, Level};
use ragent_base::pattern::{GlobRules, glob_matches};
use ragent_base::remote::{Download, Metadata, Query, Recursion, Remote};
use ragent_config::{ManagedPath, Settings};
use ragent_store::FileStore;

use super::providers::digest;

/// Gives the paths that changed, or `None`, having changed nothing, if the server has no such environment.
pub(super) fn sync(settings: &Settings, store: &FileStore, remote: &dyn Remote) -> Result<Option<Vec<PathBuf>>> {
    let mut mirror = Mirror {
        store,
        remote,
        digest: digest(settings),
        ignore: settings.pluginsignore.split_whitespace().map(str::to_owned).collect(),
        source: &settings.pluginfactsource,
        destination: &settings.pluginfactdest,
        keeps_modes: true,
        changed: Vec::new(),
    };
    log::info!("Retrieving pluginfacts");
    if !mirror.update().context("Failed to retrieve pluginfacts")? {
        return Ok(None);
    }

    let mut mirror =
        Mirror { source: &settings.pluginsource, destination: &settings.plugindest, keeps_modes: false, ..mirror };
    log::info!("Retrieving plugin");
    let is_served = mirror.update().context("Failed to retrieve plugin")?;
    ensure!(is_served, "Failed to retrieve plugin: the server has no {}", settings.pluginsource);
    Ok(Some(mirror.changed))
}

struct Mirror<'a> {
    store: &'a FileStore,
    remote: &'a dyn Remote,
    digest: Algorithm,
    ignore: Vec<String>,
    source: &'a str,
    destination: &'a ManagedPath,
    /// External facts need their execute bit.
    keeps_modes: bool,
    changed: Vec<PathBuf>,
}

/// Files by relative path, with `None` for a directory. A directory sorts before its contents.
/// Paths are compared as bytes, which is much quicker than by their components.
type Wanted<'a> = BTreeMap<&'a OsStr, Option<&'a Metadata>>;

/// A file that is to be downloaded, with its present checksum if it exists.
struct Stale<'a> {
    path: PathBuf,
    wanted: &'a Metadata,
    old: Option<Checksum>,
}

impl Mirror<'_> {
    /// Returns whether the server has the source.
    fn update(&mut self) -> Result<bool> {
        let source_permissions = if self.keeps_modes { "use" } else { "ignore" };
        let query = Query { follow_links: true, checksum: self.digest, source_permissions };
        let recursion = Recursion { limit: None, ignore: self.ignore.clone(), max_files: -1 };
        let Some(listing) = self.remote.search(self.source, &query, &recursion)? else { return Ok(false) };
        let wanted = self.wanted(&listing)?;

        self.store.directory(self.destination)?;
        // After the purge no symlink is left on a wanted path, so nothing can be written outside the destination.
        self.purge(Path::new(""), &wanted)?;
        let mut stale = Vec::new();
        for (relative, file) in wanted {
            let path = self.destination.join(relative);
            let outcome = match file {
                Some(file) => self.check_file(&path, file).map(|found| stale.extend(found)),
                None => self.make_directory(&path),
            };
            outcome.with_context(|| could_not_update(&path))?;
        }
        for Stale { path, wanted, .. } in &stale {
            self.remote.expect_download(&self.download_of(wanted), &wanted.checksum, path);
        }
        for file in &stale {
            self.download(file).with_context(|| could_not_update(&file.path))?;
        }
        Ok(true)
    }

    fn make_directory(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            DirBuilder::new().mode(0o755).create(path)?;
            self.note_change(path, "ensure", "created");
        }
        Ok(())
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
            wanted.entry(relative.as_os_str()).or_insert(file);
            for directory in relative.ancestors().skip(1).filter(|directory| !directory.as_os_str().is_empty()) {
                wanted.entry(directory.as_os_str()).or_insert(None);
            }
        }
        Ok(wanted)
    }

    fn purge(&mut self, directory: &Path, wanted: &Wanted) -> Result<()> {
        let whole = self.destination.join(directory);
        for entry in fs::read_dir(&whole).with_context(|| format!("Could not list {}", whole.display()))? {
            let entry = entry?;
            let relative = directory.join(entry.file_name());
            let kind = entry.file_type()?;
            match wanted.get(relative.as_os_str()) {
                Some(None) if kind.is_dir() => self.purge(&relative, wanted)?,
                Some(Some(_)) if kind.is_file() => {}
                _ if self.is_ignored(&relative) => {}
                _ => {
                    let path = entry.path();
                    let removal = if kind.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
                    removal.with_context(|| format!("Could not remove {}", path.display()))?;
                    self.note_change(&path, "ensure", "removed");
                }
            }
        }
        Ok(())
    }

    fn download_of(&self, file: &Metadata) -> Download {
        Download::Source(format!("{}/{}", self.source.trim_end_matches('/'), file.relative_path))
    }

    fn mode_of(&self, wanted: &Metadata) -> u32 {
        match wanted.mode {
            Some(mode) if self.keeps_modes => mode & 0o777,
            _ => 0o644,
        }
    }

    /// Corrects the mode of a file whose content is right.
    fn check_file<'a>(&mut self, path: &Path, wanted: &'a Metadata) -> Result<Option<Stale<'a>>> {
        let algorithm = wanted.checksum.algorithm;
        ensure!(algorithm.is_digest(), "the server gave no checksum of its content");
        let Ok(file) = File::open(path) else { return Ok(Some(Stale { path: path.to_owned(), wanted, old: None })) };
        let present = algorithm.of_stream(&file)?;
        if present != wanted.checksum {
            return Ok(Some(Stale { path: path.to_owned(), wanted, old: Some(present) }));
        }
        if self.keeps_modes {
            let mode = self.mode_of(wanted);
            let found = file.metadata()?.mode() & 0o7777;
            if found != mode {
                file.set_permissions(Permissions::from_mode(mode))?;
                self.note_change(path, "mode", &format!("mode changed '{found:04o}' to '{mode:04o}'"));
            }
        }
        Ok(None)
    }

    fn download(&mut self, Stale { path, wanted, old }: &Stale) -> Result<()> {
        let new = &wanted.checksum;
        let download = self.download_of(wanted);
        let mode = self.mode_of(wanted);
        atomic::receive(path, mode, |staged| self.remote.download(&download, &mut Verifying::new(new, staged)))?;
        match old {
            Some(old) => self.note_change(path, "content", &format!("content changed '{old}' to '{new}'")),
            None => self.note_change(path, "ensure", &format!("defined content as '{new}'")),
        }
        Ok(())
    }

    fn note_change(&mut self, path: &Path, property: &str, message: &str) {
        self.changed.push(path.to_owned());
        let source = format!("/File[{}]/{property}", path.display());
        log::event(Level::Notice, Kind::Detail, Some(&source), message);
    }
}

fn could_not_update(path: &Path) -> String {
    format!("Could not update {}", path.display())
}

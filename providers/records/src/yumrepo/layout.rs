//! Where yum and dnf look for repositories.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ragent_api::Reader;

use super::repo_file::{MAIN_FILES, RepoFile, is_main_file};

const DEFAULT_DIRECTORIES: &str = "/etc/distro.repos.d /etc/yum.repos.d /etc/yum/repos.d";

#[derive(Clone, Default, PartialEq)]
pub struct Layout {
    pub main: PathBuf,
    /// Those of `reposdir` that exist. New repositories go to the last, as in Puppet.
    pub directories: Vec<PathBuf>,
}

impl Layout {
    pub fn read(host: &Reader) -> Result<Self> {
        let main = PathBuf::from(MAIN_FILES.into_iter().find(|path| host.exists(path)).unwrap_or(MAIN_FILES[0]));
        let settings = RepoFile::read(&main, host)?;
        let listed = settings.value("main", "reposdir").unwrap_or(DEFAULT_DIRECTORIES).split([',', ' ', '\t', '\n']);
        let directories =
            listed.filter(|directory| directory.starts_with('/') && host.exists(directory)).map(PathBuf::from);
        Ok(Self { directories: directories.collect(), main })
    }

    /// Whether yum reads the file at `path`.
    pub fn covers(&self, path: &Path) -> bool {
        path == self.main || self.directories.iter().any(|directory| path.parent() == Some(directory))
    }

    /// The file that `target`, a full path or a name, stands for.
    pub fn resolve(&self, target: &str) -> PathBuf {
        let given = Path::new(target);
        if given.is_absolute() && (is_main_file(given) || !self.covers(given)) {
            return given.to_owned();
        }
        let directory =
            if given.is_absolute() { given.parent() } else { self.directories.last().map(PathBuf::as_path) };
        let Some(directory) = directory else { return self.main.clone() };
        let name = given.file_name().unwrap_or_default().to_string_lossy();
        directory.join(format!("{}.repo", name.strip_suffix(".repo").unwrap_or(&name)))
    }
}

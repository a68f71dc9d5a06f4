//! How the host's releases of concat and inifile behave, where releases differ.

use std::cell::OnceCell;
use std::path::PathBuf;

use super::recognise;

/// A module that is missing or unknown counts as Debian 12's. Each is read on first use, which is after pluginsync.
#[derive(Default)]
pub struct InstalledModules {
    /// Where plugins are looked for, in order.
    directories: Vec<PathBuf>,
    concat: OnceCell<&'static str>,
    inifile: OnceCell<&'static str>,
}

/// What inifile does with a section once it has removed its last setting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EmptiedSection {
    /// Up to 6.1.0: it goes if no line at all is left.
    RemovedIfBare,
    /// 6.1.1 and 6.2.0: it goes if only empty lines are left, and so do they.
    RemovedIfBlank,
    Kept,
}

impl InstalledModules {
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self { directories, ..Self::default() }
    }

    /// From concat 10, a file with a list of tags also takes the fragments that have one of them.
    pub fn concat_matches_any_tag(&self) -> bool {
        *self.concat.get_or_init(|| self.behaviour_of("puppet/type/concat_file.rb")) == "concat::any_tag"
    }

    pub fn emptied_ini_section(&self) -> EmptiedSection {
        match *self.inifile.get_or_init(|| self.behaviour_of("puppet/util/ini_file.rb")) {
            "inifile::removes_blank_section" => EmptiedSection::RemovedIfBlank,
            "inifile::keeps_section" => EmptiedSection::Kept,
            _ => EmptiedSection::RemovedIfBare,
        }
    }

    fn behaviour_of(&self, path: &str) -> &'static str {
        let source = self.directories.iter().find_map(|directory| std::fs::read(directory.join(path)).ok());
        source.and_then(|source| recognise(&source)).map_or("", |known| known.behaviour)
    }
}

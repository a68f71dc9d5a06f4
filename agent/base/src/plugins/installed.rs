//! How the host's releases of concat and inifile behave, where releases differ.

use std::cell::OnceCell;
use std::path::PathBuf;

use super::recognise;

const CONCAT_FILE: &str = "puppet/type/concat_file.rb";
const INI_FILE: &str = "puppet/util/ini_file.rb";
const ANY_TAG: &str = "concat::any_tag";
const REMOVES_BLANK_SECTION: &str = "inifile::removes_blank_section";
const KEEPS_SECTION: &str = "inifile::keeps_section";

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
        *self.concat.get_or_init(|| self.behaviour_of(CONCAT_FILE)) == ANY_TAG
    }

    pub fn emptied_ini_section(&self) -> EmptiedSection {
        match *self.inifile.get_or_init(|| self.behaviour_of(INI_FILE)) {
            REMOVES_BLANK_SECTION => EmptiedSection::RemovedIfBlank,
            KEEPS_SECTION => EmptiedSection::Kept,
            _ => EmptiedSection::RemovedIfBare,
        }
    }

    fn behaviour_of(&self, path: &str) -> &'static str {
        let source = self.directories.iter().find_map(|directory| std::fs::read(directory.join(path)).ok());
        source.and_then(|source| recognise(&source)).map_or("", |known| known.behaviour)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::plugins::all_known;

    #[test]
    fn each_variant_of_a_type_is_on_the_file_that_is_asked() {
        let variants = all_known().filter(|known| known.path.starts_with("puppet/") && known.behaviour.contains("::"));
        let listed: BTreeSet<_> = variants.map(|known| (known.path, known.behaviour)).collect();
        let asked = [(CONCAT_FILE, ANY_TAG), (INI_FILE, REMOVES_BLANK_SECTION), (INI_FILE, KEEPS_SECTION)];
        assert_eq!(listed, asked.into());
    }
}

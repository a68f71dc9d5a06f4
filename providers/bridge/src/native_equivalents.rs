//! Checks that a built-in type really does what the host's own plugins would.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ragent_base::plugins::{all_known, recognise};
use ragent_base::text;

use crate::paths_in;

struct ModuleTypes {
    types: &'static [&'static str],
    module: &'static str,
    /// Each of their files has a line with this behaviour in `agent/base/src/plugins/known.txt`.
    behaviour: &'static str,
}

const MODULE_TYPES: [ModuleTypes; 4] = [
    ModuleTypes { types: &["concat_file", "concat_fragment"], module: "concat", behaviour: "concat" },
    ModuleTypes { types: &["ini_setting", "ini_subsetting"], module: "inifile", behaviour: "inifile" },
    ModuleTypes { types: &["anchor"], module: "stdlib", behaviour: "anchor" },
    ModuleTypes { types: &["file_line"], module: "stdlib", behaviour: "file_line" },
];

/// Why the type's module, if the host has it, is not one that the built-in type is known to match.
pub fn unknown_version(kind: &str, directories: &[PathBuf]) -> Option<String> {
    let ModuleTypes { module, behaviour, .. } = MODULE_TYPES.into_iter().find(|it| it.types.contains(&kind))?;
    let files: BTreeSet<_> = all_known().filter(|known| known.behaviour == behaviour).map(|known| known.path).collect();
    for file in files {
        let Some((path, source)) = read_first(file, directories) else { continue };
        if recognise(&source).is_none_or(|known| known.path != file) {
            let path = path.display();
            return Some(format!(
                "{path} is not that of {module} in a release that the built-in {kind} matches (see native_types)"
            ));
        }
    }
    None
}

fn read_first(file: &str, directories: &[PathBuf]) -> Option<(PathBuf, Vec<u8>)> {
    directories.iter().find_map(|directory| {
        let path = directory.join(file);
        std::fs::read(&path).ok().map(|content| (path, content))
    })
}

/// A module's provider may claim to be the default, and only Ruby can tell whether it is.
pub fn rival_default(kind: &str, built_in: &[&str], directories: &[PathBuf]) -> Option<String> {
    for directory in directories {
        for path in paths_in(&directory.join("puppet/provider").join(kind)) {
            let is_built_in = path.file_stem().is_some_and(|stem| built_in.iter().any(|name| stem == *name));
            if !is_built_in && claims_default(&path) {
                return Some(format!("{} may be the default provider of {kind} (see native_types)", path.display()));
            }
        }
    }
    None
}

fn claims_default(provider: &Path) -> bool {
    let source = text::decode(&std::fs::read(provider).unwrap_or_default());
    source.lines().any(|line| line.trim_start().starts_with("defaultfor"))
}

//! The modules on this host, for commands that have no server.

use std::path::{Path, PathBuf};

use ragent_config::{Config, Origin, Section, environment_setting};

/// The directories of modules.
pub fn path(config: &Config) -> Vec<PathBuf> {
    if let Some(given) = &config.modulepath {
        return split(given, Path::new("."));
    }
    let environments = split(&config.environmentpath, Path::new("."));
    let found = environments.iter().map(|parent| parent.join(&config.environment)).find(|it| it.is_dir());
    let Some(environment) = found else { return split(&config.basemodulepath, Path::new(".")) };
    let list = environment_setting(&environment, "modulepath").unwrap_or_else(|| "modules:$basemodulepath".to_owned());
    list.split(':').flat_map(|entry| split(&expand(config, entry), &environment)).collect()
}

/// Replaces each part of the path that is a `$setting`.
fn expand(config: &Config, path: &str) -> String {
    let value_of = |part: &str| config.show(part.strip_prefix('$')?).ok();
    let parts: Vec<_> = path.split('/').map(|part| value_of(part).unwrap_or_else(|| part.to_owned())).collect();
    parts.join("/")
}

/// One directory of each module, such as `lib`. A module hides later ones of its name.
pub fn directories(config: &Config, name: &str) -> Vec<PathBuf> {
    let mut modules: Vec<PathBuf> = Vec::new();
    for parent in path(config) {
        let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
        let mut found: Vec<_> = entries.map(|entry| entry.path()).collect();
        found.retain(|module| modules.iter().all(|earlier| earlier.file_name() != module.file_name()));
        found.sort_unstable();
        modules.extend(found);
    }
    modules.iter().map(|module| module.join(name)).filter(|directory| directory.is_dir()).collect()
}

/// The modules' directories of facts, for a command that takes facts from them. An agent has only synced ones.
pub fn fact_directories(config: &Config, name: &str) -> Vec<PathBuf> {
    let is_local = config.section() == Section::User || config.origin("modulepath") == Origin::CommandLine;
    if is_local { directories(config, name) } else { Vec::new() }
}

fn split(list: &str, base: &Path) -> Vec<PathBuf> {
    let entries = list.split(':').filter(|entry| !entry.is_empty());
    entries.flat_map(|entry| std::path::absolute(base.join(entry))).collect()
}

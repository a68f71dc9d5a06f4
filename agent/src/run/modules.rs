//! The modules on this host, for commands that have no server.

use std::path::{Path, PathBuf};

use ragent_config::{Config, Origin, Section};

/// The directories of modules.
pub fn path(config: &Config) -> Vec<PathBuf> {
    if let Some(given) = &config.modulepath {
        return split(given, Path::new("."));
    }
    let environments = split(&config.environmentpath, Path::new("."));
    let found = environments.iter().map(|parent| parent.join(&config.environment)).find(|it| it.is_dir());
    let Some(environment) = found else { return split(&config.basemodulepath, Path::new(".")) };
    let list = configured_for(&environment).unwrap_or_else(|| "modules:$basemodulepath".to_owned());
    let setting = |entry: &str| config.show(entry.strip_prefix('$')?).ok();
    let expand = |entry: &str| {
        let parts = entry.split('/').map(|part| setting(part).unwrap_or_else(|| part.to_owned()));
        Vec::from_iter(parts).join("/")
    };
    list.split(':').flat_map(|entry| split(&expand(entry), &environment)).collect()
}

/// One directory of each module, such as `lib`. A module hides later ones of its name.
pub fn directories(config: &Config, name: &str) -> Vec<PathBuf> {
    let mut modules: Vec<PathBuf> = Vec::new();
    for parent in path(config) {
        let mut found = Vec::from_iter(std::fs::read_dir(parent).into_iter().flatten().flatten().map(|it| it.path()));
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

fn configured_for(environment: &Path) -> Option<String> {
    let text = std::fs::read(environment.join("environment.conf")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let (_, value) =
        text.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "modulepath")?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
}

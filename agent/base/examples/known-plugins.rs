//! Usage: known-plugins MODULE...
//!
//! Prints the lines that `src/plugins/known.txt` lacks for these unpacked modules. Each new line takes the behaviour of
//! the last line with its path, so read what has changed before you keep it.

use std::path::Path;

use anyhow::{Context, Result};
use ragent_base::plugins::{KnownPlugin, all_known, fingerprint, recognise};

fn main() -> Result<()> {
    let mut latest: Vec<KnownPlugin> = Vec::new();
    for known in all_known() {
        latest.retain(|earlier| earlier.path != known.path);
        latest.push(known);
    }
    for module in std::env::args_os().skip(1) {
        let module = Path::new(&module);
        let release = release_of(module).with_context(|| format!("{} is no module", module.display()))?;
        for KnownPlugin { path, behaviour, .. } in &latest {
            let Ok(source) = std::fs::read(module.join("lib").join(path)) else { continue };
            match recognise(&source) {
                Some(known) => eprintln!("known: {} {path} {} {release}", known.fingerprint, known.behaviour),
                None => println!("{} {path} {behaviour} {release}", fingerprint(&source)),
            }
        }
    }
    Ok(())
}

/// Such as `concat 10.0.1`.
fn release_of(module: &Path) -> Result<String> {
    let metadata: serde_json::Value = serde_json::from_slice(&std::fs::read(module.join("metadata.json"))?)?;
    let name = metadata["name"].as_str().and_then(|name| name.rsplit(['-', '/']).next());
    let version = metadata["version"].as_str();
    Ok(format!("{} {}", name.context("it has no name")?, version.context("it has no version")?))
}

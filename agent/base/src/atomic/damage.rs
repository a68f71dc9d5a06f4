//! The agent's own files that it can't read back.

use std::path::Path;

use anyhow::Result;

use crate::log;

/// One of the agent's own files is of a format that this version does not know. Another version may still need it.
#[derive(Debug)]
pub struct UnknownFormat {
    found: String,
    known: u32,
}

impl UnknownFormat {
    pub fn check(found: impl std::fmt::Display, known: u32) -> Result<()> {
        let found = found.to_string();
        anyhow::ensure!(found.parse::<u64>().is_ok(), "it names no format");
        if found == known.to_string() { Ok(()) } else { Err(UnknownFormat { found, known }.into()) }
    }
}

impl std::fmt::Display for UnknownFormat {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "its format is {}, and only {} is known", self.found, self.known)
    }
}

impl std::error::Error for UnknownFormat {}

/// Moves one of the agent's own files out of the way because of `damage`, and says so.
/// One of an [`UnknownFormat`] is only named.
pub fn set_aside(path: &Path, damage: &anyhow::Error) {
    set_aside_as(path, &path.with_added_extension("bad"), damage);
}

pub fn set_aside_as(path: &Path, aside: &Path, damage: &anyhow::Error) {
    if damage.is::<UnknownFormat>() {
        return log::warning!("Ignoring {}: {damage}", path.display());
    }
    let fate = std::fs::rename(path, aside).map_or("ignoring it".into(), |()| format!("moved to {}", aside.display()));
    let cause = format!("{damage:#}");
    log::warning!("{} is corrupt ({}); {fate}", path.display(), cause.lines().next().unwrap_or_default());
}

//! The lines of puppet.conf that an agent reads and ragent does not act on.

use std::path::Path;

use anyhow::Result;

use crate::file::{self, Section};
use crate::known::{self, REFUSED, UNUSED};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// With this value ragent does not start, for this reason.
    Refused(&'static str),
    /// It can't change what an agent does to its host.
    Unused,
    Unknown,
}

pub struct Unhonoured {
    pub name: String,
    pub line: usize,
    pub treatment: Treatment,
}

/// In the order of the file. A line that another one overrides is left out.
pub fn unhonoured(path: &Path) -> Result<Vec<Unhonoured>> {
    let entries = file::read(path)?;
    let mut found = Vec::new();
    for entry in &entries {
        let is_in_effect = file::entry_in_effect(&entries, Section::Agent, &entry.name) == Some(entry);
        if is_in_effect && let Some(treatment) = treatment_of(&entry.name, &entry.value) {
            found.push(Unhonoured { name: entry.name.clone(), line: entry.line, treatment });
        }
    }
    Ok(found)
}

/// `None` if ragent honours the line.
fn treatment_of(name: &str, value: &str) -> Option<Treatment> {
    if let Some((_, allowed, reason)) = REFUSED.iter().find(|(refused, ..)| *refused == name) {
        return (!value.eq_ignore_ascii_case(allowed)).then_some(Treatment::Refused(reason));
    }
    // `logdir` can be referred to, and Puppet's library is given it.
    if name != "logdir" && UNUSED.iter().any(|(unused, _)| *unused == name) {
        return Some(Treatment::Unused);
    }
    known::find(name).is_none().then_some(Treatment::Unknown)
}

/// Each refused setting with the one value that ragent accepts.
pub fn accepted_values() -> impl Iterator<Item = (&'static str, &'static str)> {
    REFUSED.iter().map(|&(name, allowed, _)| (name, allowed))
}

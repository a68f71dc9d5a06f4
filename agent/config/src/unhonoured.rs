//! The lines of puppet.conf that an agent reads and ragent does not act on.

use std::path::Path;

use anyhow::Result;

use crate::file::{self, Section};
use crate::others::{self, REFUSED, UNUSED};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Neglect {
    /// With this value ragent does not start, for this reason.
    Refused(&'static str),
    /// It can't change what an agent does to its host.
    Unused,
    Unknown,
}

pub struct Unhonoured {
    pub name: String,
    pub line: usize,
    pub neglect: Neglect,
}

/// In the order of the file. A line that another one overrides is left out.
pub fn unhonoured(path: &Path) -> Result<Vec<Unhonoured>> {
    let entries = file::read(path)?;
    let first_in = |section, name: &str| entries.iter().find(|entry| entry.section == section && entry.name == name);
    let judged = entries.iter().filter_map(|entry| {
        let name = entry.name.as_str();
        first_in(Section::Agent, name).or(first_in(Section::Main, name)).filter(|it| it.line == entry.line)?;
        let neglect = match REFUSED.iter().find(|(refused, ..)| *refused == name) {
            Some((_, allowed, _)) if entry.value.eq_ignore_ascii_case(allowed) => return None,
            Some((.., reason)) => Neglect::Refused(reason),
            // It can be referred to, and Puppet's library is given it.
            None if name == "logdir" => return None,
            None if UNUSED.iter().any(|(unused, _)| *unused == name) => Neglect::Unused,
            None => others::find(name).is_none().then_some(Neglect::Unknown)?,
        };
        Some(Unhonoured { name: name.to_owned(), line: entry.line, neglect })
    });
    Ok(judged.collect())
}

/// Each refused setting with the one value that ragent accepts.
pub fn accepted_values() -> impl Iterator<Item = (&'static str, &'static str)> {
    REFUSED.iter().map(|&(name, allowed, _)| (name, allowed))
}

//! The SELinux context of a file.

use ragent_api::{Change, Context, FileKind, Reader, Result, SafePath, ensure};
use ragent_base::{selinux, text};

use super::options::Options;

pub const PARTS: [&str; 4] = ["seluser", "selrole", "seltype", "selrange"];
/// The one part that a context may lack.
const RANGE: usize = 3;

pub fn split(context: &str) -> Vec<String> {
    context.splitn(4, ':').map(str::to_owned).collect()
}

/// `table` is the text of setrans.conf.
pub fn range_named<'a>(wanted: &str, table: &'a str) -> Option<&'a str> {
    let mut pairs =
        table.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(|line| line.split_once('='));
    pairs.find(|(_, name)| name.trim() == wanted).map(|(range, _)| range.trim())
}

/// The context that the path should have. If it `exists`, each part that differs becomes a change.
pub fn plan(
    path: &SafePath,
    kind: FileKind,
    exists: bool,
    options: &Options,
    changes: &mut Vec<Change>,
    host: &Reader,
) -> Result<Option<String>> {
    if !selinux::applies_to(path.path()) {
        return Ok(None);
    }
    let wanted = wanted_parts(path, kind, options, host)?;
    if wanted.iter().all(Option::is_none) {
        return Ok(None);
    }
    let current = if exists {
        host.label(path)?
    } else {
        let parent = path.path().parent().unwrap_or(path.path());
        host.label(&SafePath::new(host.follow(parent)?))?
    };
    let current = current.as_deref().map(split).unwrap_or_default();
    let mut parts = Vec::new();
    for (at, wanted) in wanted.into_iter().enumerate() {
        match wanted.or_else(|| current.get(at).cloned()) {
            Some(part) => parts.push(part),
            None => ensure!(at == RANGE, "{path} has no SELinux context, so {} must be given too", PARTS[at]),
        }
    }
    if parts == current {
        return Ok(Some(parts.join(":")));
    }
    let context = selinux::canonical(&parts.join(":"))?;
    for (at, part) in split(&context).into_iter().enumerate() {
        if exists && current.get(at) != Some(&part) {
            changes.push(Change::new(PARTS[at], current.get(at).cloned(), part));
        }
    }
    Ok(Some(context))
}

/// What the resource gives, completed by the policy's default.
fn wanted_parts(path: &SafePath, kind: FileKind, options: &Options, host: &Reader) -> Result<[Option<String>; 4]> {
    let mut wanted = options.rare.as_ref().map(|rare| rare.context.clone()).unwrap_or_default();
    if let Some(range) = &wanted[RANGE] {
        wanted[RANGE] = Some(raw_range(range, host)?);
    }
    if options.uses_default_context
        && let Some(default) = selinux::default_context(path.path(), kind)?
    {
        for (part, default) in wanted.iter_mut().zip(split(&default)) {
            part.get_or_insert(default);
        }
    }
    Ok(wanted)
}

/// A range may be given by the name that setrans.conf has for it, such as `SystemLow`.
fn raw_range(range: &str, host: &Reader) -> Result<String> {
    let Some(setrans) = selinux::translations()? else { return Ok(range.to_owned()) };
    let table = host.read(setrans).context("Could not translate selrange")?.unwrap_or_default();
    Ok(range_named(range, &text::decode(&table)).unwrap_or(range).to_owned())
}

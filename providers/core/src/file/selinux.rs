//! The SELinux context of a file.

use ragent_api::{Change, Context, FileKind, Reader, Result, SafePath, ensure};
use ragent_base::selinux;

use super::spec::Options;

pub const PARTS: [&str; 4] = ["seluser", "selrole", "seltype", "selrange"];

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
    place: &SafePath,
    kind: FileKind,
    exists: bool,
    options: &Options,
    changes: &mut Vec<Change>,
    host: &Reader,
) -> Result<Option<String>> {
    if !selinux::applies_to(place.path()) {
        return Ok(None);
    }
    let default = if options.uses_default_context { selinux::default_context(place.path(), kind)? } else { None };
    let default = default.as_deref().map(split).unwrap_or_default();
    let mut wanted = options.rare.as_ref().map(|rare| rare.context.clone()).unwrap_or_default();
    wanted[3] = wanted[3].take().map(|range| untranslated(range, host)).transpose()?;
    for (part, default) in wanted.iter_mut().zip(default) {
        part.get_or_insert(default);
    }
    if wanted.iter().all(Option::is_none) {
        return Ok(None);
    }

    let inherited = || host.label(&SafePath::new(host.follow(place.path().parent().unwrap_or(place.path()))?));
    let current = if exists { host.label(place)? } else { inherited()? }.as_deref().map(split).unwrap_or_default();
    let mut parts = Vec::new();
    for (at, wanted) in wanted.into_iter().enumerate() {
        match wanted.or_else(|| current.get(at).cloned()) {
            Some(part) => parts.push(part),
            None => ensure!(at == 3, "{place} has no SELinux context, so {} must be given too", PARTS[at]),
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

/// A range may be given by the name that setrans.conf has for it, such as `SystemLow`.
fn untranslated(range: String, host: &Reader) -> Result<String> {
    let table = selinux::translations()?.map(|path| host.read(path)).transpose();
    let table = table.context("Could not translate selrange")?.flatten().unwrap_or_default();
    Ok(range_named(&range, &String::from_utf8_lossy(&table)).unwrap_or(&range).to_owned())
}

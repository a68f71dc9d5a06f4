//! Shared files that are read and written like any other, and the parameters that name them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use ragent_api::{Params, Reader, SafePath, Sharing, Writer, names_accounts};

use crate::shared::{Rewrite, SharedFile, Store};

pub struct Plain;

impl Store for Plain {
    fn access(&self) -> String {
        String::new()
    }

    fn read(&self, path: &Path, host: &Reader) -> Result<Option<Vec<u8>>> {
        let bytes = host.read_at(&SafePath::new(path))?;
        let body = bytes.as_deref().unwrap_or_default();
        let is_utf16 = matches!(body, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        ensure!(!is_utf16, "{} is in UTF-16, which can't be edited by line; convert it to UTF-8", path.display());
        // It would pass for one line, and an edit of that line would take every record with it.
        let has_bare_returns = !body.contains(&b'\n') && body.trim_ascii_end().contains(&b'\r');
        ensure!(!has_bare_returns, "{} ends its lines with CR alone; convert them to LF", path.display());
        Ok(bytes)
    }

    fn write(&self, path: &Path, content: Rewrite, host: &mut Writer) -> Result<()> {
        host.rewrite(&SafePath::new(path), content.before, content.after, content.attributes)
    }
}

pub fn open(path: &Path, host: &Reader) -> Result<SharedFile> {
    SharedFile::open(path, host.follow(path)?, Plain, host)
}

/// Edits can't wait if other resources read the file behind the scenes.
pub fn sharing(path: &Path, host: &Reader) -> Sharing {
    let is_consulted = |path: &Path| names_accounts(path) || may_configure_yum(path);
    match host.follow(path) {
        Ok(real) if !is_consulted(path) && !is_consulted(&real) => {
            Sharing::Edits { path: real, access: Plain.access() }
        }
        _ => Sharing::Unknown,
    }
}

fn may_configure_yum(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "repo") || path.ends_with("yum.conf") || path.ends_with("dnf.conf")
}

/// A step may hold the reason why it can't be made. As in Puppet, noop then shows the change, and a real run fails it.
pub fn feasible<T>(step: &Result<T>) -> Result<&T> {
    step.as_ref().map_err(|reason| anyhow!("{reason:#}"))
}

/// The parameter `name`, which must be an absolute path.
pub fn absolute(params: &Params, name: &str) -> Result<Option<PathBuf>> {
    match params.text(name)? {
        Some(path) if !path.starts_with('/') || path.contains('\0') => {
            Err(params.invalid(name, "a fully qualified path"))
        }
        path => Ok(path.map(|path| Path::new(&path).components().collect())),
    }
}

/// The parameter `target`, or `default`.
pub fn target(params: &Params, default: &str) -> Result<PathBuf> {
    Ok(absolute(params, "target")?.unwrap_or_else(|| default.into()))
}

/// These files, and those that they link to. An invalid resource, whose files are unknown, claims none.
pub fn claims(files: Result<Vec<PathBuf>>, host: &Reader) -> Vec<PathBuf> {
    let mut paths = files.unwrap_or_default();
    let followed: Vec<_> = paths.iter().filter_map(|path| host.follow(path).ok()).collect();
    paths.extend(followed);
    paths.dedup();
    paths
}

/// The parameter `path`, which is required.
pub fn path(params: &Params) -> Result<PathBuf> {
    absolute(params, "path")?.context("path is a required attribute")
}

/// For `Schema::is_read_early`: a file is claimed before the run starts.
pub fn is_target(_: &Params, name: &str) -> bool {
    name == "target"
}

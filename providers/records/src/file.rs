//! A shared file as it was read, and edits on their way back to it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use ragent_api::{Attributes, Params, Place, Reader, Writer};

use crate::lines::{Document, Edit};

pub struct Snapshot {
    pub path: PathBuf,
    /// `None` if there is no such file.
    pub bytes: Option<Vec<u8>>,
    pub document: Document,
}

impl Snapshot {
    pub fn new(path: &Path, bytes: Option<Vec<u8>>) -> Rc<Self> {
        let document = Document::parse(bytes.as_deref().unwrap_or_default());
        Rc::new(Self { path: path.to_owned(), bytes, document })
    }

    pub fn read(path: &Path, host: &Reader) -> Result<Rc<Self>> {
        let bytes = host.read_at(&Place::new(host.follow(path)?))?;
        let is_wide = matches!(bytes.as_deref(), Some([0xff, 0xfe, ..] | [0xfe, 0xff, ..]));
        ensure!(!is_wide, "{} is in UTF-16, which can't be edited by line; convert it to UTF-8", path.display());
        // It would pass for one line, and an edit of that line would take every record with it.
        let body = bytes.as_deref().unwrap_or_default();
        let has_bare_returns = !body.contains(&b'\n') && body.trim_ascii_end().contains(&b'\r');
        ensure!(!has_bare_returns, "{} ends its lines with CR alone; convert them to LF", path.display());
        Ok(Self::new(path, bytes))
    }

    pub fn patch(self: &Rc<Self>, edits: Vec<Edit>) -> Patch {
        Patch { file: Rc::clone(self), edits }
    }

    /// Replaces the file, unless it has changed since it was read.
    pub fn write(&self, content: &[u8], host: &mut Writer) -> Result<()> {
        host.rewrite(&Place::new(host.follow(&self.path)?), self.bytes.as_deref(), content, &Attributes::default())
    }

    pub fn back_up(&self, host: &mut Writer) -> Result<()> {
        self.bytes.as_ref().map_or(Ok(()), |bytes| host.back_up(&self.path, bytes))
    }
}

pub struct Patch {
    pub file: Rc<Snapshot>,
    pub edits: Vec<Edit>,
}

impl Patch {
    /// One patch for the edits of all, which must have been planned on the same content.
    pub fn merge<'a>(patches: impl IntoIterator<Item = Result<&'a Patch>>) -> Result<Patch> {
        let mut patches = patches.into_iter();
        let first = patches.next().context("There is nothing to write")??;
        let mut merged = first.file.patch(first.edits.clone());
        for patch in patches {
            let patch = patch?;
            let same = Rc::ptr_eq(&patch.file, &first.file) || patch.file.bytes == first.file.bytes;
            ensure!(same, "{} changed between two resources", first.file.path.display());
            merged.edits.extend_from_slice(&patch.edits);
        }
        Ok(merged)
    }

    pub fn content(&self) -> Result<Vec<u8>> {
        self.file.document.print(&self.edits).with_context(|| format!("Could not edit {}", self.file.path.display()))
    }

    pub fn write(&self, host: &mut Writer) -> Result<()> {
        self.file.write(&self.content()?, host)
    }

    pub fn back_up_and_write(&self, host: &mut Writer) -> Result<()> {
        if self.edits.is_empty() {
            return Ok(());
        }
        self.file.back_up(host)?;
        self.write(host)
    }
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

/// The files that `find` names, and those that they link to. Which they are can depend on the host.
pub fn claims(host: &Reader, find: impl FnOnce(&Reader) -> Result<Vec<PathBuf>>) -> Vec<PathBuf> {
    let mut paths = find(host).unwrap_or_default();
    let followed: Vec<_> = paths.iter().filter_map(|path| host.follow(path).ok()).collect();
    paths.extend(followed);
    paths.dedup();
    paths
}

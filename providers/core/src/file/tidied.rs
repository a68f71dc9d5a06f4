//! The removals that a tidy generates, as File resources. Each is checked again when its turn comes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use ragent_api::{CatalogIndex, FileKind, Params, Reader, Resource, Result, SafePath, Stat, Value};

use crate::paths::title_of;

/// Carries a [`Tidied`] and its path. No catalog can set it, since the schema doesn't have it.
const PARAMETER: &str = "(tidied)";

pub enum Tidied {
    /// Anything but a directory; with a time, only if it is still no newer than that.
    File(Option<(TimeField, i64)>),
    /// A directory that held only these sorted entries, all of which go first.
    Directory { entries: Vec<OsString>, is_noop: bool },
}

#[derive(Clone, Copy)]
pub enum TimeField {
    Atime,
    Mtime,
    Ctime,
}

impl TimeField {
    pub const NAMED: [(&'static str, Self); 3] =
        [("atime", Self::Atime), ("mtime", Self::Mtime), ("ctime", Self::Ctime)];

    pub fn seconds(self, stat: &Stat) -> i64 {
        [stat.atime, stat.mtime, stat.ctime][self as usize].0
    }
}

pub fn is_tidied(file: &Resource) -> bool {
    file.params.has(PARAMETER)
}

impl Tidied {
    pub fn into_resource(self, path: &SafePath) -> Resource {
        let mut fields = vec![to_value(path.path().as_os_str()), Value::Int(path.trusted_length() as i64)];
        match self {
            Self::File(None) => {}
            Self::File(Some((field, time))) => fields.extend([Value::Int(field as i64), Value::Int(time)]),
            Self::Directory { entries, is_noop } => {
                let entries = entries.iter().map(|name| to_value(name)).collect();
                fields.extend([Value::List(entries), Value::Bool(is_noop)]);
            }
        }
        Resource::new("File", title_of(path.path()), Params::default().with(PARAMETER, fields))
    }

    pub(super) fn from_resource(resource: &Resource) -> Option<(SafePath, Self)> {
        let Value::List(fields) = resource.params.get(PARAMETER)? else { return None };
        let [path, Value::Int(trusted_length), rest @ ..] = fields.as_slice() else { return None };
        let tidied = match rest {
            [Value::List(entries), Value::Bool(is_noop)] => {
                Self::Directory { entries: entries.iter().filter_map(from_value).collect(), is_noop: *is_noop }
            }
            [Value::Int(field), Value::Int(time)] => {
                Self::File(Some((TimeField::NAMED.get(*field as usize)?.1, *time)))
            }
            _ => Self::File(None),
        };
        Some((SafePath::from_parts(from_value(path)?.into(), *trusted_length as usize), tidied))
    }

    /// The removals that empty a directory.
    pub(super) fn predecessors(&self, path: &SafePath, catalog: &CatalogIndex) -> Vec<usize> {
        let Self::Directory { entries, .. } = self else { return Vec::new() };
        entries.iter().filter_map(|name| catalog.file(&title_of(&path.path().join(name)))).collect()
    }

    /// False if an earlier resource, or anyone else, has renewed the file or put something into the directory.
    pub(super) fn still_applies(&self, path: &SafePath, stat: &Stat, host: &Reader) -> Result<bool> {
        let is_directory = stat.kind == FileKind::Directory;
        match self {
            Self::File(limit) => Ok(!is_directory && limit.is_none_or(|(field, time)| field.seconds(stat) <= time)),
            Self::Directory { entries, is_noop } => {
                // Only under noop is what was to go first still there, and no obstacle.
                let would_be_gone = |name: &OsString| *is_noop && entries.binary_search(name).is_ok();
                Ok(is_directory && host.entries(path)?.unwrap_or_default().iter().all(would_be_gone))
            }
        }
    }
}

fn to_value(name: &OsStr) -> Value {
    Value::Bytes(name.as_bytes().into())
}

fn from_value(value: &Value) -> Option<OsString> {
    let Value::Bytes(bytes) = value else { return None };
    Some(OsStr::from_bytes(bytes).to_owned())
}

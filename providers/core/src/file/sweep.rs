//! The removals that a tidy generates. Each is checked again when its turn comes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use ragent_api::{CatalogIndex, Epoch, FileKind, Params, Reader, Resource, Result, SafePath, Stat, Value};

use crate::managed::Managed;
use crate::paths::title_of;

/// The parameter that carries a sweep. No catalog can set it, since the schema doesn't have it.
const PARAMETER: &str = "(tidied)";

#[derive(Clone, Copy)]
pub enum Clock {
    Access,
    Modification,
    Change,
}

impl Clock {
    pub const NAMED: [(&'static str, Self); 3] =
        [("atime", Self::Access), ("mtime", Self::Modification), ("ctime", Self::Change)];

    pub fn read(self, stat: &Stat) -> i64 {
        [stat.atime, stat.mtime, stat.ctime][self as usize].0
    }
}

pub enum Sweep {
    /// Anything but a directory; with a time, only if it is still no newer than that.
    File(Option<(Clock, i64)>),
    /// A directory that held only these, all of which go first.
    Directory { entries: Vec<OsString>, is_noop: bool },
}

fn bytes(text: &OsStr) -> Value {
    Value::Bytes(text.as_bytes().into())
}

fn os_string(value: &Value) -> Option<OsString> {
    if let Value::Bytes(bytes) = value { Some(OsStr::from_bytes(bytes).to_owned()) } else { None }
}

impl Sweep {
    pub fn marks(params: &Params) -> bool {
        params.has(PARAMETER)
    }

    pub fn into_resource(self, place: &SafePath) -> Resource {
        let mut fields = vec![bytes(place.path().as_os_str()), Value::Int(place.trusted_length() as i64)];
        match self {
            Self::File(None) => {}
            Self::File(Some((clock, time))) => fields.extend([Value::Int(clock as i64), Value::Int(time)]),
            Self::Directory { entries, is_noop } => {
                fields.extend([Value::List(entries.iter().map(|name| bytes(name)).collect()), Value::Bool(is_noop)])
            }
        }
        Resource::new("File", title_of(place.path()), Params::default().with(PARAMETER, fields))
    }

    pub(super) fn from_resource(resource: &Resource) -> Option<(SafePath, Self)> {
        let Value::List(fields) = resource.params.get(PARAMETER)? else { return None };
        let [path, Value::Int(trusted), rest @ ..] = fields.as_slice() else { return None };
        let sweep = match rest {
            [Value::List(entries), Value::Bool(is_noop)] => {
                Self::Directory { entries: entries.iter().filter_map(os_string).collect(), is_noop: *is_noop }
            }
            [Value::Int(clock), Value::Int(time)] => Self::File(Some((Clock::NAMED.get(*clock as usize)?.1, *time))),
            _ => Self::File(None),
        };
        Some((SafePath::from_parts(os_string(path)?.into(), *trusted as usize), sweep))
    }

    /// The removals that empty a directory.
    pub(super) fn predecessors(&self, place: &SafePath, catalog: &CatalogIndex) -> Vec<usize> {
        let Self::Directory { entries, .. } = self else { return Vec::new() };
        entries.iter().filter_map(|name| catalog.find("File", &title_of(&place.path().join(name)))).collect()
    }

    /// False if an earlier resource, or anyone else, has renewed the file or put something into the directory,
    /// or has made a link through which it is managed.
    pub(super) fn still_applies(&self, place: &SafePath, stat: &Stat, host: &Reader) -> Result<bool> {
        let is_disturbed = host.epoch() != Epoch::default();
        if is_disturbed && Managed::again(host).is_some_and(|it| it.needs(place, stat.kind == FileKind::File)) {
            return Ok(false);
        }
        Ok(match self {
            Self::File(limit) => {
                stat.kind != FileKind::Directory && limit.is_none_or(|(clock, time)| clock.read(stat) <= time)
            }
            Self::Directory { entries, is_noop } => {
                // Only under noop is what was to go first still there, and no obstacle.
                let would_be_gone = |name: &OsString| *is_noop && entries.binary_search(name).is_ok();
                stat.kind == FileKind::Directory && host.entries(place)?.unwrap_or_default().iter().all(would_be_gone)
            }
        })
    }
}

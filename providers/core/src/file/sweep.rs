//! The removals that a tidy generates. Each is checked again when its turn comes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use ragent_api::{FileKind, Params, Place, Reader, Resource, Result, Stat, Value};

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
    /// Anything but a folder; with a time, only if it is still no newer than that.
    File(Option<(Clock, i64)>),
    /// A folder that held only these, all of which go first.
    Folder(Vec<OsString>),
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

    pub fn into_resource(self, place: &Place) -> Resource {
        let mut params = Params::default();
        let mut fields = vec![bytes(place.path().as_os_str()), Value::Int(place.trusted_length() as i64)];
        match self {
            Self::File(None) => {}
            Self::File(Some((clock, time))) => fields.extend([Value::Int(clock as i64), Value::Int(time)]),
            Self::Folder(entries) => {
                fields.push(Value::List(entries.iter().map(|name| bytes(name)).collect()));
                let references = entries.iter().map(|name| format!("File[{}]", title_of(&place.path().join(name))));
                params.set("require", references.collect::<Vec<_>>());
            }
        }
        Resource::new("File", title_of(place.path()), params.with(PARAMETER, fields))
    }

    pub(super) fn from_resource(resource: &Resource) -> Option<(Place, Self)> {
        let Value::List(fields) = resource.params.get(PARAMETER)? else { return None };
        let [path, Value::Int(trusted), rest @ ..] = fields.as_slice() else { return None };
        let sweep = match rest {
            [Value::List(entries)] => Self::Folder(entries.iter().filter_map(os_string).collect()),
            [Value::Int(clock), Value::Int(time)] => Self::File(Some((Clock::NAMED.get(*clock as usize)?.1, *time))),
            _ => Self::File(None),
        };
        Some((Place::from_parts(os_string(path)?.into(), *trusted as usize), sweep))
    }

    /// False if an earlier resource, or anyone else, has renewed the file or put something into the folder.
    pub(super) fn still_applies(&self, place: &Place, stat: &Stat, host: &Reader) -> Result<bool> {
        Ok(match self {
            Self::File(limit) => {
                stat.kind != FileKind::Directory && limit.is_none_or(|(clock, time)| clock.read(stat) <= time)
            }
            Self::Folder(listed) => {
                stat.kind == FileKind::Directory
                    && host.entries(place)?.unwrap_or_default().iter().all(|name| listed.binary_search(name).is_ok())
            }
        })
    }
}

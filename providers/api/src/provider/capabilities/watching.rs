//! The capability to say what the daemon watches for a resource, between runs.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::provider::erased::{Erased, own};
use crate::{AnySpec, Provider, Reader};

/// For a type whose drift shows elsewhere than in the content of the paths that it claims.
pub trait Watching: Provider {
    /// What must change for the resource to get out of sync. It is asked before each plan.
    fn watches(&self, spec: &Self::Spec, host: &Reader) -> Result<Vec<Watched>>;

    /// The same for one of [`crate::Children::children`].
    fn child_watches(&self, child: &Self::Spec, _parent: &Self::Spec, host: &Reader) -> Result<Vec<Watched>> {
        self.watches(child, host)
    }

    /// Where a new instance of the type would show, for a `resources` that purges it.
    fn instance_watches(&self, _host: &Reader) -> Result<Vec<Watched>> {
        Ok(Vec::new())
    }

    /// Whether the resource removes what the catalog does not manage. Its repair then loads every plugin, to ask it.
    fn purges(&self, _spec: &Self::Spec) -> bool {
        false
    }
}

impl<P: Watching> Watching for Erased<P> {
    fn watches(&self, spec: &AnySpec, host: &Reader) -> Result<Vec<Watched>> {
        self.0.watches(own(spec), host)
    }

    fn child_watches(&self, child: &AnySpec, parent: &AnySpec, host: &Reader) -> Result<Vec<Watched>> {
        self.0.child_watches(own(child), own(parent), host)
    }

    fn instance_watches(&self, host: &Reader) -> Result<Vec<Watched>> {
        self.0.instance_watches(host)
    }

    fn purges(&self, spec: &AnySpec) -> bool {
        self.0.purges(own(spec))
    }
}

/// A symlink at the end of a path is not followed. See [`Watched::through_links`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watched {
    /// Whether the path exists, and its kind, mode, owner, group and SELinux context.
    Attributes(#[serde(with = "lossless")] PathBuf),
    /// Those, and a file's content or a link's target.
    Content(#[serde(with = "lossless")] PathBuf),
    /// New names in a directory, unless they match one of the globs.
    Entries {
        #[serde(with = "lossless")]
        directory: PathBuf,
        ignore: Vec<String>,
    },
    /// Whether something is mounted there.
    Mount(#[serde(with = "lossless")] PathBuf),
    Unit(Box<WatchedUnit>),
}

/// A systemd unit, and the state that it should have.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WatchedUnit {
    pub name: String,
    pub running: Option<bool>,
    /// `true`, `false` or `mask`
    pub enable: Option<String>,
}

impl Watched {
    /// The content of these files, and of those that they link to.
    pub fn through_links(paths: impl IntoIterator<Item = impl Into<PathBuf>>, host: &Reader) -> Vec<Self> {
        let mut watched = Vec::new();
        for path in paths.into_iter().map(Into::into).filter(|path| path.is_absolute()) {
            if let Ok(real) = host.follow(&path)
                && real != path
            {
                watched.push(Self::Content(real));
            }
            watched.push(Self::Content(path));
        }
        watched
    }

    /// `None` for a unit.
    pub fn path(&self) -> Option<&PathBuf> {
        match self {
            Self::Attributes(path) | Self::Content(path) | Self::Mount(path) => Some(path),
            Self::Entries { directory, .. } => Some(directory),
            Self::Unit(_) => None,
        }
    }
}

/// A file's name need not be UTF-8, and JSON must be.
mod lossless {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use ragent_base::text::{decode_lossless, encode_lossless};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&decode_lossless(path.as_os_str().as_bytes()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(encode_lossless(&String::deserialize(input)?)).into())
    }
}

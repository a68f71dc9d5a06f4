//! Edits to shared files that wait to be saved, so that one write serves many resources.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display, Formatter};
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use super::Writer;

/// A shared file with edits that are only in memory.
pub trait Unsaved {
    /// The file itself, without symlinks.
    fn path(&self) -> &Path;

    /// After an error the edits are dropped.
    fn save(&self, host: &mut Writer) -> Result<()>;
}

/// Another program changed a file after it was read. The engine plans the resource again.
#[derive(Debug)]
pub struct Conflict(pub String);

impl Display for Conflict {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} was changed by another program meanwhile, and is left as it is", self.0)
    }
}

impl std::error::Error for Conflict {}

#[derive(Default)]
pub(super) struct Queue {
    pub files: Vec<Rc<dyn Unsaved>>,
    paths: HashSet<OsString>,
    /// Of the files, and of the directories above them.
    pub names: HashSet<OsString>,
}

impl Queue {
    pub fn add(&mut self, file: Rc<dyn Unsaved>) {
        if self.paths.insert(file.path().into()) {
            self.names.extend(file.path().iter().map(OsStr::to_owned));
            self.files.push(file);
        }
    }
}

/// Whether users and groups may be looked up in a file of this name.
pub fn names_accounts(path: &Path) -> bool {
    ["passwd", "group", "nsswitch.conf"].iter().any(|name| path.ends_with(name))
}

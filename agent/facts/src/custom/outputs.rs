//! What the native equivalents' commands have printed while one set of facts is gathered.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

#[derive(Debug, Default)]
pub(super) struct Outputs(Mutex<HashMap<Question, String>>);

#[derive(Debug, Eq, Hash, PartialEq)]
struct Question {
    command: String,
    inputs: Vec<Option<FileVersion>>,
}

#[derive(Debug, Eq, Hash, PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Outputs {
    /// Calls `run`, unless it has been called for this command and none of `inputs` has changed since.
    pub fn of(&self, command: String, inputs: &[PathBuf], run: impl FnOnce() -> Result<String>) -> Result<String> {
        let paths = inputs.iter().flat_map(|input| with_subdirectories(input));
        let question = Question { command, inputs: paths.map(|path| version_of(&path)).collect() };
        if let Some(output) = self.answers().get(&question) {
            return Ok(output.clone());
        }
        let output = run()?;
        self.answers().insert(question, output.clone());
        Ok(output)
    }

    fn answers(&self) -> MutexGuard<'_, HashMap<Question, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn with_subdirectories(path: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    directories.map(|entry| entry.path()).chain([path.to_owned()]).collect()
}

fn version_of(path: &Path) -> Option<FileVersion> {
    let file = std::fs::metadata(path).ok()?;
    Some(FileVersion { inode: file.ino(), size: file.size(), changed: (file.ctime(), file.ctime_nsec()) })
}

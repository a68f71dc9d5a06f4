//! The files that hold a secret, or did when an earlier run left them. Their content is in no diff.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Host, Reader, Writer};
use ragent_base::checksum::Algorithm;

#[derive(Default)]
pub(super) struct SecretFiles {
    of_earlier_runs: BTreeSet<String>,
    of_this_run: BTreeSet<String>,
}

impl Reader {
    pub fn mark_secret(&self, path: &Path) {
        let names = self.names_of(path);
        self.secret_files.borrow_mut().of_this_run.extend(names);
    }

    pub fn holds_secret(&self, path: &Path) -> bool {
        let SecretFiles { of_earlier_runs, of_this_run } = &*self.secret_files.borrow();
        let is_marked = |name: &String| of_earlier_runs.contains(name) || of_this_run.contains(name);
        !(of_earlier_runs.is_empty() && of_this_run.is_empty()) && self.names_of(path).iter().any(is_marked)
    }

    /// The path as it is given, and where it leads. They are digests, since a path may hold a secret too.
    fn names_of(&self, path: &Path) -> Vec<String> {
        let real = self.follow(path).ok();
        [path]
            .into_iter()
            .chain(real.as_deref())
            .map(|name| Algorithm::Sha256.of(name.as_os_str().as_bytes()).value)
            .collect()
    }
}

impl Writer<'_> {
    /// For a file whose whole content has been replaced. What this run has marked stays marked.
    pub fn forget_earlier_secret(&mut self, path: &Path) {
        if self.secret_files.borrow().of_earlier_runs.is_empty() {
            return;
        }
        for name in self.names_of(path) {
            self.secret_files.borrow_mut().of_earlier_runs.remove(&name);
        }
    }
}

impl Host {
    pub fn recall_secret_files(&self, paths: BTreeSet<String>) {
        self.reader.secret_files.borrow_mut().of_earlier_runs = paths;
    }

    /// What the next run must recall.
    pub fn secret_files(&self) -> BTreeSet<String> {
        let SecretFiles { of_earlier_runs, of_this_run } = &*self.reader.secret_files.borrow();
        of_earlier_runs.union(of_this_run).cloned().collect()
    }
}

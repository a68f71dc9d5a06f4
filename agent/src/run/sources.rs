//! Keeps a repair to the sources as the last full run saw them.
//!
//! The server's files move on with each deploy, and new content may need the new catalog. So a full run notes what it
//! is told of each source, and a repair is told the same without asking. Other content then fails its checksum.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{BucketServer, Download, Metadata, Query, Recursion, Remote, Sink};
use ragent_net::{Failure, Files};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Default)]
pub struct SourceRecord {
    /// By question: a list of metadata as the server sends it, or null for a source that does not exist.
    pub answers: RefCell<BTreeMap<String, Value>>,
    pub is_replayed: bool,
    /// A download was not, or no longer, what its metadata said.
    pub has_lost_source: Cell<bool>,
}

pub struct RecordedFiles {
    pub files: Files,
    pub record: Rc<SourceRecord>,
}

impl RecordedFiles {
    fn ask(
        &self,
        question: String,
        ask: impl FnOnce() -> Result<Option<Vec<Metadata>>>,
    ) -> Result<Option<Vec<Metadata>>> {
        if self.record.is_replayed
            && let Some(answer) = self.record.answers.borrow().get(&question)
        {
            return Ok(Deserialize::deserialize(answer)?);
        }
        let answer = ask()?;
        let stored = || json!(answer.as_ref().map(|files| files.iter().map(as_sent).collect::<Vec<_>>()));
        self.record.answers.borrow_mut().entry(question).or_insert_with(stored);
        Ok(answer)
    }

    fn ask_for_one(
        &self,
        question: String,
        ask: impl FnOnce() -> Result<Option<Metadata>>,
    ) -> Result<Option<Metadata>> {
        let answer = self.ask(question, || Ok(ask()?.map(|file| vec![file])))?;
        Ok(answer.and_then(|mut files| files.pop()))
    }
}

fn as_sent(file: &Metadata) -> Value {
    json!({
        "relative_path": file.relative_path,
        "type": file.kind.name(),
        "mode": file.mode,
        "owner": file.owner,
        "group": file.group,
        "checksum": { "value": file.checksum.to_string() },
        "destination": file.destination,
    })
}

fn words_of(Query { follow_links, checksum, source_permissions }: &Query) -> String {
    format!("{follow_links} {} {source_permissions}", checksum.name())
}

impl Remote for RecordedFiles {
    fn metadata(&self, source: &str, query: &Query) -> Result<Option<Metadata>> {
        self.ask_for_one(format!("file {} {source}", words_of(query)), || self.files.metadata(source, query))
    }

    fn search(&self, source: &str, query: &Query, recursion: &Recursion) -> Result<Option<Vec<Metadata>>> {
        let extent = json!([recursion.limit, recursion.max_files, recursion.ignore]);
        self.ask(format!("tree {} {extent} {source}", words_of(query)), || self.files.search(source, query, recursion))
    }

    fn web_metadata(&self, source: &str, wanted: Algorithm) -> Result<Option<Metadata>> {
        self.ask_for_one(format!("web {} {source}", wanted.name()), || self.files.web_metadata(source, wanted))
    }

    fn download(&self, what: &Download, sink: &mut dyn Sink) -> Result<()> {
        self.files.download(what, sink).inspect_err(|error| {
            if matches!(error.downcast_ref(), Some(Failure::InvalidBody(_) | Failure::Status { code: 404, .. })) {
                self.record.has_lost_source.set(true);
            }
        })
    }

    fn back_up(&self, bucket: &BucketServer, checksum: &Checksum, path: &str, content: File) -> Result<()> {
        self.files.back_up(bucket, checksum, path, content)
    }

    fn expect_metadata(&self, source: &str, query: &Query, destination: &Path) {
        if !self.record.is_replayed {
            self.files.expect_metadata(source, query, destination);
        }
    }

    fn expect_download(&self, what: &Download, checksum: &Checksum, destination: &Path) {
        self.files.expect_download(what, checksum, destination);
    }

    fn forget(&self) {
        self.files.forget();
    }

    fn local_path(&self, source: &str) -> Option<PathBuf> {
        self.files.local_path(source)
    }

    fn caveat(&self) -> Option<String> {
        self.files.caveat()
    }
}

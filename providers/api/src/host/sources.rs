//! What servers have said of the resources' sources in this run.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use ragent_base::remote::{Metadata, Query, Recursion};
use ragent_undo::{Lookup, SourceAnswer};

use super::{Host, Reader};

#[derive(Default)]
pub(super) struct Sources {
    /// By the reference of the resource that asked.
    answers: HashMap<String, Vec<SourceAnswer>>,
    /// The digests that a plan was checked against.
    pinned: HashMap<Lookup, String>,
}

impl Reader {
    /// Call this with each answer of a server about a source. It fails if a plan was made with another.
    pub fn note_source(&self, url: &str, query: &Query, depth: Option<&Recursion>, files: &[Metadata]) -> Result<()> {
        let answer = SourceAnswer::new(url, query, depth, files);
        let mut sources = self.sources.borrow_mut();
        let pinned = sources.pinned.get(&answer.lookup);
        ensure!(pinned.is_none_or(|digest| *digest == answer.digest), "it has changed since the plan was checked");
        let known = sources.answers.entry(self.subject.borrow().reference.clone()).or_default();
        known.push(answer);
        Ok(())
    }
}

impl Host {
    /// Those that the resource has had since the last call.
    pub fn take_source_answers(&self, reference: &str) -> Vec<SourceAnswer> {
        self.reader.sources.borrow_mut().answers.remove(reference).unwrap_or_default()
    }

    pub fn take_all_source_answers(&self) -> Vec<SourceAnswer> {
        self.reader.sources.take().answers.into_values().flatten().collect()
    }

    pub fn pin_sources(&mut self, answers: &[SourceAnswer]) {
        let digests = answers.iter().map(|answer| (answer.lookup.clone(), answer.digest.clone()));
        self.reader.sources.get_mut().pinned = digests.collect();
    }
}

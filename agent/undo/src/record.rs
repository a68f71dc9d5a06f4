//! Reads a run's record back, and notes in it how far an undo has come.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ragent_base::atomic::{UnknownFormat, keep_trying};
use serde::Deserialize;

use crate::format::{Edge, Entry, FORMAT, Header, JOURNAL, KeptFile, Line, Step};
use crate::store::{Listed, Stage, open_private, path_in};

/// Numbers are those of the journal's lines.
pub struct RecordedStep {
    pub number: usize,
    pub step: Step,
    pub entries: Vec<(usize, Entry)>,
}

pub struct Record {
    pub listed: Listed,
    pub header: Header,
    pub steps: Vec<RecordedStep>,
    pub edges: Vec<Edge>,
    /// The numbers of the entries that an earlier undo took back, and of the steps that it refreshed.
    pub undone: HashSet<usize>,
    pub undo_has_begun: bool,
    pub undo_has_ended: bool,
    directory: File,
    journal: File,
    /// Of the whole lines. What follows them was cut off before its change was begun.
    length: Cell<u64>,
}

impl Record {
    /// Locks it. `None` if its run died before the first line was written, and so changed nothing.
    pub fn open(listed: Listed) -> Result<Option<Self>> {
        if !listed.path.exists() {
            return Ok(None);
        }
        let directory = open_private(&listed.path)?;
        let path = listed.path.join(JOURNAL);
        let journal = match File::options().read(true).write(true).open(path_in(&directory, JOURNAL)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.with_context(|| format!("Could not open {}", path.display()))?,
        };
        if !keep_trying(|| !matches!(journal.try_lock(), Err(TryLockError::WouldBlock))) {
            bail!("Run {} is still going on, or is being undone", listed.id);
        }
        Self::read(listed, directory, journal).with_context(|| format!("Could not read {}", path.display()))
    }

    fn read(listed: Listed, directory: File, journal: File) -> Result<Option<Self>> {
        let mut reader = BufReader::new(journal.try_clone()?);
        let mut next_line = || {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line).map(|_| line.ends_with(b"\n").then_some(line))
        };
        let Some(first) = next_line()? else { return Ok(None) };
        let header: serde_json::Value = serde_json::from_slice(&first).context("line 1 is damaged")?;
        UnknownFormat::check(&header["format"], FORMAT)?;
        let mut record = Self {
            listed,
            header: Header::deserialize(header).context("line 1 is damaged")?,
            steps: Vec::new(),
            edges: Vec::new(),
            undone: HashSet::new(),
            undo_has_begun: false,
            undo_has_ended: false,
            directory,
            journal,
            length: (first.len() as u64).into(),
        };
        for number in 2.. {
            let Some(line) = next_line()? else { break };
            record.take(number, serde_json::from_slice(&line).with_context(|| format!("line {number} is damaged"))?);
            *record.length.get_mut() += line.len() as u64;
        }
        Ok(Some(record))
    }

    fn take(&mut self, number: usize, line: Line) {
        match line {
            Line::Step(step) => self.steps.push(RecordedStep { number, step, entries: Vec::new() }),
            Line::Entry(entry) => self.take_entry(number, entry),
            Line::Edges(edges) => self.edges = edges,
            Line::UndoBegun => self.undo_has_begun = true,
            Line::Undone(numbers) => self.undone.extend(numbers),
            Line::UndoEnded => self.undo_has_ended = true,
        }
    }

    fn take_entry(&mut self, number: usize, entry: Entry) {
        let Some(RecordedStep { entries, .. }) = self.steps.last_mut() else {
            return self.steps.push(RecordedStep { number: 0, step: Step::default(), entries: vec![(number, entry)] });
        };
        let supersedes = matches!(&entry, Entry::Inverse(inverse) if inverse.supersedes);
        if supersedes && let Some(last) = entries.iter().rposition(|(_, entry)| matches!(entry, Entry::Inverse(_))) {
            entries.remove(last);
        }
        entries.push((number, entry));
    }

    pub fn has_changes(&self) -> bool {
        self.entries().next().is_some()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.steps.iter().flat_map(|recorded| &recorded.entries).map(|(_, entry)| entry)
    }

    /// It only holds in this process.
    pub fn kept_path(&self, file: KeptFile) -> PathBuf {
        path_in(&self.directory, &file.name())
    }

    /// For messages.
    pub fn shown_path(&self, file: KeptFile) -> PathBuf {
        self.listed.path.join(file.name())
    }

    pub fn mark_begun(&self) -> Result<()> {
        self.append(&Line::UndoBegun)
    }

    /// Their changes must be durable. The files that were kept for them go, so that none has two names.
    pub fn mark_undone(&self, numbers: Vec<usize>, files: &[KeptFile]) -> Result<()> {
        self.append(&Line::Undone(numbers))?;
        for file in files {
            let _ = fs::remove_file(self.kept_path(*file));
        }
        Ok(())
    }

    pub fn mark_ended(&self) -> Result<()> {
        self.append(&Line::UndoEnded)
    }

    fn append(&self, line: &Line) -> Result<()> {
        let text = format!("{}\n", serde_json::to_string(line)?);
        let length = self.length.get();
        let written = self.journal.set_len(length).and_then(|()| self.journal.write_all_at(text.as_bytes(), length));
        let synced = written.and_then(|()| self.journal.sync_data());
        synced.with_context(|| format!("Could not write {}", self.listed.path.join(JOURNAL).display()))?;
        self.length.set(length + text.len() as u64);
        Ok(())
    }

    /// Ends its probation, and removes its secrets.
    pub fn close(self) -> Result<()> {
        if matches!(self.listed.stage, Stage::Closed { .. }) {
            return Ok(());
        }
        self.listed.close().with_context(|| format!("Could not close {}", self.listed.path.display()))
    }
}

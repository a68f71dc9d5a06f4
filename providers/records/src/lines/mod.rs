//! The lossless line editor: any bytes in, the same bytes out but for the lines that an edit names.

#[cfg(test)]
pub mod tests;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use ragent_base::text::{decode_lossless, encode_lossless};

const BOM: &[u8] = b"\xef\xbb\xbf";
/// Stands for the line after the last, and for the one before the first.
pub const END: usize = usize::MAX;
/// Between the ranks of lines that are read or appended.
const RANK_GAP: u128 = 1 << 64;
/// Between the rank of an inserted line and a neighbour's.
const RANK_STEP: u128 = 1 << 32;

#[derive(Debug)]
pub struct Line {
    /// Without the ending. See [`decode_lossless`].
    pub text: String,
    /// Empty for a last line that has none.
    pub ending: &'static str,
    previous: usize,
    next: usize,
    /// Grows from the first line to the last. `None` once the line is removed.
    rank: Option<u128>,
}

/// A list of lines, in which an edit costs the same however long it is.
///
/// Each line keeps its number for good: its position from 0 if it was read, and else the next free number.
#[derive(Debug)]
pub struct Document {
    has_bom: bool,
    lines: Vec<Line>,
    first: usize,
    last: usize,
    /// What a new line ends with: CRLF if the file uses nothing else.
    pub new_ending: &'static str,
    /// The lines that edits have touched, and their neighbours at the time.
    touched: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Replace(usize, String),
    Remove(usize),
    /// Before this line, which may be [`END`].
    Insert(usize, String),
}

impl Edit {
    pub fn append(text: impl Into<String>) -> Self {
        Self::Insert(END, text.into())
    }
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Self {
        let body = bytes.strip_prefix(BOM);
        let mut document = Self {
            has_bom: body.is_some(),
            lines: Vec::new(),
            first: END,
            last: END,
            new_ending: "\n",
            touched: Vec::new(),
        };
        for line in body.unwrap_or(bytes).split_inclusive(|byte| *byte == b'\n') {
            let ending = ["\r\n", "\n"].into_iter().find(|ending| line.ends_with(ending.as_bytes())).unwrap_or("");
            document.insert(END, decode_lossless(&line[..line.len() - ending.len()]), ending);
        }
        let uses = |ending| document.lines.iter().any(|line| line.ending == ending);
        if uses("\r\n") && !uses("\n") {
            document.new_ending = "\r\n";
        }
        document
    }

    pub fn is_empty(&self) -> bool {
        self.first == END
    }

    /// Whether the line has not been removed.
    pub fn has(&self, number: usize) -> bool {
        self.lines.get(number).is_some_and(|line| line.rank.is_some())
    }

    pub fn line(&self, number: usize) -> &Line {
        &self.lines[number]
    }

    pub fn text(&self, number: usize) -> &str {
        &self.lines[number].text
    }

    /// After [`END`] comes the first line.
    pub fn next(&self, number: usize) -> usize {
        self.lines.get(number).map_or(self.first, |line| line.next)
    }

    pub fn previous(&self, number: usize) -> usize {
        self.lines.get(number).map_or(self.last, |line| line.previous)
    }

    /// Sorts lines into the order of the file. It is only good until the next edit.
    pub fn rank(&self, number: usize) -> u128 {
        self.lines[number].rank.unwrap_or_default()
    }

    /// Adds a line to a list that is in the order of the file.
    pub fn insert_in_order(&self, list: &mut Vec<usize>, number: usize) {
        let position = list.partition_point(|other| self.rank(*other) < self.rank(number));
        list.insert(position, number);
    }

    pub fn numbered(&self) -> impl Iterator<Item = (usize, &str)> {
        self.below(END)
    }

    pub fn numbers(&self) -> Vec<usize> {
        self.numbered().map(|(number, _)| number).collect()
    }

    pub fn below(&self, mut number: usize) -> impl Iterator<Item = (usize, &str)> {
        let step = move || {
            number = self.next(number);
            Some((number, self.lines.get(number)?.text.as_str()))
        };
        std::iter::from_fn(step).fuse()
    }

    /// It only grows, so its length tells one state of the document from another.
    pub fn touched(&self) -> &[usize] {
        &self.touched
    }

    /// Makes all the edits or none.
    pub fn edit(&mut self, edits: &[Edit]) -> Result<()> {
        check(edits)?;
        // Insertions come first, since they may name a line that is then removed.
        for edit in edits {
            if let Edit::Insert(before, text) = edit {
                self.ensure_ending(self.previous(*before));
                let number = self.insert(*before, text.clone(), self.new_ending);
                self.touch(number);
            }
        }
        for edit in edits {
            match edit {
                Edit::Replace(number, text) => {
                    self.lines[*number].text.clone_from(text);
                    self.ensure_ending(*number);
                    self.touch(*number);
                }
                Edit::Remove(number) => {
                    self.touch(*number);
                    self.lines[*number].rank = None;
                    self.link(self.previous(*number), self.next(*number));
                }
                Edit::Insert(..) => {}
            }
        }
        Ok(())
    }

    pub fn print(&self) -> Vec<u8> {
        let mut out = if self.has_bom { BOM.to_vec() } else { Vec::new() };
        for (number, text) in self.numbered() {
            if text.is_ascii() {
                out.extend_from_slice(text.as_bytes());
            } else {
                out.extend(encode_lossless(text));
            }
            out.extend_from_slice(self.lines[number].ending.as_bytes());
        }
        out
    }

    fn touch(&mut self, number: usize) {
        let around = [self.previous(number), number, self.next(number)];
        self.touched.extend(around.into_iter().filter(|line| *line != END));
    }

    fn ensure_ending(&mut self, number: usize) {
        if let Some(line) = self.lines.get_mut(number).filter(|line| line.ending.is_empty()) {
            line.ending = self.new_ending;
        }
    }

    fn insert(&mut self, next: usize, text: String, ending: &'static str) -> usize {
        let number = self.lines.len();
        let previous = self.previous(next);
        let rank = Some(self.rank_between(previous, next));
        self.lines.push(Line { text, ending, previous, next, rank });
        self.link(previous, number);
        self.link(number, next);
        number
    }

    fn link(&mut self, above: usize, below: usize) {
        match self.lines.get_mut(above) {
            Some(line) => line.next = below,
            None => self.first = below,
        }
        match self.lines.get_mut(below) {
            Some(line) => line.previous = above,
            None => self.last = above,
        }
    }

    fn rank_between(&mut self, above: usize, below: usize) -> u128 {
        let low = if above == END { 0 } else { self.rank(above) };
        if below == END {
            return low + RANK_GAP;
        }
        let high = self.rank(below);
        let step = RANK_STEP.min((high - low) / 2);
        if step == 0 {
            for (position, number) in (1..).zip(self.numbers()) {
                self.lines[number].rank = Some(position * RANK_GAP);
            }
            return self.rank_between(above, below);
        }
        // New lines mostly come in a row, so the room is left on the side of the older neighbour.
        if above != END && above > below { low + step } else { high - step }
    }
}

fn check(edits: &[Edit]) -> Result<()> {
    let mut changed = HashSet::new();
    for edit in edits {
        if let Edit::Replace(_, text) | Edit::Insert(_, text) = edit {
            ensure!(!text.contains('\n'), "a new line would hold a line break");
        }
        if let Edit::Replace(number, _) | Edit::Remove(number) = edit {
            ensure!(changed.insert(number), "line {} would be edited twice", number + 1);
        }
    }
    Ok(())
}

//! The lossless line editor: any bytes in, the same bytes out but for the lines that an edit names.

use std::collections::HashSet;

use anyhow::{Result, ensure};

const BOM: &[u8] = b"\xef\xbb\xbf";
/// A byte that is not UTF-8 is held as this private-use character plus its value.
const RAW_BYTES: u32 = 0x10_ff00;
/// Stands for the line after the last, and for the one before the first.
pub const END: usize = usize::MAX;
const RANK_GAP: u128 = 1 << 64;
const RANK_STEP: u128 = 1 << 32;

#[derive(Debug)]
pub struct Line {
    /// Without the ending. See [`decode`].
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
            document.insert(END, decode(&line[..line.len() - ending.len()]), ending);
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

    pub fn numbered(&self) -> impl Iterator<Item = (usize, &str)> {
        self.below(END)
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
        let mut changed = HashSet::new();
        for edit in edits {
            if let Edit::Replace(_, text) | Edit::Insert(_, text) = edit {
                ensure!(!text.contains('\n'), "a new line would hold a line break");
            }
            if let Edit::Replace(number, _) | Edit::Remove(number) = edit {
                ensure!(changed.insert(number), "line {} would be edited twice", number + 1);
            }
        }
        for edit in edits {
            if let Edit::Insert(before, text) = edit {
                self.end_line(self.previous(*before));
                let number = self.insert(*before, text.clone(), self.new_ending);
                self.touch(number);
            }
        }
        for edit in edits {
            match edit {
                Edit::Replace(number, text) => {
                    self.lines[*number].text.clone_from(text);
                    self.end_line(*number);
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
                out.extend(encode(text));
            }
            out.extend_from_slice(self.lines[number].ending.as_bytes());
        }
        out
    }

    fn touch(&mut self, number: usize) {
        let around = [self.previous(number), number, self.next(number)];
        self.touched.extend(around.into_iter().filter(|line| *line != END));
    }

    fn end_line(&mut self, number: usize) {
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
        *self.lines.get_mut(above).map_or(&mut self.first, |line| &mut line.next) = below;
        *self.lines.get_mut(below).map_or(&mut self.last, |line| &mut line.previous) = above;
    }

    fn rank_between(&mut self, above: usize, below: usize) -> u128 {
        let low = if above == END { 0 } else { self.rank(above) };
        if below == END {
            return low + RANK_GAP;
        }
        let high = self.rank(below);
        let step = RANK_STEP.min((high - low) / 2);
        if step == 0 {
            let numbers = Vec::from_iter(self.numbered().map(|(number, _)| number));
            for (position, number) in (1..).zip(numbers) {
                self.lines[number].rank = Some(position * RANK_GAP);
            }
            return self.rank_between(above, below);
        }
        // New lines mostly come in a row, so the room is left on the side of the older neighbour.
        if above != END && above > below { low + step } else { high - step }
    }
}

fn raw_byte(c: char) -> Option<u8> {
    u32::from(c).checked_sub(RAW_BYTES).and_then(|byte| u8::try_from(byte).ok()).filter(|byte| !byte.is_ascii())
}

/// Text from which [`encode`] gives back exactly these bytes, whatever their encoding.
pub fn decode(bytes: &[u8]) -> String {
    let held = |byte: &u8| char::from_u32(RAW_BYTES + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        if chunk.valid().is_ascii() {
            text.push_str(chunk.valid());
        } else {
            for c in chunk.valid().chars() {
                match raw_byte(c) {
                    Some(_) => text.extend(c.to_string().as_bytes().iter().filter_map(held)),
                    None => text.push(c),
                }
            }
        }
        text.extend(chunk.invalid().iter().filter_map(held));
    }
    text
}

pub fn encode(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match raw_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// Decoded text as messages show it.
pub fn readable(text: &str) -> String {
    String::from_utf8_lossy(&encode(text)).into_owned()
}

/// The first word, and what follows the space after it.
pub fn first_word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.find(|c: char| c.is_ascii_whitespace()).unwrap_or(text.len()));
    (!word.is_empty()).then_some((word, rest.trim_ascii_start()))
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
    }

    fn any_file() -> impl Strategy<Value = Vec<u8>> {
        let awkward: &[&[u8]] = &[b"\n", b"\r\n", b"\r", BOM, b"\xf4\x8f\xbe\x80", b"\xf4\x8f\xbc\x8a", b"\xc3\xa9"];
        let piece = prop_oneof![
            prop::sample::select(awkward).prop_map(<[u8]>::to_vec),
            prop::collection::vec(any::<u8>(), 0..6)
        ];
        prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
    }

    pub fn edited(bytes: &[u8], edits: &[Edit]) -> Vec<u8> {
        let mut document = Document::parse(bytes);
        document.edit(edits).unwrap();
        document.print()
    }

    /// Replacements, removals and insertions at any place, of lines that match `pattern`.
    pub fn any_edits(pattern: &'static str) -> impl Strategy<Value = Vec<(u8, prop::sample::Index, String)>> {
        prop::collection::vec((0..4_u8, any::<prop::sample::Index>(), pattern), 0..30)
    }

    pub fn make(document: &mut Document, (kind, pick, text): &(u8, prop::sample::Index, String)) {
        let numbers = Vec::from_iter(document.numbered().map(|(number, _)| number).chain([END]));
        let edit = match (kind, *pick.get(&numbers)) {
            (0, number) if number != END => Edit::Remove(number),
            (1, number) if number != END => Edit::Replace(number, text.clone()),
            (_, number) => Edit::Insert(number, text.clone()),
        };
        document.edit(&[edit]).unwrap();
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn parse_then_print_is_the_identity(bytes in any_file()) {
            prop_assert_eq!(Document::parse(&bytes).print(), bytes);
        }

        #[test]
        fn an_edit_touches_only_its_line(bytes in any_file(), pick in any::<prop::sample::Index>()) {
            let document = Document::parse(&bytes);
            prop_assume!(!document.is_empty());
            let number = pick.index(document.lines.len());
            let mark = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
            let lines: Vec<_> = bytes[mark..].split_inclusive(|byte| *byte == b'\n').collect();
            let above = [&bytes[..mark], &lines[..number].concat()].concat();
            let below = lines[number + 1..].concat();
            let between = |edit| {
                let printed = edited(&bytes, &[edit]);
                printed.strip_prefix(&above[..]).and_then(|rest| rest.strip_suffix(&below[..])).map(<[u8]>::to_vec)
            };
            prop_assert_eq!(between(Edit::Remove(number)), Some(Vec::new()));
            let replaced = between(Edit::Replace(number, "new".into())).unwrap();
            prop_assert!(replaced == b"new\n" || replaced == b"new\r\n");
            let inserted = [b"new", document.new_ending.as_bytes(), lines[number]].concat();
            prop_assert_eq!(between(Edit::Insert(number, "new".into())), Some(inserted));
        }

        #[test]
        fn an_appended_line_stands_alone(bytes in any_file()) {
            let count = Document::parse(&bytes).lines.len();
            let printed = edited(&bytes, &[Edit::append("new")]);
            let after = Document::parse(&printed);
            prop_assert!(printed.starts_with(&bytes));
            prop_assert_eq!(after.lines.len(), count + 1);
            prop_assert_eq!(after.text(count), "new");
        }
    }

    #[test]
    fn ranks_keep_the_order_when_a_gap_runs_out() {
        let mut document = Document::parse(b"a\nb\n");
        for _ in 0..300 {
            let numbers = Vec::from_iter(document.numbered().map(|(number, _)| number));
            document.edit(&[Edit::Insert(numbers[numbers.len() / 2], "c".into())]).unwrap();
            let ranks = Vec::from_iter(document.numbered().map(|(number, _)| document.rank(number)));
            assert!(ranks.is_sorted_by(|one, next| one < next));
        }
    }

    #[test]
    fn refuses_a_line_break_and_two_edits_of_one_line() {
        let mut document = Document::parse(b"a\n");
        assert!(document.edit(&[Edit::append("b"), Edit::append("b\nc")]).is_err());
        assert!(document.edit(&[Edit::Remove(0), Edit::Replace(0, "b".into())]).is_err());
        assert_eq!(document.print(), b"a\n");
    }

    #[test]
    fn new_lines_end_in_crlf_only_where_all_others_do() {
        assert_eq!(edited(b"a\r\nb", &[Edit::append("c")]), b"a\r\nb\r\nc\r\n");
        assert_eq!(edited(b"a\r\nb\n", &[Edit::append("c")]), b"a\r\nb\nc\n");
    }
}

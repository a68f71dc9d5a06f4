//! The lossless line editor: any bytes in, the same bytes out but for the lines that an edit names.

use std::collections::HashMap;

use anyhow::{Result, ensure};

const BOM: &[u8] = b"\xef\xbb\xbf";
/// A byte that is not UTF-8 is held as this private-use character plus its value.
const RAW_BYTES: u32 = 0x10_ff00;

#[derive(Debug)]
pub struct Line {
    /// Without the ending. See [`decode`].
    pub text: String,
    /// Empty for a last line that has none.
    pub ending: &'static str,
}

#[derive(Debug)]
pub struct Document {
    has_bom: bool,
    pub lines: Vec<Line>,
}

/// Numbers count from 0 and refer to the document as it was read, so edits don't shift each other.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Replace(usize, String),
    Remove(usize),
    /// Before this line, or at the end if it is the number of lines.
    Insert(usize, String),
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Self {
        let body = bytes.strip_prefix(BOM);
        let lines = body.unwrap_or(bytes).split_inclusive(|byte| *byte == b'\n').map(|line| {
            let ending = ["\r\n", "\n"].into_iter().find(|ending| line.ends_with(ending.as_bytes())).unwrap_or("");
            Line { text: decode(&line[..line.len() - ending.len()]), ending }
        });
        Self { has_bom: body.is_some(), lines: lines.collect() }
    }

    pub fn numbered(&self) -> impl Iterator<Item = (usize, &str)> {
        self.lines.iter().map(|line| line.text.as_str()).enumerate()
    }

    pub fn text(&self, number: usize) -> &str {
        &self.lines[number].text
    }

    pub fn append(&self, text: impl Into<String>) -> Edit {
        Edit::Insert(self.lines.len(), text.into())
    }

    /// CRLF if the file uses nothing else.
    pub fn usual_ending(&self) -> &'static str {
        let uses = |ending| self.lines.iter().any(|line| line.ending == ending);
        if uses("\r\n") && !uses("\n") { "\r\n" } else { "\n" }
    }

    pub fn print<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> Result<Vec<u8>> {
        self.print_with(self.usual_ending(), edits)
    }

    /// The bytes after `edits`, with `new_ending` on each line that needs one.
    pub fn print_with<'a>(&self, new_ending: &str, edits: impl IntoIterator<Item = &'a Edit>) -> Result<Vec<u8>> {
        let (mut changed, mut inserted) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for edit in edits {
            let (number, text) = match edit {
                Edit::Replace(number, text) | Edit::Insert(number, text) => (*number, Some(text.as_str())),
                Edit::Remove(number) => (*number, None),
            };
            ensure!(!text.is_some_and(|text| text.contains('\n')), "a new line would hold a line break");
            if matches!(edit, Edit::Insert(..)) {
                inserted.entry(number).or_default().extend(text);
            } else {
                ensure!(changed.insert(number, text).is_none(), "two resources edit line {}", number + 1);
            }
        }
        let mut out = if self.has_bom { BOM.to_vec() } else { Vec::new() };
        let mut unended = false;
        let mut push = |text: &str, ending: &str| {
            if std::mem::replace(&mut unended, ending.is_empty()) {
                out.extend(new_ending.bytes());
            }
            out.extend(encode(text));
            out.extend(ending.bytes());
        };
        for number in 0..=self.lines.len() {
            inserted.get(&number).into_iter().flatten().for_each(|text| push(text, new_ending));
            let Some(line) = self.lines.get(number) else { break };
            match changed.get(&number) {
                None => push(&line.text, line.ending),
                Some(Some(text)) => push(text, if line.ending.is_empty() { new_ending } else { line.ending }),
                Some(None) => {}
            }
        }
        Ok(out)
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

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn parse_then_print_is_the_identity(bytes in any_file()) {
            prop_assert_eq!(Document::parse(&bytes).print([]).unwrap(), bytes);
        }

        #[test]
        fn an_edit_touches_only_its_line(bytes in any_file(), pick in any::<prop::sample::Index>()) {
            let document = Document::parse(&bytes);
            prop_assume!(!document.lines.is_empty());
            let number = pick.index(document.lines.len());
            let mark = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
            let lines: Vec<_> = bytes[mark..].split_inclusive(|byte| *byte == b'\n').collect();
            let (above, below) = ([&bytes[..mark], &lines[..number].concat()].concat(), lines[number + 1..].concat());
            let between = |edit| {
                let printed = document.print([&edit]).unwrap();
                printed.strip_prefix(&above[..]).and_then(|rest| rest.strip_suffix(&below[..])).map(<[u8]>::to_vec)
            };
            prop_assert_eq!(between(Edit::Remove(number)), Some(Vec::new()));
            let replaced = between(Edit::Replace(number, "new".into())).unwrap();
            prop_assert!(replaced == b"new\n" || replaced == b"new\r\n");
            let inserted = [b"new", document.usual_ending().as_bytes(), lines[number]].concat();
            prop_assert_eq!(between(Edit::Insert(number, "new".into())), Some(inserted));
        }

        #[test]
        fn an_appended_line_stands_alone(bytes in any_file()) {
            let document = Document::parse(&bytes);
            let printed = document.print([&document.append("new")]).unwrap();
            let after = Document::parse(&printed);
            prop_assert!(printed.starts_with(&bytes));
            prop_assert_eq!(after.lines.len(), document.lines.len() + 1);
            prop_assert_eq!(after.text(document.lines.len()), "new");
        }
    }

    #[test]
    fn refuses_a_line_break_and_two_edits_of_one_line() {
        let document = Document::parse(b"a\n");
        assert!(document.print([&document.append("b\nc")]).is_err());
        assert!(document.print([&Edit::Remove(0), &Edit::Replace(0, "b".into())]).is_err());
    }

    #[test]
    fn new_lines_end_in_crlf_only_where_all_others_do() {
        let appended = |bytes| Document::parse(bytes).print([&Edit::Insert(2, "c".into())]).unwrap();
        assert_eq!(appended(b"a\r\nb"), b"a\r\nb\r\nc\r\n");
        assert_eq!(appended(b"a\r\nb\n"), b"a\r\nb\nc\n");
    }
}

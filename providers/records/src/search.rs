//! Narrows a search of a file's lines, for when many resources each search the same file.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use fancy_regex::{Expr, Regex};

use crate::lines::Document;
use crate::shared::{Index, SharedFile};

/// Fewer searches cost less than the index would.
const SEARCHES_WITHOUT_INDEX: u32 = 16;

type Trigram = [u8; 3];

/// What a line must hold to be of interest: all the trigrams of one of these lists.
pub struct Prefilter(Vec<Vec<Trigram>>);

/// They are in lower case, and in ASCII so that the file's encoding makes no difference.
fn trigrams(text: &str) -> impl Iterator<Item = Trigram> {
    let is_plain = |three: &&[u8]| three.iter().all(|byte| byte.is_ascii() && !b"\r\n".contains(byte));
    text.as_bytes()
        .windows(3)
        .filter(is_plain)
        .map(|three| [three[0], three[1], three[2]].map(|it| it.to_ascii_lowercase()))
}

impl Prefilter {
    pub fn of_text(text: &str) -> Self {
        Self(vec![trigrams(text).collect()])
    }

    pub fn of_pattern(regex: &Regex) -> Self {
        let of_branch = |branch: &Expr| {
            let mut required = String::new();
            add_required_text(branch, &mut required);
            trigrams(&required).collect()
        };
        let alternatives = match Expr::parse_tree(regex.as_str()).map(|tree| tree.expr) {
            Ok(Expr::Alt(branches)) => branches.iter().map(of_branch).collect(),
            Ok(only) => vec![of_branch(&only)],
            Err(_) => vec![Vec::new()],
        };
        Self(alternatives)
    }

    /// The lines that may be of interest, in order.
    pub fn candidates(&self, file: &SharedFile) -> Vec<usize> {
        let index = file.index("", TrigramIndex::default);
        let document = file.document();
        index.narrow(self, &document).unwrap_or_else(|| document.numbers())
    }
}

/// A newline stands for whatever is not known.
fn add_required_text(expr: &Expr, text: &mut String) {
    match expr {
        // These two also match letters outside ASCII when case is ignored.
        Expr::Literal { val, casei: true } => text.push_str(&val.replace(['k', 'K', 's', 'S'], "\n")),
        Expr::Literal { val, .. } => text.push_str(val),
        Expr::Concat(parts) => {
            for part in parts {
                add_required_text(part, text);
            }
        }
        Expr::Group(inner) => add_required_text(inner, text),
        _ => text.push('\n'),
    }
}

#[derive(Default)]
struct TrigramIndex {
    searches: Cell<u32>,
    /// The lines that hold each trigram, or once did.
    lines: OnceCell<HashMap<Trigram, Vec<usize>>>,
}

fn add_line(lines: &mut HashMap<Trigram, Vec<usize>>, number: usize, text: &str) {
    for trigram in trigrams(text) {
        let holders = lines.entry(trigram).or_default();
        if holders.last() != Some(&number) {
            holders.push(number);
        }
    }
}

impl TrigramIndex {
    /// `None` if any line may be of interest.
    fn narrow(&self, prefilter: &Prefilter, document: &Document) -> Option<Vec<usize>> {
        if self.searches.get() < SEARCHES_WITHOUT_INDEX {
            self.searches.set(self.searches.get() + 1);
            return None;
        }
        let lines = self.lines.get_or_init(|| {
            let mut lines = HashMap::new();
            for (number, text) in document.numbered() {
                add_line(&mut lines, number, text);
            }
            lines
        });
        let mut found = Vec::new();
        for trigrams in &prefilter.0 {
            let holders = trigrams.iter().map(|trigram| lines.get(trigram).map_or(&[][..], Vec::as_slice));
            let of_rarest = holders.min_by_key(|holders| holders.len())?;
            found.extend(of_rarest.iter().filter(|line| document.has(**line)));
        }
        found.sort_unstable_by_key(|line| document.rank(*line));
        found.dedup();
        Some(found)
    }
}

impl Index for TrigramIndex {
    fn update(&mut self, document: &Document, touched: &[usize]) {
        if let Some(lines) = self.lines.get_mut() {
            for number in touched {
                add_line(lines, *number, document.text(*number));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ragent_base::pattern::ruby_regex;

    use super::*;
    use crate::file::Plain;

    proptest! {
        #![proptest_config(crate::lines::tests::seeded())]

        #[test]
        fn no_matching_line_is_left_out(
            text in "((abk|ABK|ab\u{212a}|b|k| )*\n){0,8}",
            pattern in r"(\(\?[ix]\))?(\^|abk|abk\?|b\{0\}|k\{1\}\+|\(abk\)\??|\(\?!abk\)|\||\.| |\[ab\]|\\n){1,4}",
        ) {
            let Ok(regex) = ruby_regex(&pattern) else { return Ok(()) };
            let file = SharedFile::detached(Some(text.into_bytes()), Plain);
            let prefilter = Prefilter::of_pattern(&regex);
            file.index("", TrigramIndex::default).searches.set(SEARCHES_WITHOUT_INDEX);
            let candidates = prefilter.candidates(&file);
            for (number, line) in file.document().numbered() {
                prop_assert!(candidates.contains(&number) || !regex.is_match([line, "\n"].concat().as_str()).unwrap());
            }
        }
    }
}

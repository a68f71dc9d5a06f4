//! Finds the records of a shared file by name. After an edit, only the lines around it are read again.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::lines::{Document, END};
use crate::shared::{Index, SharedFile};

pub trait Grammar: 'static {
    type Record;

    /// `lines` are numbered, and run from one boundary to a later one.
    fn read(lines: &[(usize, &str)]) -> Vec<Self::Record>;

    fn name(record: &Self::Record) -> String;

    /// Its lines, of which there is at least one.
    fn lines(record: &Self::Record) -> Vec<usize>;

    /// Whether what lies above these two neighbours and what lies below can be read apart.
    fn is_boundary(_above: &str, _below: &str) -> bool {
        true
    }
}

pub struct RecordIndex<G: Grammar> {
    by_first_line: HashMap<usize, G::Record>,
    /// First lines, in the order of the file.
    by_name: HashMap<String, Vec<usize>>,
    first_line_of: HashMap<usize, usize>,
}

impl<G: Grammar> RecordIndex<G> {
    fn empty() -> Self {
        Self { by_first_line: HashMap::new(), by_name: HashMap::new(), first_line_of: HashMap::new() }
    }

    pub fn of(file: &SharedFile) -> Rc<Self> {
        file.index("", Self::empty)
    }

    pub fn named(&self, name: &str) -> impl DoubleEndedIterator<Item = &G::Record> + use<'_, G> {
        self.by_name.get(name).into_iter().flatten().map(|line| &self.by_first_line[line])
    }

    pub fn all(&self, document: &Document) -> Vec<&G::Record> {
        document.numbered().filter_map(|(number, _)| self.by_first_line.get(&number)).collect()
    }

    fn forget(&mut self, line: usize) {
        let Some(&first) = self.first_line_of.get(&line) else { return };
        let Some(record) = self.by_first_line.remove(&first) else { return };
        for line in G::lines(&record) {
            self.first_line_of.remove(&line);
        }
        self.by_name.entry(G::name(&record)).or_default().retain(|other| *other != first);
    }

    fn add(&mut self, record: G::Record, document: &Document) {
        let lines = G::lines(&record);
        let first = lines[0];
        self.first_line_of.extend(lines.into_iter().map(|line| (line, first)));
        let same_name = self.by_name.entry(G::name(&record)).or_default();
        document.insert_in_order(same_name, first);
        self.by_first_line.insert(first, record);
    }
}

/// The lines between the boundaries above and below `number`.
fn block<G: Grammar>(document: &Document, number: usize) -> Vec<(usize, &str)> {
    let starts_block = |line: usize| {
        let above = document.previous(line);
        above == END || G::is_boundary(document.text(above), document.text(line))
    };
    let mut start = number;
    while !starts_block(start) {
        start = document.previous(start);
    }
    let rest = document.below(start).take_while(|(line, _)| !starts_block(*line));
    [(start, document.text(start))].into_iter().chain(rest).collect()
}

impl<G: Grammar> Index for RecordIndex<G> {
    fn update(&mut self, document: &Document, touched: &[usize]) {
        for &number in touched {
            self.forget(number);
        }
        let mut read = HashSet::new();
        for &number in touched.iter().filter(|number| document.has(**number)) {
            if read.contains(&number) {
                continue;
            }
            let lines = block::<G>(document, number);
            for (line, _) in &lines {
                read.insert(*line);
                self.forget(*line);
            }
            for record in G::read(&lines) {
                self.add(record, document);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index as Pick;

    use super::*;
    use crate::cron::jobs::Jobs;
    use crate::lines::tests::{any_edits, make};
    use crate::mailalias::Aliases;
    use crate::table::Rows;
    use crate::yumrepo::Sections;

    fn agrees_with_a_whole_reading<G: Grammar>(edits: &[(u8, Pick, String)]) {
        let mut document = Document::parse(b"");
        let mut records = RecordIndex::<G>::empty();
        for some in edits.chunks(3) {
            let seen = document.touched().len();
            for edit in some {
                make(&mut document, edit);
            }
            records.update(&document, &document.touched()[seen..]);
            let whole = G::read(&document.numbered().collect::<Vec<_>>());
            assert_eq!(records.by_first_line.len(), whole.len());
            for name in whole.iter().map(G::name) {
                let expected = whole.iter().filter(|record| G::name(record) == name).map(G::lines);
                assert_eq!(records.named(&name).map(G::lines).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
            }
        }
    }

    proptest! {
        #![proptest_config(crate::lines::tests::seeded())]

        #[test]
        fn aliases_follow_any_edits(edits in any_edits("[ab]: c| d|# e|f|")) {
            agrees_with_a_whole_reading::<Rows<Aliases>>(&edits);
        }

        #[test]
        fn jobs_follow_any_edits(edits in any_edits("# Puppet Name: [ab]|#?@daily [cd]|A=1|")) {
            agrees_with_a_whole_reading::<Jobs>(&edits);
        }

        #[test]
        fn sections_follow_any_edits(edits in any_edits(r"\[[ab]\]|c=1| d|# e|")) {
            agrees_with_a_whole_reading::<Sections>(&edits);
        }
    }
}

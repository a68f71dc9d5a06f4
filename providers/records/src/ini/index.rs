//! Where the sections and settings of an INI file are.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::dialect::Dialect;
use crate::lines::{Document, END};
use crate::shared::Index;

pub struct IniIndex {
    dialect: Dialect,
    lines: HashMap<usize, IndexedLine>,
    /// `None` is what precedes the first heading.
    sections: HashMap<Option<Rc<str>>, SectionLines>,
    /// By heading, the last line before the next one. [`END`] heads what precedes the first.
    last_lines: HashMap<usize, usize>,
}

/// Of all sections with one name. Each list is in the order of the file.
#[derive(Debug, Default, PartialEq)]
pub struct SectionLines {
    pub headings: Vec<usize>,
    pub settings: HashMap<String, Vec<usize>>,
    /// Settings that are commented out.
    pub examples: HashMap<String, Vec<usize>>,
    /// How many settings have each indentation.
    pub indents: BTreeMap<usize, usize>,
}

struct IndexedLine {
    parent: Parent,
    kind: LineKind,
}

/// The section that a line is in.
#[derive(Clone, PartialEq)]
struct Parent {
    section: Option<Rc<str>>,
    heading: usize,
}

enum LineKind {
    Heading,
    Setting { key: String, indent: usize },
    Example { key: String },
    Other,
}

impl SectionLines {
    fn list(&mut self, kind: &LineKind) -> Option<&mut Vec<usize>> {
        match kind {
            LineKind::Heading => Some(&mut self.headings),
            LineKind::Setting { key, .. } => Some(self.settings.entry(key.clone()).or_default()),
            LineKind::Example { key } => Some(self.examples.entry(key.clone()).or_default()),
            LineKind::Other => None,
        }
    }
}

impl IniIndex {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, lines: HashMap::new(), sections: HashMap::new(), last_lines: HashMap::new() }
    }

    pub fn section(&self, name: &str) -> Option<&SectionLines> {
        let key = if name.is_empty() { None } else { Some(name.into()) };
        self.sections.get(&key)
    }

    pub fn heading_of(&self, line: usize) -> usize {
        self.parent_of(line).heading
    }

    /// The heading itself if nothing is below it.
    pub fn last_line_under(&self, heading: usize, document: &Document) -> usize {
        let next = document.next(heading);
        if next == END || self.heading_of(next) != heading { heading } else { self.last_lines[&heading] }
    }

    fn parent_of(&self, line: usize) -> Parent {
        self.lines.get(&line).map_or(Parent { section: None, heading: END }, |entry| entry.parent.clone())
    }

    fn forget(&mut self, line: usize) {
        let Some(IndexedLine { parent, kind }) = self.lines.remove(&line) else { return };
        let section = self.sections.entry(parent.section).or_default();
        if let Some(list) = section.list(&kind) {
            list.retain(|other| *other != line);
        }
        if let LineKind::Setting { indent, .. } = kind {
            *section.indents.entry(indent).or_default() -= 1;
            section.indents.retain(|_, count| *count > 0);
        }
    }

    /// The line above it must have been read.
    fn read(&mut self, line: usize, document: &Document) {
        let text = document.text(line);
        let mut parent = self.parent_of(document.previous(line));
        let kind = if let Some(name) = self.dialect.heading(text) {
            parent = Parent { section: Some(name.into()), heading: line };
            LineKind::Heading
        } else if let Some(setting) = self.dialect.setting(text) {
            LineKind::Setting { key: setting.key.to_owned(), indent: setting.indent }
        } else {
            self.dialect
                .example(text)
                .map_or(LineKind::Other, |setting| LineKind::Example { key: setting.key.to_owned() })
        };
        let section = self.sections.entry(parent.section.clone()).or_default();
        if let Some(list) = section.list(&kind) {
            document.insert_in_order(list, line);
        }
        if let LineKind::Setting { indent, .. } = kind {
            *section.indents.entry(indent).or_default() += 1;
        }
        let next = document.next(line);
        if next == END || self.dialect.heading(document.text(next)).is_some() {
            self.last_lines.insert(parent.heading, line);
        }
        self.lines.insert(line, IndexedLine { parent, kind });
    }
}

impl Index for IniIndex {
    fn update(&mut self, document: &Document, touched: &[usize]) {
        for line in touched {
            self.forget(*line);
        }
        let mut unread: Vec<_> = touched.iter().copied().filter(|line| document.has(*line)).collect();
        unread.sort_unstable_by_key(|line| document.rank(*line));
        unread.dedup();
        for line in unread {
            self.read(line, document);
            // A heading that has come or gone moves the lines below it to another section.
            let parent = self.parent_of(line);
            for (below, _) in document.below(line) {
                let is_moved = |entry: &IndexedLine| !matches!(entry.kind, LineKind::Heading) && entry.parent != parent;
                if !self.lines.get(&below).is_some_and(is_moved) {
                    break;
                }
                self.forget(below);
                self.read(below, document);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ini::dialect::usual_dialect;
    use crate::lines::tests::{any_edits, make};

    fn summary(index: &IniIndex, name: &str, document: &Document) -> String {
        let none = SectionLines::default();
        let SectionLines { headings, settings, examples, indents } = index.section(name).unwrap_or(&none);
        let lists = [settings, examples].map(|by_key| by_key.get("a").cloned().unwrap_or_default());
        let ends: Vec<_> = headings.iter().chain(&[END]).map(|it| index.last_line_under(*it, document)).collect();
        format!("{headings:?} {lists:?} {indents:?} {ends:?}")
    }

    proptest! {
        #![proptest_config(crate::lines::tests::seeded())]

        #[test]
        fn it_follows_any_edits(edits in any_edits(r"\[[st]\]| ?[ab]=1|#a=0|")) {
            let mut document = Document::parse(b"");
            let mut index = IniIndex::new(usual_dialect());
            for some in edits.chunks(3) {
                let seen = document.touched().len();
                for edit in some {
                    make(&mut document, edit);
                }
                index.update(&document, &document.touched()[seen..]);
                let mut whole = IniIndex::new(usual_dialect());
                whole.update(&document, &document.numbers());
                for name in ["", "s", "t"] {
                    prop_assert_eq!(summary(&index, name, &document), summary(&whole, name, &document));
                }
            }
        }
    }
}

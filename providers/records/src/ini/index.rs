//! Where the sections and settings of an INI file are.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::syntax::Dialect;
use crate::lines::{Document, END};
use crate::shared::Index;

pub struct Contents {
    dialect: Dialect,
    lines: HashMap<usize, Entry>,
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

struct Entry {
    home: Home,
    role: Role,
}

#[derive(Clone, PartialEq)]
struct Home {
    section: Option<Rc<str>>,
    heading: usize,
}

enum Role {
    Heading,
    Setting { key: String, indent: usize },
    Example { key: String },
    Other,
}

impl SectionLines {
    fn list(&mut self, role: &Role) -> Option<&mut Vec<usize>> {
        match role {
            Role::Heading => Some(&mut self.headings),
            Role::Setting { key, .. } => Some(self.settings.entry(key.clone()).or_default()),
            Role::Example { key } => Some(self.examples.entry(key.clone()).or_default()),
            Role::Other => None,
        }
    }
}

impl Contents {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, lines: HashMap::new(), sections: HashMap::new(), last_lines: HashMap::new() }
    }

    pub fn section(&self, name: &str) -> Option<&SectionLines> {
        self.sections.get(&(!name.is_empty()).then(|| name.into()))
    }

    pub fn heading_of(&self, line: usize) -> usize {
        self.home_of(line).heading
    }

    /// The heading itself if nothing is below it.
    pub fn last_line_under(&self, heading: usize, document: &Document) -> usize {
        let next = document.next(heading);
        if next == END || self.heading_of(next) != heading { heading } else { self.last_lines[&heading] }
    }

    fn home_of(&self, line: usize) -> Home {
        self.lines.get(&line).map_or(Home { section: None, heading: END }, |entry| entry.home.clone())
    }

    fn forget(&mut self, line: usize) {
        let Some(Entry { home, role }) = self.lines.remove(&line) else { return };
        let section = self.sections.entry(home.section).or_default();
        if let Some(list) = section.list(&role) {
            list.retain(|other| *other != line);
        }
        if let Role::Setting { indent, .. } = role {
            *section.indents.entry(indent).or_default() -= 1;
            section.indents.retain(|_, count| *count > 0);
        }
    }

    /// The line above it must have been read.
    fn read(&mut self, line: usize, document: &Document) {
        let text = document.text(line);
        let mut home = self.home_of(document.previous(line));
        let role = if let Some(name) = self.dialect.heading(text) {
            home = Home { section: Some(name.into()), heading: line };
            Role::Heading
        } else if let Some(setting) = self.dialect.setting(text) {
            Role::Setting { key: setting.key.to_owned(), indent: setting.indent }
        } else {
            self.dialect.example(text).map_or(Role::Other, |setting| Role::Example { key: setting.key.to_owned() })
        };
        let section = self.sections.entry(home.section.clone()).or_default();
        if let Some(list) = section.list(&role) {
            list.insert(list.partition_point(|other| document.rank(*other) < document.rank(line)), line);
        }
        if let Role::Setting { indent, .. } = role {
            *section.indents.entry(indent).or_default() += 1;
        }
        let next = document.next(line);
        if next == END || self.dialect.heading(document.text(next)).is_some() {
            self.last_lines.insert(home.heading, line);
        }
        self.lines.insert(line, Entry { home, role });
    }
}

impl Index for Contents {
    fn update(&mut self, document: &Document, touched: &[usize]) {
        for line in touched.iter() {
            self.forget(*line);
        }
        let mut unread = Vec::from_iter(touched.iter().copied().filter(|line| document.has(*line)));
        unread.sort_unstable_by_key(|line| document.rank(*line));
        unread.dedup();
        for line in unread {
            self.read(line, document);
            // A heading that has come or gone moves the lines below it to another section.
            let home = self.home_of(line);
            for (below, _) in document.below(line) {
                let is_moved = |entry: &Entry| !matches!(entry.role, Role::Heading) && entry.home != home;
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
    use crate::ini::syntax::tests::usual_dialect;
    use crate::lines::tests::{any_edits, make};

    fn summary(contents: &Contents, name: &str, document: &Document) -> String {
        let none = SectionLines::default();
        let SectionLines { headings, settings, examples, indents } = contents.section(name).unwrap_or(&none);
        let lists = [settings, examples].map(|by_key| by_key.get("a").cloned().unwrap_or_default());
        let ends = Vec::from_iter(headings.iter().chain(&[END]).map(|it| contents.last_line_under(*it, document)));
        format!("{headings:?} {lists:?} {indents:?} {ends:?}")
    }

    proptest! {
            #![proptest_config(crate::lines::tests::seeded())]

            #[test]
            fn it_follows_any_edits(edits in any_edits(r"\[[st]\]| ?[ab]=1|#a=0|")) {
                let mut document = Document::parse(b"");
                let mut contents = Contents::new(usual_dialect());
                for some in edits.chunks(3) {
                    let seen = document.touched().len();
    for edit in some.iter() { make(&mut document, edit); }
                    contents.update(&document, &document.touched()[seen..]);
                    let mut whole = Contents::new(usual_dialect());
                    whole.update(&document, &Vec::from_iter(document.numbered().map(|(number, _)| number)));
                    for name in ["", "s", "t"] {
                        prop_assert_eq!(summary(&contents, name, &document), summary(&whole, name, &document));
                    }
                }
            }
        }
}

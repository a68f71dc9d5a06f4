//! Reads and edits the settings of one section of an INI file.

use std::cell::Ref;
use std::rc::Rc;

use anyhow::{Result, ensure};
use ragent_base::plugins::EmptiedSection;

use super::dialect::{Dialect, Setting};
use super::index::{IniIndex, SectionLines};
use crate::lines::{Document, END, Edit};
use crate::shared::SharedFile;
use crate::text::is_blank;

/// The lines of all sections with one name. The nameless section is what precedes the first heading.
pub struct Section<'a> {
    dialect: &'a Dialect,
    document: Ref<'a, Document>,
    name: &'a str,
    index: Rc<IniIndex>,
}

impl<'a> Section<'a> {
    pub fn find(file: &'a SharedFile, dialect: &'a Dialect, name: &'a str) -> Self {
        let variant = [&*dialect.separator, &dialect.section_prefix, &dialect.section_suffix].join("\n");
        let index = file.index(&variant, || IniIndex::new(dialect.clone()));
        Self { dialect, document: file.document(), name, index }
    }

    fn lines(&self) -> Option<&SectionLines> {
        self.index.section(self.name)
    }

    fn headings(&self) -> &[usize] {
        self.lines().map_or(&[], |lines| &lines.headings)
    }

    pub fn exists(&self) -> bool {
        self.name.is_empty() || !self.headings().is_empty()
    }

    fn settings(&self, key: &str) -> impl Iterator<Item = (usize, Setting<'_>)> {
        let numbers = self.lines().and_then(|lines| lines.settings.get(key)).into_iter().flatten();
        numbers.filter_map(|number| Some((*number, self.dialect.setting(self.document.text(*number))?)))
    }

    /// `None` if the section has no settings.
    fn least_indent(&self) -> Option<usize> {
        self.lines()?.indents.keys().next().copied()
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.settings(key).last().map(|(_, setting)| setting.value)
    }

    /// Adds the section at the end of the file.
    pub fn create(&self) -> Result<Vec<Edit>> {
        let heading = format!("{}{}{}", self.dialect.section_prefix, self.name, self.dialect.section_suffix);
        ensure!(self.dialect.heading(&heading) == Some(self.name), "The section's name would not read back as written");
        if self.document.is_empty() {
            Ok(vec![Edit::append(heading)])
        } else {
            Ok(vec![Edit::append(""), Edit::append(heading)])
        }
    }

    /// Removes the headings, unless there are settings below them.
    pub fn remove_if_empty(&self) -> Vec<Edit> {
        let has_settings = self.least_indent().is_some();
        if has_settings { Vec::new() } else { self.headings().iter().copied().map(Edit::Remove).collect() }
    }

    /// A line that is read back as this setting, and as nothing else.
    fn line(&self, lead: &str, key: &str, value: &str) -> Result<String> {
        let line = format!("{lead}{value}");
        let is_faithful = self.dialect.setting(&line).is_some_and(|it| it.key == key && it.value == value.trim_ascii());
        ensure!(
            is_faithful && self.dialect.heading(&line).is_none(),
            "The setting would not read back as written: its name holds the separator, or starts a comment or section"
        );
        Ok(line)
    }

    pub fn set(&self, key: &str, value: &str) -> Result<Vec<Edit>> {
        if self.value(key).is_none() {
            return self.add(key, value);
        }
        let mut edits = Vec::new();
        for (number, old) in self.settings(key) {
            let mut lead = old.lead.to_owned();
            // Only a separator of whitespace can be missing after a name.
            if old.lead.ends_with(old.key) && old.value.is_empty() && is_blank(&self.dialect.separator) {
                lead.push_str(&self.dialect.separator);
            }
            edits.push(Edit::Replace(number, self.line(&lead, key, value)?));
        }
        Ok(edits)
    }

    /// A new setting goes below its example in a comment, or else to the end of the section.
    fn add(&self, key: &str, value: &str) -> Result<Vec<Edit>> {
        let width = self.dialect.indent_width.or_else(|| self.least_indent());
        let indent = self.dialect.indent_char.repeat(width.unwrap_or(0));
        let line = self.line(&format!("{indent}{key}{}", self.dialect.separator), key, value)?;
        if !self.exists() {
            return Ok([self.create()?, vec![Edit::append(line)]].concat());
        }
        let heading = self.headings().last().copied().unwrap_or(END);
        let mut above = self.index.last_line_under(heading, &self.document);
        let needs_gap = above == END && !self.document.is_empty();
        while above != END && is_blank(self.document.text(above)) {
            above = self.document.previous(above);
        }
        let example = self.lines().and_then(|lines| lines.examples.get(key)?.first().copied());
        let below = self.document.next(example.unwrap_or(above));
        let mut edits = vec![Edit::Insert(below, line)];
        if needs_gap {
            edits.push(Edit::Insert(below, String::new()));
        }
        Ok(edits)
    }

    /// Removes a setting, and a section that this empties if `emptied` says so.
    pub fn remove(&self, key: &str, emptied: EmptiedSection) -> Vec<Edit> {
        let settings: Vec<_> = self.settings(key).map(|(line, _)| line).collect();
        let mut headings: Vec<_> = settings.iter().map(|line| self.index.heading_of(*line)).collect();
        headings.dedup();
        let mut removed = Vec::new();
        for heading in headings.into_iter().filter(|heading| *heading != END) {
            let below = self.document.below(heading).map(|(line, _)| line);
            let own = below.take_while(|line| self.index.heading_of(*line) == heading);
            let mut left = own.filter(|line| !settings.contains(line));
            let mut section = vec![heading];
            let is_removed = match emptied {
                EmptiedSection::Kept => false,
                EmptiedSection::RemovedIfBare => left.next().is_none(),
                EmptiedSection::RemovedIfBlank => left.all(|line| {
                    section.push(line);
                    self.is_empty(line)
                }),
            };
            if is_removed {
                removed.extend(section);
            }
        }
        removed.into_iter().chain(settings).map(Edit::Remove).collect()
    }

    /// As inifile counts lines: one with a space or a carriage return is not empty.
    fn is_empty(&self, number: usize) -> bool {
        let line = self.document.line(number);
        line.text.is_empty() && line.ending == "\n"
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::file::Plain;
    use crate::ini::dialect::usual_dialect;
    use crate::lines::tests::edited;

    #[test]
    fn an_emptied_section_fares_as_in_each_release() {
        let dialect = usual_dialect();
        let removed = |text: &str, emptied| {
            let file = SharedFile::detached(Some(text.into()), Plain);
            let edits = Section::find(&file, &dialect, "s").remove("a", emptied);
            String::from_utf8(edited(text.as_bytes(), &edits)).unwrap()
        };
        assert_eq!(removed("[s]\na=1\n[t]\n", EmptiedSection::RemovedIfBare), "[t]\n");
        assert_eq!(removed("[s]\na=1\n\n[t]\n", EmptiedSection::RemovedIfBare), "[s]\n\n[t]\n");
        assert_eq!(removed("[s]\n\na=1\n\n[t]\n", EmptiedSection::RemovedIfBlank), "[t]\n");
        assert_eq!(removed("[s]\na=1\n\n#\n", EmptiedSection::RemovedIfBlank), "[s]\n\n#\n");
        assert_eq!(removed("[s]\na=1\n[t]\n", EmptiedSection::Kept), "[s]\n[t]\n");
    }

    proptest! {
        #![proptest_config(crate::lines::tests::seeded())]

        #[test]
        fn setting_a_key_changes_no_other(
            text in r"((\[[st]\]| ?[ab] ?= ?[12]?|[#;] ?a=0|é|)\r?\n){0,10}(b=1)?",
            name in "[st]?",
            emptied in prop::sample::select(&[EmptiedSection::RemovedIfBare, EmptiedSection::RemovedIfBlank, EmptiedSection::Kept]),
        ) {
            let dialect = usual_dialect();
            let before = SharedFile::detached(Some(text.clone().into_bytes()), Plain);
            let section = Section::find(&before, &dialect, &name);
            for (edits, expected) in [(section.set("a", "9").unwrap(), Some("9")), (section.remove("a", emptied), None)] {
                let after = SharedFile::detached(Some(edited(text.as_bytes(), &edits)), Plain);
                for (other, key) in ["", "s", "t"].into_iter().flat_map(|other| [(other, "a"), (other, "b")]) {
                    let value = |file| Section::find(file, &dialect, other).value(key).map(str::to_owned);
                    let is_edited = (other, key) == (&name, "a");
                    let wanted = if is_edited { expected.map(str::to_owned) } else { value(&before) };
                    prop_assert_eq!(value(&after), wanted);
                }
            }
        }
    }
}

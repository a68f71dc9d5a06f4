//! Sections and settings of an INI file, in the dialect that a resource describes.

use std::cell::Ref;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::index::{Contents, SectionLines};
use crate::lines::{Document, END, Edit};
use crate::shared::SharedFile;

#[derive(Clone)]
pub struct Dialect {
    pub separator: String,
    pub section_prefix: String,
    pub section_suffix: String,
    pub indent_char: String,
    pub indent_width: Option<usize>,
}

pub struct Setting<'a> {
    pub indent: usize,
    pub key: &'a str,
    /// The line up to the value.
    lead: &'a str,
    value: &'a str,
}

impl Dialect {
    pub fn heading<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = text.trim_ascii().strip_prefix(&self.section_prefix)?;
        let before_comment = || {
            let mut ends = rest.match_indices(&self.section_suffix).filter(|(_, suffix)| !suffix.is_empty());
            let is_last = |after: &str| after.trim_ascii_start().starts_with(['#', ';']);
            ends.find(|(at, suffix)| is_last(&rest[at + suffix.len()..])).map(|(at, _)| &rest[..at])
        };
        let commented = if self.section_prefix.is_empty() { None } else { before_comment() };
        commented.or_else(|| rest.strip_suffix(&self.section_suffix))
    }

    /// A setting that is commented out.
    pub fn example<'a>(&self, text: &'a str) -> Option<Setting<'a>> {
        self.setting(text.trim_ascii_start().strip_prefix(['#', ';'])?.trim_start_matches(['#', ';']))
    }

    pub fn setting<'a>(&self, text: &'a str) -> Option<Setting<'a>> {
        let body = text.trim_ascii_start();
        let first = body.chars().next().filter(|c| !"#;".contains(*c))?.len_utf8();
        let (key, after) = match self.separator.trim_ascii() {
            "" => body.split_at(body.find([' ', '\t']).unwrap_or(body.len())),
            separator => {
                let at = first + body[first..].find(separator)?;
                (body[..at].trim_ascii_end(), &body[at + separator.len()..])
            }
        };
        let lead = &text[..text.len() - after.trim_ascii_start().len()];
        Some(Setting { indent: text.len() - body.len(), key, lead, value: after.trim_ascii() })
    }
}

/// The lines of all sections with one name. The nameless section is what precedes the first heading.
pub struct Section<'a> {
    dialect: &'a Dialect,
    document: Ref<'a, Document>,
    name: &'a str,
    contents: Rc<Contents>,
}

impl<'a> Section<'a> {
    pub fn find(file: &'a SharedFile, dialect: &'a Dialect, name: &'a str) -> Self {
        let variant = [&*dialect.separator, &dialect.section_prefix, &dialect.section_suffix].join("\n");
        let contents = file.index(&variant, || Contents::new(dialect.clone()));
        Self { dialect, document: file.document(), name, contents }
    }

    fn lines(&self) -> Option<&SectionLines> {
        self.contents.section(self.name)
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
        let gap = (!self.document.is_empty()).then(String::new);
        Ok(gap.into_iter().chain([heading]).map(Edit::append).collect())
    }

    /// Removes the headings, unless there are settings below them.
    pub fn remove_if_empty(&self) -> Vec<Edit> {
        self.headings().iter().filter(|_| self.least_indent().is_none()).copied().map(Edit::Remove).collect()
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
        let replace = |(number, old): (usize, Setting)| {
            let separator =
                if old.lead.ends_with(old.key) && old.value.is_empty() { self.bare_separator() } else { "" };
            Ok(Edit::Replace(number, self.line(&format!("{}{separator}", old.lead), key, value)?))
        };
        if self.value(key).is_some() {
            return self.settings(key).map(replace).collect();
        }
        let width = self.dialect.indent_width.or_else(|| self.least_indent());
        let indent = self.dialect.indent_char.repeat(width.unwrap_or(0));
        let line = self.line(&format!("{indent}{key}{}", self.dialect.separator), key, value)?;
        if !self.exists() {
            return Ok([self.create()?, vec![Edit::append(line)]].concat());
        }
        let mut above = self.contents.last_line_under(self.headings().last().copied().unwrap_or(END), &self.document);
        let gap = (above == END && !self.document.is_empty()).then(String::new);
        while above != END && self.document.text(above).trim_ascii().is_empty() {
            above = self.document.previous(above);
        }
        let example = self.lines().and_then(|lines| lines.examples.get(key)?.first().copied());
        let before = self.document.next(example.unwrap_or(above));
        Ok([line].into_iter().chain(gap).map(|line| Edit::Insert(before, line)).collect())
    }

    /// What a name that stands alone needs before a value. Only a separator of whitespace can be missing.
    fn bare_separator(&self) -> &str {
        if self.dialect.separator.trim_ascii().is_empty() { &self.dialect.separator } else { "" }
    }

    /// Removes a setting, and a heading that is left with no line at all.
    pub fn remove(&self, key: &str) -> Vec<Edit> {
        let lines = Vec::from_iter(self.settings(key).map(|(line, _)| line));
        let is_emptied = |heading: &usize| {
            let below = self.document.below(*heading).map(|(line, _)| line);
            below.take_while(|line| self.contents.heading_of(*line) == *heading).all(|line| lines.contains(&line))
        };
        let mut headings = Vec::from_iter(lines.iter().map(|line| self.contents.heading_of(*line)));
        headings.dedup();
        headings.retain(|heading| *heading != END && is_emptied(heading));
        headings.into_iter().chain(lines).map(Edit::Remove).collect()
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::file::Plain;
    use crate::lines::tests::edited;

    pub fn usual_dialect() -> Dialect {
        Dialect {
            separator: " = ".into(),
            section_prefix: "[".into(),
            section_suffix: "]".into(),
            indent_char: " ".into(),
            indent_width: None,
        }
    }

    proptest! {
        #![proptest_config(crate::lines::tests::seeded())]

        #[test]
        fn setting_a_key_changes_no_other(
            text in r"((\[[st]\]| ?[ab] ?= ?[12]?|[#;] ?a=0|é|)\r?\n){0,10}(b=1)?",
            name in "[st]?",
        ) {
            let dialect = usual_dialect();
            let before = SharedFile::detached(Some(text.clone().into_bytes()), Plain);
            let section = Section::find(&before, &dialect, &name);
            for (edits, expected) in [(section.set("a", "9").unwrap(), Some("9")), (section.remove("a"), None)] {
                let after = SharedFile::detached(Some(edited(text.as_bytes(), &edits)), Plain);
                for (other, key) in ["", "s", "t"].into_iter().flat_map(|other| [(other, "a"), (other, "b")]) {
                    let value = |file| Section::find(file, &dialect, other).value(key).map(str::to_owned);
                    let is_edited = (other, key) == (&name, "a");
                    prop_assert_eq!(value(&after), if is_edited { expected.map(str::to_owned) } else { value(&before) });
                }
            }
        }
    }
}

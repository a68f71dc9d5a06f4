//! Sections and settings of an INI file, in the dialect that a resource describes.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::lines::{Document, Edit};

pub struct Dialect {
    pub separator: String,
    pub section_prefix: String,
    pub section_suffix: String,
    pub indent_char: String,
    pub indent_width: Option<usize>,
}

struct Setting<'a> {
    indent: usize,
    key: &'a str,
    /// The line up to the value.
    lead: &'a str,
    value: &'a str,
}

impl Dialect {
    fn heading<'a>(&self, text: &'a str) -> Option<&'a str> {
        let rest = text.trim_ascii().strip_prefix(&self.section_prefix)?;
        let before_comment = || {
            let mut ends = rest.match_indices(&self.section_suffix).filter(|(_, suffix)| !suffix.is_empty());
            let is_last = |after: &str| after.trim_ascii_start().starts_with(['#', ';']);
            ends.find(|(at, suffix)| is_last(&rest[at + suffix.len()..])).map(|(at, _)| &rest[..at])
        };
        let commented = if self.section_prefix.is_empty() { None } else { before_comment() };
        commented.or_else(|| rest.strip_suffix(&self.section_suffix))
    }

    fn setting<'a>(&self, text: &'a str) -> Option<Setting<'a>> {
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
    document: &'a Document,
    name: &'a str,
    /// The lines below each heading.
    bodies: Vec<Range<usize>>,
}

impl<'a> Section<'a> {
    pub fn find(document: &'a Document, dialect: &'a Dialect, name: &'a str) -> Self {
        let (mut bodies, mut start) = (Vec::new(), name.is_empty().then_some(0));
        for (number, text) in document.numbered() {
            if let Some(heading) = dialect.heading(text) {
                bodies.extend(start.map(|start| start..number));
                start = (heading == name && !name.is_empty()).then_some(number + 1);
            }
        }
        bodies.extend(start.map(|start| start..document.lines.len()));
        Self { dialect, document, name, bodies }
    }

    pub fn exists(&self) -> bool {
        !self.bodies.is_empty()
    }

    fn lines(&self) -> impl Iterator<Item = (usize, &'a str)> {
        self.bodies.iter().cloned().flatten().map(|number| (number, self.document.text(number)))
    }

    fn settings(&self) -> impl Iterator<Item = (usize, Setting<'a>)> {
        self.lines().filter_map(|(number, text)| Some((number, self.dialect.setting(text)?)))
    }

    pub fn value(&self, key: &str) -> Option<&'a str> {
        self.settings().filter(|(_, setting)| setting.key == key).last().map(|(_, setting)| setting.value)
    }

    /// Adds the section at the end of the file.
    pub fn create(&self) -> Result<Vec<Edit>> {
        let heading = format!("{}{}{}", self.dialect.section_prefix, self.name, self.dialect.section_suffix);
        ensure!(self.dialect.heading(&heading) == Some(self.name), "The section's name would not read back as written");
        let gap = (!self.document.lines.is_empty()).then(String::new);
        Ok(gap.into_iter().chain([heading]).map(|line| self.document.append(line)).collect())
    }

    /// Removes the headings, unless there are settings below them.
    pub fn remove_if_empty(&self) -> Vec<Edit> {
        let is_empty = !self.name.is_empty() && self.settings().next().is_none();
        self.bodies.iter().filter(|_| is_empty).map(|body| Edit::Remove(body.start - 1)).collect()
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
            return self.settings().filter(|(_, setting)| setting.key == key).map(replace).collect();
        }
        let width = self.dialect.indent_width.or_else(|| self.settings().map(|(_, setting)| setting.indent).min());
        let indent = self.dialect.indent_char.repeat(width.unwrap_or(0));
        let line = self.line(&format!("{indent}{key}{}", self.dialect.separator), key, value)?;
        let Some(body) = self.bodies.last() else {
            return Ok([self.create()?, vec![self.document.append(line)]].concat());
        };
        let is_commented_out = |text: &str| {
            let uncommented =
                text.trim_ascii_start().strip_prefix(['#', ';']).map(|it| it.trim_start_matches(['#', ';']));
            uncommented.and_then(|text| self.dialect.setting(text)).is_some_and(|setting| setting.key == key)
        };
        let example = self.lines().find(|(_, text)| is_commented_out(text)).map(|(number, _)| number);
        let last = body.clone().rfind(|number| !self.document.text(*number).trim_ascii().is_empty());
        let at = example.or(last).map_or(body.start, |above| above + 1);
        let gap = (body.end == 0 && !self.document.lines.is_empty()).then(String::new);
        Ok([line].into_iter().chain(gap).map(|line| Edit::Insert(at, line)).collect())
    }

    /// What a name that stands alone needs before a value. Only a separator of whitespace can be missing.
    fn bare_separator(&self) -> &str {
        if self.dialect.separator.trim_ascii().is_empty() { &self.dialect.separator } else { "" }
    }

    /// Removes a setting, and a heading that is left with no line at all.
    pub fn remove(&self, key: &str) -> Vec<Edit> {
        let lines: Vec<_> = self.settings().filter(|(_, setting)| setting.key == key).map(|(line, _)| line).collect();
        let is_emptied = |body: &&Range<usize>| !body.is_empty() && (*body).clone().all(|line| lines.contains(&line));
        let headings = self.bodies.iter().filter(|_| !self.name.is_empty()).filter(is_emptied).map(|it| it.start - 1);
        headings.chain(lines.iter().copied()).map(Edit::Remove).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::lines::tests::seeded())]

        #[test]
        fn setting_a_key_changes_no_other(
            text in r"((\[[st]\]| ?[ab] ?= ?[12]?|[#;] ?a=0|é|)\r?\n){0,10}(b=1)?",
            name in "[st]?",
        ) {
            let dialect = Dialect {
                separator: " = ".into(),
                section_prefix: "[".into(),
                section_suffix: "]".into(),
                indent_char: " ".into(),
                indent_width: None,
            };
            let before = Document::parse(text.as_bytes());
            let section = Section::find(&before, &dialect, &name);
            for (edits, expected) in [(section.set("a", "9").unwrap(), Some("9")), (section.remove("a"), None)] {
                let after = Document::parse(&before.print(&edits).unwrap());
                for (other, key) in ["", "s", "t"].into_iter().flat_map(|other| [(other, "a"), (other, "b")]) {
                    let value = |document| Section::find(document, &dialect, other).value(key);
                    prop_assert_eq!(value(&after), if (other, key) == (&name, "a") { expected } else { value(&before) });
                }
            }
        }
    }
}

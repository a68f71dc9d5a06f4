//! The sections and options of a .repo file, yum.conf or dnf.conf.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use ragent_api::Reader;

use crate::file::Snapshot;
use crate::lines::Edit;

struct Setting {
    key: String,
    /// Further lines follow a newline, with their indentation.
    value: String,
    lines: Vec<usize>,
    /// The length of the key and the equals sign, with the spaces around it.
    lead: usize,
}

struct Section {
    name: String,
    /// From the heading to the last option.
    lines: Range<usize>,
    settings: Vec<Setting>,
}

/// Sections of the same name count as one, as they do for dnf.
pub struct RepoFile {
    pub file: Rc<Snapshot>,
    sections: Vec<Section>,
}

impl RepoFile {
    pub fn read(path: &Path, host: &Reader) -> Result<Self> {
        Snapshot::read(path, host).map(Self::new)
    }

    pub fn new(file: Rc<Snapshot>) -> Self {
        let mut sections: Vec<Section> = Vec::new();
        for (number, text) in file.document.numbered() {
            if let Some((name, _)) = text.trim_ascii().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                sections.push(Section { name: name.to_owned(), lines: number..number + 1, settings: Vec::new() });
                continue;
            }
            let is_content = !text.trim_ascii().is_empty() && !text.trim_ascii().starts_with(['#', ';']);
            let Some(section) = sections.last_mut().filter(|_| is_content) else { continue };
            if let Some(setting) = section.settings.last_mut().filter(|_| text.starts_with([' ', '\t'])) {
                setting.value.extend(["\n", text]);
                setting.lines.push(number);
            } else if let Some((key, value)) = text.split_once('=') {
                let lead = text.len() - value.trim_ascii_start().len();
                let (key, value) = (key.trim_ascii().to_owned(), value.trim_ascii().to_owned());
                section.settings.push(Setting { key, value, lines: vec![number], lead });
            } else if !text.starts_with([' ', '\t']) {
                // An indented line counts even if it is no option: it would continue one that was added above it.
                continue;
            }
            section.lines.end = number + 1;
        }
        Self { file, sections }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sections.iter().map(|section| section.name.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.named(name).next().is_some()
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Section> {
        self.sections.iter().filter(move |section| section.name == name)
    }

    fn settings(&self, name: &str, key: &str) -> impl Iterator<Item = &Setting> {
        self.named(name).flat_map(|section| &section.settings).filter(move |setting| setting.key == key)
    }

    pub fn value(&self, name: &str, key: &str) -> Option<&str> {
        self.settings(name, key).last().map(|setting| setting.value.as_str())
    }

    /// Gives an option of an existing section a value, or removes it.
    pub fn set(&self, name: &str, key: &str, value: Option<&str>) -> Vec<Edit> {
        let Some(value) = value else {
            return self.settings(name, key).flat_map(|setting| &setting.lines).copied().map(Edit::Remove).collect();
        };
        let Some(setting) = self.settings(name, key).last() else {
            let end = self.named(name).last().map_or(0, |section| section.lines.end);
            return option_lines(&format!("{key}="), value).map(|line| Edit::Insert(end, line)).collect();
        };
        let (first, further) = (setting.lines[0], &setting.lines[1..]);
        let lines = option_lines(&self.file.document.text(first)[..setting.lead], value);
        // Inserting ahead of the old line keeps further lines clear of options that are added after it.
        let mut edits: Vec<_> = lines.map(|line| Edit::Insert(first, line)).collect();
        if let Some(Edit::Insert(_, last)) = edits.pop() {
            edits.push(Edit::Replace(first, last));
        }
        edits.extend(further.iter().copied().map(Edit::Remove));
        edits
    }

    /// The lines of a section. Comments after its last option may be about the next one, and are no part of it.
    pub fn lines(&self, name: &str) -> impl Iterator<Item = &str> {
        self.named(name).flat_map(|section| section.lines.clone()).map(|number| self.file.document.text(number))
    }

    /// Removes a section with the blank lines after it.
    pub fn remove(&self, name: &str) -> Vec<Edit> {
        let with_blanks = |section: &Section| {
            let after = self.file.document.lines[section.lines.end..].iter();
            section.lines.start..section.lines.end + after.take_while(|it| it.text.trim_ascii().is_empty()).count()
        };
        self.named(name).flat_map(with_blanks).map(Edit::Remove).collect()
    }
}

/// The lines of a value that count: an indented comment is none.
pub fn value_lines(value: &str) -> impl Iterator<Item = &str> {
    let counts = |(at, line): &(usize, &str)| *at == 0 || !line.trim_ascii().starts_with(['#', ';']);
    value.lines().enumerate().filter(counts).map(|(_, line)| line).filter(|line| !line.trim_ascii().is_empty())
}

/// Further lines are indented, so that none can pass for an option.
fn option_lines(lead: &str, value: &str) -> impl Iterator<Item = String> {
    let mut lines = value_lines(value).map(str::trim_ascii_end);
    let first = format!("{lead}{}", lines.next().unwrap_or_default().trim_ascii_start());
    let indented = |line: &str| if line.starts_with([' ', '\t']) { line.to_owned() } else { format!("  {line}") };
    [first].into_iter().chain(lines.map(indented))
}

//! The sections and options of a .repo file, yum.conf or dnf.conf.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use ragent_api::{Conflict, FileKind, Reader, SafePath, Writer};

use crate::file::Plain;
use crate::lines::{END, Edit};
use crate::record_index::{Grammar, RecordIndex};
use crate::shared::{Rewrite, SharedFile, Store};
use crate::text::{is_blank, is_indented};

pub const MAIN_FILES: [&str; 2] = ["/etc/yum.conf", "/etc/dnf/dnf.conf"];

pub fn is_main_file(path: &Path) -> bool {
    MAIN_FILES.iter().any(|main| path == Path::new(main))
}

struct RepoSetting {
    key: String,
    /// Further lines follow a newline, with their indentation.
    value: String,
    lines: Vec<usize>,
    /// The length of the key and the equals sign, with the spaces around it.
    lead: usize,
}

pub struct RepoSection {
    name: String,
    /// From the heading to the last option.
    lines: Vec<usize>,
    settings: Vec<RepoSetting>,
}

impl RepoSection {
    fn last_line(&self) -> usize {
        self.lines[self.lines.len() - 1]
    }
}

pub struct Sections;

fn is_comment(line: &str) -> bool {
    line.trim_ascii_start().starts_with(['#', ';'])
}

fn heading(text: &str) -> Option<&str> {
    Some(text.trim_ascii().strip_prefix('[')?.split_once(']')?.0)
}

impl Grammar for Sections {
    type Record = RepoSection;

    fn read(lines: &[(usize, &str)]) -> Vec<RepoSection> {
        let mut sections: Vec<RepoSection> = Vec::new();
        let mut trailing = Vec::new();
        for &(number, text) in lines {
            if let Some(name) = heading(text) {
                sections.push(RepoSection { name: name.to_owned(), lines: vec![number], settings: Vec::new() });
                trailing.clear();
                continue;
            }
            trailing.push(number);
            if is_blank(text) || is_comment(text) {
                continue;
            }
            let Some(section) = sections.last_mut() else { continue };
            if is_indented(text)
                && let Some(setting) = section.settings.last_mut()
            {
                setting.value.extend(["\n", text]);
                setting.lines.push(number);
            } else if let Some((key, value)) = text.split_once('=') {
                let lead = text.len() - value.trim_ascii_start().len();
                let key = key.trim_ascii().to_owned();
                let value = value.trim_ascii().to_owned();
                section.settings.push(RepoSetting { key, value, lines: vec![number], lead });
            } else if !is_indented(text) {
                // An indented line counts even if it is no option: it would continue one that was added above it.
                continue;
            }
            section.lines.append(&mut trailing);
        }
        sections
    }

    fn name(section: &RepoSection) -> String {
        section.name.clone()
    }

    fn lines(section: &RepoSection) -> Vec<usize> {
        section.lines.clone()
    }

    fn is_boundary(_: &str, below: &str) -> bool {
        heading(below).is_some()
    }
}

struct RepoStore {
    /// Whether the file is removed once it is blank.
    is_removable: bool,
}

impl Store for RepoStore {
    fn access(&self) -> String {
        if self.is_removable { "repo file" } else { "lasting repo file" }.into()
    }

    fn read(&self, path: &Path, host: &Reader) -> Result<Option<Vec<u8>>> {
        Plain.read(path, host)
    }

    fn write(&self, path: &Path, content: Rewrite, host: &mut Writer) -> Result<()> {
        if !self.is_removable || !content.after.trim_ascii().is_empty() {
            return Plain.write(path, content, host);
        }
        ensure!(self.read(path, host)?.as_deref() == content.before, Conflict(path.display().to_string()));
        host.remove_file(&SafePath::new(path))
    }
}

/// Sections of the same name count as one, as they do for dnf.
pub struct RepoFile {
    pub file: SharedFile,
    sections: Rc<RecordIndex<Sections>>,
}

impl RepoFile {
    pub fn read(path: &Path, host: &Reader) -> Result<Self> {
        let is_link = host.lstat(&SafePath::new(path))?.is_some_and(|stat| stat.kind == FileKind::Link);
        let store = RepoStore { is_removable: !is_link && !is_main_file(path) };
        SharedFile::open(path, host.follow(path)?, store, host).map(Self::new)
    }

    pub fn new(file: SharedFile) -> Self {
        Self { sections: RecordIndex::of(&file), file }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sections.all(&self.file.document()).into_iter().map(|section| section.name.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.named(name).next().is_some()
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &RepoSection> {
        self.sections.named(name)
    }

    fn settings(&self, name: &str, key: &str) -> impl Iterator<Item = &RepoSetting> {
        self.named(name).flat_map(|section| &section.settings).filter(move |setting| setting.key == key)
    }

    pub fn value(&self, name: &str, key: &str) -> Option<&str> {
        self.settings(name, key).last().map(|setting| setting.value.as_str())
    }

    /// Gives an option of an existing section a value, or removes it.
    pub fn set(&self, name: &str, key: &str, value: Option<&str>) -> Vec<Edit> {
        let document = self.file.document();
        let Some(value) = value else {
            return self.settings(name, key).flat_map(|setting| &setting.lines).copied().map(Edit::Remove).collect();
        };
        let Some(setting) = self.settings(name, key).last() else {
            let end = self.named(name).last().map_or(END, |section| document.next(section.last_line()));
            return option_lines(&format!("{key}="), value).map(|line| Edit::Insert(end, line)).collect();
        };
        let first = setting.lines[0];
        let further = &setting.lines[1..];
        let lines = option_lines(&document.text(first)[..setting.lead], value);
        // Inserting ahead of the old line keeps further lines clear of options that are added after it.
        let mut edits: Vec<_> = lines.map(|line| Edit::Insert(first, line)).collect();
        if let Some(Edit::Insert(_, last)) = edits.pop() {
            edits.push(Edit::Replace(first, last));
        }
        edits.extend(further.iter().copied().map(Edit::Remove));
        edits
    }

    /// The lines of a section. Comments after its last option may be about the next one, and are no part of it.
    pub fn text(&self, name: &str) -> String {
        let document = self.file.document();
        let numbers = self.named(name).flat_map(|section| &section.lines);
        numbers.map(|line| document.text(*line)).collect::<Vec<_>>().join("\n")
    }

    /// Removes a section with the blank lines after it.
    pub fn remove(&self, name: &str) -> Vec<Edit> {
        let document = self.file.document();
        let with_blanks = |section: &RepoSection| {
            let blanks = document.below(section.last_line()).take_while(|(_, text)| is_blank(text));
            section.lines.clone().into_iter().chain(blanks.map(|(line, _)| line))
        };
        self.named(name).flat_map(with_blanks).map(Edit::Remove).collect()
    }
}

/// The lines of a value that count: an indented comment is none.
pub fn value_lines(value: &str) -> impl Iterator<Item = &str> {
    let counts = |(at, line): &(usize, &str)| *at == 0 || !is_comment(line);
    value.lines().enumerate().filter(counts).map(|(_, line)| line).filter(|line| !is_blank(line))
}

/// Further lines are indented, so that none can pass for an option.
fn option_lines(lead: &str, value: &str) -> impl Iterator<Item = String> {
    let mut lines = value_lines(value).map(str::trim_ascii_end);
    let first = format!("{lead}{}", lines.next().unwrap_or_default().trim_ascii_start());
    let indented = |line: &str| if is_indented(line) { line.to_owned() } else { format!("  {line}") };
    [first].into_iter().chain(lines.map(indented))
}

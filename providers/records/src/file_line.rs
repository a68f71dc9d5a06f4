//! `file_line`, from stdlib: one line in any text file.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use fancy_regex::Regex;
use ragent_api::{Attribute, Change, Params, Plan, Reader, Schema, Value};
use ragent_base::pattern::ruby_regex;
use ragent_base::plugins::InstalledModules;
use ragent_base::text::{decode_lossless, encode_lossless};

use crate::editor::Editor;
use crate::file;
use crate::lines::{Edit, Line};
use crate::property::Ensure;
use crate::search::Prefilter;
use crate::shared::{Patch, SharedFile};
use crate::text::ONE_LINE;

const SCHEMA: Schema = Schema {
    kind: "File_line",
    doc: "One line in an existing file. Autorequires the file.",
    providers: &["ruby"],
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("ensure", "`present` (the default) or `absent`."),
        Attribute::parameter("path", "The file."),
        Attribute::property("line", "The whole line."),
        Attribute::parameter("match", "A regex for the line to replace."),
        Attribute::parameter("match_for_absence", "With `absent`, remove matches in place of `line`."),
        Attribute::parameter("multiple", "Let `match` or `after` find several lines."),
        Attribute::parameter("after", "A regex for the line above a new one."),
        Attribute::parameter("replace", "`false` keeps a matching line."),
        Attribute::parameter("replace_all_matches_not_matching_line", "Even if `line` is there."),
        Attribute::parameter("append_on_no_match", "`false` adds nothing without a match."),
        Attribute::parameter("encoding", "Such as `iso-8859-1`; UTF-8 by default."),
    ],
    ..Schema::DEFAULT
};

pub struct FileLine {
    path: PathBuf,
    ensure: Ensure,
    line: Option<String>,
    matching: Option<Pattern>,
    after: Option<Pattern>,
    match_for_absence: bool,
    multiple: bool,
    replace: bool,
    replace_all: bool,
    append: bool,
    encoding: &'static Encoding,
}

impl Editor for FileLine {
    const SCHEMA: &'static Schema = &SCHEMA;

    fn parse(params: &Params, _: &InstalledModules) -> Result<Self> {
        let line = params.text("line")?.map(|line| line.trim_end_matches(['\r', '\n']).to_owned());
        if line.as_ref().is_some_and(|line| line.contains('\n')) {
            return Err(params.invalid("line", ONE_LINE));
        }
        let spec = Self {
            path: file::path(params)?,
            ensure: Ensure::given(params)?.unwrap_or(Ensure::Present),
            line,
            matching: Pattern::parse(params, "match")?,
            after: Pattern::parse(params, "after")?,
            match_for_absence: params.flag("match_for_absence")? == Some(true) && params.has("match"),
            multiple: params.flag("multiple")?.unwrap_or(false),
            replace: params.flag("replace")?.unwrap_or(true),
            replace_all: params.flag("replace_all_matches_not_matching_line")?.unwrap_or(false),
            append: params.flag("append_on_no_match")?.unwrap_or(true) || !params.has("match"),
            encoding: encoding(params)?,
        };
        for name in ["multiple", "replace"] {
            let conflicts = spec.replace_all && params.flag(name)? == Some(false);
            ensure!(!conflicts, "{name} must be true when replace_all_matches_not_matching_line is true");
        }
        let needs_line = spec.ensure == Ensure::Present || !spec.match_for_absence;
        ensure!(spec.line.is_some() || !needs_line, "line is a required attribute");
        Ok(spec)
    }

    fn path(&self) -> &Path {
        &self.path
    }

    fn plan(&self, file: &SharedFile, _: &Reader) -> Result<Plan<Result<Patch>>> {
        let mut equal = self.line.as_ref().map(|line| Prefilter::of_text(line).candidates(file)).unwrap_or_default();
        equal.retain(|number| self.is_line(file.document().line(*number)));
        let mut matches = self.find(self.matching.as_ref(), file)?;
        if self.ensure == Ensure::Absent {
            return Ok(self.plan_removal(equal, matches, file));
        }
        matches.retain(|number| !self.is_line(file.document().line(*number)));
        let needs_change = if equal.is_empty() {
            if matches.is_empty() { self.append } else { self.replace }
        } else {
            self.replace_all && !matches.is_empty()
        };
        if !needs_change {
            return Ok(Plan::InSync);
        }
        let patch = self.addition(&matches, file).map(|edits| file.patch(edits));
        Ok(Plan::Change(vec![Change::created()], patch))
    }

    fn inspect(self, file: &SharedFile, host: &Reader) -> Result<Params> {
        let removal = Self { ensure: Ensure::Absent, ..self };
        let is_there = matches!(removal.plan(file, host)?, Plan::Change(..));
        Ok(Params::default().with("ensure", if is_there { "present" } else { "absent" }))
    }

    fn desired(&self) -> Vec<(&'static str, Value)> {
        vec![self.ensure.desired()]
    }

    fn autorequire(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

impl FileLine {
    fn text<'a>(&self, line: &'a Line) -> Cow<'a, str> {
        if self.encoding == UTF_8 || line.text.is_ascii() {
            return Cow::Borrowed(&line.text);
        }
        let bytes = encode_lossless(&line.text);
        let (text, _) = self.encoding.decode_without_bom_handling(&bytes);
        Cow::Owned(text.into_owned())
    }

    /// Puppet writes UTF-8 whatever the encoding, so that counts too.
    fn is_line(&self, line: &Line) -> bool {
        self.line.as_ref().is_some_and(|wanted| *wanted == line.text || *wanted == self.text(line))
    }

    fn encoded_line(&self) -> Result<String> {
        let (bytes, _, is_lossy) = self.encoding.encode(self.line.as_deref().unwrap_or_default());
        ensure!(!is_lossy, "The line has characters that {} lacks", self.encoding.name());
        Ok(decode_lossless(&bytes))
    }

    fn find(&self, pattern: Option<&Pattern>, file: &SharedFile) -> Result<Vec<usize>> {
        let Some(pattern) = pattern else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        let document = file.document();
        for number in pattern.prefilter.candidates(file) {
            let line = document.line(number);
            if pattern.matches(&self.text(line), line.ending)? {
                found.push(number);
            }
        }
        Ok(found)
    }

    fn check_match_count(&self, matches: &[usize]) -> Result<()> {
        let path = self.path.display();
        let pattern = self.matching.as_ref().map_or("", |it| &it.source);
        ensure!(matches.len() <= 1 || self.multiple, "More than one line in file '{path}' matches pattern '{pattern}'");
        Ok(())
    }

    fn plan_removal(&self, equal: Vec<usize>, matches: Vec<usize>, file: &SharedFile) -> Plan<Result<Patch>> {
        let unwanted = if self.match_for_absence { matches } else { equal };
        if unwanted.is_empty() {
            return Plan::InSync;
        }
        let allowed = if self.match_for_absence { self.check_match_count(&unwanted) } else { Ok(()) };
        let edits = unwanted.into_iter().map(Edit::Remove).collect();
        Plan::Change(vec![Change::removed()], allowed.map(|()| file.patch(edits)))
    }

    fn addition(&self, matches: &[usize], file: &SharedFile) -> Result<Vec<Edit>> {
        let path = self.path.display();
        let line = self.encoded_line()?;
        ensure!(file.exists(), "No such file or directory - {path}");
        self.check_match_count(matches)?;
        if !matches.is_empty() {
            return Ok(matches.iter().map(|number| Edit::Replace(*number, line.clone())).collect());
        }
        let mut anchors = self.find(self.after.as_ref(), file)?;
        if self.matching.is_some() {
            anchors.truncate(1);
        }
        let count = anchors.len();
        let pattern = self.after.as_ref().map_or("", |after| &after.source);
        ensure!(
            count <= 1 || self.multiple,
            "{count} lines match pattern '{pattern}' in file '{path}'. One or no line must match the pattern."
        );
        if anchors.is_empty() {
            return Ok(vec![Edit::append(line)]);
        }
        Ok(anchors.into_iter().map(|number| Edit::Insert(file.document().next(number), line.clone())).collect())
    }
}

struct Pattern {
    source: String,
    regex: Regex,
    prefilter: Prefilter,
}

impl Pattern {
    fn parse(params: &Params, name: &str) -> Result<Option<Self>> {
        let Some(source) = params.text(name)? else { return Ok(None) };
        let regex = ruby_regex(&source).with_context(|| format!("Parameter {name}"))?;
        Ok(Some(Self { source, prefilter: Prefilter::of_pattern(&regex), regex }))
    }

    /// Ruby matches a line with its newline, after which no further line starts.
    /// A carriage return is only shown to a pattern that asks for one.
    fn matches(&self, text: &str, ending: &str) -> Result<bool> {
        let ending = if self.source.contains("\\r") { ending } else { ending.trim_start_matches('\r') };
        let subject = format!("{text}{ending}");
        let found = self.regex.find(subject.as_str()).with_context(|| format!("Could not match /{}/", self.source))?;
        Ok(found.is_some_and(|found| ending.is_empty() || found.start() < subject.len()))
    }
}

fn encoding(params: &Params) -> Result<&'static Encoding> {
    let Some(label) = params.text("encoding")? else { return Ok(UTF_8) };
    let is_bytewise = ["binary", "ascii-8bit", "ascii", "us-ascii"].iter().any(|it| it.eq_ignore_ascii_case(&label));
    let found =
        if is_bytewise { Some(UTF_8) } else { Encoding::for_label(label.trim_start_matches("bom|").as_bytes()) };
    let usable = found.filter(|encoding| encoding.is_ascii_compatible());
    usable.ok_or_else(|| params.invalid("encoding", "an encoding that extends ASCII, such as UTF-8 or iso-8859-1"))
}

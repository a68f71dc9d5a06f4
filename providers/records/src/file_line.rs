//! `file_line`, from stdlib: one line in any text file.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use fancy_regex::Regex;
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Change, Claims, Footprint, Inventory, Params, Plan, Provider, Reader,
    Relation, Relations, Resource, Schema, Sharing, Value, Writer,
};
use ragent_base::pattern::ruby_regex;

use crate::file::{self, feasible};
use crate::lines::{Edit, Line, decode, encode};
use crate::property::{Ensure, ONE_LINE};
use crate::search::Clues;
use crate::shared::{Patch, SharedFile};

const SCHEMA: Schema = Schema {
    kind: "File_line",
    doc: "One line in a file that exists. Requires the managed file automatically.",
    providers: &["ruby"],
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("ensure", "`present` (the default) or `absent`."),
        Attribute::parameter("path", "The file."),
        Attribute::property("line", "The whole line."),
        Attribute::parameter("match", "A regular expression for the line to replace."),
        Attribute::parameter("match_for_absence", "With `absent`, remove what `match` finds in place of `line`."),
        Attribute::parameter("multiple", "Let `match` or `after` find more than one line."),
        Attribute::parameter("after", "A regular expression for the line below which a new one goes."),
        Attribute::parameter("replace", "`false` leaves the file alone if `match` finds a line."),
        Attribute::parameter("replace_all_matches_not_matching_line", "Replace matches even if the line is there."),
        Attribute::parameter("append_on_no_match", "`false` adds nothing if `match` finds nothing."),
        Attribute::parameter("encoding", "The file's encoding, such as `iso-8859-1`; UTF-8 by default."),
    ],
    ..Schema::DEFAULT
};

pub struct FileLine;

struct Pattern {
    source: String,
    regex: Regex,
    clues: Clues,
}

pub struct Spec {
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

impl Pattern {
    fn parse(params: &Params, name: &str) -> Result<Option<Self>> {
        let Some(source) = params.text(name)? else { return Ok(None) };
        let regex = ruby_regex(&source).with_context(|| format!("Parameter {name}"))?;
        Ok(Some(Self { source, clues: Clues::of_pattern(&regex), regex }))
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

impl Spec {
    fn text<'a>(&self, line: &'a Line) -> Cow<'a, str> {
        if self.encoding == UTF_8 || line.text.is_ascii() {
            return Cow::Borrowed(&line.text);
        }
        Cow::Owned(self.encoding.decode_without_bom_handling(&encode(&line.text)).0.into_owned())
    }

    /// Puppet writes UTF-8 whatever the encoding, so that counts too.
    fn is_line(&self, line: &Line) -> bool {
        self.line.as_ref().is_some_and(|wanted| *wanted == line.text || *wanted == self.text(line))
    }

    fn encoded_line(&self) -> Result<String> {
        let (bytes, _, has_gaps) = self.encoding.encode(self.line.as_deref().unwrap_or_default());
        ensure!(!has_gaps, "The line has characters that {} lacks", self.encoding.name());
        Ok(decode(&bytes))
    }

    fn find(&self, pattern: Option<&Pattern>, file: &SharedFile) -> Result<Vec<usize>> {
        let (Some(pattern), mut found) = (pattern, Vec::new()) else { return Ok(Vec::new()) };
        let document = file.document();
        for number in pattern.clues.candidates(file) {
            let line = document.line(number);
            if pattern.matches(&self.text(line), line.ending)? {
                found.push(number);
            }
        }
        Ok(found)
    }

    fn allow_several(&self, matches: &[usize]) -> Result<()> {
        let path = self.path.display();
        let pattern = self.matching.as_ref().map_or("", |it| &it.source);
        ensure!(matches.len() <= 1 || self.multiple, "More than one line in file '{path}' matches pattern '{pattern}'");
        Ok(())
    }

    fn addition(&self, matches: &[usize], file: &SharedFile) -> Result<Vec<Edit>> {
        let path = self.path.display();
        let line = self.encoded_line()?;
        ensure!(file.exists(), "No such file or directory - {path}");
        self.allow_several(matches)?;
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
        let below: Vec<_> =
            anchors.into_iter().map(|number| Edit::Insert(file.document().next(number), line.clone())).collect();
        Ok(if below.is_empty() { vec![Edit::append(line)] } else { below })
    }
}

impl Provider for FileLine {
    type Spec = Spec;
    type State = SharedFile;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().footprint().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let params = &resource.params;
        let line = params.text("line")?.map(|line| line.trim_end_matches(['\r', '\n']).to_owned());
        if line.as_ref().is_some_and(|line| line.contains('\n')) {
            return Err(params.invalid("line", ONE_LINE));
        }
        let spec = Spec {
            path: file::absolute(params, "path")?.context("path is a required attribute")?,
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

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<SharedFile> {
        file::open(&specs[0].path, host)
    }

    fn plan(&self, spec: &Spec, file: &SharedFile, _: &Reader) -> Result<Plan<Self::Step>> {
        let mut equal = spec.line.as_ref().map(|line| Clues::of_text(line).candidates(file)).unwrap_or_default();
        equal.retain(|number| spec.is_line(file.document().line(*number)));
        let mut matches = spec.find(spec.matching.as_ref(), file)?;
        if spec.ensure == Ensure::Absent {
            let allowed = if spec.match_for_absence { spec.allow_several(&matches) } else { Ok(()) };
            let edits: Vec<_> =
                if spec.match_for_absence { matches } else { equal }.into_iter().map(Edit::Remove).collect();
            let changes = Vec::from_iter((!edits.is_empty()).then(Change::removed));
            return Ok(Plan::of(changes, allowed.map(|()| file.patch(edits))));
        }
        matches.retain(|number| !spec.is_line(file.document().line(*number)));
        let is_met = match (matches.is_empty(), equal.is_empty()) {
            (true, true) => !spec.append,
            (false, true) => !spec.replace,
            (false, false) => !spec.replace_all,
            (true, false) => true,
        };
        if is_met {
            return Ok(Plan::InSync);
        }
        Ok(Plan::Change(vec![Change::created()], spec.addition(&matches, file).map(|edits| file.patch(edits))))
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }
}

impl Claims for FileLine {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        Ok(file::claims(host, |_| file::absolute(&resource.params, "path").map(Vec::from_iter)))
    }
}

impl Relations for FileLine {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        Vec::from_iter(catalog.find("File", &spec.path.to_string_lossy()).map(Relation::require))
    }
}

impl Footprint for FileLine {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        file::sharing(&spec.path, host)
    }
}

impl Inventory for FileLine {
    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = Spec { ensure: Ensure::Absent, ..self.parse(resource)? };
        let is_there = matches!(self.plan(&spec, &file::open(&spec.path, host)?, host)?, Plan::Change(..));
        Ok(Params::default().with("ensure", if is_there { "present" } else { "absent" }))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        vec![spec.ensure.desired()]
    }
}

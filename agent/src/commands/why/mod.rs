//! `ragent why`

mod explanation;
mod text;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use ragent_config::{CommandOption, Section, Takes, suggestion};
use ragent_engine::Outline;
use serde::Serialize;

use self::explanation::{Explanation, Match};
use crate::history::{Change, FORMAT, History, RunRecord};

const HELP: &str = "\
Usage: ragent why RESOURCE|PATH [OPTIONS]

Tells which class and manifest line manage a resource or a path, what it waits for, when it last changed, and what
became of it in the last real run. For a resource that was held back, it shows the chain back to the failure.

Options:
  --noop      Go by the last noop run
  --run RUN   Go by this run of `ragent history`
  --json      Print JSON

Exit codes:
  0   The run's catalog has it
  1   It has not, or there was an error

Examples:
  ragent why /etc/hosts         All that manages this file
  ragent why 'Service[nginx]'   One resource
  ragent why nginx              Every resource with this title
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("noop", None, Takes::Nothing),
    CommandOption("run", None, Takes::Value),
    CommandOption("json", None, Takes::Nothing),
];

#[derive(Serialize)]
struct Answer {
    format: u32,
    /// What must be known of the run to trust the rest.
    caveats: Vec<String>,
    /// Whether the resources are in the latest catalog, as against an earlier one.
    is_managed: bool,
    resources: Vec<Explanation>,
}

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    let [asked] = &line.words[..] else { bail!("Give `why` one resource or path; see `ragent why --help`") };
    let config = super::load_config(&line, Section::Agent)?;
    let history = History::open(&config)?;
    let latest = match line.value("run") {
        Some(name) => history.find(name)?,
        None if line.has("noop") => history.runs(true).next().context("No noop run is on record")?,
        None if config.noop => history.all().next().context("No run is on record")?,
        None => history.runs(false).next().or_else(|| history.runs(true).next()).context("No run is on record")?,
    };
    let answer = search(&history, &latest, asked)?;
    super::answer(&line, &answer, || {
        let caveats = Some(answer.caveats.join("\n") + "\n").filter(|_| !answer.caveats.is_empty());
        Vec::from_iter(caveats.into_iter().chain(answer.resources.iter().map(text::of))).join("\n")
    })?;
    Ok((!answer.is_managed).into())
}

/// Goes back from `latest` to the first run whose catalog has what is asked for.
fn search(history: &History, latest: &RunRecord, asked: &str) -> Result<Answer> {
    let mut caveats = Vec::from_iter(latest.cached.iter().map(|cached| format!("Run {}: {cached}", latest.number)));
    if latest.root_causes().is_empty() && latest.has_failed() {
        let errors: String = latest.other_errors().map(|error| format!("\n{error}")).collect();
        caveats.push(format!("Run {}: {}{}", latest.number, latest.tally(), errors.replace('\n', "\n  ")));
    }
    let mut tried = HashSet::new();
    let mut miss = None;
    for run in history.runs(latest.noop).filter(|run| run.number <= latest.number) {
        let is_new = run.catalog.is_some() && tried.insert(run.catalog.clone());
        let Some(outline) = is_new.then(|| history.outline(&run)).transpose()?.flatten() else { continue };
        let found = matches(history, &outline, asked);
        if found.is_empty() {
            let hint = suggestion(asked, "", names(&outline), "");
            miss.get_or_insert(format!("Nothing in the catalog of run {} manages {asked}{hint}", run.number));
            continue;
        }
        let is_managed = miss.is_none();
        caveats.extend(miss.map(|_| format!("Nothing manages {asked} any more. Run {} was the last to", run.number)));
        let resources = explanation::of_all(history, &run, &outline, found);
        return Ok(Answer { format: FORMAT, caveats, is_managed, resources });
    }
    caveats.push(miss.unwrap_or_else(|| "No catalog is on record".to_owned()));
    Ok(Answer { format: FORMAT, caveats, is_managed: false, resources: Vec::new() })
}

fn names(outline: &Outline) -> impl Iterator<Item = &str> {
    outline.items.iter().flat_map(|item| item.paths.iter().chain([&item.reference])).map(String::as_str)
}

/// The resources whose purges have changed one of the files, or that generated the resource, in any run on record.
fn generators(history: &History, outline: &Outline, asked: &str, paths: &[String]) -> Vec<usize> {
    let is_meant =
        |change: &Change| change.resource == asked || change.background.paths.iter().any(|it| paths.contains(it));
    let changes = history.all().flat_map(|run| run.changes).filter(is_meant);
    let references: HashSet<_> = changes.filter_map(|change| change.background.generated_by).collect();
    references.iter().filter_map(|reference| outline.find(reference)).collect()
}

fn matches(history: &History, outline: &Outline, asked: &str) -> Vec<Match> {
    if let Some(position) = outline.find(asked) {
        let item = &outline[position];
        let paths = if item.reference.starts_with("File[") { item.paths.clone() } else { Vec::new() };
        return vec![Match { position, below: None, paths }];
    }
    let in_brackets = |kind| asked.strip_suffix(']')?.split_once('[').filter(|it| it.0.eq_ignore_ascii_case(kind));
    let name = in_brackets("file").map_or(asked, |(_, title)| title.trim_matches(['\'', '"']));
    let typed = std::path::absolute(name).ok();
    // The catalog may know a file by the name that a symlink leads to.
    let paths = Vec::from_iter(typed.into_iter().chain(Path::new(name).canonicalize().ok()));

    let bracketed = format!("[{name}]");
    let is_titled = |at: &usize| {
        outline[*at].reference.strip_suffix(&bracketed).is_some_and(|kind| !kind.contains('['))
            || outline[*at].reference.eq_ignore_ascii_case(&format!("Class{bracketed}"))
    };
    let mut found: Vec<_> = (0..outline.items.len()).filter(is_titled).collect();
    found.extend(paths.iter().flat_map(|path| outline.managing(path)));
    let reaching = paths.iter().map(|path| (path, outline.reaching(path))).find(|(_, found)| !found.is_empty());
    let names = Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
    if !found.is_empty() || reaching.is_none() {
        if found.iter().all(|position| outline[*position].generated_by.is_none()) {
            found.extend(generators(history, outline, asked, &names));
        }
        found.sort_unstable();
        found.dedup();
        return found.into_iter().map(|position| Match { position, below: None, paths: names.clone() }).collect();
    }
    let below = |(path, found): (&std::path::PathBuf, Vec<usize>)| {
        Vec::from_iter(found.into_iter().map(|position| Match {
            position,
            below: Some(path.display().to_string()),
            paths: Vec::new(),
        }))
    };
    reaching.map(below).unwrap_or_default()
}

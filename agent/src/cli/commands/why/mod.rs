//! `ragent why`

mod explanation;
mod text;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::Arg;
use ragent_config::{Section, suggestion};
use ragent_engine::Outline;
use serde::Serialize;

use self::explanation::{Explanation, Match};
use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, option, setting, switch};
use crate::cli::{output, setup};
use crate::state::history::{Change, History, RunRecord};
use crate::state::{FORMAT, State};

pub const COMMAND: Subcommand = Subcommand {
    name: "why",
    summary: "Explain a resource or a path: what manages it, and what became of it",
    usage: &["ragent why RESOURCE|PATH [OPTIONS]"],
    description: "\
Tells which class and manifest line manage a resource or a path, what it waits for, when it last changed, and what
became of it in the last real run. For a resource that was held back, it shows the chain back to the failure.",
    exit_codes: &[("0", "The run's catalog has it"), ("1", "It has not, or there was an error")],
    examples: &[
        ("ragent why /etc/hosts", "All that manages this file"),
        ("ragent why 'Service[nginx]'", "One resource"),
        ("ragent why nginx", "Every resource with this title"),
    ],
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        setting("noop").help("Go by the last noop run"),
        option("run", "RUN").help("Go by this run of `ragent history`"),
        switch("json").help("Print JSON"),
    ]
}

#[derive(Serialize)]
struct Answer {
    format: u32,
    /// What must be known of the run to trust the rest.
    caveats: Vec<String>,
    /// Whether the resources are in the latest catalog, as against an earlier one.
    is_managed: bool,
    resources: Vec<Explanation>,
}

pub fn run(line: Arguments) -> Result<u8> {
    let [asked] = line.words()[..] else { bail!("Give `why` one resource or path; see `ragent why --help`") };
    let config = setup::load_config(&line.settings, Section::Agent)?;
    let state = State::new(&config);
    let history = state.history.open()?;
    let latest = match line.value("run") {
        Some(name) => history.find(name)?,
        None if line.has_noop_flag() => history.runs(true).next().context("No noop run is on record")?,
        None if config.noop => history.all().find(|run| !run.is_repair()).context("No run is on record")?,
        None => history.runs(false).next().or_else(|| history.runs(true).next()).context("No run is on record")?,
    };
    // Unless an earlier run is asked for, the repairs since count too.
    let up_to = if line.has("run") { latest.number } else { u64::MAX };
    let answer = search(&history, &latest, up_to, asked)?;
    output::json_or_text(&line, &answer, || {
        let mut parts: Vec<_> = answer.resources.iter().map(text::of).collect();
        if !answer.caveats.is_empty() {
            parts.insert(0, answer.caveats.join("\n") + "\n");
        }
        parts.join("\n")
    })?;
    Ok(if answer.is_managed { 0 } else { 1 })
}

fn caveats_of(run: &RunRecord) -> Vec<String> {
    let mut caveats = Vec::new();
    if let Some(cached) = &run.cached {
        caveats.push(format!("Run {}: {cached}", run.number));
    }
    if run.root_causes().is_empty() && run.has_failed() {
        let errors: String = run.other_errors().map(|error| format!("\n{error}")).collect();
        caveats.push(format!("Run {}: {}{}", run.number, run.result_text(), errors.replace('\n', "\n  ")));
    }
    caveats
}

/// Goes back from `latest` to the first run whose catalog has what is asked for.
fn search(history: &History, latest: &RunRecord, up_to: u64, asked: &str) -> Result<Answer> {
    let mut caveats = caveats_of(latest);
    let mut tried = HashSet::new();
    let mut first_miss = None;
    for run in history.runs(latest.noop).filter(|run| run.number <= latest.number) {
        if !tried.insert(run.catalog.clone()) {
            continue;
        }
        let Some(outline) = history.outline(&run)? else { continue };
        let found = matches(history, &outline, asked);
        if !found.is_empty() {
            let is_managed = first_miss.is_none();
            if !is_managed {
                caveats.push(format!("Nothing manages {asked} any more. Run {} was the last to", run.number));
            }
            let resources = explanation::of_all(history, &run, up_to, &outline, found);
            return Ok(Answer { format: FORMAT, caveats, is_managed, resources });
        }
        if first_miss.is_none() {
            let hint = suggestion(asked, "", names(&outline), "");
            first_miss = Some(format!("Nothing in the catalog of run {} manages {asked}{hint}", run.number));
        }
    }
    caveats.push(first_miss.unwrap_or_else(|| "No catalog is on record".to_owned()));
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
    let name = file_title(asked).unwrap_or(asked);
    // The catalog may know a file by the name that a symlink leads to.
    let paths: Vec<_> = [std::path::absolute(name), Path::new(name).canonicalize()].into_iter().flatten().collect();
    let mut found: Vec<_> = (0..outline.items.len()).filter(|at| has_title(&outline[*at].reference, name)).collect();
    found.extend(paths.iter().flat_map(|path| outline.managing(path)));
    if found.is_empty() {
        for path in &paths {
            let recursing = outline.reaching(path);
            if !recursing.is_empty() {
                let below = Some(path.display().to_string());
                return recursing
                    .into_iter()
                    .map(|position| Match { position, below: below.clone(), paths: Vec::new() })
                    .collect();
            }
        }
    }
    let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    if found.iter().all(|position| outline[*position].generated_by.is_none()) {
        found.extend(generators(history, outline, asked, &paths));
    }
    found.sort_unstable();
    found.dedup();
    found.into_iter().map(|position| Match { position, below: None, paths: paths.clone() }).collect()
}

/// The path in `File[path]`.
fn file_title(reference: &str) -> Option<&str> {
    let (kind, title) = reference.strip_suffix(']')?.split_once('[')?;
    kind.eq_ignore_ascii_case("file").then_some(title.trim_matches(['\'', '"']))
}

fn has_title(reference: &str, wanted: &str) -> bool {
    match reference.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
        Some(("Class", title)) => title.eq_ignore_ascii_case(wanted),
        Some((_, title)) => title == wanted,
        None => false,
    }
}

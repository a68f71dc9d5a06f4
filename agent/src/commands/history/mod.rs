//! `ragent history`

mod diff;

use anyhow::{Context, Result};
use ragent_config::{CommandLine, CommandOption, Section, Takes};
use serde_json::json;

use super::answer;
use crate::history::{FORMAT, History, RunRecord};
use crate::wording::{date, located, printable_name};

const HELP: &str = "\
Usage: ragent history [ACTION] [OPTIONS]

Looks back on this host's runs. A RUN is a number from the list, or the first eight or more characters of a run's id.

Actions:
  list               List the latest runs, and the resources that change in every run (the default)
  show [RUN]         Show a run's changes and failures; the latest by default
  diff [RUN] [RUN]   Show how the catalog differs between two runs, or how it last changed
  flapping           Name the resources that changed in each of the last three or more runs

Options:
  -n, --last COUNT   With list: how many runs; 20 by default
  --json             Print JSON

Examples:
  ragent history diff        The latest change to the catalog
  ragent history diff 41     The change that led to the catalog of run 41
  ragent history diff 7 41   All that differs between runs 7 and 41
";

const OPTIONS: &[CommandOption] =
    &[CommandOption("last", Some('n'), Takes::Value), CommandOption("json", None, Takes::Nothing)];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    let config = super::load_config(&line, Section::Agent)?;
    let history = History::open(&config)?;
    let flapping = || history.flapping();
    let no_run = "No run is on record";
    match line.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["list"] => list(&line, &history),
        ["show"] => show(&line, &history.all().next().context(no_run)?),
        ["show", run] => show(&line, &history.find(run)?),
        ["diff"] => diff::latest(&line, &history, history.all().find(|run| run.catalog.is_some()).context(no_run)?),
        ["diff", run] => diff::latest(&line, &history, history.find(run)?),
        ["diff", older, newer] => diff::between(&line, &history, &history.find(older)?, &history.find(newer)?),
        ["flapping"] => {
            let found = flapping();
            answer(&line, &json!({ "format": FORMAT, "flapping": found }), || match found.is_empty() {
                true => "No resource changed in each of the last three runs\n".to_owned(),
                false => found.iter().map(|flapper| flapper.describe() + "\n").collect(),
            })
        }
        _ => Err(super::misused("history", &line.words, HELP)),
    }
}

fn list(line: &CommandLine, history: &History) -> Result<u8> {
    let count = line.value("last").map_or(Ok(20), str::parse).context("--last needs a whole number")?;
    let mut runs = Vec::from_iter(history.all().take(count));
    let flapping = history.flapping();
    runs.reverse();
    answer(line, &json!({ "format": FORMAT, "runs": runs, "flapping": flapping }), || {
        if runs.is_empty() {
            return "No run is on record\n".to_owned();
        }
        let mut table = vec![["Run", "Began", "Took", "Environment", "Version", "Result"].map(str::to_owned)];
        let mut real = None;
        let mut noop = None;
        for run in &runs {
            let mut marks = run.marks();
            if let Some(catalog) = &run.catalog {
                // A noop run is a look ahead, so it does not make a catalog old news for the real ones.
                let known = if run.noop { noop.replace(catalog).or(real) } else { real.replace(catalog) };
                marks.extend(known.filter(|known| *known != catalog).map(|_| "new catalog".to_owned()));
                noop = noop.filter(|_| run.noop);
            }
            let result = if marks.is_empty() { run.tally() } else { format!("{} ({})", run.tally(), marks.join(", ")) };
            let took = format!("{:.1} s", run.seconds);
            let version = printable_name(run.version.as_deref().unwrap_or("-"));
            table.push([run.number.to_string(), date(run.time), took, run.environment.clone(), version, result]);
        }
        let flappers: String = flapping.iter().map(|flapper| format!("\n{}", flapper.describe())).collect();
        aligned(&table) + &flappers + if flappers.is_empty() { "" } else { "\n" }
    })
}

fn aligned<const COLUMNS: usize>(table: &[[String; COLUMNS]]) -> String {
    let widths: [_; COLUMNS] =
        std::array::from_fn(|column| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:0$}  ", width.min(40)));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    table.iter().map(line).collect()
}

fn show(line: &CommandLine, run: &RunRecord) -> Result<u8> {
    answer(line, run, || {
        let mut rows = run.describe("Result", usize::MAX);
        for (label, noop) in [("Changed", false), ("Would change", true)] {
            let changes: Vec<_> = run.changes.iter().filter(|change| change.noop == noop).collect();
            let described = changes.chunk_by(|one, next| one.resource == next.resource).map(|own| {
                let effects: String = own.iter().map(|change| format!("\n  {}", change.effect())).collect();
                format!("{}{}{effects}", printable_name(&own[0].resource), located(own[0].file.as_deref(), own[0].line))
            });
            rows.add_all(label, described, usize::MAX);
        }
        rows.add_all("Skipped", run.skipped.iter().map(|resource| printable_name(resource)), usize::MAX);
        if run.is_abridged {
            rows.add("Abridged", "the record has no room for the rest");
        }
        rows.add("Id", &run.id);
        rows.0
    })
}

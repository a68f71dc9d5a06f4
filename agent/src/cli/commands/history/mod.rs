//! `ragent history`

mod diff;

use anyhow::{Context, Result};
use clap::Arg;
use ragent_config::Section;
use serde_json::json;

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, option, switch};
use crate::cli::{output, setup};
use crate::display::{date, location, printable_name};
use crate::state::history::{FlappingResource, History, RunRecord};
use crate::state::{FORMAT, State};

pub const COMMAND: Subcommand = Subcommand {
    name: "history",
    summary: "List past runs, their changes, and how their catalogs differ",
    usage: &["ragent history [ACTION] [OPTIONS]"],
    description: "\
Looks back on this host's runs. A RUN is a number from the list, or the first eight or more characters of a run's id.",
    actions: &[
        ("list", "List the latest runs, and the resources that change in every run (the default)"),
        ("show [RUN]", "Show a run's changes and failures; the latest by default"),
        ("diff [RUN] [RUN]", "Show how the catalog differs between two runs, or how it last changed"),
        ("flapping", "Name the resources that changed in each of the last three or more runs"),
    ],
    examples: &[
        ("ragent history diff", "The latest change to the catalog"),
        ("ragent history diff 41", "The change that led to the catalog of run 41"),
        ("ragent history diff 7 41", "All that differs between runs 7 and 41"),
    ],
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        option("last", "COUNT").short('n').help("With list: how many runs; 20 by default"),
        switch("json").help("Print JSON"),
    ]
}

const DEFAULT_COUNT: usize = 20;
const MAX_COLUMN_WIDTH: usize = 40;

pub fn run(line: Arguments) -> Result<u8> {
    let config = setup::load_config(&line.settings, Section::Agent)?;
    let state = State::new(&config);
    let history = state.history.open()?;
    let no_run = "No run is on record";
    match line.words()[..] {
        [] | ["list"] => list(&line, &history),
        ["show"] => show(&line, &history.all().next().context(no_run)?),
        ["show", run] => show(&line, &history.find(run)?),
        ["diff"] => diff::latest(&line, &history, history.all().find(|run| run.catalog.is_some()).context(no_run)?),
        ["diff", run] => diff::latest(&line, &history, history.find(run)?),
        ["diff", older, newer] => diff::between(&line, &history, &history.find(older)?, &history.find(newer)?),
        ["flapping"] => flapping(&line, &history),
        _ => Err(line.wrong_action()),
    }
}

fn list(line: &Arguments, history: &History) -> Result<u8> {
    let count = line.value("last").map_or(Ok(DEFAULT_COUNT), str::parse).context("--last needs a whole number")?;
    let mut runs: Vec<_> = history.all().take(count).collect();
    runs.reverse();
    let flapping = history.flapping();
    output::json_or_text(line, &json!({ "format": FORMAT, "runs": runs, "flapping": flapping }), || {
        if runs.is_empty() {
            "No run is on record\n".to_owned()
        } else if flapping.is_empty() {
            table_of(&runs)
        } else {
            format!("{}\n{}", table_of(&runs), flapping_text(&flapping))
        }
    })
}

fn flapping(line: &Arguments, history: &History) -> Result<u8> {
    let found = history.flapping();
    output::json_or_text(line, &json!({ "format": FORMAT, "flapping": found }), || flapping_text(&found))
}

fn flapping_text(resources: &[FlappingResource]) -> String {
    if resources.is_empty() {
        return "No resource changed in each of the last three runs\n".to_owned();
    }
    resources.iter().map(|resource| resource.describe() + "\n").collect()
}

/// `runs` has the oldest first.
fn table_of(runs: &[RunRecord]) -> String {
    let mut table = vec![["Run", "Began", "Took", "Environment", "Version", "Result"].map(str::to_owned)];
    let mut last_catalog = None;
    // A noop run is a look ahead, so it does not make a catalog old news for the real ones.
    let mut last_real_catalog = None;
    for run in runs {
        let mut labels = run.labels();
        if let Some(catalog) = &run.catalog {
            let known = if run.noop { last_catalog } else { last_real_catalog };
            if known.is_some_and(|known| known != catalog) {
                labels.push("new catalog".to_owned());
            }
            last_catalog = Some(catalog);
            if !run.noop {
                last_real_catalog = Some(catalog);
            }
        }
        let took = format!("{:.1} s", run.seconds);
        let version = printable_name(run.version.as_deref().unwrap_or("-"));
        table.push([
            run.number.to_string(),
            date(run.time),
            took,
            run.environment.clone(),
            version,
            run.result_with(&labels),
        ]);
    }
    aligned(&table)
}

fn aligned<const COLUMNS: usize>(table: &[[String; COLUMNS]]) -> String {
    let widths: [_; COLUMNS] =
        std::array::from_fn(|column| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:0$}  ", width.min(MAX_COLUMN_WIDTH)));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    table.iter().map(line).collect()
}

fn show(line: &Arguments, run: &RunRecord) -> Result<u8> {
    output::json_or_text(line, run, || {
        let mut rows = run.describe("Result", usize::MAX);
        for (label, noop) in [("Changed", false), ("Would change", true)] {
            let changes: Vec<_> = run.changes.iter().filter(|change| change.noop == noop).collect();
            let described = changes.chunk_by(|one, next| one.resource == next.resource).map(|own| {
                let effects: String = own.iter().map(|change| format!("\n  {}", change.effect())).collect();
                format!(
                    "{}{}{effects}",
                    printable_name(&own[0].resource),
                    location(own[0].file.as_deref(), own[0].line)
                )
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

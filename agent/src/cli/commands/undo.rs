//! `ragent undo`

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use clap::Arg;
use ragent_config::Section;
use ragent_undo::{Listed, Record};
use serde::Serialize;

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, setting, switch};
use crate::cli::{output, setup};
use crate::display::{counted, date_and_age};
use crate::logging;
use crate::run::current::prepare_directories;
use crate::run::lock::take_run_lock;
use crate::run::undo::{self, Item, UndoOptions, Verdict};
use crate::state::history::History;
use crate::state::hold::run_name;
use crate::state::{FORMAT, State, prometheus};

const HAD_FAILURES: u8 = 4;
/// A shorter start of an id could be a run's number.
const SHORTEST_ID: usize = 8;

pub const COMMAND: Subcommand = Subcommand {
    name: "undo",
    summary: "Take back the changes of a run",
    usage: &["ragent undo [RUN] [OPTIONS]", "ragent undo --list", "ragent undo --lift"],
    description: "\
Takes back the last run that changed something, or the one with this number or id, and refreshes the subscribers.
It lists what it can't take back, and spares what was edited since. The resources are then on hold until the catalog
changes. An undo that was cut off, or had failures, can be made again.",
    exit_codes: &[
        ("0", "All that can be taken back was, or would be"),
        ("1", "There was no undo, or it did not reach its end"),
        ("4", "A step failed"),
    ],
    flags,
    takes_locks: true,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        setting("noop").help("Show what would be taken back, and change nothing"),
        switch("json").help("Print JSON"),
        switch("restore-keys").help("Also put back files from which the run removed an SSH key"),
        switch("list").help("List the runs that can be taken back"),
        switch("lift").help("Lift the hold, so that the next run makes the changes again"),
    ]
}

#[derive(Serialize)]
struct ShownRun {
    number: Option<u64>,
    id: String,
    time: i64,
}

impl ShownRun {
    fn new(listed: &Listed, history: &History) -> Self {
        Self { number: history.find(&listed.id).ok().map(|run| run.number), id: listed.id.clone(), time: listed.time }
    }

    fn describe(&self) -> String {
        format!("{}, of {}", run_name(self.number, &self.id), date_and_age(self.time))
    }
}

#[derive(Serialize)]
struct ShownList {
    format: u32,
    runs: Vec<ShownRun>,
}

#[derive(Serialize)]
struct ShownUndo {
    format: u32,
    run: ShownRun,
    noop: bool,
    /// An earlier undo of this run came to its end.
    was_undone: bool,
    items: Vec<Item>,
}

pub fn run(line: Arguments) -> Result<u8> {
    let modes = usize::from(line.has("list")) + usize::from(line.has("lift")) + line.words().len();
    ensure!(modes <= 1, "Give `undo` only one of a run, --list and --lift");
    logging::keep_off_stdout();
    let config = setup::configure(&line, Section::Agent)?;
    let state = State::new(&config);
    if line.has("list") {
        return list(&line, &state);
    }
    let mut _lock = None;
    if !config.noop {
        prepare_directories(&config, &state.store)?;
        _lock = Some(take_run_lock(&config)?.context("A run is in progress; try again, or give --waitforlock")?);
    }
    if line.has("lift") {
        ensure!(!config.noop, "noop is set, so no hold is lifted");
        return lift(&state);
    }
    let record = find(&state, line.words().pop())?;
    let options = UndoOptions { is_preview: config.noop, restores_keys: line.has("restore-keys") };
    let shown = ShownUndo {
        format: FORMAT,
        run: ShownRun::new(&record.listed, &state.history.open()?),
        noop: config.noop,
        was_undone: record.undo_has_ended,
        items: undo::hold_and_take_back(&config, &state, &record, options, None)?,
    };
    if !config.noop {
        record.close()?;
        prometheus::refresh(&state);
    }
    output::json_or_text(&line, &shown, || text(&shown))?;
    Ok(if shown.items.iter().any(|item| item.result == Verdict::Failed) { HAD_FAILURES } else { 0 })
}

fn list(line: &Arguments, state: &State) -> Result<u8> {
    let history = state.history.open()?;
    let numbers: HashMap<_, _> = history.runs(false).chain(history.repairs()).map(|run| (run.id, run.number)).collect();
    let shown =
        |listed: Listed| ShownRun { number: numbers.get(&listed.id).copied(), id: listed.id, time: listed.time };
    let list = ShownList { format: FORMAT, runs: state.undo.list()?.into_iter().map(shown).collect() };
    output::json_or_text(line, &list, || list.runs.iter().map(|run| format!("Run {}\n", run.describe())).collect())
}

fn lift(state: &State) -> Result<u8> {
    let had_none = state.holds.load().is_ok_and(|holds| holds.is_empty());
    state.holds.save(Vec::new())?;
    prometheus::refresh(state);
    output::print(if had_none { "Nothing is on hold\n" } else { "The hold is lifted\n" })
}

/// Without a name, it is the run whose undo was cut off, or else the last. So to repeat the command goes no further back.
fn find(state: &State, name: Option<&str>) -> Result<Record> {
    let mut records = state.undo.list()?;
    if let Some(name) = name {
        let in_history = state.history.open()?.find(name).map(|run| run.id);
        // A run that was killed is not in the history.
        let start =
            if name.len() >= SHORTEST_ID { in_history.unwrap_or_else(|_| name.to_owned()) } else { in_history? };
        records.retain(|listed| listed.id.starts_with(&start));
    }
    for listed in records.iter().filter(|listed| listed.is_unattended()) {
        if let Ok(Some(record)) = Record::open(listed.clone())
            && record.undo_has_begun
            && !record.undo_has_ended
        {
            return Ok(record);
        }
    }
    for listed in records {
        if let Some(record) = Record::open(listed)?.filter(Record::has_changes) {
            return Ok(record);
        }
    }
    match name {
        Some(name) => bail!("Run {name} changed nothing, or is past undo_max_age or undo_max_size; see --list"),
        None => bail!("No run with changes is on record, so there is nothing to undo"),
    }
}

fn text(undo: &ShownUndo) -> String {
    let opening = match (undo.noop, undo.was_undone) {
        (_, true) => "Already undone: run",
        (true, false) => "Would undo run",
        (false, false) => "Undid run",
    };
    let mut text = format!("{opening} {}\n", undo.run.describe());
    let sections = [
        (Verdict::Undone, "Taken back"),
        (Verdict::Pending, "To be taken back"),
        (Verdict::Spared, "Spared"),
        (Verdict::Irreversible, "Can't be taken back"),
        (Verdict::Failed, "Failed"),
    ];
    for (verdict, heading) in sections {
        let items: Vec<_> = undo.items.iter().filter(|item| item.result == verdict).collect();
        if !items.is_empty() {
            text += &format!("{heading} ({}):\n", counted(items.len(), "step"));
        }
        for item in items {
            text += &format!("  {}\n", item.to_string().replace('\n', "\n    "));
        }
    }
    if !undo.noop && undo.items.iter().any(|item| item.result == Verdict::Failed) {
        text += &format!("`ragent undo {}` tries the failed steps again\n", run_name(undo.run.number, &undo.run.id));
    }
    if !undo.noop && !undo.was_undone {
        text += "Its resources are on hold until the catalog changes, or `ragent undo --lift`\n";
    }
    text
}

//! `ragent plan`

use anyhow::{Result, bail};
use clap::Arg;
use ragent_config::Section;
use ragent_engine::ForecastStep;
use serde::Serialize;

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, switch};
use crate::cli::{output, setup};
use crate::display::{Rows, counted, date_and_age};
use crate::state::FORMAT;
use crate::state::plans::{Plan, PlanDetails};

pub const COMMAND: Subcommand = Subcommand {
    name: "plan",
    summary: "Show a saved plan",
    usage: &["ragent plan FILE [OPTIONS]"],
    description: "\
Shows what a plan would change, with secrets redacted, and marks the steps that noop could not foresee.
`ragent --test --noop --save-plan FILE` makes a plan, and `ragent --test --plan FILE` applies it.",
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![switch("json").help("Print JSON")]
}

/// Without the catalog and the digests, which would give secrets away.
#[derive(Serialize)]
struct ShownPlan<'a> {
    format: u32,
    id: &'a str,
    time: i64,
    certname: &'a str,
    environment: &'a str,
    version: &'a str,
    tags: &'a [String],
    skip_tags: &'a [String],
    steps: Vec<ShownStep<'a>>,
    /// How many resources are in sync, and may not be after the steps before them.
    may_also_change: usize,
}

#[derive(Serialize)]
struct ShownStep<'a> {
    resource: &'a str,
    messages: &'a [String],
    diffs: &'a [String],
    refreshes: bool,
    fails: bool,
    unforeseeable: Option<&'a str>,
}

pub fn run(line: Arguments) -> Result<u8> {
    let [path] = line.words()[..] else { bail!("Give `plan` one file; see `ragent plan --help`") };
    setup::configure(&line, Section::Agent)?;
    let plan = Plan::read(path.as_ref())?;
    let shown = shown(&plan.details);
    output::json_or_text(&line, &shown, || text(&shown))
}

fn shown(details: &PlanDetails) -> ShownPlan<'_> {
    let PlanDetails { id, time, certname, environment, version, tags, skip_tags, forecast, .. } = details;
    let mut steps = Vec::new();
    for (resource, ForecastStep { messages, diffs, refreshes, fails, unforeseeable, .. }) in forecast.steps() {
        let unforeseeable = unforeseeable.as_deref();
        steps.push(ShownStep { resource, messages, diffs, refreshes: *refreshes, fails: *fails, unforeseeable });
    }
    let may_also_change = forecast.uncertain_count;
    ShownPlan {
        format: FORMAT,
        id,
        time: *time,
        certname,
        environment,
        version,
        tags,
        skip_tags,
        steps,
        may_also_change,
    }
}

fn text(plan: &ShownPlan) -> String {
    let mut rows = Rows(format!("Plan for {}\n", plan.certname));
    rows.add("Saved", date_and_age(plan.time));
    rows.add("Catalog", format!("environment {}, version {}", plan.environment, plan.version));
    for (label, tags) in [("Tags", plan.tags), ("Skip tags", plan.skip_tags)] {
        if !tags.is_empty() {
            rows.add(label, tags.join(", "));
        }
    }
    let mut text = rows.0;
    for step in &plan.steps {
        text += &format!("\n{}{}\n", step.resource, if step.fails { " (fails under noop)" } else { "" });
        for line in step.messages.iter().chain(step.diffs).flat_map(|part| part.lines()) {
            text += &format!("  {line}\n");
        }
        if let Some(reason) = step.unforeseeable {
            text += &format!("  Unforeseeable: {reason}\n");
        }
    }
    text += &format!("\n{}", counted(plan.steps.len(), "step"));
    if plan.may_also_change > 0 {
        text += &format!("; after them, {} now in sync may change too", counted(plan.may_also_change, "resource"));
    }
    text + "\n"
}

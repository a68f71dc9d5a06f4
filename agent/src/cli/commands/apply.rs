//! `ragent apply`

use anyhow::{Context, Result, ensure};
use clap::{Arg, ValueHint};
use ragent_base::limits::CATALOG;
use ragent_config::Section;
use ragent_engine::Catalog;
use ragent_facts::Format;

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, option, setting, switch};
use crate::cli::run_output::RunOutput;
use crate::cli::setup;
use crate::run::standalone;

pub const COMMAND: Subcommand = Subcommand {
    name: "apply",
    summary: "Apply a manifest or a catalog, with no server",
    usage: &[
        "ragent apply [MANIFEST] [OPTIONS]",
        "ragent apply --execute CODE [OPTIONS]",
        "ragent apply --catalog FILE [OPTIONS]",
    ],
    description: "\
Applies a manifest, a directory of them, or the code on standard input. The host's Puppet library compiles it, with
the local modules and Hiera data. A catalog in JSON needs no library. No server is needed.",
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        option("execute", "CODE").short('e').help("Apply this code"),
        option("catalog", "FILE")
            .short('c')
            .value_hint(ValueHint::AnyPath)
            .help("Apply this catalog, or with - the one on standard input"),
        switch("loadclasses").short('L').help("Also declare the classes of the agent's last catalog"),
        setting("noop").help("Show what would change, and change nothing"),
        switch("json").help("Print the changes, made or due, as JSON. Logs go to stderr"),
        switch("detailed-exitcodes").help("Exit with 2 for changes, 4 for failures, 6 for both; 1 means no run"),
        switch("test").short('t').help("Show diffs, log more and give detailed exit codes"),
        setting("tags").value_name("A,B").help("Apply only resources with one of these tags"),
        setting("skip_tags").value_name("A,B").help("Skip resources with one of these tags"),
        setting("modulepath").value_name("DIRECTORIES").help("Where the modules are"),
        setting("hiera_config").value_name("FILE").help("The global hiera.yaml"),
    ]
}

pub fn run(mut line: Arguments) -> Result<u8> {
    let given =
        usize::from(line.has("catalog")) + usize::from(line.has("execute")) + usize::from(!line.words().is_empty());
    ensure!(given <= 1, "Give `apply` only one of a manifest, --execute and --catalog");
    if line.has("test") {
        line.settings.set_default("show_diff", "true");
        line.settings.set_default("splay", "false");
    }
    if line.has("json") {
        crate::logging::keep_off_stdout();
    }
    // The compiler's warnings belong in the report too.
    ragent_base::log::start_capture();
    let config = setup::configure(&line, Section::User)?;
    if !config.configprint.is_empty() {
        return super::config::print_settings(&config, &config.configprint, Format::Console);
    }
    let output = RunOutput { as_json: line.has("json"), summarize: config.summarize };
    let outcome = match line.value("catalog") {
        Some(path) => {
            let catalog = read_catalog(path).with_context(|| format!("Could not read the catalog {path}"))?;
            output.print(standalone::apply_catalog(&config, catalog, &output.invocation())?)
        }
        None => {
            standalone::apply_manifest(&config, &code_arguments(&line)?, &output.invocation(), |run| output.print(run))?
        }
    };
    Ok(outcome.exit_code(line.has("detailed-exitcodes") || line.has("test")))
}

/// The arguments by which Puppet finds the code.
fn code_arguments(line: &Arguments) -> Result<Vec<String>> {
    let mut arguments = Vec::new();
    if line.has("loadclasses") {
        arguments.push("--loadclasses".to_owned());
    }
    if line.words().is_empty() {
        arguments.push("--execute".to_owned());
        arguments.push(match line.value("execute") {
            Some(code) => code.to_owned(),
            None => read_standard_input().context("Could not read the code on standard input")?,
        });
    } else {
        arguments.push("--".to_owned());
        arguments.extend(line.words().into_iter().map(str::to_owned));
    }
    Ok(arguments)
}

fn read_standard_input() -> Result<String> {
    Ok(String::from_utf8(CATALOG.read(std::io::stdin())?)?)
}

fn read_catalog(path: &str) -> Result<Catalog> {
    let document = if path == "-" { CATALOG.read(std::io::stdin())? } else { CATALOG.read_file(path.as_ref())? };
    Catalog::parse(&document)
}

//! `ragent apply`

use anyhow::{Context, Result, ensure};
use ragent_base::limits::CATALOG;
use ragent_config::{CommandLine, CommandOption, Section, Takes};
use ragent_engine::Catalog;
use ragent_facts::Format;

use crate::logging::DefaultLogTarget;

const HELP: &str = "\
Usage: ragent apply [MANIFEST] [OPTIONS]
       ragent apply --execute CODE [OPTIONS]
       ragent apply --catalog FILE [OPTIONS]

Applies a manifest, a directory of them, or the code on standard input. The host's Puppet library compiles it, with
the local modules and Hiera data. A catalog in JSON needs no library. No server is needed.

Options:
  -e, --execute CODE     Apply this code
  -c, --catalog FILE     Apply this catalog, or with - the one on standard input
  -L, --loadclasses      Also declare the classes of the agent's last catalog
  --noop                 Show what would change, and change nothing
  --json                 Print the run's changes, or with --noop its plan, as JSON. Logs go to standard error
  --detailed-exitcodes   Exit with 2 for changes, 4 for failures, 6 for both; 1 means no run
  -t, --test             Show diffs, log more and give detailed exit codes
  --tags A,B             Apply only resources with one of these tags
  --skip_tags A,B        Skip resources with one of these tags
  --modulepath DIRECTORIES   Where the modules are
  --hiera_config FILE    The global hiera.yaml
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("catalog", Some('c'), Takes::Value),
    CommandOption("execute", Some('e'), Takes::Value),
    CommandOption("loadclasses", Some('L'), Takes::Nothing),
    CommandOption("detailed-exitcodes", None, Takes::Nothing),
    CommandOption("json", None, Takes::Nothing),
    CommandOption("test", Some('t'), Takes::Nothing),
];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(mut line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    let given = usize::from(line.has("catalog")) + usize::from(line.has("execute")) + line.words.len().min(1);
    ensure!(given <= 1, "Give `apply` only one of a manifest, --execute and --catalog");
    if line.has("test") {
        line.imply("show_diff", "true");
        line.imply("splay", "false");
    }
    if line.has("json") {
        crate::run::print_as_json();
    }
    // The compiler's warnings belong in the report too.
    ragent_base::log::start_capture();
    let config = super::configure(&line, Section::User, DefaultLogTarget::Console)?;
    if !config.configprint.is_empty() {
        return super::config::print_settings(&config, &config.configprint, Format::Console);
    }
    let outcome = match line.value("catalog") {
        Some(path) => {
            let catalog = read(path).with_context(|| format!("Could not read the catalog {path}"))?;
            crate::run::apply::standalone(&config, catalog)?
        }
        None => crate::run::manifest::compile_and_apply(&config, &line, &code(&line)?)?,
    };
    Ok(outcome.exit_code(line.has("detailed-exitcodes") || line.has("test")))
}

/// The arguments by which Puppet finds the code.
fn code(line: &CommandLine) -> Result<Vec<String>> {
    let mut arguments = Vec::from_iter(line.has("loadclasses").then(|| "--loadclasses".to_owned()));
    if !line.words.is_empty() {
        arguments.push("--".to_owned());
        arguments.extend(line.words.iter().cloned());
        return Ok(arguments);
    }
    let from_input = || anyhow::Ok(String::from_utf8(CATALOG.read(std::io::stdin())?)?);
    let code = match line.value("execute") {
        Some(code) => code.to_owned(),
        None => from_input().context("Could not read the code on standard input")?,
    };
    arguments.extend(["--execute".to_owned(), code]);
    Ok(arguments)
}

fn read(path: &str) -> Result<Catalog> {
    Catalog::parse(&if path == "-" { CATALOG.read(std::io::stdin())? } else { CATALOG.read_file(path.as_ref())? })
}

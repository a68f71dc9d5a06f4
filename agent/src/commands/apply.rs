//! `ragent apply`

use anyhow::{Context, Result, ensure};
use ragent_api::limits::CATALOG;
use ragent_config::{CommandOption, Section, Takes};
use ragent_engine::Catalog;

use crate::logging::Usually;

const HELP: &str = "\
Usage: ragent apply --catalog FILE [OPTIONS]

Applies a catalog in JSON, as a server sends it. No server is needed.

Options:
  --catalog FILE         The catalog, or - for standard input
  --noop                 Show what would change, and change nothing
  --json                 Print the run's changes, or with --noop its plan, as JSON. Logs go to standard error
  --detailed-exitcodes   Exit with 2 for changes, 4 for failures, 6 for both; 1 means no run
  -t, --test             Show diffs, log more and give detailed exit codes
  --tags A,B             Apply only resources with one of these tags
  --skip_tags A,B        Skip resources with one of these tags
  --modulepath FOLDERS   Where puppet:///modules sources are found
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("catalog", None, Takes::Value),
    CommandOption("detailed-exitcodes", None, Takes::Nothing),
    CommandOption("json", None, Takes::Nothing),
    CommandOption("test", Some('t'), Takes::Nothing),
];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(mut line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    ensure!(line.words.is_empty(), "ragent does not compile manifests; give `apply` a catalog with --catalog FILE");
    if line.has("test") {
        line.imply("show_diff", "true");
    }
    let path = line.value("catalog").context("`apply` needs --catalog FILE")?;
    if line.has("json") {
        crate::run::print_as_json();
    }
    let config = super::configure(&line, Section::User, Usually::Console)?;
    let catalog = read(path).with_context(|| format!("Could not read the catalog {path}"))?;
    Ok(crate::run::apply::standalone(&config, catalog)?.exit_code(line.has("detailed-exitcodes") || line.has("test")))
}

fn read(path: &str) -> Result<Catalog> {
    Catalog::parse(&if path == "-" { CATALOG.read(std::io::stdin())? } else { CATALOG.read_file(path.as_ref())? })
}

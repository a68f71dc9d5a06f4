//! `ragent facts`

use anyhow::{Result, ensure};
use ragent_api::log;
use ragent_config::{CommandOption, Section, Takes};
use ragent_facts::{Format, Options};

use crate::logging::Usually;
use crate::run::bridge::{Plugins, Providers};
use crate::run::facts;

const HELP: &str = "\
Usage: ragent facts [show] [QUERY...] [OPTIONS]

Prints this host's facts, or those that dotted queries such as os.release.major name.

Actions:
  show [QUERY...]   Print facts (the default)

Options:
  --show-legacy           Include the flat facts, such as osfamily
  --value-only            Print the value of a single query without its name
  --render-as FORMAT      console, json or yaml
  --timing                Print what each fact cost
  --external-dir FOLDER   Read external facts from here too
  --config-file FILE      Read this in place of facter.conf
  --no-block              Ignore facter.conf's blocklist
  --no-cache              Ignore facter.conf's ttls
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("show-legacy", None, Takes::Nothing),
    CommandOption("value-only", None, Takes::Nothing),
    CommandOption("render-as", None, Takes::Value),
    CommandOption("timing", None, Takes::Nothing),
    CommandOption("external-dir", None, Takes::Value),
    CommandOption("config-file", None, Takes::Value),
    CommandOption("no-block", None, Takes::Nothing),
    CommandOption("no-cache", None, Takes::Nothing),
];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    let queries = match line.words.split_first() {
        Some((action, queries)) => {
            ensure!(action == "show", "`facts` has only the action show: try `ragent facts show {action}`");
            queries
        }
        None => &[],
    };
    let format = line.value("render-as").map_or(Ok(Format::Console), str::parse).map_err(anyhow::Error::msg)?;
    let config = super::configure(&line, Section::Agent, Usually::Console)?;
    if line.has("value-only") && queries.len() != 1 {
        log::warning("Incorrect use of --value-only argument; it can only be used when querying for a single fact!");
    }

    let with_legacy = line.has("show-legacy") || !queries.is_empty();
    let mut options = Options {
        include_legacy: with_legacy,
        force_legacy: with_legacy,
        config_file: line.value("config-file").map(Into::into),
        use_blocklist: !line.has("no-block"),
        queries: queries.to_vec(),
        ..facts::options(&config)
    };
    options.external_dirs.extend(line.value("external-dir").map(Into::into));
    options.cache_dir.take_if(|_| line.has("no-cache"));
    // A fact written in Ruby may read any core fact.
    let core_queries = if facts::ruby_files(&config).is_empty() { queries.to_vec() } else { Vec::new() };
    let mut found = facts::gather(&config, &Options { queries: core_queries, ..options.clone() });
    let providers = Providers::new(&config, Plugins::Synced { environment: &config.environment, server: None });
    if let Err(error) = facts::add_custom(&config, &mut found, &options, &providers.bridge) {
        log::warning(format_args!("Some facts are missing. {error:#}"));
    }
    let timings = found.timings.iter().filter(|_| line.has("timing")).map(|timing| format!("{timing}\n"));
    super::print(
        &(timings.collect::<String>() + &ragent_facts::render(&found.select(queries, line.has("value-only")), format)),
    )
}

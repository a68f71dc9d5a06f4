//! `ragent facts`

use std::sync::Arc;

use anyhow::Result;
use ragent_base::log;
use ragent_config::{CommandLine, CommandOption, Config, Section, Takes};
use ragent_facts::{Format, Options};
use ragent_release::Behaviour;

use crate::logging::DefaultLogTarget;
use crate::run::bridge::{Plugins, Providers};
use crate::run::{facts, requests};

const HELP: &str = "\
Usage: ragent facts [ACTION] [QUERY...] [OPTIONS]

Prints this host's facts, or those that dotted queries such as os.release.major name.

Actions:
  show [QUERY...]   Print facts (the default)
  find              Print them as a server gets them, with the node's name and the time
  upload            Send them to the server without asking for a catalog

Options:
  --show-legacy           Include the flat facts, such as osfamily
  --value-only            Print the value of a single query without its name
  --render-as FORMAT      console, json or yaml
  --timing                Print what each fact cost
  --external-dir DIRECTORY   Read external facts from here too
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
    let format = super::format(&line)?;
    let configure = || super::configure(&line, Section::Agent, DefaultLogTarget::Console);
    match line.words.split_first().map(|(action, rest)| (action.as_str(), rest)) {
        Some(("show", queries)) => show(&configure()?, &line, queries, format),
        // Puppet takes a node's name here, and gives this host's facts whatever it is.
        Some(("find", [] | [_])) => find(&configure()?, format),
        Some(("upload", [])) => requests::upload_facts(&configure()?).map(|()| 0),
        Some(("find" | "upload" | "diff" | "info" | "save", _)) => Err(super::misused("facts", &line.words, HELP)),
        _ => show(&configure()?, &line, &line.words, format),
    }
}

fn find(config: &Arc<Config>, format: Format) -> Result<u8> {
    let (document, _) = requests::facts_document(config)?;
    let text = ragent_facts::render(&serde_json::from_str(&document)?, format);
    // Puppet's own tools load such a file by its tag.
    super::print(&match text.strip_prefix("---").filter(|_| format == Format::Yaml) {
        Some(rest) => format!("--- !ruby/object:Puppet::Node::Facts{rest}"),
        None => text,
    })
}

fn show(config: &Arc<Config>, line: &CommandLine, queries: &[String], format: Format) -> Result<u8> {
    if line.has("value-only") && queries.len() != 1 {
        log::warning!("Incorrect use of --value-only argument; it can only be used when querying for a single fact!");
    }

    let with_legacy = line.has("show-legacy") || !queries.is_empty();
    let mut options = Options {
        include_legacy: with_legacy,
        force_legacy: with_legacy,
        config_file: line.value("config-file").map(Into::into),
        use_blocklist: !line.has("no-block"),
        queries: queries.to_vec(),
        ..facts::options(config)
    };
    options.external_dirs.extend(line.value("external-dir").map(Into::into));
    options.cache_dir.take_if(|_| line.has("no-cache"));
    // A fact written in Ruby may read any core fact.
    let core_queries = if facts::ruby_files(config).is_empty() { queries.to_vec() } else { Vec::new() };
    let mut found = facts::gather(config, &Options { queries: core_queries, ..options.clone() });
    let providers = Providers::new(config, Plugins::Synced { environment: &config.environment, server: None });
    if let Err(error) = facts::add_custom(config, &mut found, &options, &providers.bridge) {
        log::warning!("Some facts are missing. {error:#}");
    }
    if config.followed.release.has(Behaviour::ShowsAgentFacts) {
        found.values.extend(facts::of_agent(config));
    }
    let timings = found.timings.iter().filter(|_| line.has("timing")).map(|timing| format!("{timing}\n"));
    super::print(
        &(timings.collect::<String>() + &ragent_facts::render(&found.select(queries, line.has("value-only")), format)),
    )
}

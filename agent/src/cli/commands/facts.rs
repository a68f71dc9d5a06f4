//! `ragent facts`

use std::sync::Arc;

use anyhow::Result;
use clap::{Arg, ValueHint};
use ragent_base::log;
use ragent_config::{Config, Section};
use ragent_facts::{Format, Options};
use ragent_release::Behaviour;

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, option, switch};
use crate::cli::{output, setup};
use crate::run::providers::{Plugins, Providers};
use crate::run::{fact_files, facts, native_facts, requests};

pub const COMMAND: Subcommand = Subcommand {
    name: "facts",
    summary: "Print this host's facts",
    usage: &["ragent facts [ACTION] [QUERY...] [OPTIONS]"],
    description: "\
Prints this host's facts, or those that dotted queries such as os.release.major name.",
    actions: &[
        ("show [QUERY...]", "Print facts (the default)"),
        ("find", "Print them as a server gets them, with the node's name and the time"),
        ("upload", "Send them to the server without asking for a catalog"),
    ],
    flags,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        switch("show-legacy").help("Include the flat facts, such as osfamily"),
        switch("value-only").help("Print the value of a single query without its name"),
        option("render-as", "FORMAT").help("console, json or yaml"),
        switch("timing").help("Print what each fact cost"),
        option("external-dir", "DIRECTORY").value_hint(ValueHint::AnyPath).help("Read external facts from here too"),
        option("config-file", "FILE").value_hint(ValueHint::AnyPath).help("Read this in place of facter.conf"),
        switch("no-block").help("Ignore facter.conf's blocklist"),
        switch("no-cache").help("Ignore facter.conf's ttls"),
    ]
}

pub fn run(line: Arguments) -> Result<u8> {
    let format = output::format(&line)?;
    let configure = || setup::configure(&line, Section::Agent);
    match line.words()[..] {
        ["show", ref queries @ ..] => show(&configure()?, &line, queries, format),
        // Puppet takes a node's name here, and gives this host's facts whatever it is.
        ["find"] | ["find", _] => find(&configure()?, format),
        ["upload"] => requests::upload_facts(&configure()?).map(|()| 0),
        ["find" | "upload" | "diff" | "info" | "save", ..] => Err(line.wrong_action()),
        ref queries => show(&configure()?, &line, queries, format),
    }
}

fn find(config: &Arc<Config>, format: Format) -> Result<u8> {
    let document = requests::facts_document(config)?;
    let text = ragent_facts::render(&serde_json::from_str(&document)?, format);
    // Puppet's own tools load such a file by its tag.
    if format == Format::Yaml
        && let Some(rest) = text.strip_prefix("---")
    {
        return output::print(&format!("--- !ruby/object:Puppet::Node::Facts{rest}"));
    }
    output::print(&text)
}

fn show(config: &Arc<Config>, line: &Arguments, queries: &[&str], format: Format) -> Result<u8> {
    if line.has("value-only") && queries.len() != 1 {
        log::warning!("Incorrect use of --value-only argument; it can only be used when querying for a single fact!");
    }

    let with_legacy = line.has("show-legacy") || !queries.is_empty();
    let mut options = Options {
        include_legacy: with_legacy,
        force_legacy: with_legacy,
        config_file: line.value("config-file").map(Into::into),
        use_blocklist: !line.has("no-block"),
        queries: queries.iter().map(ToString::to_string).collect(),
        ..native_facts::options(config)
    };
    if let Some(directory) = line.value("external-dir") {
        options.external_dirs.push(directory.into());
    }
    if line.has("no-cache") {
        options.cache_dir = None;
    }
    let providers = Providers::new(config, Plugins::Synced { environment: &config.environment, server: None });
    let mut core_options = options.clone();
    // A fact written in Ruby may read any core fact.
    if !fact_files::files_in(&providers.fact_directories).is_empty() {
        core_options.queries.clear();
    }
    let mut found = native_facts::gather(config, &core_options);
    if let Err(error) = facts::add_custom(config, &mut found, &options, &providers) {
        log::warning!("Some facts are missing. {error:#}");
    }
    if config.followed.release.has(Behaviour::ShowsAgentFacts) {
        found.values.extend(native_facts::of_agent(config));
    }
    let mut text = String::new();
    if line.has("timing") {
        text = found.timings.iter().map(|timing| format!("{timing}\n")).collect();
    }
    text += &ragent_facts::render(&found.select(&options.queries, line.has("value-only")), format);
    output::print(&text)
}

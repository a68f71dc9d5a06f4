//! `ragent catalog`

use anyhow::Result;
use clap::Arg;
use ragent_base::log;
use ragent_config::Section;

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, setting};
use crate::cli::setup;

pub const COMMAND: Subcommand = Subcommand {
    name: "catalog",
    summary: "Download the catalog without applying it",
    usage: &["ragent catalog ACTION [OPTIONS]"],
    description: "\
Works on this host's catalog without applying it.",
    actions: &[(
        "download",
        "Sync the plugins, send the facts, and cache the catalog for --use_cached_catalog or `apply --catalog`",
    )],
    flags,
    takes_locks: true,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![setting("environment").value_name("NAME").help("Ask for this environment")]
}

/// The catalog must be the server's and must be kept. No Deferred function need be called for that.
const FORCED_SETTINGS: [(&str, &str); 4] = [
    ("use_cached_catalog", "false"),
    ("usecacheonfailure", "false"),
    ("catalog_cache_terminus", "json"),
    ("preprocess_deferred", "false"),
];

pub fn run(mut line: Arguments) -> Result<u8> {
    if line.words() != ["download"] {
        return Err(line.wrong_action());
    }
    for (name, value) in FORCED_SETTINGS {
        line.settings.set(name, value);
    }
    let config = setup::configure(&line, Section::Agent)?;
    let (node, path) = crate::run::requests::download_catalog(&config)?;
    log::notice!("Saved catalog for {node} to {}", path.display());
    Ok(0)
}

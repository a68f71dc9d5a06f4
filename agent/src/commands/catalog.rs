//! `ragent catalog`

use anyhow::Result;
use ragent_base::log;
use ragent_config::Section;

use crate::logging::DefaultLogTarget;

const HELP: &str = "\
Usage: ragent catalog ACTION [OPTIONS]

Works on this host's catalog without applying it.

Actions:
  download   Sync the plugins, send the facts, and cache the catalog for --use_cached_catalog or `apply --catalog`

Options:
  -E, --environment NAME   Ask for this environment
";

/// The catalog must be the server's and must be kept. No Deferred function need be called for that.
const INSISTED: [(&str, &str); 4] = [
    ("use_cached_catalog", "false"),
    ("usecacheonfailure", "false"),
    ("catalog_cache_terminus", "json"),
    ("preprocess_deferred", "false"),
];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(mut line) = super::parse(arguments, &[], HELP)? else { return Ok(0) };
    if line.words != ["download"] {
        return Err(super::misused("catalog", &line.words, HELP));
    }
    for (name, value) in INSISTED {
        line.insist(name, value);
    }
    let config = super::configure(&line, Section::Agent, DefaultLogTarget::Console)?;
    let (node, path) = crate::run::requests::download_catalog(&config)?;
    log::notice!("Saved catalog for {node} to {}", path.display());
    Ok(0)
}

//! `ragent plugin`

use anyhow::Result;
use ragent_config::Section;

use crate::logging::DefaultLogTarget;

const HELP: &str = "\
Usage: ragent plugin ACTION [OPTIONS]

Works on the modules' plugins and external facts, as the start of a run does.

Actions:
  download   Fetch what is new from the server, and remove what it no longer has

Options:
  -E, --environment NAME   Take them from this environment, and not from the one that a run would ask for
";

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, &[], HELP)? else { return Ok(0) };
    if line.words != ["download"] {
        return Err(super::misused("plugin", &line.words, HELP));
    }
    let config = super::configure(&line, Section::Agent, DefaultLogTarget::Console)?;
    super::print(&match crate::run::download_plugins(&config)? {
        paths if paths.is_empty() => "No plugins downloaded.\n".to_owned(),
        paths => format!("Downloaded these plugins: {}\n", paths.join(", ")),
    })
}

//! `ragent plugin`

use anyhow::Result;
use clap::Arg;
use ragent_config::Section;

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, setting};
use crate::cli::{output, setup};

pub const COMMAND: Subcommand = Subcommand {
    name: "plugin",
    summary: "Download the modules' plugins",
    usage: &["ragent plugin ACTION [OPTIONS]"],
    description: "\
Works on the modules' plugins and external facts, as the start of a run does.",
    actions: &[("download", "Fetch what is new from the server, and remove what it no longer has")],
    flags,
    takes_locks: true,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        setting("environment")
            .value_name("NAME")
            .help("Take them from this environment, and not from the one that a run would ask for"),
    ]
}

pub fn run(line: Arguments) -> Result<u8> {
    if line.words() != ["download"] {
        return Err(line.wrong_action());
    }
    let config = setup::configure(&line, Section::Agent)?;
    let changed = crate::run::requests::download_plugins(&config)?;
    if changed.is_empty() {
        return output::print("No plugins downloaded.\n");
    }
    let paths: Vec<_> = changed.iter().map(|path| path.display().to_string()).collect();
    output::print(&format!("Downloaded these plugins: {}\n", paths.join(", ")))
}

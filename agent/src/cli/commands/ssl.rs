//! `ragent ssl`

use std::sync::Arc;

use anyhow::Result;
use clap::Arg;
use ragent_base::log::{self, Level};
use ragent_config::Section;
use ragent_net::{Client, ssl};

use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, setting, switch};
use crate::cli::{output, setup};
use crate::run::enrol;

pub const COMMAND: Subcommand = Subcommand {
    name: "ssl",
    summary: "Get, show, check or remove this host's certificate",
    usage: &["ragent ssl ACTION [OPTIONS]"],
    description: "\
Gets, shows, checks or removes this host's certificate.",
    actions: &[
        ("bootstrap", "Get the CA bundle, make a key, ask for a certificate and wait until it is signed"),
        ("submit_request", "Ask for a certificate once, and take it if it is signed at once"),
        ("download_cert", "Take the signed certificate; it is an error if there is none yet"),
        ("generate_request", "Make a key and a request, and send nothing"),
        ("show", "Print this host's certificate"),
        ("verify", "Check the certificate against the key, the CA bundle and the CRLs"),
        ("clean", "Remove this host's key, request and certificate"),
    ],
    flags,
    takes_locks: true,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        setting("waitforcert").value_name("TIME").help("With bootstrap: ask again this often; 0 asks once"),
        switch("localca").help("With clean: remove the CA bundle and the CRLs too"),
    ]
}

pub fn run(line: Arguments) -> Result<u8> {
    let config = setup::configure(&line, Section::Agent)?;
    let new_client = || Client::new(Arc::clone(&config));
    match line.words()[..] {
        ["bootstrap"] => {
            if !log::enabled(Level::Info) {
                log::set_level(Level::Info);
            }
            ragent_store::take_puppet_like_name()?;
            enrol::until_signed(&config, config.waitforcert)?;
            log::notice!("Completed SSL initialization");
        }
        ["submit_request"] => ssl::submit_request(&new_client())?,
        ["download_cert"] => ssl::download_cert(&new_client())?,
        ["generate_request"] => ssl::generate_request(&new_client())?,
        ["show"] => return output::print(&ssl::show(&config)?),
        ["verify"] => ssl::verify(&config)?,
        ["clean"] => ssl::clean(&new_client(), line.has("localca"))?,
        _ => return Err(line.wrong_action()),
    }
    Ok(0)
}

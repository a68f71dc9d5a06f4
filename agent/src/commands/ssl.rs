//! `ragent ssl`

use std::sync::Arc;

use anyhow::Result;
use ragent_base::log::{self, Level};
use ragent_config::{CommandOption, Section, Takes};
use ragent_net::{Client, ssl};

use crate::logging::DefaultLogTarget;
use crate::run::certificate;

const HELP: &str = "\
Usage: ragent ssl ACTION [OPTIONS]

Gets, shows, checks or removes this host's certificate.

Actions:
  bootstrap          Get the CA bundle, make a key, ask for a certificate and wait until it is signed
  submit_request     Ask for a certificate once, and take it if it is signed at once
  download_cert      Take the signed certificate; it is an error if there is none yet
  generate_request   Make a key and a request, and send nothing
  show               Print this host's certificate
  verify             Check the certificate against the key, the CA bundle and the CRLs
  clean              Remove this host's key, request and certificate

Options:
  -w, --waitforcert TIME   With bootstrap: ask again this often; 0 asks once
  --localca                With clean: remove the CA bundle and the CRLs too
";

const OPTIONS: &[CommandOption] = &[CommandOption("localca", None, Takes::Nothing)];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    let config = super::configure(&line, Section::Agent, DefaultLogTarget::Console)?;
    let new_client = || Client::new(Arc::clone(&config));
    match line.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["bootstrap"] => {
            if !log::enabled(Level::Info) {
                log::set_level(Level::Info);
            }
            ragent_store::take_puppet_like_name()?;
            certificate::obtain(&config, config.waitforcert, new_client)?;
            log::notice!("Completed SSL initialization");
        }
        ["submit_request"] => ssl::submit_request(&new_client())?,
        ["download_cert"] => ssl::download_cert(&new_client())?,
        ["generate_request"] => ssl::generate_request(&new_client())?,
        ["show"] => return super::print(&ssl::show(&config)?),
        ["verify"] => ssl::verify(&config)?,
        ["clean"] => ssl::clean(&new_client(), line.has("localca"))?,
        _ => return Err(super::misused("ssl", &line.words, HELP)),
    }
    Ok(0)
}

//! Reads the settings, and sets the process up by them.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use ragent_base::limits;
use ragent_config::{Config, Overrides, Section, Settings};

use super::arguments::Arguments;
use super::environment;
use crate::logging::{self, DefaultLogTarget, LogSettings, Verbosity};

pub fn load_config(overrides: &Overrides, section: Section) -> Result<Arc<Config>> {
    // A daemon reads its settings again and again, and must not wait for DNS each time.
    static FQDN: LazyLock<String> = LazyLock::new(ragent_facts::fqdn);
    Config::load(overrides, section, || FQDN.clone()).map(Arc::new)
}

/// Also sets up logging, limits and environment variables. Call it before any thread is started.
pub fn configure(line: &Arguments, section: Section) -> Result<Arc<Config>> {
    configure_with(&line.settings, section, line.verbosity())
}

pub fn configure_with(overrides: &Overrides, section: Section, verbosity: Verbosity) -> Result<Arc<Config>> {
    let config = load_config(overrides, section)?;
    logging::configure(&LogSettings::new(&config, verbosity, DefaultLogTarget::Console))?;
    set_limits(&config);
    environment::set_up(&config);
    Ok(config)
}

fn set_limits(settings: &Settings) {
    limits::CATALOG.set(settings.max_catalog_size.0);
    limits::RESPONSE.set(settings.max_response_size.0);
    limits::NESTING.set(settings.max_nesting.into());
    limits::CONTAINMENT.set(settings.max_containment.into());
    limits::COMMAND_OUTPUT.set(settings.max_command_output.0);
    limits::FACT_OUTPUT.set(settings.max_fact_output.0);
}

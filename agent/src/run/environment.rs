//! Which environment a run asks for, and why.

use ragent_base::log;
use ragent_base::text::decode_lines;
use ragent_config::{Config, Origin, is_environment_name};
use serde::Deserialize;

pub(super) struct EnvironmentChoice {
    pub name: String,
    /// Completes "Asked for environment 'x' (...)".
    pub reason: String,
    /// Whether the server's classifier need not be asked.
    pub is_settled: bool,
}

#[derive(Deserialize)]
struct Summary {
    application: Application,
}

#[derive(Deserialize)]
struct Application {
    run_mode: String,
    initial_environment: String,
    converged_environment: String,
}

impl EnvironmentChoice {
    /// What can be told without the server.
    pub fn offline(config: &Config) -> Self {
        let origin = config.origin("environment");
        let configured =
            |is_settled| EnvironmentChoice { name: config.environment.clone(), reason: origin.to_string(), is_settled };
        if origin == Origin::CommandLine || config.strict_environment_mode {
            return configured(true);
        }
        // A last run that began elsewhere, as with --environment, says nothing of where this one belongs.
        match last_run(config).filter(|last| last.initial_environment == config.environment) {
            Some(last) if last.converged_environment != config.environment => EnvironmentChoice {
                name: last.converged_environment,
                reason: "the server chose it in the last run".to_owned(),
                is_settled: config.use_last_environment,
            },
            Some(_) => configured(config.use_last_environment),
            None => configured(false),
        }
    }
}

fn last_run(config: &Config) -> Option<Application> {
    let text = decode_lines(&std::fs::read(&config.lastrunfile).ok()?);
    let summary = serde_saphyr::from_str::<Summary>(&text);
    let last =
        summary.inspect_err(|error| log::debug!("Could not find the last environment: {error}")).ok()?.application;
    (last.run_mode == "agent" && is_environment_name(&last.converged_environment)).then_some(last)
}

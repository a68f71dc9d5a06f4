//! Hands the settings that bound outside input to the code that reads it.

use ragent_base::limits;
use ragent_config::Settings;

pub fn configure(settings: &Settings) {
    limits::CATALOG.set(settings.max_catalog_size.0);
    limits::RESPONSE.set(settings.max_response_size.0);
    limits::NESTING.set(settings.max_nesting.into());
    limits::CONTAINMENT.set(settings.max_containment.into());
    limits::COMMAND_OUTPUT.set(settings.max_command_output.0);
    limits::FACT_OUTPUT.set(settings.max_fact_output.0);
}

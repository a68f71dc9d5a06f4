//! Hands the settings that bound outside input to the code that reads it.

use ragent_config::Settings;

pub fn configure(_settings: &Settings) {}

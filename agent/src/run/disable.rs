//! `agent_disabled.lock`: while it exists, neither ragent nor Puppet runs.

use anyhow::Result;
use ragent_api::log;
use ragent_config::Settings;
use ragent_store::Store;
use serde_json::{Value, json};

/// As in Puppet, an agent that is already disabled keeps its first message.
pub fn disable(settings: &Settings, message: &str) -> Result<()> {
    if let Some(reason) = reason(settings) {
        log::notice(format_args!("Puppet is already disabled (Reason: '{reason}')"));
        return Ok(());
    }
    log::notice("Disabling Puppet.");
    let store = Store(settings);
    store.folder(&settings.vardir)?;
    store.folder(&settings.statedir)?;
    store.write(&settings.agent_disabled_lockfile, json!({ "disabled_message": message }).to_string().as_bytes())
}

pub fn enable(settings: &Settings) -> Result<()> {
    log::notice("Enabling Puppet.");
    ragent_store::remove(&settings.agent_disabled_lockfile).map(drop)
}

/// A file that can't be read or understood disables all the same.
fn reason(settings: &Settings) -> Option<String> {
    let text = match ragent_store::read(&settings.agent_disabled_lockfile) {
        Ok(bytes) => ragent_config::decode_text(&bytes?),
        Err(error) => return Some(format!("{error:#}")),
    };
    let message =
        serde_json::from_str::<Value>(&text).ok().and_then(|it| it["disabled_message"].as_str().map(str::to_owned));
    Some(message.unwrap_or_else(|| text.trim().to_owned()))
}

/// Says so if it is.
pub(super) fn is_disabled(settings: &Settings) -> bool {
    let Some(reason) = reason(settings) else { return false };
    log::notice(format_args!(
        "Skipping run of Puppet configuration client; administratively disabled (Reason: '{reason}');\n\
         Use 'ragent --enable' to re-enable."
    ));
    true
}

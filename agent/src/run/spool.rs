//! Gets reports to the server.

use anyhow::Result;
use ragent_config::Settings;
use ragent_engine::Report;
use ragent_net::Client;

pub(super) fn deliver(_settings: &Settings, client: &Client, report: &Report) -> Result<()> {
    Ok(client.put_report(&report.host, &report.environment, report.to_json())?)
}

//! The commands. Each has its definition, which gives its flags, help and man page, and a `run` function.

pub mod agent;
mod apply;
mod catalog;
mod check;
mod config;
mod describe;
mod facts;
mod filebucket;
mod history;
mod plan;
mod plugin;
mod resource;
mod ssl;
mod status;
pub mod swap;
mod undo;
mod why;

use anyhow::Result;

use super::arguments::Arguments;
use super::definition::Subcommand;

/// Gives the exit code.
type Handler = fn(Arguments) -> Result<u8>;

/// In the order of the help.
pub const ALL: &[(Subcommand, Handler)] = &[
    (agent::COMMAND, agent::run),
    (apply::COMMAND, apply::run),
    (status::COMMAND, status::run),
    (history::COMMAND, history::run),
    (why::COMMAND, why::run),
    (undo::COMMAND, undo::run),
    (plan::COMMAND, plan::run),
    (check::COMMAND, check::run),
    (swap::COMMAND, swap::run),
    (config::COMMAND, config::run),
    (facts::COMMAND, facts::run),
    (resource::COMMAND, resource::run),
    (describe::COMMAND, describe::run),
    (ssl::COMMAND, ssl::run),
    (plugin::COMMAND, plugin::run),
    (catalog::COMMAND, catalog::run),
    (filebucket::COMMAND, filebucket::run),
];

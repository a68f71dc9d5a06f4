//! `ragent swap`: hands a host from Puppet's service to ragent's, and back.

mod before;
mod checks;
mod launcher;
mod packages;
mod run_lock;
pub mod units;

use anyhow::{Context, Result, bail, ensure};
use clap::Arg;
use ragent_base::log;
use ragent_config::{Config, Section};

use self::before::BeforeSwap;
use self::units::{DAEMON, PUPPET, TIMER, Unit, systemctl};
use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, option, switch};
use crate::cli::setup;

pub const COMMAND: Subcommand = Subcommand {
    name: "swap",
    summary: "Put ragent in the place of Puppet's agent, or go back",
    usage: &["ragent swap [OPTIONS]"],
    description: "\
Runs `ragent check`, waits for a run in progress, stops and disables Puppet's service, and enables and starts
ragent's. The certificate, the settings and the state stay where they are. If Puppet's daemon was in use,
puppet.service becomes another name of ragent.service, so that catalogs, scripts and monitoring reach ragent by it.
The `puppet` command becomes a link to ragent, which hands what it doesn't serve to Puppet.
The exit code is 0 if the host is as asked, 2 if the check stood in the way, and 1 for any other failure.",
    examples: &[("ragent swap", "Hand this host to ragent"), ("ragent swap --back", "Hand it back to Puppet")],
    flags,
    takes_locks: true,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        switch("timer").help("Run ragent from ragent.timer, without a daemon"),
        switch("back").help("Stop ragent, and leave Puppet's service and command as they were before the swap"),
        switch("force").help("Skip the check, and don't wait for a run in progress"),
        option(packages::FLAG, "EVENT").hide(true),
    ]
}

pub fn run(line: Arguments) -> Result<u8> {
    line.refuse_words()?;
    ensure!(!(line.has("back") && line.has("timer")), "--back and --timer contradict each other");
    ensure!(line.settings.get("noop").is_none(), "`swap` has no dry run; `ragent check` tells whether it is safe");
    ensure!(nix::unistd::Uid::effective().is_root(), "Only root can swap the agents");
    if let Some(event) = line.value(packages::FLAG) {
        return packages::react(event).map(|()| 0);
    }
    units::require_systemd()?;
    if line.has("back") { swap_back(&line) } else { swap_to_ragent(&line) }
}

fn configure(line: &Arguments) -> Result<std::sync::Arc<Config>> {
    let mut overrides = line.settings.clone();
    overrides.set("logdest", "console");
    setup::configure_with(&overrides, Section::Agent, line.verbosity())
}

fn swap_to_ragent(line: &Arguments) -> Result<u8> {
    let wanted = if line.has("timer") { TIMER } else { DAEMON };
    let ours = Unit::read(wanted)?;
    let earlier = BeforeSwap::load()?;
    ensure!(ours.is_loaded, "{wanted} is missing or masked; it comes with ragent's package");
    if earlier.is_some() && ours.is_enabled && ours.is_active {
        take_command()?;
        log::notice!("This host already runs {wanted}");
        return Ok(0);
    }

    let mut catalog_wants_puppet = None;
    if !line.has("force") {
        let verdict = checks::check(line)?;
        if !verdict.announce() {
            return Ok(2);
        }
        catalog_wants_puppet = verdict.puppet_service;
    }
    ensure!(
        !(wanted == TIMER && catalog_wants_puppet == Some(true)),
        "The catalog keeps Service[puppet] running, which would stop the timer. Change that, or swap without --timer"
    );

    let config = configure(line)?;
    let lock = if line.has("force") { None } else { run_lock::wait_for(&config)? };
    let before = match earlier {
        Some(before) => before,
        None => BeforeSwap::of(&Unit::read(PUPPET)?),
    };
    let takes_name = wanted == DAEMON && catalog_wants_puppet.unwrap_or(before.was_in_use());
    if takes_name {
        units::require_free_name()?;
    }
    before.save()?;
    let switched = switch_units(wanted, takes_name).and_then(|()| take_command());
    drop(lock);
    if let Err(error) = switched.and_then(|()| systemctl(&["start", wanted])) {
        restore(&before).with_context(|| format!("{error:#}. Going back to Puppet failed too"))?;
        bail!("{error:#}. Puppet's service is as it was before; see `journalctl --unit {wanted}`");
    }
    checks::warn_of_other_starters();
    if takes_name {
        log::notice!("{PUPPET} is now another name of {DAEMON}");
    }
    log::notice!("This host now runs {wanted}. `ragent swap --back` returns it to Puppet");
    Ok(0)
}

fn take_command() -> Result<()> {
    if let Some(path) = launcher::take()? {
        log::notice!("{} is a link to ragent", path.display());
    }
    Ok(())
}

/// Every step can be made twice, so a swap that was cut short is finished by the same command.
fn switch_units(wanted: &str, takes_name: bool) -> Result<()> {
    stop_ragent()?;
    units::stop_and_disable(PUPPET)?;
    if takes_name {
        units::take_puppets_name()?;
    }
    systemctl(&["enable", wanted])
}

fn stop_ragent() -> Result<()> {
    units::stop_and_disable(DAEMON)?;
    units::stop_and_disable(TIMER)?;
    units::return_puppets_name()
}

fn swap_back(line: &Arguments) -> Result<u8> {
    let in_use = |name| Unit::read(name).map(|unit| unit.is_enabled || unit.is_active);
    let before = match BeforeSwap::load()? {
        Some(before) => before,
        None if in_use(DAEMON)? || in_use(TIMER)? => BeforeSwap::without_a_swap(),
        None => {
            log::notice!("This host does not run ragent's service or timer");
            return Ok(0);
        }
    };
    let mut lock = None;
    if !line.has("force") {
        ensure!(
            !before.was_in_use() || units::puppet_is_installed(),
            "Puppet's service is not installed, so the host would be left without an agent. --force stops ragent anyway"
        );
        // Broken settings are a reason to go back, so they must not prevent it.
        match configure(line) {
            Ok(config) => lock = run_lock::wait_for(&config)?,
            Err(error) => log::warning!("Not waiting for a run in progress: {error:#}"),
        }
    }
    stop_ragent()?;
    drop(lock);
    restore(&before)?;
    if Unit::read(PUPPET)?.is_active {
        log::notice!("This host now runs Puppet's agent");
    } else {
        log::notice!("ragent is stopped, and no daemon of Puppet's runs");
    }
    Ok(0)
}

fn restore(before: &BeforeSwap) -> Result<()> {
    stop_ragent()?;
    launcher::give_back()?;
    if before.was_in_use() && Unit::read(PUPPET)?.is_loaded {
        if before.puppet_was_enabled {
            systemctl(&["enable", PUPPET])?;
        }
        if before.puppet_was_active {
            systemctl(&["start", PUPPET])?;
        }
    }
    BeforeSwap::forget()
}

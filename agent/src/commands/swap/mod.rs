//! `ragent swap`: hands a host from Puppet's service to ragent's, and back.

mod launcher;
mod packages;
mod record;
mod survey;
mod turn;
pub(crate) mod units;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::log;
use ragent_config::{CommandLine, CommandOption, Config, Section, Takes};

use self::record::Record;
use self::units::{DAEMON, PUPPET, TIMER, Unit, systemctl};
use crate::logging::DefaultLogTarget;

const HELP: &str = "\
Usage: ragent swap [OPTIONS]

Runs `ragent check`, waits for a run in progress, stops and disables Puppet's service, and enables and starts
ragent's. The certificate, the settings and the state stay where they are. If Puppet's daemon was in use,
puppet.service becomes another name of ragent.service, so that catalogs, scripts and monitoring reach ragent by it.
The `puppet` command becomes a link to ragent, which hands what it doesn't serve to Puppet.
The exit code is 0 if the host is as asked, 2 if the check stood in the way, and 1 for any other failure.

Options:
  --timer   Run ragent from ragent.timer, without a daemon
  --back    Stop ragent, and leave Puppet's service and command as they were before the swap
  --force   Skip the check, and don't wait for a run in progress

Examples:
  ragent swap          Hand this host to ragent
  ragent swap --back   Hand it back to Puppet
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("timer", None, Takes::Nothing),
    CommandOption("back", None, Takes::Nothing),
    CommandOption("force", None, Takes::Nothing),
    CommandOption(packages::OPTION, None, Takes::Value),
];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    ensure!(line.words.is_empty(), "`swap` takes no arguments but flags, and was given '{}'", line.words.join(" "));
    ensure!(!(line.has("back") && line.has("timer")), "--back and --timer contradict each other");
    ensure!(line.setting("noop").is_none(), "`swap` has no dry run; `ragent check` tells whether it is safe");
    ensure!(nix::unistd::Uid::effective().is_root(), "Only root can swap the agents");
    if let Some(event) = line.value(packages::OPTION) {
        return packages::react(event).map(|()| 0);
    }
    units::require_systemd()?;
    if line.has("back") { back(&line) } else { over(&line) }
}

fn configure(line: &CommandLine) -> Result<std::sync::Arc<Config>> {
    let mut line = line.clone();
    line.insist("logdest", "console");
    super::configure(&line, Section::Agent, DefaultLogTarget::Console)
}

fn over(line: &CommandLine) -> Result<u8> {
    let wanted = if line.has("timer") { TIMER } else { DAEMON };
    let ours = Unit::read(wanted)?;
    let earlier = Record::load()?;
    ensure!(ours.is_loaded, "{wanted} is missing or masked; it comes with ragent's package");
    if earlier.is_some() && ours.is_enabled && ours.is_active {
        take_command()?;
        log::notice!("This host already runs {wanted}");
        return Ok(0);
    }

    let mut catalog_wants_puppet = None;
    if !line.has("force") {
        let verdict = survey::check(line)?;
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
    let turn = if line.has("force") { None } else { turn::take(&config)? };
    let record = earlier.map_or_else(|| Unit::read(PUPPET).map(|puppet| Record::of(&puppet)), Ok)?;
    let takes_name = wanted == DAEMON && catalog_wants_puppet.unwrap_or(record.was_in_use());
    if takes_name {
        units::require_free_name()?;
    }
    record.save()?;
    let switched = switch(wanted, takes_name).and_then(|()| take_command());
    drop(turn);
    if let Err(error) = switched.and_then(|()| systemctl(&["start", wanted])) {
        restore(&record).with_context(|| format!("{error:#}. Going back to Puppet failed too"))?;
        bail!("{error:#}. Puppet's service is as it was before; see `journalctl --unit {wanted}`");
    }
    survey::warn_of_other_starters();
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
fn switch(wanted: &str, takes_name: bool) -> Result<()> {
    retire_ragent()?;
    units::retire(PUPPET)?;
    if takes_name {
        units::take_puppets_name()?;
    }
    systemctl(&["enable", wanted])
}

fn retire_ragent() -> Result<()> {
    [DAEMON, TIMER].into_iter().try_for_each(units::retire)?;
    units::return_puppets_name()
}

fn back(line: &CommandLine) -> Result<u8> {
    let in_use = |name| Unit::read(name).map(|unit| unit.is_enabled || unit.is_active);
    let record = match Record::load()? {
        Some(record) => record,
        None if in_use(DAEMON)? || in_use(TIMER)? => Record::without_a_swap(),
        None => {
            log::notice!("This host does not run ragent's service or timer");
            return Ok(0);
        }
    };
    let mut turn = None;
    if !line.has("force") {
        ensure!(
            !record.was_in_use() || units::puppet_is_installed(),
            "Puppet's service is not installed, so the host would be left without an agent. --force stops ragent anyway"
        );
        // Broken settings are a reason to go back, so they must not prevent it.
        match configure(line) {
            Ok(config) => turn = turn::take(&config)?,
            Err(error) => log::warning!("Not waiting for a run in progress: {error:#}"),
        }
    }
    retire_ragent()?;
    drop(turn);
    restore(&record)?;
    log::notice!(
        "{}",
        match Unit::read(PUPPET)?.is_active {
            true => "This host now runs Puppet's agent",
            false => "ragent is stopped, and no daemon of Puppet's runs",
        }
    );
    Ok(0)
}

fn restore(record: &Record) -> Result<()> {
    retire_ragent()?;
    launcher::give_back()?;
    if record.was_in_use() && Unit::read(PUPPET)?.is_loaded {
        let steps = [(record.puppet_was_enabled, "enable"), (record.puppet_was_active, "start")];
        steps.iter().filter(|(is_due, _)| *is_due).try_for_each(|(_, verb)| systemctl(&[verb, PUPPET]))?;
    }
    Record::forget()
}

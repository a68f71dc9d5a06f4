//! `ragent agent`, which is also what `ragent` alone means.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ValueHint};
use ragent_base::checksum::Algorithm;
use ragent_base::log;
use ragent_config::{Config, Section, parse_duration};

use super::config::print_settings;
use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, negation, option, setting, switch};
use crate::cli::run_output::RunOutput;
use crate::cli::{output, setup};
use crate::daemon::{self, Launcher, Role};
use crate::logging::{self, DefaultLogTarget, LogSettings};
use crate::run::current::{Invocation, PlanRequest};
use crate::run::{self, repair, requests, reuse};
use crate::state::plans::Plan;
use crate::state::{State, prometheus};

pub const COMMAND: Subcommand = Subcommand {
    name: "agent",
    summary: "Fetch this host's catalog and apply it, once or as a daemon (the default)",
    usage: &["ragent [agent] [OPTIONS]"],
    description: "\
Fetches this host's catalog, applies it and reports. Without --test, --noop or --onetime it does so every
runinterval, in the background unless --no-daemonize is given.",
    exit_codes: &[
        ("0", "The catalog was applied; with --detailed-exitcodes, nothing changed or failed"),
        ("1", "There was no run, or it did not reach its end"),
        ("2", "With --detailed-exitcodes: there were changes"),
        ("4", "With --detailed-exitcodes: there were failures"),
        ("6", "With --detailed-exitcodes: there were both"),
    ],
    flags,
    takes_locks: true,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        switch("test").short('t').help("Run once in the foreground: diffs, detailed exit codes, no splay or cache"),
        setting("noop").help("Change nothing. Implies --test unless a flag says how to run"),
        switch("json").help("Print the changes, made or due, as JSON. Logs go to stderr"),
        option("save-plan", "FILE")
            .value_hint(ValueHint::FilePath)
            .help("With --noop: save the catalog and its changes"),
        option("plan", "FILE")
            .value_hint(ValueHint::FilePath)
            .help("Apply a saved plan, or nothing if the host has changed since"),
        setting("onetime").help("Run once"),
        negation("daemonize").help("Stay in the foreground"),
        switch("detailed-exitcodes").help("Tell changes and failures by the exit code"),
        setting("environment").value_name("NAME").help("Ask for this environment"),
        setting("tags").value_name("A,B").help("Apply only resources with one of these tags"),
        setting("skip_tags").value_name("A,B").help("Skip resources with one of these tags"),
        setting("logdest").value_name("WHERE").help("Log to console, syslog, journald or a file's absolute path"),
        setting("summarize").help("Print the run's metrics, and where its time went"),
        setting("evaltrace").help("Log each resource as it is evaluated, with the time taken"),
        setting("graph").help("Write the catalog's graphs to graphdir"),
        setting("graph_around")
            .long("graph-around")
            .value_name("RESOURCE")
            .help("Write them, cut down to one resource and its neighbours"),
        setting("graph_depth")
            .long("graph-depth")
            .value_name("COUNT")
            .help("With --graph-around: how many relationships away a neighbour may be"),
        setting("graph_cycles").long("graph-cycles").help("Write them, cut down to their cycles"),
        option("job-id", "ID").help("Name a job in the catalog request and the report"),
        option("fqdn", "NAME").short('f').help("Use this certname"),
        setting("waitforcert").value_name("TIME").help("Ask this often until the certificate is signed"),
        switch("fingerprint").help("Print the fingerprint of the certificate or request"),
        option("digest", "NAME").help("With --fingerprint: the hash, SHA256 by default"),
        option("disable", "MESSAGE").num_args(0..=1).help("Skip all runs until --enable"),
        option("for", "TIME").help("With --disable: resume runs after this long, such as 90m or 2h"),
        switch("enable").help("Resume runs"),
        option(Role::FLAG, "ROLE").hide(true),
    ]
}

pub fn run(line: Arguments) -> Result<u8> {
    check_flags(&line)?;
    let mut line = with_implied_settings(line)?;
    let plan = plan_request(&mut line)?;
    let config = setup::configure(&line, Section::Agent)?;
    if !config.configprint.is_empty() {
        print_settings(&config, &config.configprint, ragent_facts::Format::Console)
    } else if line.has("fingerprint") {
        print_fingerprint(&config, line.value("digest").unwrap_or("SHA256"))
    } else if line.has("disable") || line.has("enable") {
        disable_or_enable(&line, &State::new(&config))
    } else {
        start(&line, config, plan)
    }
}

fn check_flags(line: &Arguments) -> Result<()> {
    // `--disable --for 2h MESSAGE` parts the message from its flag.
    let may_have_message = line.has("for") && line.has("disable") && line.value("disable").is_none();
    if !may_have_message || line.words().len() > 1 {
        line.refuse_words()?;
    }
    ensure!(line.has("disable") || !line.has("for"), "--for goes with --disable");
    ensure!(!(line.has("enable") && line.has("disable")), "--enable and --disable contradict each other");
    Ok(())
}

fn with_implied_settings(mut line: Arguments) -> Result<Arguments> {
    // Whoever types --noop alone wants to see a dry run, not to leave a silent daemon behind.
    let says_how_to_run = ["onetime", "daemonize", "runinterval"].iter().any(|name| line.settings.get(name).is_some());
    if line.has_noop_flag() && !says_how_to_run && !line.has("test") {
        line.typed.insert(0, "--test".to_owned());
        line = Arguments::parse(&COMMAND, &line.typed)?;
    }
    if line.has("test") {
        for name in ["onetime", "show_diff"] {
            line.settings.set_default(name, "true");
        }
        for name in ["daemonize", "splay", "usecacheonfailure"] {
            line.settings.set_default(name, "false");
        }
    }
    if let Some(name) = line.value("fqdn").map(str::to_owned) {
        line.settings.set_default("certname", &name);
    }
    Ok(line)
}

/// A plan decides the settings that choose its resources.
fn plan_request(line: &mut Arguments) -> Result<Option<PlanRequest>> {
    if let Some(path) = line.value("save-plan").map(PathBuf::from) {
        ensure!(line.has_noop_flag(), "--save-plan goes with --noop");
        ensure!(!line.has("plan"), "--save-plan and --plan contradict each other");
        line.settings.set("usecacheonfailure", "false");
        line.settings.set("use_cached_catalog", "false");
        return Ok(Some(PlanRequest::SaveTo(path)));
    }
    let Some(path) = line.value("plan") else { return Ok(None) };
    let plan = Plan::read(path.as_ref())?;
    let details = &plan.details;
    let planned = [
        ("environment", details.environment.clone()),
        ("tags", details.tags.join(",")),
        ("skip_tags", details.skip_tags.join(",")),
    ];
    for (name, value) in planned {
        let given = line.settings.get(name);
        ensure!(given.is_none_or(|given| given == value), "--{name} contradicts the plan, which has '{value}'");
        line.settings.set(name, &value);
    }
    Ok(Some(PlanRequest::Apply(Arc::new(plan))))
}

fn print_fingerprint(config: &Config, digest: &str) -> Result<u8> {
    let algorithm = Algorithm::from_name(&digest.to_lowercase());
    let algorithm = algorithm.filter(|algorithm| algorithm.is_digest() && !algorithm.name().ends_with("lite"));
    let algorithm = algorithm.with_context(|| format!("Unknown digest '{digest}'"))?;
    output::print(&(ragent_net::ssl::fingerprint(config, algorithm)? + "\n"))
}

fn disable_or_enable(line: &Arguments, state: &State) -> Result<u8> {
    if line.has("enable") {
        state.disable_lock.enable()?;
    } else {
        let message = line.value("disable").or(line.words().pop()).unwrap_or("reason not specified");
        let duration = line.value("for").map(parse_duration).transpose().context("Invalid --for")?;
        ensure!(duration.is_none_or(|duration| !duration.is_zero()), "--for needs a time longer than 0");
        state.disable_lock.disable(message, duration)?;
    }
    prometheus::refresh(state);
    Ok(0)
}

/// Makes one run, or becomes the daemon, or does what a daemon asked for.
fn start(line: &Arguments, config: Arc<Config>, plan: Option<PlanRequest>) -> Result<u8> {
    let output = RunOutput { as_json: line.has("json"), summarize: config.summarize };
    let role = line.value(Role::FLAG).map(Role::parse).transpose()?;
    if role == Some(Role::Poll) {
        logging::keep_off_stdout();
    }
    if output.as_json {
        ensure!(
            config.onetime && !config.daemonize,
            "--json needs one run in the foreground, as with --test or --noop"
        );
        logging::keep_off_stdout();
    }
    ensure!(
        plan.is_none() || config.onetime && !config.daemonize,
        "A plan needs one run in the foreground, as with --test"
    );
    ragent_store::take_puppet_like_name()?;
    // Until the pid file is taken, errors go to the console of whoever typed the command.
    let _pid_file = match role {
        None if config.daemonize => Some(daemon::detach(&config)?),
        None | Some(Role::Resume) if !config.onetime => Some(daemon::take_pid_file(&config)?),
        _ => None,
    };
    logging::configure(&LogSettings::new(&config, line.verbosity(), DefaultLogTarget::SystemLog))?;
    if !matches!(role, Some(Role::Repair | Role::Poll)) {
        for (name, origin) in config.unknown_settings() {
            log::info!("Ignoring '{name}' ({origin}): it is not a setting");
        }
    }

    let invocation = Invocation {
        job_id: line.value("job-id").map(str::to_owned),
        has_daemon: role.as_ref().is_some_and(Role::is_full_run),
        must_compile: line.has("test") || role == Some(Role::FreshRun) || plan.is_some(),
        plan,
        ..output.invocation()
    };
    match role {
        Some(Role::Run | Role::FreshRun) => Ok(output.print(run::agent(&config, &invocation)).for_daemon()),
        Some(Role::Repair) => repair::for_daemon(&config, &invocation).map(|()| 0),
        Some(Role::Poll) => match reuse::poll_stamp(&config) {
            Ok((environment, stamp)) => output::print(&format!("{environment} {stamp}\n")),
            // The daemon decides whether it is worth logging again.
            Err(error) => output::print(&format!("{error:#}\n")).map(|_| 1),
        },
        Some(Role::RecordCrash(reason)) => {
            output.print(requests::record_crashed_run(&config, &reason, &invocation)?);
            Ok(0)
        }
        None | Some(Role::Resume) if config.onetime => {
            let outcome = output.print(run::agent(&config, &invocation));
            Ok(outcome.exit_code(line.has("detailed-exitcodes") || line.has("test")))
        }
        None | Some(Role::Resume) => {
            daemon::serve(config, line.verbosity(), Launcher::new(&line.typed)?)?;
            Ok(0)
        }
    }
}

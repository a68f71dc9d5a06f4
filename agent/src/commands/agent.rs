//! `ragent agent`, which is also what `ragent` alone means.

use anyhow::{Context, Result, ensure};
use ragent_base::checksum::Algorithm;
use ragent_base::log;
use ragent_config::{CommandLine, CommandOption, Section, Takes, parse_duration};

use crate::daemon::{self, Launcher};
use crate::logging::{self, DefaultLogTarget};
use crate::run::{self, disable};

const HELP: &str = "\
Usage: ragent [agent] [OPTIONS]

Fetches this host's catalog, applies it and reports. Without --test, --noop or --onetime it does so every
runinterval, in the background unless --no-daemonize is given.

Options:
  -t, --test                Run once in the foreground, with diffs and detailed exit codes, and no splay or cache
  --noop                    Change nothing. Unless a flag says how to run, this means --test too
  --json                    Print the run's changes, or with --noop its plan, as JSON. Logs go to standard error
  -o, --onetime             Run once
  --no-daemonize            Stay in the foreground
  --detailed-exitcodes      Tell changes and failures by the exit code
  -E, --environment NAME    Ask for this environment
  --tags A,B                Apply only resources with one of these tags
  --skip_tags A,B           Skip resources with one of these tags
  -l, --logdest WHERE       Log to console, syslog, journald or a file's absolute path
  --summarize               Print the run's metrics, and where its time went
  --evaltrace               Log each resource as it is evaluated, with the time taken
  --graph                   Write the catalog's graphs to graphdir
  --graph-around RESOURCE   Write them, cut down to one resource and its neighbours
  --graph-depth COUNT       With --graph-around: how many relationships away a neighbour may be
  --graph-cycles            Write them, cut down to their cycles
  --job-id ID               Name a job in the catalog request and the report
  -f, --fqdn NAME           Use this certname
  -w, --waitforcert TIME    Ask this often until the certificate is signed
  --fingerprint             Print the fingerprint of the certificate or request
  --digest NAME             With --fingerprint: the hash, SHA256 by default
  --disable [MESSAGE]       Skip all runs until --enable
  --for TIME                With --disable: resume runs after this long, such as 90m or 2h
  --enable                  Resume runs

Exit codes:
  0   The catalog was applied; with --detailed-exitcodes, nothing changed or failed
  1   There was no run, or it did not reach its end
  2   With --detailed-exitcodes: there were changes
  4   With --detailed-exitcodes: there were failures
  6   With --detailed-exitcodes: there were both
";

const OPTIONS: &[CommandOption] = &[
    CommandOption("test", Some('t'), Takes::Nothing),
    CommandOption("detailed-exitcodes", None, Takes::Nothing),
    CommandOption("disable", None, Takes::OptionalValue),
    CommandOption("for", None, Takes::Value),
    CommandOption("json", None, Takes::Nothing),
    CommandOption("enable", None, Takes::Nothing),
    CommandOption("fingerprint", None, Takes::Nothing),
    CommandOption("digest", None, Takes::Value),
    CommandOption("fqdn", Some('f'), Takes::Value),
    CommandOption("job-id", None, Takes::Value),
    CommandOption(Role::OPTION, None, Takes::Value),
];

/// Why a daemon started this process. An upgraded binary must still understand the old daemon's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// To make one run.
    Run,
    /// To record the run that died, with this reason.
    Mourn(String),
    /// To take the daemon's place.
    Resume,
}

impl Role {
    const OPTION: &str = "for-daemon";

    pub fn flag(&self) -> String {
        match self {
            Role::Run => format!("--{}=run", Self::OPTION),
            Role::Mourn(reason) => format!("--{}=mourn:{reason}", Self::OPTION),
            Role::Resume => format!("--{}=resume", Self::OPTION),
        }
    }

    fn parse(word: &str) -> Result<Self> {
        match word {
            "run" => Ok(Role::Run),
            "resume" => Ok(Role::Resume),
            _ => word.strip_prefix("mourn:").map(|reason| Role::Mourn(reason.to_owned())).context("Unknown role"),
        }
    }
}

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = parse(arguments)? else { return Ok(0) };
    let is_errand = ["disable", "enable", "fingerprint"].iter().any(|option| line.has(option));
    let config = super::configure(&line, Section::Agent, DefaultLogTarget::Console)?;
    if !config.configprint.is_empty() {
        return super::config::print_settings(&config, &config.configprint, ragent_facts::Format::Console);
    }
    if line.has("fingerprint") {
        let name = line.value("digest").unwrap_or("SHA256");
        let algorithm =
            Algorithm::from_name(&name.to_lowercase()).filter(|it| it.is_digest() && !it.name().ends_with("lite"));
        let algorithm = algorithm.with_context(|| format!("Unknown digest '{name}'"))?;
        return super::print(&(ragent_net::ssl::fingerprint(&config, algorithm)? + "\n"));
    }
    if is_errand {
        let message =
            line.value("disable").or(line.words.first().map(String::as_str)).unwrap_or("reason not specified");
        let time = line.value("for").map(parse_duration).transpose().context("Invalid --for")?;
        ensure!(time.is_none_or(|time| !time.is_zero()), "--for needs a time longer than 0");
        return if line.has("enable") { disable::enable(&config) } else { disable::disable(&config, message, time) }
            .map(|()| 0);
    }
    if line.has("json") {
        ensure!(
            config.onetime && !config.daemonize,
            "--json needs one run in the foreground, as with --test or --noop"
        );
        run::print_as_json();
    }

    ragent_store::take_puppet_like_name()?;
    let role = line.value(Role::OPTION).map(Role::parse).transpose()?;
    let own_flag = format!("--{}=", Role::OPTION);
    let launcher =
        Launcher::new(arguments.iter().filter(|argument| !argument.starts_with(&own_flag)).cloned().collect())?;
    // Until the pid file is taken, errors go to the console of whoever typed the command.
    let pid_file = match role {
        None if config.daemonize => Some(daemon::detach(&config)?),
        None | Some(Role::Resume) if !config.onetime => Some(daemon::take_pid_file(&config)?),
        _ => None,
    };
    logging::configure(&config, &line, DefaultLogTarget::SystemLog)?;
    for (name, origin) in config.strangers() {
        log::info!("Ignoring '{name}' ({origin}): it is not a setting");
    }
    let job_id = line.value("job-id").map(str::to_owned);
    match (role, pid_file) {
        (Some(Role::Run), _) => Ok(run::agent(&config, job_id, true).for_daemon()),
        (Some(Role::Mourn(reason)), _) => run::mourn(&config, job_id, &reason).map(|()| 0),
        (_, Some(pid_file)) if !config.onetime => daemon::serve(config, &line, &launcher, pid_file),
        (_, _pid_file) => {
            Ok(run::agent(&config, job_id, false).exit_code(line.has("detailed-exitcodes") || line.has("test")))
        }
    }
}

/// Parses the arguments, and spells out those that stand for others.
fn parse(arguments: &[String]) -> Result<Option<CommandLine>> {
    let Some(mut line) = super::parse(arguments, OPTIONS, HELP)? else { return Ok(None) };
    // `--disable --for 2h MESSAGE` parts the message from its flag.
    let may_have = usize::from(line.has("for") && line.has("disable") && line.value("disable").is_none());
    let words = line.words.join(" ");
    ensure!(line.words.len() <= may_have, "The agent takes no arguments but flags, and was given '{words}'");
    ensure!(line.has("disable") || !line.has("for"), "--for goes with --disable");
    ensure!(!(line.has("enable") && line.has("disable")), "--enable and --disable contradict each other");
    // Whoever types --noop alone wants to see a dry run, not to leave a silent daemon behind.
    let says_how_to_run = ["onetime", "daemonize", "runinterval"].iter().any(|name| line.setting(name).is_some());
    if line.setting("noop").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        && !says_how_to_run
        && !line.has("test")
    {
        return parse(&[&["--test".to_owned()], arguments].concat());
    }
    if line.has("test") {
        for name in ["onetime", "show_diff"].iter() {
            line.imply(name, "true");
        }
        for name in ["daemonize", "splay", "usecacheonfailure"].iter() {
            line.imply(name, "false");
        }
    }
    if let Some(name) = line.value("fqdn").map(str::to_owned) {
        line.imply("certname", &name);
    }
    Ok(Some(line))
}

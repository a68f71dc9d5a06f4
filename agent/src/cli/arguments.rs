//! Parses a command's arguments. Puppet's loose spellings of flags are first made exact, and clap does the rest.

use anyhow::{Result, anyhow, bail, ensure};
use clap::builder::ValueRange;
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches};
use ragent_config::known::{self, KnownSetting};
use ragent_config::{Overrides, suggestion};

use super::abbreviation;
use super::as_puppet::Unsupported;
use super::definition::{Subcommand, add_setting, bare_command, can_be_negated};
use crate::logging::Verbosity;

const WORDS: &str = "words";

pub struct Arguments {
    pub settings: Overrides,
    /// All that followed the command's name.
    pub typed: Vec<String>,
    command: &'static Subcommand,
    matches: ArgMatches,
}

impl Arguments {
    pub fn parse(command: &'static Subcommand, typed: &[String]) -> Result<Self> {
        let mut flags = command.usual_flags();
        let exact = spell_out(typed, &mut flags)?;
        let words = Arg::new(WORDS).action(ArgAction::Append);
        let parser = bare_command(command.name).no_binary_name(true).args(flags).arg(words);
        let matches = parser.try_get_matches_from(exact).map_err(|error| reword(&error))?;
        Ok(Arguments { settings: settings_in(&matches), typed: typed.to_vec(), command, matches })
    }

    /// Whether the flag was given. It need not be one that the command has.
    pub fn has(&self, flag: &str) -> bool {
        given_ids(&self.matches).any(|id| id == flag)
    }

    /// The last one.
    pub fn value(&self, flag: &str) -> Option<&str> {
        self.values(flag).pop()
    }

    pub fn values(&self, flag: &str) -> Vec<&str> {
        values_of(&self.matches, flag)
    }

    /// The arguments that are not flags.
    pub fn words(&self) -> Vec<&str> {
        self.values(WORDS)
    }

    pub fn has_noop_flag(&self) -> bool {
        self.settings.get("noop").is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn verbosity(&self) -> Verbosity {
        if self.has("debug") {
            Verbosity::Debug
        } else if self.has("verbose") || self.has("test") {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        }
    }

    pub fn refuse_words(&self) -> Result<()> {
        let words = self.words();
        ensure!(
            words.is_empty(),
            "`{}` takes no arguments but flags, and was given '{}'",
            self.command.name,
            words.join(" ")
        );
        Ok(())
    }

    /// The error for words that fit none of the command's actions.
    pub fn wrong_action(&self) -> anyhow::Error {
        let command = self.command.name;
        let actions: Vec<_> = self.command.action_names().collect();
        let see = format!("; see `ragent {command} --help`");
        let message = match self.words().first() {
            None => format!("Give `{command}` one of the actions {}{see}", actions.join(", ")),
            Some(action) if actions.contains(action) => format!("Wrong arguments for `{command} {action}`{see}"),
            Some(action) => format!("Unknown action '{action}'{}", suggestion(action, "", actions, &see)),
        };
        Unsupported(message).into()
    }
}

fn given_ids(matches: &ArgMatches) -> impl Iterator<Item = &str> {
    let ids = matches.ids().map(|id| id.as_str());
    ids.filter(|id| matches.value_source(id) == Some(ValueSource::CommandLine))
}

fn values_of<'a>(matches: &'a ArgMatches, id: &str) -> Vec<&'a str> {
    matches.get_many::<String>(id).unwrap_or_default().map(String::as_str).collect()
}

fn settings_in(matches: &ArgMatches) -> Overrides {
    let mut settings = Overrides::default();
    for id in given_ids(matches) {
        if let Some(setting) = known::find(id) {
            for value in values_of(matches, id) {
                settings.add_flag(setting.name, value);
            }
        } else if let Some(setting) = negated_setting(id) {
            settings.add_flag(setting.name, "false");
        }
    }
    settings
}

fn negated_setting(id: &str) -> Option<KnownSetting> {
    known::find(id.strip_prefix("no-")?)
}

/// Gives each long flag its exact name, and adds to `flags` the settings that were typed.
fn spell_out(typed: &[String], flags: &mut Vec<Arg>) -> Result<Vec<String>> {
    let mut exact = Vec::new();
    let mut rest = typed.iter().peekable();
    while let Some(argument) = rest.next_if(|argument| *argument != "--") {
        let Some(long) = argument.strip_prefix("--") else {
            refuse_single_dash(argument, flags)?;
            exact.push(argument.clone());
            continue;
        };
        let (name, mut value) = match long.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (long, None),
        };
        let position = find_flag(name, flags)?;
        let flag = &mut flags[position];
        if value.is_none() && flag.get_num_args() == Some(ValueRange::SINGLE) {
            // A value may start with a dash. With two it may not, or `--tags $EMPTY --noop` would swallow the `--noop`.
            value = rest.next_if(|next| !next.starts_with("--")).map(String::as_str);
        } else if value.is_some() && known::find(flag.get_id().as_str()).is_some_and(|setting| setting.is_boolean) {
            // As in `--noop=false`, a form that the help does not advertise.
            *flag = flag.clone().num_args(0..=1).require_equals(true);
        }
        exact.push(match value {
            Some(value) => format!("--{}={value}", long_name(flag)),
            None => format!("--{}", long_name(flag)),
        });
    }
    exact.extend(rest.cloned());
    Ok(exact)
}

fn long_name(flag: &Arg) -> &str {
    flag.get_long().unwrap_or_default()
}

/// Read as letters, `-onetime` would fail obscurely and `-debug` would half work.
fn refuse_single_dash(argument: &str, flags: &[Arg]) -> Result<()> {
    if let Some(name) = argument.strip_prefix('-') {
        let is_long = flags.iter().any(|flag| long_name(flag) == name) || known::find(name).is_some();
        ensure!(!is_long, "Unknown option -{name}; did you mean --{name}?");
    }
    Ok(())
}

/// Gives its position in `flags`. Dashes and underscores are alike, and a name may be cut short.
fn find_flag(typed: &str, flags: &mut Vec<Arg>) -> Result<usize> {
    let name = typed.replace('-', "_");
    if let Some(setting) = known::find(&name) {
        return Ok(add_setting(flags, setting));
    }
    if let Some(setting) = name.strip_prefix("no_").and_then(known::find) {
        ensure!(can_be_negated(setting), "--{typed} does not exist: {} is not a boolean", setting.name);
        add_setting(flags, setting);
    }
    if let Some(position) = flags.iter().position(|flag| long_name(flag).replace('-', "_") == name) {
        return Ok(position);
    }
    let names = all_names(flags);
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    match abbreviation::complete(typed, &names)? {
        Some(whole) => find_flag(whole, flags),
        None => {
            bail!(Unsupported(format!("Unknown option --{typed}{}", suggestion(typed, "--", names, "; see --help"))))
        }
    }
}

/// Of the command's own flags and of all settings, each once.
fn all_names(flags: &[Arg]) -> Vec<String> {
    let ids = flags.iter().map(|flag| flag.get_id().as_str());
    let own = ids.filter(|id| known::find(id).is_none() && negated_setting(id).is_none());
    let mut names: Vec<_> = own.map(str::to_owned).collect();
    names.extend(known::all().map(|setting| setting.name.to_owned()));
    names.extend(known::all().filter(|setting| setting.is_boolean).map(|setting| format!("no-{}", setting.name)));
    names
}

/// One line that names the flag, since the error may end up in a log.
fn reword(error: &clap::Error) -> anyhow::Error {
    let with_value_name = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let flag = with_value_name.split(' ').next().unwrap_or_default();
    match error.kind() {
        ErrorKind::UnknownArgument => Unsupported(format!("Unknown option {flag}; see --help")).into(),
        ErrorKind::InvalidValue => anyhow!("{flag} needs a value"),
        ErrorKind::TooManyValues => anyhow!("{flag} takes no value"),
        kind => anyhow!("{flag}: {kind}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::definition::{option, switch};

    const COMMAND: Subcommand = Subcommand {
        name: "test",
        flags: || vec![switch("test").short('t'), option("disable", "WHY").num_args(0..=1), option("job-id", "ID")],
        ..Subcommand::DEFAULT
    };

    fn parse(flags: &str) -> Result<Arguments> {
        Arguments::parse(&COMMAND, &flags.split_whitespace().map(String::from).collect::<Vec<_>>())
    }

    fn settings(flags: &str) -> String {
        let pairs: Vec<_> =
            parse(flags).unwrap().settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
        pairs.join(" ")
    }

    #[test]
    fn every_form_of_flag() {
        assert_eq!(
            settings("-tv --no-report --show-diff --skip_tags=a,b -Eops -w 5 --no_proxy x -l console --logdest syslog"),
            "environment=ops logdest=console,syslog no_proxy=x report=false show_diff=true skip_tags=a,b waitforcert=5"
        );
        assert_eq!(
            settings("--priority -5 --diff_args -u --tags= --color"),
            "color=ansi diff_args=-u priority=-5 tags="
        );
        assert_eq!(settings("--onetime=false -otv word"), "onetime=true");

        let line = parse("--disable why --job_id 7 word -t -t -- --noop").unwrap();
        assert_eq!((line.value("disable"), line.value("job-id"), line.has("test")), (Some("why"), Some("7"), true));
        assert_eq!(line.words(), ["word", "--noop"]);
        assert_eq!(parse("--disable --noop").unwrap().value("disable"), None);
    }

    #[test]
    fn the_last_of_a_flag_and_its_negation_counts() {
        assert_eq!(settings("--noop --no-noop"), "noop=false");
        assert_eq!(settings("--no-noop --noop --no-noop --noop"), "noop=true");
        assert_eq!(settings("--noop=false --no-noop --noop=TRUE word"), "noop=TRUE");
        assert_eq!(settings("--color html --no-color"), "color=false");
    }

    #[test]
    fn bad_flags_are_refused() {
        for (flags, message) in [
            ("--tags --noop", "--tags needs a value"),
            ("-E --noop", "--environment needs a value"),
            ("--nop", "Unknown option --nop"),
            ("-tx", "Unknown option -x"),
            ("--no-server", "not a boolean"),
            ("--test=1", "--test takes no value"),
            ("--no-noop=1", "--no-noop takes no value"),
        ] {
            let error = parse(flags).err().unwrap().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}

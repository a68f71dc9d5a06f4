//! Splits a command's arguments into settings, the command's own options and plain words.

use anyhow::{Context, Result, bail, ensure};

use crate::file::unquote;
use crate::{abbreviation, others};

/// Whether an option has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value,
    OptionalValue,
}

/// An option that is not a setting: its long name with dashes, its letter, and whether it has a value.
#[derive(Clone, Copy, Debug)]
pub struct CommandOption(pub &'static str, pub Option<char>, pub Takes);

/// A command, action or option that ragent lacks, and that Puppet may have.
#[derive(Debug)]
pub struct Unserved(pub String);

impl std::fmt::Display for Unserved {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Unserved {}

const EVERYWHERE: &[CommandOption] = &[
    CommandOption("debug", Some('d'), Takes::Nothing),
    CommandOption("verbose", Some('v'), Takes::Nothing),
    CommandOption("help", Some('h'), Takes::Nothing),
    CommandOption("version", Some('V'), Takes::Nothing),
];

const SETTING_LETTERS: &[(char, &str)] =
    &[('o', "onetime"), ('D', "daemonize"), ('E', "environment"), ('l', "logdest"), ('w', "waitforcert")];

/// A command's arguments. `--debug`, `--verbose`, `--help` and `--version` are options of every command.
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    /// The arguments that are not flags.
    pub words: Vec<String>,
    options: Vec<(&'static str, Option<String>)>,
    settings: Vec<(&'static str, String)>,
}

type Rest<'a> = std::iter::Peekable<std::slice::Iter<'a, String>>;

impl CommandLine {
    pub fn parse(arguments: &[String], options: &[CommandOption]) -> Result<Self> {
        let options = [options, EVERYWHERE].concat();
        let mut line = CommandLine::default();
        let mut rest = arguments.iter().peekable();
        while let Some(argument) = rest.next() {
            if argument == "--" {
                line.words.extend(rest.by_ref().cloned());
            } else if let Some(flag) = argument.strip_prefix("--") {
                let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
                line.add_flag(name, value, &mut rest, &options)?;
            } else if let Some(letters) = argument.strip_prefix('-').filter(|letters| !letters.is_empty()) {
                line.add_letters(letters, &mut rest, &options)?;
            } else {
                line.words.push(argument.clone());
            }
        }
        Ok(line)
    }

    fn add_letters(&mut self, letters: &str, rest: &mut Rest, options: &[CommandOption]) -> Result<()> {
        // Read as letters, `-onetime` would fail obscurely and `-debug` would half work.
        let is_long = options.iter().any(|option| option.0 == letters) || others::find(letters).is_some();
        ensure!(!is_long, "Unknown option -{letters}; did you mean --{letters}?");
        for (at, letter) in letters.char_indices() {
            let own = options.iter().find(|option| option.1 == Some(letter));
            let setting = SETTING_LETTERS.iter().find(|(it, _)| *it == letter).and_then(|(_, name)| others::find(name));
            let (name, has_value) = own
                .map(|option| (option.0, option.2 != Takes::Nothing))
                .or(setting.map(|known| (known.name, !known.is_boolean)))
                .ok_or_else(|| Unserved(format!("Unknown option -{letter}; see --help")))?;
            if has_value {
                let attached = Some(&letters[at + letter.len_utf8()..]).filter(|value| !value.is_empty());
                return self.add_flag(name, attached, rest, options);
            }
            self.add_flag(name, None, rest, options)?;
        }
        Ok(())
    }

    fn add_flag(&mut self, flag: &str, value: Option<&str>, rest: &mut Rest, options: &[CommandOption]) -> Result<()> {
        // Taking the next flag for a value would, after `--tags $EMPTY`, swallow a `--noop`.
        let mut required = || {
            let next = || rest.next_if(|next| !next.starts_with("--")).cloned();
            value.map(str::to_owned).or_else(next).with_context(|| format!("--{flag} needs a value"))
        };
        let dashed = flag.replace('_', "-");
        let name = flag.replace('-', "_");
        if let Some(&CommandOption(option, _, takes)) =
            options.iter().find(|option| option.0.replace('_', "-") == dashed)
        {
            let value = match takes {
                Takes::Value => Some(required()?),
                Takes::OptionalValue => {
                    value.map(str::to_owned).or_else(|| rest.next_if(|next| !next.starts_with('-')).cloned())
                }
                Takes::Nothing => {
                    ensure!(value.is_none(), "--{flag} takes no value");
                    None
                }
            };
            self.options.push((option, value));
        } else if let Some(known) = others::find(&name) {
            let value = match known.name {
                _ if known.is_boolean => value.unwrap_or("true").to_owned(),
                "color" => required().unwrap_or_else(|_| "ansi".to_owned()),
                _ => required()?,
            };
            let value = match self.setting(known.name) {
                Some(earlier) if known.name == "logdest" => format!("{earlier},{}", unquote(&value)),
                _ => unquote(&value).to_owned(),
            };
            self.settings.push((known.name, value));
        } else if let Some(known) = name.strip_prefix("no_").and_then(others::find) {
            ensure!(
                known.is_boolean || known.name == "color",
                "--{flag} does not exist: {} is not a boolean",
                known.name
            );
            ensure!(value.is_none(), "--{flag} takes no value");
            self.settings.push((known.name, "false".to_owned()));
        } else {
            let negations = others::all().filter(|known| known.is_boolean).map(|known| format!("no-{}", known.name));
            let negations: Vec<_> = negations.collect();
            let names = options.iter().map(|option| option.0).chain(others::all().map(|known| known.name));
            let names = names.chain(negations.iter().map(String::as_str));
            let names: Vec<_> = names.collect();
            if let Some(whole) = abbreviation::complete(flag, &names)? {
                return self.add_flag(whole, value, rest, options);
            }
            bail!(Unserved(format!("Unknown option --{flag}{}", crate::suggestion(flag, "--", names, "; see --help"))));
        }
        Ok(())
    }

    /// Whether the option was given.
    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|(name, _)| *name == option)
    }

    /// The option's last value.
    pub fn value(&self, option: &str) -> Option<&str> {
        self.options.iter().rfind(|(name, _)| *name == option)?.1.as_deref()
    }

    /// The setting's last value on the command line, unexpanded.
    pub fn setting(&self, setting: &str) -> Option<&str> {
        self.settings.iter().rfind(|(name, _)| *name == setting).map(|(_, value)| value.as_str())
    }

    /// The settings that were typed, each with its last value.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.settings.iter().filter_map(|(name, _)| Some((*name, self.setting(name)?)))
    }

    /// Gives a setting as if it came first on the command line, so that a flag that was typed still wins.
    pub fn imply(&mut self, setting: &'static str, value: &str) {
        self.settings.insert(0, (setting, value.to_owned()));
    }

    /// Gives a setting as if it came last, so that it beats a flag that was typed.
    pub fn insist(&mut self, setting: &'static str, value: &str) {
        self.settings.push((setting, value.to_owned()));
    }
}

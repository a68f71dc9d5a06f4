//! How a command is defined. Its parser, help, man page and completions all come from this.

use clap::{Arg, ArgAction, Command};
use ragent_config::known::{self, KnownSetting};

/// Terms and their meanings.
pub type Table = &'static [(&'static str, &'static str)];

pub const SETTINGS_NOTE: &str =
    "Every setting of puppet.conf is also a flag, such as --server NAME or --no-report; see `ragent config reference`.";

/// They hold for every command that has no other use for the letter.
const SETTING_LETTERS: [(char, &str); 5] =
    [('o', "onetime"), ('D', "daemonize"), ('E', "environment"), ('l', "logdest"), ('w', "waitforcert")];

pub struct Subcommand {
    pub name: &'static str,
    pub summary: &'static str,
    pub usage: &'static [&'static str],
    pub description: &'static str,
    /// Each term starts with the action's name.
    pub actions: Table,
    pub exit_codes: Table,
    pub examples: Table,
    /// Its own flags, and the settings that its help mentions.
    pub flags: fn() -> Vec<Arg>,
    /// Whether it may hold one of Puppet's locks.
    pub takes_locks: bool,
    pub error_code: u8,
}

impl Subcommand {
    pub const DEFAULT: Subcommand = Subcommand {
        name: "",
        summary: "",
        usage: &[],
        description: "",
        actions: &[],
        exit_codes: &[],
        examples: &[],
        flags: Vec::new,
        takes_locks: false,
        error_code: 1,
    };

    pub fn action_names(&self) -> impl Iterator<Item = &'static str> {
        self.actions.iter().filter_map(|(term, _)| term.split(' ').next())
    }

    /// There are hundreds of settings, so the flags of the rest are only made when they are typed.
    pub fn usual_flags(&self) -> Vec<Arg> {
        let mut flags = (self.flags)();
        flags.extend(common_flags());
        for (letter, name) in SETTING_LETTERS {
            if flags.iter().all(|flag| flag.get_short() != Some(letter)) {
                let position = add_setting(&mut flags, known_setting(name));
                flags[position] = flags[position].clone().short(letter);
            }
        }
        flags
    }

    /// With all that its help says.
    pub fn documented(&self) -> Command {
        let before = [self.description.to_owned(), table_text("Actions", self.actions)];
        let after = [
            table_text("Exit codes", self.exit_codes),
            table_text("Examples", self.examples),
            SETTINGS_NOTE.to_owned(),
        ];
        bare_command(self.name)
            .about(self.summary)
            .long_about(self.description)
            .args(self.usual_flags())
            .override_usage(self.usage.join("\n       "))
            .before_help(paragraphs(&before))
            .after_help(paragraphs(&after))
            .help_template("Usage: {usage}\n\n{before-help}{all-args}{after-help}")
            .term_width(0)
    }
}

/// Without clap's own `--help`, which would end the process.
pub fn bare_command(name: &'static str) -> Command {
    Command::new(name).disable_help_flag(true).disable_help_subcommand(true).args_override_self(true)
}

fn common_flags() -> [Arg; 4] {
    let flags = [
        switch("verbose").short('v').help("Log more"),
        switch("debug").short('d').help("Log everything"),
        switch("help").short('h').help("Print this text"),
        switch("version").short('V').help("Print the version"),
    ];
    flags.map(|flag| flag.help_heading("Common options"))
}

pub fn switch(name: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue)
}

pub fn option(name: &'static str, value_name: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value_name).num_args(1).allow_negative_numbers(true).action(ArgAction::Append)
}

fn known_setting(name: &str) -> KnownSetting {
    known::find(name).expect("a command's definition names only settings that exist")
}

pub fn setting(name: &str) -> Arg {
    let KnownSetting { name, is_boolean, .. } = known_setting(name);
    if is_boolean {
        Arg::new(name).long(name).action(ArgAction::Append).num_args(0).default_missing_value("true")
    } else if name == "color" {
        option(name, "VALUE").num_args(0..=1).default_missing_value("ansi")
    } else {
        option(name, "VALUE")
    }
}

/// `--no-NAME`. Of it and `--NAME`, the later counts.
pub fn negation(name: &'static str) -> Arg {
    let negated = format!("no-{name}");
    Arg::new(negated.clone()).long(negated).action(ArgAction::SetTrue).overrides_with(name)
}

pub fn can_be_negated(setting: KnownSetting) -> bool {
    setting.is_boolean || setting.name == "color"
}

/// Adds the setting's flag and its negation, hidden, unless they are there. Gives the position of the first.
pub fn add_setting(flags: &mut Vec<Arg>, known: KnownSetting) -> usize {
    if can_be_negated(known) {
        add_unless_present(flags, negation(known.name));
    }
    add_unless_present(flags, setting(known.name))
}

fn add_unless_present(flags: &mut Vec<Arg>, new: Arg) -> usize {
    if let Some(position) = flags.iter().position(|flag| flag.get_id() == new.get_id()) {
        return position;
    }
    flags.push(new.hide(true));
    flags.len() - 1
}

fn table_text(heading: &str, table: Table) -> String {
    let Some(width) = table.iter().map(|(term, _)| term.len()).max() else { return String::new() };
    let rows: String = table.iter().map(|(term, meaning)| format!("\n  {term:width$}  {meaning}")).collect();
    format!("{heading}:{rows}")
}

fn paragraphs(texts: &[String]) -> String {
    let filled: Vec<_> = texts.iter().map(String::as_str).filter(|text| !text.is_empty()).collect();
    filled.join("\n\n")
}

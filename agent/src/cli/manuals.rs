//! The overview that `--help` prints, and the man pages.

use std::path::Path;

use anyhow::Result;
use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use ragent_config::DEFINITIONS;

use super::commands;
use super::definition::{SETTINGS_NOTE, Subcommand, Table};
use super::output::write_file;

pub const VERSION: &str = concat!("ragent ", env!("CARGO_PKG_VERSION"));

const PROGRAM: Subcommand = Subcommand {
    name: "ragent",
    summary: "A Puppet and OpenVox agent",
    usage: &["ragent [COMMAND] [OPTIONS]"],
    description: "A Puppet and OpenVox agent. `ragent COMMAND --help` gives a command's options.",
    examples: &[
        ("ragent --test", "Run once, and show what happens"),
        ("ragent --noop", "Run once, show what would change, and change nothing"),
    ],
    ..Subcommand::DEFAULT
};

const UNITS_AND_FILES: Table = &[
    ("ragent.service", "The daemon."),
    ("ragent.timer", "Starts ragent-run.service every half hour, in place of the daemon."),
    ("/etc/default/ragent, /etc/sysconfig/ragent", "RAGENT_OPTS holds more flags for both."),
    ("/usr/share/doc/ragent", "The manual."),
];

const SETTINGS_INTRODUCTION: &str = "ragent reads the host's puppet.conf. A flag beats the command's section of the \
    file, which beats [main]. `ragent config reference` also lists the defaults of each release and layout, and the \
    settings of Puppet that are refused or unused.";

pub fn overview() -> Command {
    let commands = commands::ALL.iter().map(|(command, _)| Command::new(command.name).about(command.summary));
    PROGRAM.documented().subcommands(commands)
}

/// `share` stands for /usr/share.
pub fn write(share: &Path) -> Result<()> {
    let mut program = Page::of_command("ragent", &PROGRAM, overview())?;
    program.table("UNITS AND FILES", UNITS_AND_FILES);
    program.write(share, "ragent-settings(5)")?;
    for (command, _) in commands::ALL {
        let page = Page::of_command(&format!("ragent-{}", command.name), command, command.documented())?;
        page.write(share, "ragent(8), ragent-settings(5)")?;
    }
    Page::of_settings()?.write(share, "ragent(8)")
}

struct Page {
    man: Man,
    directory: String,
    text: Vec<u8>,
}

impl Page {
    fn new(command: Command, section: &str) -> Result<Self> {
        let man = Man::new(command).section(section).source(VERSION).date("\"\"");
        let mut text = Vec::new();
        man.render_title(&mut text)?;
        // A flag must not be hyphenated.
        text.extend(b".nh\n.ad l\n");
        man.render_name_section(&mut text)?;
        Ok(Page { man, directory: format!("man/man{section}"), text })
    }

    fn of_command(name: &str, definition: &Subcommand, command: Command) -> Result<Self> {
        let has_subcommands = command.has_subcommands();
        let mut page = Page::new(command.display_name(name.to_owned()), "8")?;
        page.section("SYNOPSIS", definition.usage);
        page.man.render_description_section(&mut page.text)?;
        if has_subcommands {
            page.man.render_subcommands_section(&mut page.text)?;
        }
        page.table("ACTIONS", definition.actions);
        page.man.render_options_section(&mut page.text)?;
        page.section("SETTINGS", &[SETTINGS_NOTE]);
        page.table("EXIT CODES", definition.exit_codes);
        page.table("EXAMPLES", definition.examples);
        Ok(page)
    }

    fn of_settings() -> Result<Self> {
        let mut page = Page::new(Command::new("ragent-settings").about("What ragent reads from puppet.conf"), "5")?;
        page.section("DESCRIPTION", &[SETTINGS_INTRODUCTION, SETTINGS_NOTE]);
        for group in DEFINITIONS.chunk_by(|one, next| one.group == next.group) {
            let mut rows = Vec::new();
            for setting in group {
                let mut meaning = setting.doc.to_owned();
                if setting.is_ragent_only {
                    meaning += " ragent only.";
                }
                if !setting.default.is_empty() {
                    meaning += &format!(" Default: {}", setting.describe_default());
                }
                rows.push((format!("{} ({})", setting.name, setting.kind), meaning));
            }
            page.table(&group[0].group.to_uppercase(), &rows);
        }
        Ok(page)
    }

    fn section(&mut self, heading: &str, paragraphs: &[&str]) {
        let mut roff = Roff::new();
        roff.control("SH", [heading]);
        for paragraph in paragraphs {
            roff.control("PP", []).text([roman(*paragraph)]);
        }
        self.text.extend(roff.to_roff().bytes());
    }

    fn table(&mut self, heading: &str, rows: &[(impl AsRef<str>, impl AsRef<str>)]) {
        if rows.is_empty() {
            return;
        }
        let mut roff = Roff::new();
        roff.control("SH", [heading]);
        for (term, meaning) in rows {
            roff.control("TP", []).text([bold(term.as_ref())]).text([roman(meaning.as_ref())]);
        }
        self.text.extend(roff.to_roff().bytes());
    }

    fn write(mut self, share: &Path, see_also: &str) -> Result<()> {
        self.section("SEE ALSO", &[see_also]);
        write_file(&share.join(self.directory).join(self.man.get_filename()), &self.text)
    }
}

//! The console, in Puppet's words and colours.

use std::io::{IsTerminal, Write, stderr, stdout};

use ragent_api::log::Level;
use ragent_config::Color;

use super::{Destination, Record};

pub struct Console {
    for_stdout: Color,
    for_stderr: Color,
}

impl Console {
    /// Unless a colouring was asked for, only a terminal gets one.
    pub fn new(asked: Option<Color>) -> Self {
        let allowed = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let choose = |is_terminal| asked.unwrap_or(if is_terminal && allowed { Color::Ansi } else { Color::Off });
        Console { for_stdout: choose(stdout().is_terminal()), for_stderr: choose(stderr().is_terminal()) }
    }
}

impl Destination for Console {
    fn write(&mut self, record: &Record) {
        let (label, ansi, html) = match record.level() {
            Level::Debug => ("Debug", "0;36", "color: #40FFFF"),
            Level::Info => ("Info", "0;32", "color: #00FF00"),
            Level::Notice => ("Notice", "", ""),
            Level::Warning => ("Warning", "1;33", "color: #FFFF60"),
            Level::Err => ("Error", "1;31", "color: #FFA0A0"),
            Level::Alert => ("Alert", "1;31", "color: #FFA0A0"),
            Level::Emerg => ("Emergency", "1;31", "color: #FFA0A0"),
            Level::Crit => ("Critical", "1;31", "color: #FFA0A0"),
        };
        let text = match &record.source {
            Some(source) => format!("{label}: {source}: {}", record.message),
            None => format!("{label}: {}", record.message),
        };
        let is_problem = record.level() >= Level::Warning;
        let line = match if is_problem { self.for_stderr } else { self.for_stdout } {
            Color::Ansi => format!("\x1b[{ansi}m{text}\x1b[0m\n"),
            Color::Html => {
                format!("<span style=\"{html}\">{}</span>\n", text.replace('&', "&amp;").replace('<', "&lt;"))
            }
            Color::Off if text.ends_with('\n') => text,
            Color::Off => text + "\n",
        };
        let _ = if is_problem { stderr().write_all(line.as_bytes()) } else { stdout().write_all(line.as_bytes()) };
    }
}

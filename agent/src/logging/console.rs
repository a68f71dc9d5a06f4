//! The console, in Puppet's words and colours.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::sync::atomic::{AtomicBool, Ordering};

use ragent_base::log::{self, Entry, Kind, Level};
use ragent_config::Color;

use super::{Destination, source_of};
use crate::display::{on_one_line, printable, printable_message, printable_name};

/// The closing summary counts the rest, and the report and all other destinations have each.
const MAX_HELD_BACK: usize = 3;
const CLEAR_LINE: &str = "\r\x1b[K";

static IS_STDOUT_TAKEN: AtomicBool = AtomicBool::new(false);

/// For a command whose output a program reads: every message goes to standard error.
pub fn keep_off_stdout() {
    IS_STDOUT_TAKEN.store(true, Ordering::Relaxed);
}

pub struct Console {
    for_stdout: Color,
    for_stderr: Color,
    shows_progress: bool,
    is_progress_drawn: bool,
    held_back: usize,
}

impl Console {
    /// Unless a colouring was asked for, only a terminal gets one.
    pub fn new(asked: Option<Color>) -> Self {
        let allowed = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let allowed = allowed && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let choose = |is_terminal| asked.unwrap_or(if is_terminal && allowed { Color::Ansi } else { Color::Off });
        let for_stdout = choose(stdout().is_terminal());
        let for_stderr = choose(stderr().is_terminal());
        // Output that takes the way through a pipe could land in the middle of the line.
        let shows_progress = for_stderr == Color::Ansi && allowed && stderr().is_terminal() && stdout().is_terminal();
        Console { for_stdout, for_stderr, shows_progress, is_progress_drawn: false, held_back: 0 }
    }

    fn print(&mut self, level: Level, text: &str, is_problem: bool, has_diff: bool) {
        self.show_progress("");
        let to_stderr = is_problem || IS_STDOUT_TAKEN.load(Ordering::Relaxed);
        let (_, ansi, html) = style(level);
        let color = if to_stderr { self.for_stderr } else { self.for_stdout };
        let line = match color {
            Color::Ansi if has_diff => coloured_diff(text, ansi),
            Color::Ansi => format!("\x1b[{ansi}m{text}\x1b[0m\n"),
            Color::Html => {
                format!("<span style=\"{html}\">{}</span>\n", text.replace('&', "&amp;").replace('<', "&lt;"))
            }
            Color::Off if text.ends_with('\n') => text.to_owned(),
            Color::Off => format!("{text}\n"),
        };
        let _ = if to_stderr { stderr().write_all(line.as_bytes()) } else { stdout().write_all(line.as_bytes()) };
    }
}

/// The label, and the colour for a terminal and for HTML.
fn style(level: Level) -> (&'static str, &'static str, &'static str) {
    match level {
        Level::Debug => ("Debug", "0;36", "color: #40FFFF"),
        Level::Info => ("Info", "0;32", "color: #00FF00"),
        Level::Notice => ("Notice", "", ""),
        Level::Warning => ("Warning", "1;33", "color: #FFFF60"),
        Level::Err => ("Error", "1;31", "color: #FFA0A0"),
        Level::Alert => ("Alert", "1;31", "color: #FFA0A0"),
        Level::Emerg => ("Emergency", "1;31", "color: #FFA0A0"),
        Level::Crit => ("Critical", "1;31", "color: #FFA0A0"),
    }
}

/// The first line is the message's own, and the next two name the files.
fn coloured_diff(text: &str, own: &str) -> String {
    let paint = |(number, line): (usize, &str)| {
        let colour = match (number, line.chars().next()) {
            (0, _) => own,
            (1 | 2, _) => "1",
            (_, Some('+')) => "32",
            (_, Some('-')) => "31",
            (_, Some('@')) => "36",
            _ => "",
        };
        format!("\x1b[{colour}m{line}\x1b[0m\n")
    };
    text.lines().enumerate().map(paint).collect()
}

fn terminal_width() -> usize {
    let mut size = nix::libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request writes one `winsize`, and is given room for one.
    unsafe { nix::libc::ioctl(nix::libc::STDERR_FILENO, nix::libc::TIOCGWINSZ, &mut size) };
    if size.ws_col == 0 { 80 } else { size.ws_col.into() }
}

impl Destination for Console {
    fn write(&mut self, entry: &Entry) {
        if entry.kind == Kind::HeldBack && !log::enabled(Level::Debug) {
            self.held_back += 1;
            if self.held_back > MAX_HELD_BACK {
                return;
            }
        }
        let level = entry.level;
        let label = style(entry.level).0;
        let source = source_of(entry).map(|source| format!("{}: ", printable_name(source))).unwrap_or_default();
        let text = format!("{label}: {source}{}", printable_message(&entry.message));
        self.print(level, &text, level >= Level::Warning, entry.kind == Kind::Diff);
    }

    fn print_unlogged(&mut self, level: Level, text: &str) {
        self.print(level, text, false, false);
    }

    fn shows_progress(&self) -> bool {
        self.shows_progress
    }

    fn show_progress(&mut self, text: &str) {
        if !self.shows_progress || text.is_empty() && !self.is_progress_drawn {
            return;
        }
        // A line that wraps can't be cleared, and a character outside ASCII may be two columns wide.
        let mut room = terminal_width();
        let text = printable(&on_one_line(text)).replace('\t', " ");
        let mut line = CLEAR_LINE.to_owned();
        for c in text.chars() {
            room = room.saturating_sub(if c.is_ascii() { 1 } else { 2 });
            if room == 0 {
                break;
            }
            line.push(c);
        }
        let _ = stderr().write_all(line.as_bytes());
        self.is_progress_drawn = !text.is_empty();
    }
}

//! Words and layout for what people read.

use jiff::Timestamp;

use crate::clock::now;

/// `1 run`, `2 runs`
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// In the largest unit of which there are at least two.
pub fn rough_duration(seconds: i64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "second"));
    counted(seconds / size, unit)
}

/// Seconds since the epoch, in the host's time zone.
pub fn date(time: i64) -> String {
    let zoned = Timestamp::from_second(time).map(|time| time.to_zoned(jiff::tz::TimeZone::system()));
    zoned.map_or_else(|_| time.to_string(), |zoned| zoned.strftime("%Y-%m-%d %H:%M:%S %Z").to_string())
}

/// How long ago this was, and no time at all if it lies ahead.
pub fn time_since(time: i64) -> String {
    rough_duration(now().saturating_sub(time).max(0))
}

/// The date, and how far it is from now.
pub fn date_and_age(time: i64) -> String {
    match now().saturating_sub(time) {
        past @ 0.. => format!("{} ({} ago)", date(time), rough_duration(past)),
        future => format!("{} (in {})", date(time), rough_duration(future.saturating_neg())),
    }
}

/// At most `most` characters, and a mark if there were more.
pub fn abridged(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}

pub fn on_one_line(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.join(" ")
}

/// Titles and messages come from catalogs, file names and commands, and must not steer a terminal.
pub fn printable(text: &str) -> String {
    let reorders_or_breaks = |c: char| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t' || reorders_or_breaks(c), "\u{fffd}")
}

/// For a name, whose line breaks must not start lines of their own.
pub fn printable_name(name: &str) -> String {
    printable(name).replace('\n', "\\n")
}

/// For a message in a log. Its further lines are indented, so that none can pass for a message itself.
/// Those of a diff or a cycle can't anyway, and stay as they are.
pub fn printable_message(message: &str) -> String {
    let mut lines = message.lines().map(printable);
    let mut text = lines.next().unwrap_or_default();
    for line in lines {
        let is_marked = line.is_empty() || line.starts_with([' ', '\t', '+', '-', '@', '\\', '(']);
        text += if is_marked { "\n" } else { "\n  " };
        text += &line;
    }
    text
}

/// ` (site.pp:3)`, or nothing if the catalog doesn't say.
pub fn location(file: Option<&str>, line: Option<u32>) -> String {
    match (file.map(printable_name), line) {
        (Some(file), Some(line)) => format!(" ({file}:{line})"),
        (Some(file), None) => format!(" ({file})"),
        (None, _) => String::new(),
    }
}

/// Labels, with their values in a column beside them.
#[derive(Default)]
pub struct Rows(pub String);

impl Rows {
    const LABEL_WIDTH: usize = 14;

    pub fn add(&mut self, label: &str, value: impl Into<String>) {
        self.add_all(label, [value.into()], 1);
    }

    pub fn add_if_some(&mut self, label: &str, value: Option<String>) {
        self.add_all(label, value, 1);
    }

    /// The first `most` values, and the number of the rest. With no values, the label is left out too.
    pub fn add_all(&mut self, mut label: &str, values: impl IntoIterator<Item = String>, most: usize) {
        let mut values = values.into_iter();
        let mut shown: Vec<_> = values.by_ref().take(most).collect();
        let rest = values.count();
        if rest > 0 {
            shown.push(format!("and {rest} more"));
        }
        for line in shown.iter().flat_map(|value| value.lines()) {
            self.0 += format!("  {label:width$}{line}", width = Self::LABEL_WIDTH).trim_end();
            self.0.push('\n');
            label = "";
        }
    }
}

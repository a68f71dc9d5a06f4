//! Writes YAML in the layout and with the quoting of Ruby's `to_yaml`, without folding long lines.

use std::fmt::Write;

use serde_json::Value;

use super::scalar;

/// YAML allows a key without `?` to be 1024 characters long.
const LONGEST_KEY: usize = 1000;

pub(crate) fn write(value: &Value) -> String {
    let mut out = String::from("---");
    node(&mut out, value, 0, false);
    out.push('\n');
    out
}

/// Appends a value after its `key:` or, if `after_dash`, its `-`.
fn node(out: &mut String, value: &Value, indent: usize, after_dash: bool) {
    let start_entry = |out: &mut String, index: usize| match index {
        0 if after_dash => out.push(' '),
        _ => new_line(out, indent),
    };
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (index, (key, value)) in entries.iter().enumerate() {
                start_entry(out, index);
                let start = out.len();
                string(out, key);
                if out.len() - start > LONGEST_KEY {
                    out.insert_str(start, "? ");
                    new_line(out, indent);
                }
                out.push(':');
                let flush = value.as_array().is_some_and(|items| !items.is_empty());
                node(out, value, if flush { indent } else { indent + 2 }, false);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                start_entry(out, index);
                out.push('-');
                node(out, item, indent + 2, true);
            }
        }
        Value::String(text) if suits_a_block(text) => {
            out.push_str(if text.ends_with('\n') { " |" } else { " |-" });
            for line in text.lines() {
                new_line(out, if line.is_empty() { 0 } else { indent.max(2) });
                out.push_str(line);
            }
        }
        Value::String(text) => {
            out.push(' ');
            string(out, text);
        }
        other => {
            // YAML 1.1 reads an exponent only after a fraction.
            let text = other.to_string();
            let lacks_fraction = other.is_f64() && !text.contains('.');
            out.push(' ');
            out.push_str(&if lacks_fraction { text.replace('e', ".0e") } else { text });
        }
    }
}

fn new_line(out: &mut String, indent: usize) {
    out.push('\n');
    out.extend(std::iter::repeat_n(' ', indent));
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn suits_a_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with(' '))
        && !text.contains(|c| c != '\n' && needs_escape(c))
}

fn string(out: &mut String, text: &str) {
    let odd_start = text.starts_with(|c: char| !c.is_alphanumeric() && c != '_');
    if odd_start || text.contains(needs_escape) || text == "y" || text == "n" {
        double_quoted(out, text);
    } else if is_misread_when_plain(text) {
        let _ = write!(out, "'{}'", text.replace('\'', "''"));
    } else {
        out.push_str(text);
    }
}

fn is_misread_when_plain(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let day = text.split([' ', 'T', 't']).next().unwrap_or(text);
    let is_date = day.find('-') == Some(4) && day.split('-').count() == 3 && day.split('-').all(digits);
    // A MAC address of decimal digits is a number in base 60 to other readers of YAML 1.1.
    let is_numeric =
        text.split(':').all(digits) || text.split_once(['e', 'E']).is_some_and(|(a, b)| digits(a) && digits(b));
    let is_syntax = text.contains(": ") || text.contains(" #") || text.ends_with([':', ' ']);
    is_date || is_numeric || is_syntax || scalar::typed(text).is_some()
}

fn double_quoted(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            _ if needs_escape(c) => drop(write!(out, "\\u{:04X}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}

//! `mailalias`: entries of /etc/aliases.

use anyhow::{Result, ensure};
use ragent_api::{Attribute, Params, Resource, Schema};

use crate::file;
use crate::property::{Property, list, text_of, texts_of};
use crate::table::{Format, Row};
use crate::text::{ONE_LINE, is_blank_or_comment, is_indented, is_one_line};

const INCLUDE: &str = ":include:";

pub struct Aliases;

impl Format for Aliases {
    const DEFAULT_TARGET: &'static str = "/etc/aliases";
    const SCHEMA: &'static Schema = &Schema {
        kind: "Mailalias",
        doc: "A mail alias. Notify an exec to run `newaliases`.",
        providers: &["aliases"],
        attributes: &[
            Attribute::namevar("name", "The alias."),
            Attribute::property("ensure", "`present` or `absent`."),
            Attribute::property("recipient", "Addresses, files or commands, in order."),
            Attribute::property("file", "A file of recipients, in place of `recipient`."),
            Attribute::property("target", "By default /etc/aliases."),
        ],
        is_read_early: file::is_target,
        ..Schema::DEFAULT
    };

    fn properties(resource: &Resource) -> Result<Vec<Property>> {
        let params = &resource.params;
        let name = Self::name(resource);
        ensure!(!name.is_empty() && is_one_line(&name), "Invalid alias name {name:?}");
        ensure!(!(params.has("recipient") && params.has("file")), "You cannot specify both a recipient and a file");
        let recipients = list(params, "recipient", ONE_LINE, is_one_line)?.filter(|list| !list.is_empty());
        let properties = [
            recipients.map(|list| Property::new("recipient", list.iter().map(|it| unquoted(it)).collect::<Vec<_>>())),
            Property::checked(params, "file", "a fully qualified path", |it| it.starts_with('/') && is_one_line(it))?,
        ];
        Ok(properties.into_iter().flatten().collect())
    }

    /// A line that starts with whitespace continues the entry above it.
    fn read(lines: &[(usize, &str)]) -> Vec<Row> {
        let mut entries: Vec<(Vec<usize>, String)> = Vec::new();
        for &(number, text) in lines.iter().filter(|(_, text)| !is_blank_or_comment(text)) {
            match entries.last_mut() {
                Some((lines, entry)) if is_indented(text) => {
                    lines.push(number);
                    entry.push_str(text);
                }
                _ => entries.push((vec![number], text.to_owned())),
            }
        }
        entries.into_iter().filter_map(|(lines, entry)| parse_entry(lines, &entry)).collect()
    }

    fn is_independent(line: &str) -> bool {
        !is_indented(line) && !is_blank_or_comment(line)
    }

    fn print(name: &str, values: &Params) -> Result<String> {
        if values.has("file") {
            return Ok(format!("{name}: {INCLUDE} {}", text_of(values, "file")));
        }
        let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-+_@.".contains(&byte));
        let quoted = |text: String| if is_plain(&text) { text } else { format!("\"{text}\"") };
        let recipients: Vec<_> = texts_of(values, "recipient").into_iter().map(quoted).collect();
        ensure!(!recipients.is_empty(), "An alias needs a recipient or a file");
        Ok(format!("{name}: {}", recipients.join(",")))
    }

    fn set(property: &Property, values: &mut Params) {
        *values = Params::default().with(property.name, property.value().clone());
    }
}

fn parse_entry(lines: Vec<usize>, entry: &str) -> Option<Row> {
    let name = *split_outside_quotes(entry, ':').first()?;
    let recipients = split_outside_quotes(entry.get(name.len() + 1..)?, ',');
    let recipients: Vec<_> = recipients.iter().map(|it| it.trim_ascii()).filter(|it| !it.is_empty()).collect();
    let mut values = Params::default();
    match recipients[..] {
        [only] if only.starts_with(INCLUDE) => values.set("file", only[INCLUDE.len()..].trim_ascii()),
        _ => values.set("recipient", recipients.into_iter().map(unquoted).collect::<Vec<_>>()),
    }
    Some(Row { name: name.trim_ascii().to_owned(), lines, values })
}

fn unquoted(mut text: &str) -> &str {
    while let Some(inner) = ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote)) {
        text = inner;
    }
    text
}

fn split_outside_quotes(text: &str, separator: char) -> Vec<&str> {
    let mut quoted = false;
    let ends_part = |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    };
    text.split(ends_part).collect()
}

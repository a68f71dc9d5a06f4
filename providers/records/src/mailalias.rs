//! `mailalias`: entries of /etc/aliases.

use anyhow::{Result, ensure};
use ragent_api::{Attribute, Params, Resource, Schema};

use crate::property::{ONE_LINE, Property, is_one_line, list, text_of, texts_of};
use crate::table::{Format, Record};

pub struct Aliases;

impl Format for Aliases {
    const DEFAULT_TARGET: &'static str = "/etc/aliases";
    const SCHEMA: &'static Schema = &Schema {
        kind: "Mailalias",
        doc: "An entry in the mail aliases file. Notify an exec to run `newaliases`.",
        providers: &["aliases"],
        attributes: &[
            Attribute::namevar("name", "The alias."),
            Attribute::property("ensure", "`present` or `absent`."),
            Attribute::property("recipient", "The addresses, files or commands that get the mail, in order."),
            Attribute::property("file", "A file that lists the recipients, in place of `recipient`."),
            Attribute::property("target", "The file; /etc/aliases by default."),
        ],
        is_read_early: |_, name| name == "target",
        ..Schema::DEFAULT
    };

    fn properties(resource: &Resource) -> Result<Vec<Property>> {
        let params = &resource.params;
        let name = Self::name(resource);
        ensure!(!name.is_empty() && is_one_line(&name), "Invalid alias name {name:?}");
        ensure!(!(params.has("recipient") && params.has("file")), "You cannot specify both a recipient and a file");
        let recipients = list(params, "recipient", ONE_LINE, is_one_line)?.filter(|list| !list.is_empty());
        let properties = [
            recipients.map(|list| Property::new("recipient", Vec::from_iter(list.iter().map(|it| unquoted(it))))),
            Property::checked(params, "file", "a fully qualified path", |it| it.starts_with('/') && is_one_line(it))?,
        ];
        Ok(properties.into_iter().flatten().collect())
    }

    /// A line that starts with whitespace continues the entry above it.
    fn read(lines: &[(usize, &str)]) -> Vec<Record> {
        let mut entries: Vec<(Vec<usize>, String)> = Vec::new();
        for (number, text) in lines.iter().copied() {
            match entries.last_mut() {
                _ if text.trim_ascii().is_empty() || text.trim_ascii().starts_with('#') => {}
                Some((lines, entry)) if text.starts_with([' ', '\t']) => {
                    lines.push(number);
                    entry.push_str(text);
                }
                _ => entries.push((vec![number], text.to_owned())),
            }
        }
        let record = |(lines, entry): (Vec<usize>, String)| {
            let name = *split_outside_quotes(&entry, ':').first()?;
            let recipients = split_outside_quotes(entry.get(name.len() + 1..)?, ',');
            let recipients: Vec<_> = recipients.iter().map(|it| it.trim_ascii()).filter(|it| !it.is_empty()).collect();
            let values = match recipients[..] {
                [only] if only.starts_with(INCLUDE) => {
                    Params::default().with("file", only[INCLUDE.len()..].trim_ascii())
                }
                _ => Params::default().with("recipient", Vec::from_iter(recipients.into_iter().map(unquoted))),
            };
            Some(Record { name: name.trim_ascii().to_owned(), lines, values })
        };
        entries.into_iter().filter_map(record).collect()
    }

    fn starts_afresh(line: &str) -> bool {
        !line.starts_with([' ', '\t']) && !line.trim_ascii().is_empty() && !line.trim_ascii().starts_with('#')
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

const INCLUDE: &str = ":include:";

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

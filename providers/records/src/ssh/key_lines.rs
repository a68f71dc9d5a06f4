//! The lines of an authorized_keys file. A row's name is the key's comment.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ragent_api::{Attribute, Change, Params, Resource, Schema, Value};

use super::{EXPECTED_TYPE, full_type, is_key_type, type_in_file};
use crate::file;
use crate::property::{Property, list, required, text_of, texts_of};
use crate::table::{Format, Row};
use crate::text::{ONE_WORD, first_word, is_one_line, is_one_word};

/// How Puppet writes an empty list of options.
const NO_OPTIONS: &str = "absent";

pub struct KeyLines;

impl Format for KeyLines {
    const DEFAULT_TARGET: &'static str = ".ssh/authorized_keys";
    const SCHEMA: &'static Schema = &Schema {
        kind: "Ssh_authorized_key",
        doc: "A key that may log in. Autorequires the user.",
        providers: &["parsed"],
        attributes: &[
            Attribute::namevar("name", "The key's comment, by which it is found."),
            Attribute::property("ensure", "`present` or `absent`."),
            Attribute::property("type", "Such as `ssh-ed25519` or `rsa`."),
            Attribute::property("key", "In Base64."),
            Attribute::property("user", "The account, whose rights read and write the file."),
            Attribute::property("target", "By default the user's .ssh/authorized_keys."),
            Attribute::property("options", "A list such as `no-pty`; none by default."),
            Attribute::parameter("drop_privileges", "`false` writes as root, if only root controls the path."),
        ],
        is_read_early: file::is_target,
        ..Schema::DEFAULT
    };

    fn name(resource: &Resource) -> String {
        resource.name("name").trim_ascii().to_owned()
    }

    fn properties(resource: &Resource) -> Result<Vec<Property>> {
        let params = &resource.params;
        let name = Self::name(resource);
        ensure!(!name.is_empty() && is_one_line(&name), "The name must be text on one line, not {name:?}");
        let options = list(params, "options", "a list of single options, each 'option' or 'option=\"value\"'", |it| {
            is_one_line(it) && option_length(it) == Some(it.len())
        })?;
        let options = options.unwrap_or_else(|| vec![NO_OPTIONS.to_owned()]);
        let properties = [
            Property::converted(params, "type", EXPECTED_TYPE, |it, _| {
                is_key_type(full_type(it)).then(|| full_type(it).into())
            })?,
            Property::checked(params, "key", ONE_WORD, |it| it.is_empty() || is_one_word(it))?,
            (!options.is_empty()).then(|| Property::new("options", options)),
        ];
        Ok(properties.into_iter().flatten().collect())
    }

    fn read(lines: &[(usize, &str)]) -> Vec<Row> {
        let row = |(number, text): (usize, &str)| {
            let (options, rest) = split_options(text.trim_ascii())?;
            let (kind, rest) = first_word(rest)?;
            let (key, comment) = first_word(rest)?;
            let values = Params::default().with("type", type_in_file(kind)).with("key", key).with("options", options);
            Some(Row { name: comment.to_owned(), lines: vec![number], values })
        };
        lines.iter().copied().filter_map(row).collect()
    }

    fn print(name: &str, values: &Params) -> Result<String> {
        let options: Vec<_> = texts_of(values, "options").into_iter().filter(|it| it != NO_OPTIONS).collect();
        let line = format!("{} {} {} {name}", options.join(","), required(values, "type")?, required(values, "key")?);
        Ok(line.trim_ascii_start().to_owned())
    }

    fn change(property: &Property, values: &Params) -> Option<Change> {
        let no_options = Value::from(vec![NO_OPTIONS]);
        let wants_no_options = *property.value() == no_options;
        if property.name == "options" && texts_of(values, "options").is_empty() {
            return (!wants_no_options).then(|| Change::new("options", no_options, property.value().clone()));
        }
        let change = property.change_if_differs(values)?;
        let removal = format!("undefined 'options' from {}", change.previous);
        Some(if wants_no_options { change.message(removal) } else { change })
    }

    fn likeness(property: &Property, values: &Params) -> u8 {
        match property.name {
            "key" if property.holds(values) => 2,
            "type" if property.holds(values) => 1,
            _ => 0,
        }
    }
}

/// The length of the option that `text` starts with. As in sshd, only `\"` is an escape.
fn option_length(text: &str) -> Option<usize> {
    let name = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).unwrap_or(text.len());
    let Some(value) = text[name..].strip_prefix("=\"") else { return (name > 0).then_some(name) };
    let (end, _) = value.match_indices('"').find(|(at, _)| !value[..*at].ends_with('\\'))?;
    (name > 0).then_some(name + "=\"".len() + end + 1)
}

/// A key names its own type, so one of a type that is newer than this list is still known for a key.
fn starts_with_key(text: &str) -> bool {
    let Some((kind, rest)) = first_word(text) else { return false };
    if is_key_type(full_type(type_in_file(kind))) {
        return true;
    }
    let key = first_word(rest).and_then(|(key, _)| BASE64_STANDARD.decode(key).ok()).unwrap_or_default();
    let length = (kind.len() as u32).to_be_bytes();
    key.starts_with(&[&length, kind.as_bytes()].concat())
}

/// The options that a line starts with, and the rest from the key's type on.
fn split_options(line: &str) -> Option<(Vec<&str>, &str)> {
    let mut options = Vec::new();
    let mut rest = line;
    while !starts_with_key(rest) {
        let (option, after) = rest.split_at(option_length(rest)?);
        options.push(option);
        rest = after.trim_start_matches([',', ' ', '\t']);
    }
    Some((options, rest))
}

pub fn key_of(row: &Row) -> String {
    text_of(&row.values, "key")
}

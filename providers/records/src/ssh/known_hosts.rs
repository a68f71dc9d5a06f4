//! `sshkey`: entries of a known_hosts file. A row's name is `HOST@TYPE`.

use anyhow::{Result, ensure};
use ragent_api::{Attribute, Change, Params, Resource, Schema, Value};

use super::{EXPECTED_TYPE, full_type, is_key_type, type_in_file};
use crate::file;
use crate::property::{Property, list, required, text_of, texts_of};
use crate::table::{Format, Row};
use crate::text::{first_word, is_one_word};

pub struct KnownHosts;

impl Format for KnownHosts {
    const DEFAULT_TARGET: &'static str = "/etc/ssh/ssh_known_hosts";
    const SCHEMA: &'static Schema = &Schema {
        kind: "Sshkey",
        doc: "A known host key. The title may be `NAME@TYPE`.",
        providers: &["parsed"],
        attributes: &[
            Attribute::namevar("name", "The first name on the line."),
            Attribute::namevar("type", "Such as `ssh-ed25519` or `rsa`; one key each."),
            Attribute::property("ensure", "`present` or `absent`."),
            Attribute::property("key", "In Base64."),
            Attribute::property("host_aliases", "Other names and addresses, in order."),
            Attribute::property("target", "By default /etc/ssh/ssh_known_hosts."),
        ],
        is_read_early: file::is_target,
        ..Schema::DEFAULT
    };

    fn name(resource: &Resource) -> String {
        let (host, kind) = resource.title.split_once('@').unwrap_or((&resource.title, ""));
        let given = |name, default: &str| resource.params.get(name).and_then(Value::to_text).unwrap_or(default.into());
        format!("{}@{}", given("name", host), full_type(&given("type", kind)))
    }

    fn properties(resource: &Resource) -> Result<Vec<Property>> {
        let params = &resource.params;
        let name = Self::name(resource);
        let (host, kind) = name.split_once('@').unwrap_or_default();
        ensure!(is_host(host), "The name must be one host, without whitespace or commas, not {host:?}");
        ensure!(kind.is_empty() || is_key_type(kind), "Parameter type must be {EXPECTED_TYPE}, not '{kind}'");
        let aliases = list(params, "host_aliases", "a list of names without whitespace or commas", is_host)?;
        let properties =
            [Property::trimmed_line(params, "key")?, aliases.map(|aliases| Property::new("host_aliases", aliases))];
        Ok(properties.into_iter().flatten().collect())
    }

    /// Lines with a marker (`@revoked`, `@cert-authority`) are no rows.
    fn read(lines: &[(usize, &str)]) -> Vec<Row> {
        let row = |(number, text)| {
            let (hosts, rest) = first_word(text).filter(|(hosts, _)| !hosts.starts_with(['#', '@']))?;
            let (kind, key) = first_word(rest)?;
            let mut hosts = hosts.split(',');
            let name = format!("{}@{}", hosts.next()?, type_in_file(kind));
            let values =
                Params::default().with("key", key.trim_ascii()).with("host_aliases", hosts.collect::<Vec<_>>());
            Some(Row { name, lines: vec![number], values })
        };
        lines.iter().copied().filter_map(row).collect()
    }

    fn print(name: &str, values: &Params) -> Result<String> {
        let (host, kind) = name.split_once('@').unwrap_or_default();
        ensure!(!kind.is_empty(), "Field 'type' is required");
        let hosts = [vec![host.to_owned()], texts_of(values, "host_aliases")].concat();
        Ok(format!("{} {kind} {}", hosts.join(","), required(values, "key")?))
    }

    fn change(property: &Property, values: &Params) -> Option<Change> {
        if Self::likeness(property, values) > 0 { None } else { property.change_if_differs(values) }
    }

    /// A comment after the key makes no difference.
    fn likeness(property: &Property, values: &Params) -> u8 {
        let is_same = |wanted: &str| first_word(&text_of(values, "key")).is_some_and(|(key, _)| key == wanted);
        u8::from(property.name == "key" && property.accepts(is_same))
    }
}

fn is_host(text: &str) -> bool {
    is_one_word(text) && !text.contains(',')
}

//! `sshkey`: entries of a known_hosts file. A record's name is `HOST@TYPE`.

use anyhow::{Result, ensure};
use ragent_api::{Attribute, Change, Params, Resource, Schema, Value};

use super::{EXPECTED_TYPE, full_type, is_key_type, type_in_file};
use crate::lines::first_word;
use crate::property::{ONE_LINE, Property, is_one_line, is_one_word, list, required, text_of, texts_of};
use crate::table::{Format, Record};

pub struct KnownHosts;

fn is_host(text: &str) -> bool {
    is_one_word(text) && !text.contains(',')
}

impl Format for KnownHosts {
    const DEFAULT_TARGET: &'static str = "/etc/ssh/ssh_known_hosts";
    const SCHEMA: &'static Schema = &Schema {
        kind: "Sshkey",
        doc: "A host's public key in a known_hosts file. The title may be `NAME@TYPE`.",
        providers: &["parsed"],
        attributes: &[
            Attribute::namevar("name", "The host name, which is the first name on its line."),
            Attribute::namevar("type", "The type of key, such as `ssh-ed25519` or `rsa`. A host has one key of each."),
            Attribute::property("ensure", "`present` or `absent`."),
            Attribute::property("key", "The key, in Base64."),
            Attribute::property("host_aliases", "The host's other names and addresses, in order."),
            Attribute::property("target", "The file; /etc/ssh/ssh_known_hosts by default."),
        ],
        is_read_early: |_, name| name == "target",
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
        let properties = [
            Property::converted(params, "key", ONE_LINE, |it, _| {
                is_one_line(it.trim_ascii()).then(|| it.trim_ascii().into())
            })?,
            aliases.map(|aliases| Property::new("host_aliases", aliases)),
        ];
        Ok(properties.into_iter().flatten().collect())
    }

    /// Lines with a marker (`@revoked`, `@cert-authority`) are no records.
    fn read(lines: &[(usize, &str)]) -> Vec<Record> {
        let record = |(number, text)| {
            let (hosts, rest) = first_word(text).filter(|(hosts, _)| !hosts.starts_with(['#', '@']))?;
            let (kind, key) = first_word(rest)?;
            let mut hosts = hosts.split(',');
            let name = format!("{}@{}", hosts.next()?, type_in_file(kind));
            let values = Params::default().with("key", key.trim_ascii()).with("host_aliases", Vec::from_iter(hosts));
            Some(Record { name, lines: vec![number], values })
        };
        lines.iter().copied().filter_map(record).collect()
    }

    fn print(name: &str, values: &Params) -> Result<String> {
        let (host, kind) = name.split_once('@').unwrap_or_default();
        ensure!(!kind.is_empty(), "Field 'type' is required");
        let hosts = [vec![host.to_owned()], texts_of(values, "host_aliases")].concat();
        Ok(format!("{} {kind} {}", hosts.join(","), required(values, "key")?))
    }

    fn change(property: &Property, values: &Params) -> Option<Change> {
        (!property.holds(values) && Self::likeness(property, values) == 0).then(|| property.change(values))
    }

    /// A comment after the key makes no difference.
    fn likeness(property: &Property, values: &Params) -> u8 {
        let is_same = |wanted: &str| first_word(&text_of(values, "key")).is_some_and(|(key, _)| key == wanted);
        u8::from(property.name == "key" && property.accepts(is_same))
    }
}

//! `host`: entries of /etc/hosts.

use std::net::Ipv6Addr;

use anyhow::{Result, ensure};
use ragent_api::{Attribute, Change, Params, Resource, Schema};

use crate::file;
use crate::property::{Property, list, text_of, texts_of};
use crate::table::{Format, Row};
use crate::text::{ONE_LINE, is_number, is_one_line, is_one_word, readable};

pub struct Hosts;

impl Format for Hosts {
    const DEFAULT_TARGET: &'static str = "/etc/hosts";
    const SCHEMA: &'static Schema = &Schema {
        kind: "Host",
        doc: "An entry in the hosts file.",
        providers: &["parsed"],
        attributes: &[
            Attribute::namevar("name", "The first name on the line."),
            Attribute::property("ensure", "`present` or `absent`."),
            Attribute::property("ip", "IPv4 or IPv6."),
            Attribute::property("host_aliases", "The other names, in order; `[]` removes them."),
            Attribute::property("comment", "Text after a `#` on the line."),
            Attribute::property("target", "By default /etc/hosts."),
        ],
        is_read_early: file::is_target,
        ..Schema::DEFAULT
    };

    fn properties(resource: &Resource) -> Result<Vec<Property>> {
        let params = &resource.params;
        let name = Self::name(resource);
        ensure!(name.trim_end_matches('.').split('.').all(is_label), "Invalid host name {name:?}");
        let aliases =
            list(params, "host_aliases", "names without whitespace or #", |it| is_one_word(it) && !it.contains('#'))?;
        let properties = [
            Property::checked(params, "ip", "an IPv4 or IPv6 address", is_address)?,
            aliases.map(|aliases| Property::new("host_aliases", aliases.join(" "))),
            Property::converted(params, "comment", ONE_LINE, |it, _| is_one_line(it).then(|| it.trim_ascii().into()))?,
        ];
        Ok(properties.into_iter().flatten().collect())
    }

    fn read(lines: &[(usize, &str)]) -> Vec<Row> {
        lines.iter().filter_map(|&(number, text)| parse_line(number, text)).collect()
    }

    fn print(name: &str, values: &Params) -> Result<String> {
        let ip = text_of(values, "ip");
        let comment = text_of(values, "comment");
        ensure!(!ip.is_empty(), "ip is a required attribute for hosts");
        let mut fields = vec![ip, name.to_owned(), texts_of(values, "host_aliases").join(" ")];
        if !comment.is_empty() {
            fields.push(format!("# {comment}"));
        }
        fields.retain(|field| !field.is_empty());
        Ok(fields.join("\t"))
    }

    fn change(property: &Property, values: &Params) -> Option<Change> {
        if property.name != "host_aliases" {
            return property.change_if_differs(values);
        }
        let current = texts_of(values, property.name).join(" ");
        let change = property.change(values);
        if current == property.text() {
            None
        } else if current.is_empty() {
            Some(change)
        } else {
            Some(change.shown(readable(&current), property.value().to_string()))
        }
    }

    /// `localhost` has a line for each address family, and a resource means only one of them.
    fn likeness(property: &Property, values: &Params) -> u8 {
        let same_family = property.text().contains(':') == text_of(values, "ip").contains(':');
        if property.name == "ip" { u8::from(same_family) + u8::from(property.holds(values)) } else { 0 }
    }
}

fn parse_line(number: usize, text: &str) -> Option<Row> {
    let (entry, comment) = text.split_once('#').unwrap_or((text, ""));
    let mut words = entry.split_ascii_whitespace();
    let ip = words.next().filter(|ip| is_address(ip))?;
    let name = words.next()?;
    let mut values = Params::default().with("ip", ip).with("comment", comment.trim_ascii());
    let aliases: Vec<_> = words.collect();
    if !aliases.is_empty() {
        values.set("host_aliases", aliases);
    }
    Some(Row { name: name.to_owned(), lines: vec![number], values })
}

fn is_label(label: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    !label.is_empty() && label.bytes().all(is_allowed) && !label.starts_with('-') && !label.ends_with('-')
}

fn is_address(text: &str) -> bool {
    let is_octet = |part: &str| is_number(part) && part.len() <= 3 && part.parse::<u8>().is_ok();
    let (address, zone) = text.split_once('%').unwrap_or((text, "none"));
    let is_ipv4 = text.split('.').count() == 4 && text.split('.').all(is_octet);
    is_ipv4 || (address.parse::<Ipv6Addr>().is_ok() && is_one_word(zone))
}

//! What `lsb_release -a` says, where it is installed.

use std::fs;

use anyhow::Result;

use super::release_files::{OsRelease, capitalize};
use crate::host::Host;

#[derive(Default)]
pub(super) struct Lsb {
    pub id: Option<String>,
    pub description: Option<String>,
    pub release: Option<String>,
    pub codename: Option<String>,
    pub specification: Option<String>,
}

impl Lsb {
    pub fn read(host: &Host, os_release: &OsRelease) -> Result<Lsb> {
        let Some(program) = host.which("lsb_release") else { return Ok(Lsb::default()) };
        // Since Debian 12 it is a script that only quotes os-release, at the cost of a dozen processes.
        let script = fs::read_to_string(&program).unwrap_or_default();
        let only_quotes = script.starts_with("#!/bin/sh") && script.contains("LSB_OS_RELEASE");
        if only_quotes && host.env("LSB_OS_RELEASE").is_none() {
            return Ok(Lsb::from_os_release(os_release));
        }
        let output = host.run(&program, &["-a"])?;
        let field = |label: &str| {
            let value = output.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(':'))?;
            Some(value.replace('\t', ""))
        };
        Ok(Lsb {
            id: field("Distributor ID"),
            description: field("Description"),
            release: field("Release"),
            codename: field("Codename"),
            specification: field("LSB Version"),
        })
    }

    fn from_os_release(file: &OsRelease) -> Lsb {
        let or_na = |value: Option<&str>| Some(value.filter(|value| !value.is_empty()).unwrap_or("n/a").to_owned());
        let id = capitalize(file.get("ID").unwrap_or_default());
        Lsb {
            id: or_na(file.get("NAME").filter(|name| name.eq_ignore_ascii_case(&id)).or(Some(&id))),
            description: or_na(file.get("PRETTY_NAME")),
            release: or_na(file.get("VERSION_ID")),
            codename: or_na(file.get("VERSION_CODENAME")),
            specification: None,
        }
    }
}

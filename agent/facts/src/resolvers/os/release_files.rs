//! The files in which distributions name themselves.

use std::collections::HashMap;

use ragent_release::FactChange;

use crate::host::Host;

/// os-release(5).
pub(super) struct OsRelease {
    fields: HashMap<String, String>,
    sap_is_sles: bool,
}

impl OsRelease {
    pub fn read(host: &Host) -> OsRelease {
        let text = host.read("/etc/os-release").or_else(|| host.read("/usr/lib/os-release")).unwrap_or_default();
        let pairs = text.lines().filter_map(|line| line.trim().split_once('='));
        let fields = pairs.map(|(key, value)| (key.trim().to_owned(), unquote(value.trim()))).collect();
        OsRelease { fields, sap_is_sles: host.has(FactChange::SlesForSap) }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.get(key).map(String::as_str)
    }

    pub fn id(&self) -> Option<&str> {
        let id = self.get("ID")?;
        let lower = id.to_lowercase();
        if lower.contains("opensuse") {
            Some("opensuse")
        } else if lower.contains("sles_sap") && self.sap_is_sles {
            Some("sles")
        } else {
            Some(id)
        }
    }

    /// Facter pads a bare major version, so SLES 15 is 15.0.
    pub fn version(&self) -> Option<String> {
        self.get("VERSION_ID").map(|id| if id.contains('.') { id.to_owned() } else { format!("{id}.0") })
    }

    /// The short name that manifests test for: "RedHat", "OracleLinux", "Archlinux", "Debian".
    pub fn name(&self) -> Option<String> {
        let name = self.get("NAME")?;
        let lower = name.to_lowercase();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| lower.starts_with(prefix));
        let mut words = name.split_whitespace();
        Some(if starts(&["red", "oracle"]) {
            words.take(2).collect()
        } else if starts(&["arch", "manjaro"]) {
            capitalize(&words.take(2).collect::<String>())
        } else if starts(&["virtuozzo"]) {
            format!("{}Linux", words.next()?)
        } else if starts(&["sles"]) && self.sap_is_sles {
            "SLES".to_owned()
        } else if lower.ends_with("azure linux") {
            words.skip(1).take(2).collect()
        } else if lower.ends_with("mariner") {
            words.next_back()?.to_owned()
        } else {
            words.next()?.to_owned()
        })
    }
}

fn unquote(value: &str) -> String {
    match value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(inner) => inner.to_owned(),
        None => value.replace('"', ""),
    }
}

/// A line such as "Rocky Linux release 9.4 (Blue Onyx)".
pub(super) struct ReleaseLine(pub String);

impl ReleaseLine {
    pub fn read(host: &Host, path: &str) -> Option<ReleaseLine> {
        host.value(path).map(ReleaseLine)
    }

    fn product_words(&self) -> impl Iterator<Item = &str> {
        let product = self.0.split("release").next().unwrap_or_default();
        product.split_whitespace().filter(|word| !word.eq_ignore_ascii_case("linux"))
    }

    pub fn name(&self) -> String {
        self.product_words().take(2).collect()
    }

    pub fn distributor(&self) -> String {
        self.product_words().collect()
    }

    pub fn codename(&self) -> Option<String> {
        let (_, after) = self.0.lines().next()?.split_once("release")?;
        let (_, codename) = after.rsplit_once(')')?.0.rsplit_once('(')?;
        Some(codename.to_owned()).filter(|codename| !codename.is_empty())
    }

    pub fn version(&self) -> Option<String> {
        self.0.split_once("release")?.1.split_whitespace().next().map(String::from)
    }

    /// The digits and dots that follow `label`.
    pub fn number_after(&self, label: &str) -> Option<String> {
        let (_, after) = self.0.split_once(label)?;
        let number = after.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        number.starts_with(|c: char| c.is_ascii_digit()).then(|| number.to_owned())
    }
}

/// As Ruby's: the rest goes to lower case.
pub(super) fn capitalize(word: &str) -> String {
    let mut letters = word.chars();
    let Some(first) = letters.next() else { return String::new() };
    first.to_uppercase().chain(letters.flat_map(char::to_lowercase)).collect()
}

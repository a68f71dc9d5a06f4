//! facter.conf.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ragent_base::text::decode_lines;
use serde_json::Value;

use crate::Problem;
use crate::host::Host;

const MAX_KEY_DOTS: usize = 200;

/// Facter's groups. Legacy facts that go with a structured one needn't be listed.
const GROUPS: &[(&str, &[&str])] = &[
    ("EC2", &["ec2_metadata", "ec2_userdata"]),
    ("GCE", &["gce"]),
    ("Xen", &["xen"]),
    ("ZFS", &["zfs_version", "zfs_featurenumbers"]),
    ("ZFS storage pool", &["zpool_version", "zpool_featureflags", "zpool_featurenumbers"]),
    ("desktop management interface", &["dmi"]),
    ("file system", &["mountpoints", "filesystems", "partitions"]),
    ("fips", &["fips_enabled"]),
    ("id", &["identity"]),
    ("kernel", &["kernel", "kernelversion", "kernelrelease", "kernelmajversion"]),
    ("load_average", &["load_averages"]),
    (
        "networking",
        &["networking", "ipaddress", "netmask", "network", "scope6", "macaddress", "interfaces", "dhcp_servers"],
    ),
    ("operating system", &["os", "lsbdistid", "lsbdistcodename", "lsbdistdescription"]),
    ("processor", &["processors"]),
    ("uptime", &["system_uptime"]),
    ("virtualization", &["virtual", "is_virtual", "cloud"]),
];

/// Groups are already replaced by their members.
#[derive(Default)]
pub(crate) struct FacterConf {
    pub blocklist: Vec<String>,
    pub ttls: Vec<(String, Duration)>,
    pub external_dirs: Vec<PathBuf>,
    pub custom_dirs: Vec<PathBuf>,
    pub force_dot_resolution: bool,
    pub hides_legacy: bool,
}

impl FacterConf {
    /// A setting that can't be understood is named in `problems`, and the others still apply.
    pub fn load(host: &Host, given: Option<&Path>, problems: &mut Vec<Problem>) -> FacterConf {
        let Some(path) = given.map(Path::to_path_buf).or_else(|| default_path(host)) else {
            return FacterConf::default();
        };
        let mut errors = Vec::new();
        let config = match parse(&path) {
            Ok(document) => SettingsReader { document: &document, errors: &mut errors }.config(),
            Err(error) => {
                errors.push(format!("{error:#}; none of its settings apply"));
                FacterConf::default()
            }
        };
        problems.extend(errors.iter().map(|message| Problem::new(path.display(), message)));
        config
    }
}

/// Puppet's own packages and Debian's read different files.
fn default_path(host: &Host) -> Option<PathBuf> {
    let mut paths = ["/etc/facter/facter.conf", "/etc/puppetlabs/facter/facter.conf"];
    if host.exists("/opt/puppetlabs/puppet/VERSION") {
        paths.reverse();
    }
    paths.into_iter().map(|path| host.path(path)).find(|path| path.exists())
}

fn parse(path: &Path) -> Result<Value> {
    let text = decode_lines(&std::fs::read(path)?) + "\n";
    // The parser limits how deeply brackets nest, but recurses once for each dot of a key.
    let has_endless_key = |line: &str| line.split(',').any(|part| part.matches('.').count() > MAX_KEY_DOTS);
    if let Some(index) = text.lines().position(has_endless_key) {
        bail!("line {}: a key nests more than {MAX_KEY_DOTS} levels", index + 1);
    }
    let include_dirs = path.parent().map_or_else(Vec::new, |dir| vec![dir.to_string_lossy().into_owned()]);
    let options = || Some(hocon_rs::ConfigOptions::new(true, Vec::clone(&include_dirs)));
    hocon_rs::Config::parse_str(&text, options()).map_err(|error| {
        // The parser's errors have no position, so it is fed again, to see how far it gets.
        let mut reader = LineByLine { rest: text.as_bytes(), lines: 0 };
        let _ = hocon_rs::Config::parse_reader::<_, Value>(&mut reader, options());
        match error {
            hocon_rs::Error::UnexpectedToken { expected, .. } => {
                anyhow!("at or just before line {}: expected {expected}", reader.lines)
            }
            hocon_rs::Error::Eof => anyhow!("a bracket or a quote is never closed"),
            other => anyhow!("{other}"),
        }
    })
}

struct LineByLine<'a> {
    rest: &'a [u8],
    lines: usize,
}

impl Read for LineByLine<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut line = self.rest.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let count = line.read(buffer)?;
        if buffer[..count].ends_with(b"\n") {
            self.lines += 1;
        }
        self.rest = &self.rest[count..];
        Ok(count)
    }
}

struct SettingsReader<'a> {
    document: &'a Value,
    errors: &'a mut Vec<String>,
}

impl SettingsReader<'_> {
    fn config(mut self) -> FacterConf {
        let mut groups: HashMap<&str, Vec<String>> = HashMap::new();
        for (name, facts) in GROUPS {
            groups.insert(name, facts.iter().map(|fact| fact.to_string()).collect());
        }
        if let Some(custom_groups) = self.document["fact-groups"].as_object() {
            for name in custom_groups.keys() {
                groups.insert(name, self.names("fact-groups", name));
            }
        }
        let members = |name: &str| groups.get(name).cloned().unwrap_or_else(|| vec![name.to_owned()]);
        let mut ttls = Vec::new();
        for (name, ttl) in self.ttls() {
            ttls.extend(members(&name).into_iter().map(|member| (member, ttl)));
        }
        FacterConf {
            blocklist: self.names("facts", "blocklist").iter().flat_map(|name| members(name)).collect(),
            ttls,
            external_dirs: self.names("global", "external-dir").into_iter().map(PathBuf::from).collect(),
            custom_dirs: self.names("global", "custom-dir").into_iter().map(PathBuf::from).collect(),
            force_dot_resolution: self.flag("force-dot-resolution") == Some(true),
            hides_legacy: self.flag("show-legacy") == Some(false),
        }
    }

    fn names(&mut self, section: &str, key: &str) -> Vec<String> {
        let mut names = Vec::new();
        for item in items(&self.document[section][key]) {
            match item.as_str() {
                Some("") => {}
                Some(name) if name.contains(char::REPLACEMENT_CHARACTER) => {
                    self.errors.push(format!("{section}.{key}: '{name}' is not valid UTF-8; save the file as UTF-8"));
                }
                Some(name) => names.push(name.to_owned()),
                None => self.errors.push(format!("{section}.{key}: expected a string, found {item}")),
            }
        }
        names
    }

    fn flag(&mut self, key: &str) -> Option<bool> {
        let value = &self.document["global"][key];
        let flag = value.as_bool().or_else(|| value.as_str()?.parse().ok());
        if flag.is_none() && !value.is_null() {
            self.errors.push(format!("global.{key}: expected true or false, found {value}"));
        }
        flag
    }

    fn ttls(&mut self) -> Vec<(String, Duration)> {
        let mut ttls = Vec::new();
        for item in items(&self.document["facts"]["ttls"]) {
            let Some(entries) = item.as_object() else {
                self.errors.push(format!(r#"facts.ttls: expected an entry like {{ "os" : 1 day }}, found {item}"#));
                continue;
            };
            for (name, value) in entries {
                match duration(value) {
                    Ok(ttl) => ttls.push((name.clone(), ttl)),
                    Err(error) => self.errors.push(format!("facts.ttls: '{name}' is not cached: {error}")),
                }
            }
        }
        ttls
    }
}

/// A lone value counts as a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

fn duration(value: &Value) -> Result<Duration> {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim();
    // "ms" and "s" are no plurals.
    let singular = unit.strip_suffix('s').filter(|rest| rest.len() > 1).unwrap_or(unit);
    let seconds = match singular {
        "ns" | "nano" | "nanosecond" => 1e-9,
        "us" | "micro" | "microsecond" => 1e-6,
        "" | "ms" | "mili" | "milli" | "millisecond" => 1e-3,
        "s" | "second" => 1.0,
        "m" | "minute" => 60.0,
        "h" | "hour" => 3600.0,
        "d" | "day" => 86400.0,
        _ => bail!("'{unit}' is not a unit of time: use seconds, minutes, hours or days"),
    };
    let ttl = number.trim().parse::<f64>().ok().and_then(|number| Duration::try_from_secs_f64(number * seconds).ok());
    ttl.with_context(|| format!("'{text}' is not a length of time, such as '30 minutes'"))
}

//! One target for each parser. A target panics if its input shows a fault.
//!
//! Readers that only split off a few fields, or check what a crate has parsed, share a target. Each gets every input.
//! `seeds/TARGET.txt` has examples.

mod catalog;
mod facts;
mod packages;
mod parameters;
mod records;
mod replies;
mod settings;
mod stored;
mod tools;

use std::cell::OnceCell;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ragent_config::{Config, Section};
use ragent_engine::Registry;

pub type Target = fn(&Input);

pub const TARGETS: &[(&str, Target)] = &[
    ("catalog", catalog::validate),
    ("parameters", parameters::read),
    ("globs", parameters::glob),
    ("regexes", parameters::regex),
    ("plugins", catalog::plugin_answers),
    ("settings", settings::read_and_edit),
    ("lines", records::lines),
    ("hosts", records::hosts),
    ("aliases", records::aliases),
    ("fstab", records::fstab),
    ("ini", records::ini),
    ("ini_subsettings", records::ini_subsettings),
    ("repo_files", records::repo_files),
    ("known_hosts", records::known_hosts),
    ("authorized_keys", records::authorized_keys),
    ("crontabs", records::crontabs),
    ("facter_conf", facts::facter_conf),
    ("external_facts", facts::external),
    ("yaml", facts::yaml),
    ("os_release", facts::os_release),
    ("host_files", facts::host_files),
    ("dhcp_leases", facts::dhcp_leases),
    ("banners", facts::banners),
    ("netlink", replies::netlink),
    ("dns", replies::dns),
    ("replies", replies::http),
    ("dpkg_status", packages::dpkg_status),
    ("versions", packages::versions),
    ("tools", tools::output),
    ("fields", tools::fields),
    ("state", stored::state),
    ("documents", stored::documents),
];

/// A directory of one target's own, which stays from one input to the next.
pub struct Scratch {
    directory: PathBuf,
    config: OnceCell<Config>,
}

impl Scratch {
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), config: OnceCell::new() }
    }

    /// Settings by which all of the agent's own files are in this directory.
    fn config(&self) -> &Config {
        self.config.get_or_init(|| {
            let flags = ["confdir", "vardir", "rundir"].map(|name| format!("--{name}={}", self.directory.display()));
            Config::load(&ragent::parsers::flags(&flags).unwrap(), Section::Agent, || "node.test".into()).unwrap()
        })
    }
}

pub struct Input<'a> {
    pub body: &'a [u8],
    pub scratch: &'a Scratch,
}

impl Input<'_> {
    fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.body)
    }

    /// The first line, and the rest.
    fn split(&self) -> (&str, &[u8]) {
        let mut parts = self.body.splitn(2, |byte| *byte == b'\n');
        (str::from_utf8(parts.next().unwrap()).unwrap_or_default(), parts.next().unwrap_or_default())
    }

    fn directory(&self) -> &Path {
        &self.scratch.directory
    }

    fn saved_as(&self, name: &str) -> PathBuf {
        write(self.directory().join(name), self.body)
    }

    /// The names are links to one executable file, so that it is written once.
    fn saved_as_each(&self, names: &[&str]) {
        let is_first = !self.directory().join(names[0]).exists();
        let file = self.saved_as(names[0]);
        if !is_first {
            return;
        }
        fs::set_permissions(&file, Permissions::from_mode(0o700)).unwrap();
        for name in &names[1..] {
            let link = self.directory().join(name);
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            fs::hard_link(&file, link).unwrap();
        }
    }
}

fn write(path: PathBuf, content: &[u8]) -> PathBuf {
    if fs::write(&path, content).is_err() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
    }
    path
}

thread_local! {
    static BUILT_IN: Registry = {
        let modules = std::rc::Rc::default();
        let mut providers =
            [ragent_core::providers(&modules), ragent_records::providers(&modules), ragent_system::providers()].concat();
        providers.push(ragent_core::purging_provider(&providers, None));
        Registry::new(providers)
    };
}

/// A line `==>` starts a seed, and one that starts with `hex ` stands for those bytes alone.
pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    let text = fs::read_to_string(format!("{}/seeds/{target}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let bytes = |line: &str| match line.strip_prefix("hex ") {
        Some(digits) => hex::decode(digits.trim()).unwrap(),
        None => line.into(),
    };
    text.split("==>\n").skip(1).map(|seed| seed.split_inclusive('\n').flat_map(bytes).collect()).collect()
}

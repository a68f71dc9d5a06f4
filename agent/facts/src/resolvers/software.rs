//! Versions of Puppet's companions, where they are installed, read from their files.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::host::Host;
use crate::resolver::Legacy::Alias;
use crate::resolver::{Output, Resolver};

/// The release whose facts these are. Modules compare it before they rely on a fact.
const FACTER_VERSION: &str = "4.3.0";

pub(super) const FACTER: Resolver =
    Resolver { name: "facterversion", provides: &["facterversion"], legacy: &[], resolve: facter };
pub(super) const AIO_AGENT: Resolver =
    Resolver { name: "aio_agent_version", provides: &["aio_agent_version"], legacy: &[], resolve: aio_agent };
pub(super) const AUGEAS: Resolver = Resolver {
    name: "augeas",
    provides: &["augeas"],
    legacy: &[Alias("augeasversion", "augeas.version")],
    resolve: augeas,
};
pub(super) const RUBY: Resolver = Resolver {
    name: "ruby",
    provides: &["ruby"],
    legacy: &[
        Alias("rubyplatform", "ruby.platform"),
        Alias("rubysitedir", "ruby.sitedir"),
        Alias("rubyversion", "ruby.version"),
    ],
    resolve: ruby,
};

fn facter(_: &Host, out: &mut Output) -> Result<()> {
    out.set("facterversion", FACTER_VERSION);
    Ok(())
}

fn aio_agent(host: &Host, out: &mut Output) -> Result<()> {
    let text = host.value("/opt/puppetlabs/puppet/VERSION").unwrap_or_default();
    let numeric = text.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    let numbers: Vec<_> = numeric.split('.').take_while(|number| !number.is_empty()).take(5).collect();
    out.set("aio_agent_version", (numbers.len() >= 3).then(|| numbers.join(".")));
    Ok(())
}

/// Puppet's own prefix comes first, since Puppet would use what is there.
fn library_dirs(host: &Host) -> Vec<PathBuf> {
    let multiarch = match host.kernel.machine.as_str() {
        "i586" | "i686" => "i386-linux-gnu".to_owned(),
        "armv6l" | "armv7l" => "arm-linux-gnueabihf".to_owned(),
        "ppc64le" => "powerpc64le-linux-gnu".to_owned(),
        machine => format!("{machine}-linux-gnu"),
    };
    let dirs = ["/opt/puppetlabs/puppet/lib", &format!("/usr/lib/{multiarch}"), "/usr/lib64", "/usr/lib"];
    dirs.map(|dir| host.path(dir)).into()
}

fn augeas(host: &Host, out: &mut Output) -> Result<()> {
    let library = library_dirs(host).iter().find_map(|dir| fs::read(dir.join("libaugeas.so.0")).ok());
    let version = match (library.and_then(|bytes| only_version_string(&bytes)), host.which("augparse")) {
        (None, Some(augparse)) => {
            let command = ragent_api::Command::new(augparse).arg("--version").combined().timeout(host.step_timeout());
            let said = host.output(&command)?;
            said.split_whitespace().nth(1).filter(|word| is_version(word.as_bytes())).map(String::from)
        }
        (version, _) => version,
    };
    out.set("augeas.version", version);
    Ok(())
}

/// The library holds its version as a C string, and no other string of that form.
fn only_version_string(library: &[u8]) -> Option<String> {
    let mut versions = library.split(|&byte| byte == 0).filter(|text| text.len() >= 5 && is_version(text));
    let version = versions.next().filter(|first| versions.all(|other| other == *first))?;
    String::from_utf8(version.to_vec()).ok()
}

fn is_version(text: &[u8]) -> bool {
    let parts = || text.split(|&byte| byte == b'.');
    parts().all(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit)) && parts().count() == 3
}

/// Starting Ruby would cost more than all other facts together, so its rbconfig.rb is read.
fn ruby(host: &Host, out: &mut Output) -> Result<()> {
    let candidates = ["/opt/puppetlabs/puppet/bin/ruby", "/usr/bin/ruby"].map(|path| host.path(path));
    let Some(program) = candidates.into_iter().chain(host.which("ruby")).find_map(|path| path.canonicalize().ok())
    else {
        return Ok(());
    };
    let Some(prefix) = program.ancestors().nth(2) else { return Ok(()) };
    let mut dirs = library_dirs(host);
    dirs.retain(|dir| dir.canonicalize().is_ok_and(|dir| dir.starts_with(prefix)));
    dirs.push(prefix.join("lib"));
    let configs =
        dirs.iter().flat_map(|dir| rbconfig_paths(&dir.join("ruby"))).filter_map(|path| RbConfig::read(&path));
    let mut own = configs.filter(|config| program.ends_with(config.get("RUBY_INSTALL_NAME").unwrap_or_default()));
    if let Some(config) = own.next() {
        out.set("ruby.platform", config.get("arch"));
        out.set("ruby.sitedir", config.get("sitelibdir"));
        out.set("ruby.version", config.get("RUBY_PROGRAM_VERSION"));
    }
    Ok(())
}

/// The file is in `ruby`, `ruby/VERSION` or `ruby/VERSION/PLATFORM`. Newer versions come first.
fn rbconfig_paths(ruby_dir: &Path) -> Vec<PathBuf> {
    let children = |dir: &Path, keep: fn(&str) -> bool| -> Vec<PathBuf> {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().to_str().is_some_and(keep)).map(|entry| entry.path()).collect()
    };
    let mut versions = children(ruby_dir, |name| name.starts_with(|c: char| c.is_ascii_digit()));
    versions.sort_by(|a, b| b.cmp(a));
    let with_platforms = |dir: PathBuf| children(&dir, |name| name.contains("-linux")).into_iter().chain([dir]);
    let dirs = [ruby_dir.to_path_buf()].into_iter().chain(versions.into_iter().flat_map(with_platforms));
    dirs.map(|dir| dir.join("rbconfig.rb")).collect()
}

struct RbConfig(HashMap<String, String>);

impl RbConfig {
    /// Reads lines such as `CONFIG["prefix"] = (TOPDIR || DESTDIR + "/usr")`.
    fn read(path: &Path) -> Option<RbConfig> {
        let entry = |line: &str| {
            let (key, value) = line.trim_start().strip_prefix("CONFIG[\"")?.split_once("\"] = ")?;
            Some((key.to_owned(), value.split('"').nth(1).unwrap_or_default().to_owned()))
        };
        Some(RbConfig(fs::read_to_string(path).ok()?.lines().filter_map(entry).collect()))
    }

    /// A value, with each `$(name)` in it replaced.
    fn get(&self, key: &str) -> Option<String> {
        const MAX_REPLACEMENTS: usize = 50;
        let mut value = self.0.get(key)?.clone();
        for _ in 0..MAX_REPLACEMENTS {
            let Some((before, rest)) = value.split_once("$(") else { return Some(value) };
            let (name, after) = rest.split_once(')')?;
            value = format!("{before}{}{after}", self.0.get(name).map_or("", String::as_str));
        }
        None
    }
}

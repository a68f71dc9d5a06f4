//! Versions of Puppet's companions, where they are installed, read from their files.

use std::fs;

use anyhow::Result;
use ragent_base::process::Command;

use crate::host::Host;
use crate::rbconfig::RbConfig;
use crate::resolver::Legacy::Alias;
use crate::resolver::{Output, Resolver};

pub(super) const FACTER: Resolver = Resolver::new(&["facterversion"], facter);
pub(super) const AIO_AGENT: Resolver = Resolver::new(&["aio_agent_version"], aio_agent);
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

fn facter(host: &Host, out: &mut Output) -> Result<()> {
    out.set("facterversion", host.facter.to_string());
    Ok(())
}

fn aio_agent(host: &Host, out: &mut Output) -> Result<()> {
    let text = host.value("/opt/puppetlabs/puppet/VERSION").unwrap_or_default();
    let numeric = text.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    let numbers: Vec<_> = numeric.split('.').take_while(|number| !number.is_empty()).take(5).collect();
    out.set("aio_agent_version", (numbers.len() >= 3).then(|| numbers.join(".")));
    Ok(())
}

fn augeas(host: &Host, out: &mut Output) -> Result<()> {
    let library = host.library_dirs().iter().find_map(|dir| fs::read(dir.join("libaugeas.so.0")).ok());
    let mut version = library.and_then(|bytes| only_version_string(&bytes));
    if version.is_none()
        && let Some(augparse) = host.which("augparse")
    {
        let banner = host.output(&Command::new(augparse).arg("--version").combined().timeout(host.step_timeout()))?;
        version = banner.split_whitespace().nth(1).filter(|word| is_version(word.as_bytes())).map(String::from);
    }
    out.set("augeas.version", version);
    Ok(())
}

/// The library holds its version as a C string, and no other string of that form.
fn only_version_string(library: &[u8]) -> Option<String> {
    let mut versions = library.split(|&byte| byte == 0).filter(|text| text.len() >= 5 && is_version(text));
    let first = versions.next()?;
    if versions.all(|other| other == first) { String::from_utf8(first.to_vec()).ok() } else { None }
}

fn is_version(text: &[u8]) -> bool {
    let parts = || text.split(|&byte| byte == b'.');
    parts().all(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit)) && parts().count() == 3
}

fn ruby(host: &Host, out: &mut Output) -> Result<()> {
    if let Some(config) = RbConfig::find(host, None) {
        out.set("ruby.platform", config.get("arch"));
        out.set("ruby.sitedir", config.get("sitelibdir"));
        out.set("ruby.version", config.get("RUBY_PROGRAM_VERSION"));
    }
    Ok(())
}

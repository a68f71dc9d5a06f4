//! Finds the installed agent by reading its library, so that no Ruby has to start.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Layout, Product, Release, Version};

/// Where the all-in-one packages of Puppet and OpenVox put their Ruby.
pub const VENDOR_PREFIX: &str = "/opt/puppetlabs/puppet";

/// The prefixes of the Rubies that may have an agent, best first.
const PREFIXES: [&str; 2] = [VENDOR_PREFIX, "/usr"];

/// Below a prefix. `*` stands for Ruby's version.
const LIBRARY_DIRECTORIES: [&str; 5] = [
    "lib/ruby/vendor_ruby",
    "share/ruby/vendor_ruby",
    "lib/ruby/vendor_ruby/*",
    "lib64/ruby/vendor_ruby/*",
    "lib/ruby/site_ruby/*",
];
const GEM_DIRECTORIES: [&str; 6] = [
    "share/rubygems-integration/all/gems",
    "share/gems/gems",
    "local/share/gems/gems",
    "lib/ruby/gems/*/gems",
    "lib64/ruby/gems/*/gems",
    "../var/lib/gems/*/gems",
];

/// An agent on this host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    pub release: Release,
    /// The version of its Facter or OpenFact.
    pub facter: Option<Version>,
    pub layout: Layout,
    /// The directory that holds `puppet.rb`.
    pub library: PathBuf,
    pub ruby: PathBuf,
}

impl Installation {
    /// The agent of the host whose root directory is `root`.
    pub fn find(root: &Path) -> Option<Self> {
        PREFIXES.iter().find_map(|prefix| Self::of_ruby(&root.join(prefix.trim_start_matches('/')).join("bin/ruby")))
    }

    /// The agent that this interpreter would load.
    pub fn of_ruby(ruby: &Path) -> Option<Self> {
        let prefix = ruby.parent()?.parent()?;
        let (library, source) = find_library(prefix, "puppet", &["puppet-", "openvox-"])?;
        let product = match constant(&source, "IMPLEMENTATION") {
            Some("openvox") => Product::OpenVox,
            _ => Product::Puppet,
        };
        // Packagers may put a more exact version beside the source.
        let stamped = fs::read_to_string(library.join("puppet/VERSION")).ok();
        let label = stamped.as_deref().map(str::trim).or(constant(&source, "PUPPETVERSION"))?;
        let facter = find_library(prefix, "facter", &["facter-", "openfact-"]);
        let run_mode = fs::read_to_string(library.join("puppet/util/run_mode.rb")).unwrap_or_default();
        Some(Installation {
            release: Release::new(product, label)?,
            facter: facter.and_then(|(_, source)| Version::parse(constant(&source, "VERSION")?)),
            layout: Layout::of_run_mode(&run_mode),
            library,
            ruby: ruby.to_owned(),
        })
    }

    pub fn has_vendor_ruby(&self) -> bool {
        is_vendor_ruby(&self.ruby)
    }
}

/// Whether this interpreter is the one in the vendors' all-in-one package.
pub fn is_vendor_ruby(ruby: &Path) -> bool {
    ruby.starts_with(VENDOR_PREFIX)
}

/// The directory from which Ruby would load the library, and the text of its `version.rb`.
fn find_library(prefix: &Path, name: &str, gem_names: &[&str]) -> Option<(PathBuf, String)> {
    let mut unpacked = LIBRARY_DIRECTORIES.iter().flat_map(|pattern| expand(prefix, pattern));
    let with_source = |directory: PathBuf| {
        let source = fs::read_to_string(directory.join(name).join("version.rb")).ok()?;
        Some((directory, source))
    };
    unpacked.find_map(with_source).or_else(|| with_source(newest_gem(prefix, gem_names)?))
}

fn newest_gem(prefix: &Path, names: &[&str]) -> Option<PathBuf> {
    let directories = GEM_DIRECTORIES.iter().flat_map(|pattern| expand(prefix, pattern));
    let gems = directories.flat_map(|directory| children(&directory)).filter_map(|gem| {
        let full_name = gem.file_name()?.to_str()?;
        let version = names.iter().find_map(|name| Version::parse(full_name.strip_prefix(name)?))?;
        Some((version, gem.join("lib")))
    });
    gems.max().map(|(_, library)| library)
}

/// The paths that a pattern with at most one `*` stands for, newest Ruby first.
fn expand(prefix: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some((before, after)) = pattern.split_once('*') else { return vec![prefix.join(pattern)] };
    let mut versions = children(&prefix.join(before));
    versions.retain(|path| path.file_name().and_then(|name| Version::parse(name.to_str()?)).is_some());
    versions.sort_unstable();
    versions.iter().rev().map(|path| path.join(after.trim_start_matches('/'))).collect()
}

fn children(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The text in a line such as `NAME = 'text'`.
fn constant<'a>(source: &'a str, name: &str) -> Option<&'a str> {
    source.lines().find_map(|line| {
        let value = line.trim_start().strip_prefix(name)?.trim_start().strip_prefix('=')?;
        value.split(['\'', '"']).nth(1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plant(root: &Path, path: &str, text: &str) {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }

    #[test]
    fn fedoras_package_is_told_by_its_vardir_and_has_facter_as_a_gem() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(Installation::find(root.path()), None);
        let library = "usr/share/ruby/vendor_ruby/puppet";
        plant(root.path(), &format!("{library}/version.rb"), "  PUPPETVERSION = '8.10.0'");
        plant(root.path(), &format!("{library}/util/run_mode.rb"), "which_dir(\"/var/lib/puppet\", \"~\")");
        for version in ["4.9.0", "4.10.0"] {
            let file = format!("usr/share/gems/gems/facter-{version}/lib/facter/version.rb");
            plant(root.path(), &file, &format!("  VERSION = '{version}' unless defined?(VERSION)"));
        }
        let found = Installation::find(root.path()).unwrap();
        assert_eq!(found.release.to_string(), "Puppet 8.10.0");
        assert_eq!(found.layout, Layout::Fedora);
        assert_eq!(found.facter, Some(Version(4, 10, 0)));
    }

    #[test]
    fn the_vendors_package_outweighs_the_systems_and_other_gems_do_not_count() {
        let root = tempfile::tempdir().unwrap();
        plant(root.path(), "usr/lib/ruby/vendor_ruby/puppet/version.rb", "PUPPETVERSION = '7.23.0'");
        let gems = "opt/puppetlabs/puppet/lib/ruby/gems/3.2.0/gems";
        plant(root.path(), &format!("{gems}/puppet-lint-40.0.0/lib/puppet/version.rb"), "PUPPETVERSION = '40.0'");
        let source = "PUPPETVERSION = '9.0.0-rc1'\nIMPLEMENTATION = 'openvox'";
        plant(root.path(), &format!("{gems}/openvox-9.0.0.pre.rc1/lib/puppet/version.rb"), source);
        let found = Installation::find(root.path()).unwrap();
        assert_eq!(found.release.to_string(), "OpenVox 9.0.0-rc1");
        assert_eq!(found.ruby, root.path().join("opt/puppetlabs/puppet/bin/ruby"));
        assert_eq!(found.layout, Layout::Aio);
    }
}

//! What the agent does differently from one release to the next. Puppet 7 is the starting point.

use std::fmt;

use self::Since::{Both, OpenVox};
use crate::Version;

/// The release that changed a default, and the new value.
type NewDefault = (Since, &'static str);

/// Each setting whose default has changed: Puppet 7's value, and then each change in order.
pub const DEFAULTS: &[(&str, &str, &[NewDefault])] = &[
    ("allow_pson_serialization", "true", &[(Both(8, 0), "false")]),
    ("crl_refresh_interval", "", &[(Both(8, 0), "1d")]),
    ("exclude_unchanged_resources", "false", &[(Both(8, 0), "true")]),
    ("include_legacy_facts", "true", &[(Both(8, 0), "false")]),
    ("number_of_facts_soft_limit", "2048", &[(Both(8, 10), "10240")]),
    ("preprocess_deferred", "true", &[(Both(8, 0), "false"), (OpenVox(9, 0), "true")]),
    ("reports", "store", &[(OpenVox(9, 0), "none")]),
    ("strict", "warning", &[(Both(8, 0), "error")]),
    ("strict_variables", "false", &[(Both(8, 0), "true")]),
];

/// A change that no setting stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// A certificate request asks for a short-lived certificate, which the agent will renew.
    RequestsAutoRenewal,
    /// A noop event is worded as the change itself, with ` (noop)` after it.
    WordsNoopAsChange,
    /// `rundir` is the directory that systemd made for the unit, if there is one.
    UsesRuntimeDirectory,
    /// `facts show` prints `clientcert` and the agent's other facts too.
    ShowsAgentFacts,
    /// The agent does not fall back on the server named `puppet`.
    RequiresServerSetting,
    /// A file's `content` is never the checksum of something in a bucket.
    TakesContentLiterally,
}

impl Behaviour {
    const ALL: [Behaviour; 6] = [
        Self::RequestsAutoRenewal,
        Self::WordsNoopAsChange,
        Self::UsesRuntimeDirectory,
        Self::ShowsAgentFacts,
        Self::RequiresServerSetting,
        Self::TakesContentLiterally,
    ];

    fn since(self) -> Since {
        match self {
            Self::RequestsAutoRenewal => Both(8, 2),
            Self::WordsNoopAsChange => Both(8, 9),
            Self::UsesRuntimeDirectory => OpenVox(8, 23),
            Self::ShowsAgentFacts => OpenVox(8, 24),
            Self::RequiresServerSetting => OpenVox(9, 0),
            Self::TakesContentLiterally => OpenVox(9, 0),
        }
    }
}

/// The major and minor version that brought a change. OpenVox has all that Puppet had up to 8.10.
#[derive(Clone, Copy, Debug)]
pub enum Since {
    Both(u32, u32),
    OpenVox(u32, u32),
}

impl fmt::Display for Since {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Both(major, minor) => write!(out, "{major}.{minor}"),
            OpenVox(major, minor) => write!(out, "OpenVox {major}.{minor}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Puppet,
    OpenVox,
}

/// One release of an agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub product: Product,
    /// As the agent prints it, such as `9.0.0-rc1`.
    pub label: String,
    version: Version,
}

impl Default for Release {
    /// The last open release of Puppet, which a host without an agent follows.
    fn default() -> Self {
        let version = Version(8, 10, 0);
        Release { product: Product::Puppet, label: version.to_string(), version }
    }
}

impl Release {
    /// `None` if `label` is no version number.
    pub fn new(product: Product, label: &str) -> Option<Self> {
        Some(Release { product, label: label.to_owned(), version: Version::parse(label)? })
    }

    pub fn has(&self, behaviour: Behaviour) -> bool {
        self.has_reached(behaviour.since())
    }

    /// The setting's default, if it is one of those that differ.
    pub fn default_of(&self, setting: &str) -> Option<&'static str> {
        let (_, first, changes) = DEFAULTS.iter().find(|(name, ..)| *name == setting)?;
        let latest = changes.iter().rfind(|(since, _)| self.has_reached(*since));
        Some(latest.map_or(first, |(_, value)| value))
    }

    /// The value of the `implementation` fact, which only OpenVox sends.
    pub fn implementation(&self) -> Option<&'static str> {
        (self.product == Product::OpenVox).then_some("openvox")
    }

    /// Whether ragent knows the agents of this major version.
    pub fn is_known(&self) -> bool {
        let newest = match self.product {
            Product::Puppet => 8,
            Product::OpenVox => 9,
        };
        (7..=newest).contains(&self.version.0)
    }

    /// Whether nothing that ragent knows of changed between the two.
    pub fn behaves_as(&self, other: &Release) -> bool {
        let new_defaults = DEFAULTS.iter().flat_map(|(_, _, changes)| *changes);
        let mut changes = new_defaults.map(|(since, _)| *since).chain(Behaviour::ALL.map(Behaviour::since));
        self.product == other.product && changes.all(|since| self.has_reached(since) == other.has_reached(since))
    }

    /// The Facter that came with it.
    pub fn usual_facter(&self) -> Version {
        match (self.product, self.version.0) {
            (_, ..=7) => Version(4, 3, 0),
            (Product::Puppet, _) => Version(4, 10, 0),
            (Product::OpenVox, 8) => Version(5, 0, 0),
            (Product::OpenVox, _) => Version(6, 0, 0),
        }
    }

    fn has_reached(&self, since: Since) -> bool {
        match since {
            Both(major, minor) => self.version >= Version(major, minor, 0),
            OpenVox(major, minor) => self.product == Product::OpenVox && self.version >= Version(major, minor, 0),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?} {}", self.product, self.label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_openvox_9_goes_back_to_early_deferred_calls() {
        let default = |product, label| Release::new(product, label).unwrap().default_of("preprocess_deferred");
        assert_eq!(default(Product::Puppet, "7.34.0"), Some("true"));
        assert_eq!(default(Product::Puppet, "8.0.0"), Some("false"));
        assert_eq!(default(Product::Puppet, "9.0.0"), Some("false"));
        assert_eq!(default(Product::OpenVox, "8.28.1"), Some("false"));
        assert_eq!(default(Product::OpenVox, "9.0.0-rc1"), Some("true"));
    }
}

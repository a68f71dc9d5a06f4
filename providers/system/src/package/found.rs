//! One package as it is on the host, whichever database says so.

use std::rc::Rc;

use super::spec::{Ensure, Manager, Spec};

#[derive(Clone, Debug)]
pub struct Found {
    /// The name to give to the tools. For a virtual package it is that of the real one.
    pub name: String,
    /// The name without an architecture or a version.
    pub plain_name: String,
    /// Empty unless the package is fully installed. Only rpms can have several.
    pub versions: Vec<String>,
    /// Whether dpkg has anything left to purge.
    pub has_remains: bool,
    pub held: bool,
    /// Where dpkg stopped, if the package is neither fully installed nor removed.
    pub unfinished: Option<&'static str>,
    /// Only a deb of another architecture has the name, which was given without one.
    pub is_foreign: bool,
    /// Those of all installed rpms.
    pub architectures: Rc<[String]>,
}

impl Found {
    pub fn nothing(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            plain_name: name.to_owned(),
            versions: Vec::new(),
            has_remains: false,
            held: false,
            unfinished: None,
            is_foreign: false,
            architectures: Rc::default(),
        }
    }

    pub fn is_installed(&self) -> bool {
        !self.versions.is_empty()
    }

    /// An rpm's version may be given as `1.0-1.x86_64`.
    pub fn without_architecture<'a>(&self, version: &'a str) -> &'a str {
        let split = version.rsplit_once('.').filter(|(_, end)| self.architectures.iter().any(|known| known == end));
        split.map_or(version, |(version, _)| version)
    }

    /// The current value of `ensure`.
    pub fn state(&self, manager: Manager) -> String {
        if self.is_installed() {
            self.versions.join("; ")
        } else if self.has_remains || manager == Manager::Rpm {
            "absent".into()
        } else {
            "purged".into()
        }
    }

    /// For `latest`, this only says whether any version is installed.
    pub fn satisfies(&self, ensure: &Ensure, spec: &Spec, manager: Manager) -> bool {
        match ensure {
            Ensure::Present | Ensure::Latest => self.is_installed(),
            Ensure::Absent => !self.is_installed() && self.unfinished.is_none(),
            Ensure::Disabled => false,
            Ensure::Purged => !self.is_installed() && !self.has_remains,
            Ensure::Version(_) if self.versions.len() > 1 && !spec.install_only => false,
            Ensure::Version(wanted) if wanted.is_exact() => {
                let wanted = self.without_architecture(&wanted.text);
                self.versions.iter().any(|version| manager.scheme().compare_wanted(wanted, version).is_eq())
            }
            Ensure::Version(wanted) => self.versions.iter().any(|version| wanted.admits(manager.scheme(), version)),
        }
    }
}

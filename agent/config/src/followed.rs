//! The agent whose defaults, facts and wording ragent takes on.

use std::fmt;

use ragent_release::{Installation, Product, Release, Version};

#[derive(Clone, Debug, Default)]
pub struct Followed {
    pub release: Release,
    /// What the host has, which is another release if `puppet_version` says so.
    pub installed: Option<Installation>,
}

impl Followed {
    pub(crate) fn installed(installed: Option<Installation>) -> Self {
        let release = installed.as_ref().map(|agent| agent.release.clone()).unwrap_or_default();
        Followed { release, installed }
    }

    /// `None` if `version` is no version number. It may start with `openvox `.
    pub(crate) fn with_version(self, version: &str) -> Option<Self> {
        let release = match version.to_lowercase().strip_prefix("openvox ") {
            Some(number) => Release::new(Product::OpenVox, number.trim())?,
            None => Release::new(self.release.product, version)?,
        };
        Some(Followed { release, ..self })
    }

    /// The Facter or OpenFact whose facts are given.
    pub fn facter(&self) -> Version {
        self.installed.as_ref().and_then(|agent| agent.facter).unwrap_or_else(|| self.release.usual_facter())
    }

    /// The installed release, if it is not the one followed.
    pub fn overridden_release(&self) -> Option<&Release> {
        self.installed.as_ref().map(|agent| &agent.release).filter(|installed| **installed != self.release)
    }
}

impl fmt::Display for Followed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} with Facter {}", self.release, self.facter())?;
        match (&self.installed, self.overridden_release()) {
            (_, Some(installed)) => write!(out, ", as puppet_version says; {installed} is installed"),
            (Some(agent), None) => write!(out, ", installed in {}", agent.library.display()),
            (None, None) => write!(out, "; no agent is installed"),
        }
    }
}

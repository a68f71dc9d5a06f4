//! The newest versions on offer, asked for once for all packages.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use ragent_api::{Context, Disturbance, Epoch, Reader, Result};

use super::inventory::Found;
use super::spec::{Manager, Spec};
use super::{apt, rpm_database, yum};

pub struct Offers {
    /// Packages still to come that ask apt for their latest version.
    expected: Vec<String>,
    /// Any write may have changed a source, a pin or a package list.
    asked_at: Cell<Epoch>,
    candidates: RefCell<HashMap<String, Option<String>>>,
    /// By the options that choose repositories.
    updates: RefCell<HashMap<Vec<String>, HashMap<String, String>>>,
}

impl Offers {
    pub fn new(expected: Vec<String>) -> Self {
        Self { expected, asked_at: Cell::default(), candidates: RefCell::default(), updates: RefCell::default() }
    }

    fn forget_if_stale(&self, host: &Reader) {
        if host.epoch().since(self.asked_at.replace(host.epoch())) == Some(Disturbance::Write) {
            self.candidates.take();
            self.updates.take();
        }
    }

    /// The version that apt would install. A purely virtual package has none.
    pub fn candidate(&self, name: &str, host: &Reader) -> Result<Option<String>> {
        self.forget_if_stale(host);
        let mut known = self.candidates.borrow_mut();
        if !known.contains_key(name) {
            let others = self.expected.iter().filter(|other| *other != name && !known.contains_key(*other));
            let names: Vec<_> = others.map(String::as_str).chain([name]).collect();
            let answers = apt::candidates(&names, host)?;
            known.extend(names.iter().map(|name| ((*name).to_owned(), answers.get(*name).cloned())));
        }
        Ok(known[name].clone())
    }

    /// The version to which `latest` would move an installed package, unless it is there already.
    pub fn update(&self, spec: &Spec, manager: Manager, found: &Found, host: &Reader) -> Result<Option<String>> {
        let latest = match (manager, &spec.source) {
            (Manager::Apt, None) => self.candidate(&found.name, host)?,
            (Manager::Apt | Manager::Dpkg, source) => {
                let source = source.as_ref().context("You cannot install dpkg packages without a source")?;
                Some(apt::version_in(source, spec, host)?)
            }
            (Manager::Rpm, source) => {
                let source = source.as_ref().context("RPMs must specify a package source")?;
                Some(rpm_database::version_in(source, spec.sensitive, host)?)
            }
            (Manager::Dnf | Manager::Yum, _) => {
                self.forget_if_stale(host);
                let (mut known, options) = (self.updates.borrow_mut(), yum::repository_options(spec));
                if !known.contains_key(&options) {
                    known.insert(options.clone(), yum::updates(manager, spec, host)?);
                }
                known[&options].get(&found.name).cloned()
            }
        };
        Ok(latest.filter(|latest| !found.versions.contains(latest)))
    }
}

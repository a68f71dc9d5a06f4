//! The newest versions on offer, asked for once for all packages.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use ragent_api::{Context, Disturbance, Epoch, Reader, Result};

use super::found::Found;
use super::front_end::FrontEnd;
use super::spec::{Manager, Spec};
use super::{apt, rpm_database, yum};
use crate::lookahead::Lookahead;

pub struct Offers {
    /// Packages still to come that ask apt for their latest version.
    expected: Lookahead<Rc<Spec>>,
    /// Any write may have changed a source, a pin or a package list.
    asked_at: Cell<Option<Epoch>>,
    candidates: RefCell<HashMap<String, Option<String>>>,
    /// By the options that choose repositories.
    updates: RefCell<HashMap<Vec<String>, HashMap<String, String>>>,
}

impl Offers {
    pub fn new(expected: Lookahead<Rc<Spec>>) -> Self {
        Self { expected, asked_at: Cell::default(), candidates: RefCell::default(), updates: RefCell::default() }
    }

    fn forget_if_stale(&self, host: &Reader) {
        let before = self.asked_at.replace(Some(host.epoch()));
        if before.and_then(|before| host.epoch().since(before)) == Some(Disturbance::Write) {
            self.expected.reset();
            self.candidates.take();
            self.updates.take();
        }
    }

    /// The version that apt would install. A purely virtual package has none.
    pub fn candidate(&self, name: &str, host: &Reader) -> Result<Option<String>> {
        self.forget_if_stale(host);
        let mut known = self.candidates.borrow_mut();
        if !known.contains_key(name) {
            let mut names = Vec::new();
            for other in self.expected.next(|spec| spec.name == name) {
                if other.name != name && !known.contains_key(&other.name) && other.check_for(Manager::Apt).is_ok() {
                    names.push(other.name.as_str());
                }
            }
            names.push(name);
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
            (Manager::Dnf | Manager::Yum | Manager::DnfModule, _) => {
                self.forget_if_stale(host);
                let dnf = FrontEnd::find(manager.name(), host)?;
                let options = dnf.repository_options(&spec.install_options);
                let mut known = self.updates.borrow_mut();
                if !known.contains_key(&options) {
                    known.insert(options.clone(), yum::updates(&dnf, spec, host)?);
                }
                known[&options].get(&found.name).cloned()
            }
        };
        Ok(latest.filter(|latest| !found.versions.contains(latest)))
    }
}

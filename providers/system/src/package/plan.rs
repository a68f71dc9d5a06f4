//! Compares a package with what the resource asks for.

use std::rc::Rc;

use ragent_api::{Change, Context, Plan, Reader, Result, Value};

use super::found::Found;
use super::installed::Installed;
use super::offers::Offers;
use super::spec::{Ensure, Manager, Spec};
use super::step::{Action, Step, mark_name};
use super::version::Scheme;

pub struct State {
    pub installed: Installed,
    pub offers: Offers,
}

impl State {
    pub fn plan(&self, spec: &Rc<Spec>, manager: Manager, host: &Reader) -> Result<Plan<Step>> {
        let found = self.find(spec, manager, host)?;
        let can_hold = manager.scheme() == Scheme::Debian && found.is_installed();
        let (change, action) = match (self.ensure_change(spec, manager, &found, host)?, spec.hold) {
            (Some(change), _) if spec.wanted().removes() => (change, Action::Remove),
            (Some(change), _) => (change, Action::Install),
            (None, Some(hold)) if can_hold && hold != found.held => {
                (Change::new("mark", mark_name(found.held), mark_name(hold)), Action::Hold(hold))
            }
            (None, _) => return Ok(Plan::InSync),
        };
        Ok(Plan::Change(vec![change], Step { spec: Rc::clone(spec), manager, found, action }))
    }

    /// The package that the resource is about.
    pub fn find(&self, spec: &Spec, manager: Manager, host: &Reader) -> Result<Found> {
        let Self { installed, offers } = self;
        let mut found = installed.find(&spec.name, false, host)?;
        let asks_apt = manager == Manager::Apt && spec.source.is_none();
        // To apt, a bare name only means another architecture if the host's own has no such package.
        if found.is_foreign && asks_apt {
            let native = installed.native(&found);
            if native.has_remains || offers.candidate(&native.name, host)?.is_some() {
                found = native;
            }
        }
        let is_to_purge = found.has_remains && *spec.wanted() == Ensure::Purged;
        if found.is_installed() || found.unfinished.is_some() || is_to_purge {
            return Ok(found);
        }
        let installs = matches!(spec.wanted(), Ensure::Present | Ensure::Latest);
        match installed.provider_of(&spec.name, host)? {
            Some(provider) if spec.allows_virtual(manager) => Ok(provider),
            // apt answers a purely virtual name with the package that is there already.
            Some(provider) if asks_apt && installs && offers.candidate(&spec.name, host)?.is_none() => Ok(provider),
            _ => Ok(found),
        }
    }

    /// The change to `ensure`, unless the package is in an acceptable state.
    fn ensure_change(&self, spec: &Spec, manager: Manager, found: &Found, host: &Reader) -> Result<Option<Change>> {
        let mut update = None;
        for ensure in spec.acceptable.iter().filter(|ensure| found.satisfies(ensure, spec, manager)) {
            if *ensure != Ensure::Latest {
                return Ok(None);
            }
            update = self.offers.update(spec, manager, found, host).context("Could not get latest version")?;
            if update.is_none() {
                return Ok(None);
            }
        }
        let wanted = spec.wanted();
        let current = match found.unfinished {
            Some(stage) if *wanted == Ensure::Absent => stage.to_owned(),
            _ => found.state(manager),
        };
        let from = Value::from(&current);
        let to = Value::from(update.as_deref().unwrap_or(wanted.text()));
        let message = match wanted {
            Ensure::Purged => "purged".to_owned(),
            Ensure::Absent => "removed".to_owned(),
            Ensure::Latest | Ensure::Version(_) if found.is_installed() => format!("ensure changed {from} to {to}"),
            _ => "created".to_owned(),
        };
        let change = Change::new("ensure", current, wanted.text()).shown(from.to_string(), to.to_string());
        Ok(Some(change.event(wanted.event()).message(message)))
    }
}

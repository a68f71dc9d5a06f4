//! The resources that take back a change to a service.

use ragent_api::{Phase, Reader, Resource, Result, Writer};

use super::control::Service;
use super::scripts;
use super::spec::{Enable, Manager, SCHEMA, Verb};
use super::systemd::{self, Units};

impl Service<'_> {
    /// Call this before `verb`, and before `enable` is brought about.
    pub fn record(self, verb: Option<Verb>, host: &mut Writer) -> Result<()> {
        if !host.keeps_journal() {
            return Ok(());
        }
        if verb != Some(Verb::Restart)
            && let Some(enable) = self.enable_to_restore(verb, host)?
        {
            host.take_back_by(&self.with("enable", enable.name()), Phase::InReverse)?;
        }
        match verb {
            Some(Verb::Start) => host.take_back_by(&self.with("ensure", "stopped"), Phase::InReverse),
            // A restart on a bad configuration leaves the service down, where a refresh alone would not start it.
            Some(Verb::Stop | Verb::Restart) => host.take_back_by(&self.with("ensure", "running"), Phase::Last),
            Some(Verb::Status) | None => Ok(()),
        }
    }

    fn enable_to_restore(self, verb: Option<Verb>, host: &Reader) -> Result<Option<Enable>> {
        let wanted = self.spec.enable;
        if self.manager != Manager::Systemd {
            let current = if wanted.is_some() { self.enabled(&Units::default(), host)? } else { None };
            return Ok(current.filter(|(_, is_in_sync)| !is_in_sync).map(|(current, _)| current));
        }
        if wanted.is_none() && verb != Some(Verb::Start) {
            return Ok(None);
        }
        let current = systemd::enablement(&self.spec.name, host)?;
        let is_unmasked_by_start = current.is_masked() && verb == Some(Verb::Start);
        let changes = is_unmasked_by_start || wanted.is_some_and(|wanted| !current.satisfies(wanted));
        Ok(changes.then(|| current.value(Some(Enable::Mask))))
    }

    fn with(self, property: &'static str, value: &str) -> Resource {
        Resource::new(SCHEMA.kind, &self.spec.name, self.spec.parameters.clone().with(property, value))
    }

    /// Whether an undo has removed the package or the unit file that the service came with.
    pub fn is_gone(self, units: &Units, host: &Reader) -> Result<bool> {
        let name = &self.spec.name;
        match self.manager {
            _ if self.spec.own_command(Verb::Start).is_some() => Ok(false),
            Manager::Systemd => Ok(units.unit(name, host)?.missing || units.enablement(name, host)?.is_masked()),
            Manager::Debian | Manager::Init => Ok(scripts::command(self.spec, Verb::Start, host).is_err()),
            Manager::Base => Ok(false),
        }
    }
}

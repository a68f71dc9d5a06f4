//! The `service` type.

mod control;
pub(crate) mod drift;
pub(crate) mod processes;
mod scripts;
mod spec;
pub(crate) mod systemd;
mod undo;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use control::Service;
use ragent_api::{
    Capabilities, CatalogIndex, Change, Disturbance, Inventory, Params, Plan, Provider, Reader, Refresh, Resource,
    Result, Schema, SharedState, Suitability, Value, Watched, WatchedUnit, Watching, Writer,
};
use ragent_base::log::Level;
use spec::{Enable, Manager, SCHEMA, Spec, Verb};
use systemd::Units;

use crate::tools::managed;

/// Services start and stop by themselves, so what was read is not trusted for long.
const FRESH_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Services {
    has_asked: Cell<bool>,
}

pub struct State {
    /// Empty for the other managers, which can only be asked about one service at a time.
    units: Units,
    read_at: Instant,
}

pub struct Step {
    spec: Rc<Spec>,
    manager: Manager,
    verb: Option<Verb>,
}

impl Provider for Services {
    type Spec = Rc<Spec>;
    type State = State;
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        Spec::parse(resource).map(Rc::new)
    }

    fn prefetch(&self, specs: &[&Rc<Spec>], host: &Reader) -> Result<State> {
        let mut units = Units::default();
        if specs[0].manager(host)? == Manager::Systemd {
            let upcoming = specs.iter().map(|spec| Rc::clone(spec)).collect();
            units = Units::new(upcoming, !self.has_asked.get());
            self.has_asked.set(true);
        }
        Ok(State { units, read_at: Instant::now() })
    }

    fn plan(&self, spec: &Rc<Spec>, state: &State, host: &Reader) -> Result<Plan<Step>> {
        let manager = spec.manager(host)?;
        spec.check_for(manager)?;
        let service = Service { spec, manager };
        let plan = |change, verb| Plan::Change(vec![change], Step { spec: Rc::clone(spec), manager, verb });
        // As in Puppet, a start or stop takes `enable` along, without an event of its own.
        if let Some(running) = spec.running
            && service.is_running(&state.units, host)? != running
        {
            let change = Change::new("ensure", state_name(!running), state_name(running));
            if running && host.settings().is_undo && service.is_gone(&state.units, host)? {
                return Ok(Plan::InSync);
            }
            if running {
                return Ok(plan(change.event("service_started").cancels_refresh(), Some(Verb::Start)));
            }
            return Ok(plan(change.event("service_stopped"), Some(Verb::Stop)));
        }
        let Some(wanted) = spec.enable else { return Ok(Plan::InSync) };
        let Some((current, is_in_sync)) = service.enabled(&state.units, host)? else {
            let name = manager.name();
            host.log(Level::Warning, format_args!("Provider {name} cannot enable services; enable is not managed"));
            return Ok(Plan::InSync);
        };
        if is_in_sync {
            return Ok(Plan::InSync);
        }
        let event = if wanted == Enable::True { "service_enabled" } else { "service_disabled" };
        Ok(plan(Change::new("enable", current.name(), wanted.name()).event(event), None))
    }

    fn apply(&self, Step { spec, manager, verb }: &Step, host: &mut Writer) -> Result<()> {
        let service = Service { spec, manager: *manager };
        service.record(*verb, host)?;
        if let Some(verb) = verb {
            service.control(*verb, host)?;
        }
        if *verb == Some(Verb::Restart) { Ok(()) } else { service.sync_enable(host) }
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.suitability().shared_state().refresh().inventory().watching()
    }
}

impl Suitability for Services {
    fn usable(&self, spec: &Rc<Spec>, host: &Reader) -> Result<Option<&'static str>> {
        let manager = spec.manager(host)?;
        manager.check_working(host).map(|()| Some(manager.name()))
    }
}

impl SharedState for Services {
    fn scope(&self, spec: &Rc<Spec>, host: &Reader) -> Option<String> {
        spec.manager(host).is_ok_and(|manager| manager == Manager::Systemd).then(|| "systemd".to_owned())
    }

    fn is_current(&self, state: &State, since: Disturbance, _: &Reader) -> bool {
        since == Disturbance::Probe && state.read_at.elapsed() < FRESH_FOR
    }
}

impl Watching for Services {
    /// No other manager announces a change.
    fn watches(&self, spec: &Rc<Spec>, host: &Reader) -> Result<Vec<Watched>> {
        let running = spec.running.filter(|_| spec.own_command(Verb::Status).is_none());
        let enable = spec.enable.map(|enable| enable.name().to_owned());
        let is_managed = running.is_some() || enable.is_some();
        if !is_managed || spec.manager(host)? != Manager::Systemd || systemd::is_template(&spec.name) {
            return Ok(Vec::new());
        }
        Ok(vec![Watched::Unit(Box::new(WatchedUnit { name: spec.name.clone(), running, enable }))])
    }
}

impl Refresh for Services {
    fn refresh(&self, spec: &Rc<Spec>, state: &State, _: &[Change], host: &Reader) -> Result<Option<Step>> {
        let manager = spec.manager(host)?;
        if !(Service { spec, manager }).is_running(&state.units, host)? {
            host.log(Level::Debug, "Skipping restart; service is not running");
            return Ok(None);
        }
        Ok(Some(Step { spec: Rc::clone(spec), manager, verb: Some(Verb::Restart) }))
    }
}

impl Inventory for Services {
    fn instances(&self, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let manager = Manager::native(host)?;
        let names = if manager == Manager::Systemd { systemd::service_names(host)? } else { scripts::names(host)? };
        // With `enable`, they are all asked about at once.
        let parse = |name| self.parse(&Resource::new(SCHEMA.kind, name, Params::default().with("enable", true)));
        let specs = names.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
        let units = Units::new(specs.clone(), true);
        let mut found = Vec::new();
        for spec in &specs {
            found.push(Resource::new(SCHEMA.kind, &spec.name, describe(Service { spec, manager }, &units, host)?));
        }
        Ok(found)
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = Spec::parse(resource)?;
        describe(Service { spec: &spec, manager: spec.manager(host)? }, &Units::default(), host)
    }

    fn desired(&self, _: &Resource, spec: &Rc<Spec>, _: &Reader) -> Vec<(&'static str, Value)> {
        let ensure = spec.running.map(|running| state_name(running).into());
        managed([("ensure", ensure), ("enable", spec.enable.map(|enable| enable.name().into()))])
    }
}

fn state_name(running: bool) -> &'static str {
    if running { "running" } else { "stopped" }
}

fn describe(service: Service, units: &Units, host: &Reader) -> Result<Params> {
    service.spec.check_for(service.manager)?;
    let mut params = Params::default().with("ensure", state_name(service.is_running(units, host)?));
    if let Some((current, _)) = service.enabled(units, host)? {
        params.set("enable", current.name());
    }
    Ok(params.with("provider", service.manager.name()))
}

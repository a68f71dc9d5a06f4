//! The `package` type.

pub(crate) mod apt;
pub(crate) mod dpkg_status;
mod front_end;
mod inventory;
pub(crate) mod joint;
mod lock;
pub(crate) mod module;
mod offers;
pub(crate) mod rpm_database;
mod spec;
pub(crate) mod version;
pub(crate) mod yum;

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use inventory::{Found, Installed};
use module::Module;
use offers::Offers;
use ragent_api::{
    Batching, Capabilities, CatalogIndex, Change, Context, Disturbance, Inventory, Params, Plan, Provider, Reader,
    Refresh, Relation, Relations, Resource, Result, Schema, SharedState, Suitability, Value, Writer, bail,
};
use ragent_base::log::Level;
use spec::{Ensure, Manager, SCHEMA, Spec};
use version::Scheme;

use crate::lookahead::Lookahead;

#[derive(Default)]
pub struct Packages {
    patience: lock::Patience,
    has_read: Cell<bool>,
}

pub struct State {
    inventory: Installed,
    offers: Offers,
}

pub enum Job {
    Package(Step),
    Module(module::Step),
}

pub struct Step {
    spec: Rc<Spec>,
    manager: Manager,
    /// The package before the step.
    found: Found,
    action: Action,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Install,
    Reinstall,
    Remove,
    Hold(bool),
}

fn mark_name(held: bool) -> &'static str {
    if held { "hold" } else { "none" }
}

impl State {
    /// The package that the resource is about.
    fn find(&self, spec: &Spec, manager: Manager, host: &Reader) -> Result<Found> {
        let Self { inventory, offers } = self;
        let mut found = inventory.find(&spec.name, false, host)?;
        let asks_apt = manager == Manager::Apt && spec.source.is_none();
        // To apt, a bare name only means another architecture if the host's own has no such package.
        if found.is_foreign && asks_apt {
            let native = inventory.native(&found);
            if native.has_remains || offers.candidate(&native.name, host)?.is_some() {
                found = native;
            }
        }
        let is_to_purge = found.has_remains && *spec.wanted() == Ensure::Purged;
        if found.is_installed() || found.unfinished.is_some() || is_to_purge {
            return Ok(found);
        }
        let installs = matches!(spec.wanted(), Ensure::Present | Ensure::Latest);
        Ok(match inventory.provider_of(&spec.name, host)? {
            Some(provider) if spec.allows_virtual(manager) => provider,
            // apt answers a purely virtual name with the package that is there already.
            Some(provider) if asks_apt && installs && offers.candidate(&spec.name, host)?.is_none() => provider,
            _ => found,
        })
    }
}

/// The change to `ensure`, unless the package is in an acceptable state.
fn ensure_change(spec: &Spec, manager: Manager, found: &Found, state: &State, host: &Reader) -> Result<Option<Change>> {
    let mut update = None;
    for ensure in spec.acceptable.iter().filter(|ensure| found.satisfies(ensure, spec, manager)) {
        if *ensure == Ensure::Latest {
            update = state.offers.update(spec, manager, found, host).context("Could not get latest version")?;
        }
        if *ensure != Ensure::Latest || update.is_none() {
            return Ok(None);
        }
    }
    let wanted = spec.wanted();
    let current =
        found.unfinished.filter(|_| *wanted == Ensure::Absent).map_or_else(|| found.state(manager), String::from);
    let from = Value::from(&current);
    let to = Value::from(update.as_deref().unwrap_or(wanted.text()));
    let change = Change::new("ensure", current, wanted.text()).shown(from.to_string(), to.to_string());
    Ok(Some(match wanted {
        Ensure::Purged => change.event("package_purged").message("purged"),
        Ensure::Absent => change.event("package_removed").message("removed"),
        Ensure::Present => change.event("package_installed").message("created"),
        _ if found.is_installed() => change.event("package_changed").message(format!("ensure changed {from} to {to}")),
        _ => change.event("package_changed").message("created"),
    }))
}

/// A package manager can succeed without doing what was meant, so its database has the last word.
fn verify(steps: &[&Step], host: &Reader) -> Result<()> {
    let inventory = Installed::read(steps[0].manager.scheme(), host)?;
    for Step { spec, manager, found: before, action } in steps {
        let now = inventory.find(&before.name, *action == Action::Install, host)?;
        let name = &spec.name;
        let wanted = spec.wanted();
        let state = now.state(*manager);
        let stood_still = *wanted == Ensure::Latest && now.versions == before.versions;
        match action {
            Action::Hold(hold) if now.held != *hold => bail!("The mark of {name} is still {}", mark_name(now.held)),
            Action::Remove if !now.satisfies(wanted, spec, *manager) => bail!("Package {name} is still on the host"),
            Action::Install if !now.is_installed() => {
                bail!("Could not find package {name} after {} reported success", manager.name())
            }
            Action::Install if stood_still || !now.satisfies(wanted, spec, *manager) => {
                bail!("Failed to update to version {}, got version {state} instead", wanted.text())
            }
            _ => {}
        }
    }
    Ok(())
}

fn describe(found: &Found, manager: Manager) -> Params {
    let params = Params::default().with("ensure", found.state(manager)).with("provider", manager.name());
    if manager.scheme() == Scheme::Debian && found.has_remains {
        params.with("mark", mark_name(found.held))
    } else {
        params
    }
}

/// Only packages have a batch key.
fn steps_of<'a>(jobs: &[&'a Job]) -> Vec<&'a Step> {
    let step = |job: &&'a Job| match job {
        Job::Package(step) => Some(step),
        Job::Module(_) => None,
    };
    jobs.iter().filter_map(step).collect()
}

impl Packages {
    /// Only installs with apt can be several.
    fn change(&self, steps: &[&Step], host: &mut Writer) -> Result<()> {
        let first = steps[0];
        let scheme = first.manager.scheme();
        self.patience.wait(scheme, host)?;
        match (first.action, scheme) {
            (Action::Hold(hold), _) => apt::mark(first, hold, host),
            (Action::Remove, Scheme::Debian) => apt::remove(first, host),
            (Action::Remove, Scheme::Rpm) => yum::remove(first, host),
            (Action::Install | Action::Reinstall, Scheme::Debian) => apt::install(steps, host),
            (Action::Install | Action::Reinstall, Scheme::Rpm) => yum::install(first, host),
        }?;
        verify(steps, host)
    }
}

impl Provider for Packages {
    type Spec = Rc<Spec>;
    /// dnf modules have none.
    type State = Option<State>;
    type Step = Job;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.relations().suitability().shared_state().refresh().batching().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        Spec::parse(resource).map(Rc::new)
    }

    fn prefetch(&self, specs: &[&Rc<Spec>], host: &Reader) -> Result<Option<State>> {
        let manager = specs[0].manager(host)?;
        if manager == Manager::DnfModule {
            return Ok(None);
        }
        let inventory = Installed::read(manager.scheme(), host)?;
        let latest = specs.iter().filter(|spec| spec.acceptable.contains(&Ensure::Latest));
        let expected = Lookahead::new(latest.map(|spec| Rc::clone(spec)).collect(), !self.has_read.replace(true));
        Ok(Some(State { inventory, offers: Offers::new(expected) }))
    }

    fn plan(&self, spec: &Rc<Spec>, state: &Option<State>, host: &Reader) -> Result<Plan<Job>> {
        let manager = spec.manager(host)?;
        spec.check_for(manager)?;
        let can_hold = manager.scheme() == Scheme::Debian;
        let name = manager.name();
        if spec.hold == Some(true) && !can_hold {
            host.log(Level::Warning, format_args!("Provider {name} cannot hold packages; mark is not managed"));
        }
        let Some(state) = state else { return Ok(module::plan(spec, host)?.map(Job::Module)) };
        if spec.flavor.is_some() {
            host.log(Level::Warning, format_args!("Provider {name} has no flavors; flavor is not managed"));
        }
        let found = state.find(spec, manager, host)?;
        let (change, action) = match (ensure_change(spec, manager, &found, state, host)?, spec.hold) {
            (Some(change), _) => (change, if spec.wanted().removes() { Action::Remove } else { Action::Install }),
            (None, Some(hold)) if can_hold && found.is_installed() && hold != found.held => {
                (Change::new("mark", mark_name(found.held), mark_name(hold)), Action::Hold(hold))
            }
            (None, _) => return Ok(Plan::InSync),
        };
        Ok(Plan::Change(vec![change], Job::Package(Step { spec: Rc::clone(spec), manager, found, action })))
    }

    fn apply(&self, job: &Job, host: &mut Writer) -> Result<()> {
        let step = match job {
            Job::Package(step) => step,
            Job::Module(step) => return self.patience.wait(Scheme::Rpm, host).and_then(|()| module::apply(step, host)),
        };
        let applied = self.change(&[step], host);
        let updates = step.action == Action::Install && *step.spec.wanted() != Ensure::Present;
        if updates { applied.context("Could not update") } else { applied }
    }
}

impl Relations for Packages {
    fn relations(&self, spec: &Rc<Spec>, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let files = [&spec.responsefile, &spec.adminfile, &spec.source].into_iter().flatten();
        files.filter_map(|path| catalog.find("File", path)).map(Relation::require).collect()
    }
}

impl Suitability for Packages {
    fn usable(&self, spec: &Rc<Spec>, host: &Reader) -> Result<Option<&'static str>> {
        let manager = spec.manager(host)?;
        manager.check_installed(host).map(|()| Some(manager.name()))
    }
}

impl SharedState for Packages {
    fn scope(&self, spec: &Rc<Spec>, host: &Reader) -> Option<String> {
        spec.manager(host)
            .ok()
            .filter(|manager| *manager != Manager::DnfModule)
            .map(|manager| format!("{:?}", manager.scheme()))
    }

    fn is_current(&self, state: &Option<State>, since: Disturbance, host: &Reader) -> bool {
        state.as_ref().is_some_and(|state| since == Disturbance::Probe || state.inventory.is_unchanged(host))
    }
}

impl Refresh for Packages {
    fn refresh(
        &self,
        spec: &Rc<Spec>,
        state: &Option<State>,
        applied: &[Change],
        host: &Reader,
    ) -> Result<Option<Job>> {
        let Some(state) = state else { return Ok(None) };
        if !spec.reinstall_on_refresh
            || spec.wanted().removes()
            || applied.iter().any(|change| change.property == "ensure")
        {
            return Ok(None);
        }
        let manager = spec.manager(host)?;
        let found = state.find(spec, manager, host)?;
        let step = Step { spec: Rc::clone(spec), manager, found, action: Action::Reinstall };
        Ok(step.found.is_installed().then_some(Job::Package(step)))
    }
}

impl Batching for Packages {
    fn batch_key(&self, job: &Job) -> Option<String> {
        let Job::Package(Step { spec, manager, found, action }) = job else { return None };
        let pinned = matches!(spec.wanted(), Ensure::Version(_));
        let is_new = *action == Action::Install && !found.has_remains;
        // A transaction that fails half-way must leave no hold half-done.
        let plain = spec.source.is_none()
            && spec.responsefile.is_none()
            && !spec.sensitive
            && !found.held
            && spec.hold != Some(true);
        (*manager == Manager::Apt && is_new && plain)
            .then(|| format!("{pinned} {} {:?}", spec.replace_configuration, spec.install_options))
    }

    fn affects_neighbours(&self) -> bool {
        true
    }

    fn divide_batch(&self, jobs: &[&Job], host: &mut Writer) -> Result<Vec<usize>> {
        self.patience.wait(Scheme::Debian, host)?;
        joint::divide(&steps_of(jobs), host)
    }

    fn apply_batch(&self, jobs: &[&Job], host: &mut Writer) -> Result<()> {
        self.change(&steps_of(jobs), host)
    }
}

impl Inventory for Packages {
    /// Leaves out what the catalog manages under another name, such as a virtual one, so that no purge removes it.
    fn instances(&self, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let manager = Manager::native(host)?;
        let inventory = Installed::read(manager.scheme(), host)?;
        let mut managed = HashSet::new();
        let mut listed = Vec::new();
        for (_, resource) in catalog.of_kind(SCHEMA.kind) {
            for allow_virtual in [false, true] {
                managed.insert(inventory.find(&resource.name("name"), allow_virtual, host)?.plain_name);
            }
        }
        for name in inventory.names() {
            let found = inventory.find(&name, false, host)?;
            if (found.is_installed() || found.has_remains) && !found.is_foreign && !managed.contains(&found.plain_name)
            {
                listed.push(Resource::new(SCHEMA.kind, name, describe(&found, manager)));
            }
        }
        Ok(listed)
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = Spec::parse(resource)?;
        let manager = spec.manager(host)?;
        if manager == Manager::DnfModule {
            spec.check_for(manager)?;
            return Ok(Module::read(&spec.name, host)?.describe());
        }
        let found = Installed::read(manager.scheme(), host)?.find(&spec.name, spec.allows_virtual(manager), host)?;
        Ok(describe(&found, manager))
    }

    fn desired(&self, _: &Resource, spec: &Rc<Spec>, _: &Reader) -> Vec<(&'static str, Value)> {
        let mark = spec.hold.map(|hold| ("mark", mark_name(hold).into()));
        let flavor = spec.flavor.as_ref().map(|flavor| ("flavor", flavor.into()));
        [("ensure", spec.wanted().text().into())].into_iter().chain(mark).chain(flavor).collect()
    }
}

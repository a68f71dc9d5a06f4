//! The `package` type.

pub(crate) mod apt;
pub(crate) mod dpkg_status;
mod inventory;
mod lock;
mod offers;
pub(crate) mod rpm_database;
mod spec;
pub(crate) mod version;
pub(crate) mod yum;

use std::collections::HashSet;
use std::rc::Rc;

use inventory::{Found, Inventory};
use offers::Offers;
use ragent_api::log::Level;
use ragent_api::{
    CatalogIndex, Change, Context, Disturbance, Params, Plan, Provider, Reader, Relation, Resource, Result, Schema,
    Value, Writer, bail,
};
use spec::{Ensure, Manager, SCHEMA, Spec};
use version::Scheme;

#[derive(Default)]
pub struct Packages {
    patience: lock::Patience,
}

pub struct State {
    inventory: Inventory,
    offers: Offers,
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
    let (wanted, current) = (spec.wanted(), found.state(manager));
    // apt would answer a purely virtual name with the package that is there already, and change nothing.
    if manager == Manager::Apt
        && matches!(wanted, Ensure::Present | Ensure::Latest)
        && !found.is_installed()
        && spec.source.is_none()
        && state.inventory.provider_of(&spec.name, host)?.is_some()
        && state.offers.candidate(&spec.name, host)?.is_none()
    {
        return Ok(None);
    }
    let (from, to) = (Value::from(&current), Value::from(update.as_deref().unwrap_or(wanted.text())));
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
    let inventory = Inventory::read(steps[0].manager.scheme(), host)?;
    for Step { spec, manager, found: before, action } in steps {
        let now = inventory.find(&before.name, *action == Action::Install, host)?;
        let (name, wanted, state) = (&spec.name, spec.wanted(), now.state(*manager));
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

impl Provider for Packages {
    type Spec = Rc<Spec>;
    type State = State;
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        Spec::parse(resource).map(Rc::new)
    }

    fn usable(&self, spec: &Rc<Spec>, host: &Reader) -> Result<Option<&'static str>> {
        let manager = spec.manager(host)?;
        manager.check_installed(host).map(|()| Some(manager.name()))
    }

    fn relations(&self, spec: &Rc<Spec>, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let files = [&spec.responsefile, &spec.adminfile, &spec.source].into_iter().flatten();
        files.filter_map(|path| catalog.find("File", path)).map(Relation::require).collect()
    }

    fn scope(&self, spec: &Rc<Spec>, host: &Reader) -> Option<String> {
        spec.manager(host).ok().map(|manager| format!("{:?}", manager.scheme()))
    }

    fn prefetch(&self, specs: &[&Rc<Spec>], host: &Reader) -> Result<State> {
        let inventory = Inventory::read(specs[0].manager(host)?.scheme(), host)?;
        let latest = specs.iter().filter(|spec| spec.acceptable.contains(&Ensure::Latest));
        let expected = latest.filter(|spec| spec.check_for(Manager::Apt).is_ok()).map(|spec| spec.name.clone());
        Ok(State { inventory, offers: Offers::new(expected.collect()) })
    }

    fn is_current(&self, state: &State, since: Disturbance, host: &Reader) -> bool {
        since == Disturbance::Probe || state.inventory.is_unchanged(host)
    }

    fn plan(&self, spec: &Rc<Spec>, state: &State, host: &Reader) -> Result<Plan<Step>> {
        let manager = spec.manager(host)?;
        spec.check_for(manager)?;
        let can_hold = manager.scheme() == Scheme::Debian;
        if spec.hold == Some(true) && !can_hold {
            host.log(
                Level::Warning,
                format_args!("Provider {} cannot hold packages; mark is not managed", manager.name()),
            );
        }
        let found = state.inventory.find(&spec.name, spec.allows_virtual(manager), host)?;
        let (change, action) = match (ensure_change(spec, manager, &found, state, host)?, spec.hold) {
            (Some(change), _) => (change, if spec.wanted().removes() { Action::Remove } else { Action::Install }),
            (None, Some(hold)) if can_hold && found.is_installed() && hold != found.held => {
                (Change::new("mark", mark_name(found.held), mark_name(hold)), Action::Hold(hold))
            }
            (None, _) => return Ok(Plan::InSync),
        };
        Ok(Plan::Change(vec![change], Step { spec: Rc::clone(spec), manager, found, action }))
    }

    fn refresh(&self, spec: &Rc<Spec>, state: &State, applied: &[Change], host: &Reader) -> Result<Option<Step>> {
        if !spec.reinstall_on_refresh
            || spec.wanted().removes()
            || applied.iter().any(|change| change.property == "ensure")
        {
            return Ok(None);
        }
        let manager = spec.manager(host)?;
        let found = state.inventory.find(&spec.name, spec.allows_virtual(manager), host)?;
        Ok(found.is_installed().then(|| Step { spec: Rc::clone(spec), manager, found, action: Action::Reinstall }))
    }

    fn apply(&self, step: &Step, host: &mut Writer) -> Result<()> {
        let applied = self.apply_batch(&[step], host);
        let updates = step.action == Action::Install && *step.spec.wanted() != Ensure::Present;
        if updates { applied.context("Could not update") } else { applied }
    }

    fn batch_key(&self, Step { spec, manager, found, action }: &Step) -> Option<String> {
        // dnf and yum have other subcommands for packages that are installed already.
        let joins =
            *manager == Manager::Apt || (matches!(manager, Manager::Dnf | Manager::Yum) && !found.is_installed());
        let pinned = matches!(spec.wanted(), Ensure::Version(_));
        // A transaction that fails half-way must leave no hold half-done.
        let plain = spec.source.is_none() && !spec.sensitive && !found.held && spec.hold != Some(true);
        (joins && plain && *action == Action::Install)
            .then(|| format!("{manager:?} {pinned} {} {:?}", spec.replace_configuration, spec.install_options))
    }

    fn apply_batch(&self, steps: &[&Step], host: &mut Writer) -> Result<()> {
        let (first, scheme) = (steps[0], steps[0].manager.scheme());
        self.patience.wait(scheme, host)?;
        match (first.action, scheme) {
            (Action::Hold(hold), _) => apt::mark(first, hold, host),
            (Action::Remove, Scheme::Debian) => apt::remove(first, host),
            (Action::Remove, Scheme::Rpm) => yum::remove(first, host),
            (Action::Install | Action::Reinstall, Scheme::Debian) => apt::install(steps, host),
            (Action::Install | Action::Reinstall, Scheme::Rpm) => yum::install(steps, host),
        }?;
        verify(steps, host)
    }

    /// Leaves out what the catalog manages under another name, such as a virtual one, so that no purge removes it.
    fn instances(&self, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let manager = Manager::native(host)?;
        let inventory = Inventory::read(manager.scheme(), host)?;
        let (mut managed, mut listed) = (HashSet::new(), Vec::new());
        for (_, resource) in catalog.of_kind(SCHEMA.kind) {
            managed.insert(inventory.find(&resource.name("name"), true, host)?.plain_name);
        }
        for name in inventory.names().into_iter().filter(|name| !managed.contains(*name)) {
            let found = inventory.find(name, false, host)?;
            if found.is_installed() || found.has_remains {
                listed.push(Resource::new(SCHEMA.kind, name, describe(&found, manager)));
            }
        }
        Ok(listed)
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = Spec::parse(resource)?;
        let manager = spec.manager(host)?;
        let found = Inventory::read(manager.scheme(), host)?.find(&spec.name, spec.allows_virtual(manager), host)?;
        Ok(describe(&found, manager))
    }

    fn desired(&self, _: &Resource, spec: &Rc<Spec>, _: &Reader) -> Vec<(&'static str, Value)> {
        let mark = spec.hold.map(|hold| ("mark", mark_name(hold).into()));
        [("ensure", spec.wanted().text().into())].into_iter().chain(mark).collect()
    }
}

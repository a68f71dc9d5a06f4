//! The `package` type.

mod apply;
pub(crate) mod apt;
pub(crate) mod dnf_module;
pub(crate) mod dpkg_status;
mod found;
mod front_end;
mod installed;
pub(crate) mod joint;
pub(crate) mod lock;
mod offers;
mod plan;
pub(crate) mod rpm_database;
mod spec;
mod step;
pub(crate) mod undo;
pub(crate) mod version;
pub(crate) mod yum;

use std::cell::Cell;
use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use dnf_module::Module;
use found::Found;
use installed::Installed;
use lock::LockWait;
use offers::Offers;
use plan::State;
use ragent_api::{
    Batching, Capabilities, CatalogIndex, Change, Context, Disturbance, Inventory, Params, Plan, Provider, Reader,
    Refresh, Relation, Relations, Resource, Result, Schema, SharedState, Suitability, Value, Watched, Watching, Writer,
};
use ragent_base::log::Level;
use spec::{Ensure, Manager, SCHEMA, Spec};
use step::{Action, Step, mark_name};
use version::Scheme;

use crate::lookahead::Lookahead;
use crate::tools::managed;

#[derive(Default)]
pub struct Packages {
    lock_wait: LockWait,
    has_read: Cell<bool>,
}

pub enum Task {
    Package(Step),
    Module(dnf_module::ModuleStep),
}

impl Provider for Packages {
    type Spec = Rc<Spec>;
    /// dnf modules have none.
    type State = Option<State>;
    type Step = Task;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Rc<Spec>> {
        Spec::parse(resource).map(Rc::new)
    }

    fn prefetch(&self, specs: &[&Rc<Spec>], host: &Reader) -> Result<Option<State>> {
        let manager = specs[0].manager(host)?;
        if manager == Manager::DnfModule {
            return Ok(None);
        }
        let installed = Installed::read(manager.scheme(), host)?;
        let latest = specs.iter().filter(|spec| spec.acceptable.contains(&Ensure::Latest));
        let expected = Lookahead::new(latest.map(|spec| Rc::clone(spec)).collect(), !self.has_read.get());
        self.has_read.set(true);
        Ok(Some(State { installed, offers: Offers::new(expected) }))
    }

    fn plan(&self, spec: &Rc<Spec>, state: &Option<State>, host: &Reader) -> Result<Plan<Task>> {
        let manager = spec.manager(host)?;
        spec.check_for(manager)?;
        let can_hold = manager.scheme() == Scheme::Debian;
        let name = manager.name();
        if spec.hold == Some(true) && !can_hold {
            host.log(Level::Warning, format_args!("Provider {name} cannot hold packages; mark is not managed"));
        }
        let Some(state) = state else { return Ok(dnf_module::plan(spec, host)?.map(Task::Module)) };
        if spec.flavor.is_some() {
            host.log(Level::Warning, format_args!("Provider {name} has no flavors; flavor is not managed"));
        }
        Ok(state.plan(spec, manager, host)?.map(Task::Package))
    }

    fn apply(&self, task: &Task, host: &mut Writer) -> Result<()> {
        let step = match task {
            Task::Package(step) => step,
            Task::Module(step) => {
                self.lock_wait.wait(Scheme::Rpm, host)?;
                return dnf_module::apply(step, host);
            }
        };
        let applied = self.wait_and_apply(&[step], host);
        let updates = step.action == Action::Install && *step.spec.wanted() != Ensure::Present;
        if updates { applied.context("Could not update") } else { applied }
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.relations().suitability().shared_state().refresh().batching().inventory().watching()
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
        let manager = spec.manager(host).ok()?;
        (manager != Manager::DnfModule).then(|| format!("{:?}", manager.scheme()))
    }

    fn is_current(&self, state: &Option<State>, since: Disturbance, host: &Reader) -> bool {
        state.as_ref().is_some_and(|state| since == Disturbance::Probe || state.installed.is_unchanged(host))
    }
}

impl Watching for Packages {
    fn watches(&self, spec: &Rc<Spec>, host: &Reader) -> Result<Vec<Watched>> {
        Ok(database_watches(spec.manager(host)?.scheme()))
    }

    fn instance_watches(&self, host: &Reader) -> Result<Vec<Watched>> {
        Ok(database_watches(Manager::native(host)?.scheme()))
    }
}

/// Journals are left out: a mere query touches rpm's, and each is merged into its database in the end.
fn database_watches(scheme: Scheme) -> Vec<Watched> {
    if scheme == Scheme::Debian {
        return vec![Watched::Content(dpkg_status::STATUS.into())];
    }
    let mut watched = Vec::new();
    for directory in rpm_database::DIRECTORIES {
        for file in rpm_database::FILES.into_iter().filter(|file| !file.ends_with("-wal")) {
            watched.push(Watched::Content(Path::new(directory).join(file)));
        }
    }
    watched
}

impl Refresh for Packages {
    fn refresh(
        &self,
        spec: &Rc<Spec>,
        state: &Option<State>,
        applied: &[Change],
        host: &Reader,
    ) -> Result<Option<Task>> {
        let Some(state) = state else { return Ok(None) };
        let is_new = applied.iter().any(|change| change.property == "ensure");
        if !spec.reinstall_on_refresh || spec.wanted().removes() || is_new {
            return Ok(None);
        }
        let manager = spec.manager(host)?;
        let found = state.find(spec, manager, host)?;
        let step = Step { spec: Rc::clone(spec), manager, found, action: Action::Reinstall };
        Ok(step.found.is_installed().then_some(Task::Package(step)))
    }
}

impl Batching for Packages {
    fn batch_key(&self, task: &Task) -> Option<String> {
        let Task::Package(Step { spec, manager, found, action }) = task else { return None };
        let pinned = matches!(spec.wanted(), Ensure::Version(_));
        let is_new = *action == Action::Install && !found.has_remains;
        // A transaction that fails half-way must leave no hold half-done.
        let plain = spec.source.is_none()
            && spec.responsefile.is_none()
            && !spec.sensitive
            && !found.held
            && spec.hold != Some(true);
        let can_join = *manager == Manager::Apt && is_new && plain;
        can_join.then(|| format!("{pinned} {} {:?}", spec.replace_configuration, spec.install_options))
    }

    fn affects_neighbours(&self) -> bool {
        true
    }

    fn divide_batch(&self, tasks: &[&Task], host: &mut Writer) -> Result<Vec<usize>> {
        self.lock_wait.wait(Scheme::Debian, host)?;
        joint::divide(&steps_of(tasks), host)
    }

    fn apply_batch(&self, tasks: &[&Task], host: &mut Writer) -> Result<()> {
        self.wait_and_apply(&steps_of(tasks), host)
    }
}

impl Inventory for Packages {
    /// Leaves out what the catalog manages under another name, such as a virtual one, so that no purge removes it.
    fn instances(&self, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let manager = Manager::native(host)?;
        let installed = Installed::read(manager.scheme(), host)?;
        let mut declared = HashSet::new();
        let mut listed = Vec::new();
        for (_, resource) in catalog.of_kind(SCHEMA.kind) {
            for allow_virtual in [false, true] {
                declared.insert(installed.find(&resource.name("name"), allow_virtual, host)?.plain_name);
            }
        }
        for name in installed.names() {
            let found = installed.find(&name, false, host)?;
            let is_on_host = found.is_installed() || found.has_remains;
            if is_on_host && !found.is_foreign && !declared.contains(&found.plain_name) {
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
        managed([
            ("ensure", Some(spec.wanted().text().into())),
            ("mark", spec.hold.map(|hold| mark_name(hold).into())),
            ("flavor", spec.flavor.as_ref().map(Value::from)),
        ])
    }
}

impl Packages {
    fn wait_and_apply(&self, steps: &[&Step], host: &mut Writer) -> Result<()> {
        self.lock_wait.wait(steps[0].manager.scheme(), host)?;
        undo::recording(steps, host, |host| apply::apply(steps, host))
    }
}

/// Only packages have a batch key.
fn steps_of<'a>(tasks: &[&'a Task]) -> Vec<&'a Step> {
    let step = |task: &&'a Task| match task {
        Task::Package(step) => Some(step),
        Task::Module(_) => None,
    };
    tasks.iter().filter_map(step).collect()
}

fn describe(found: &Found, manager: Manager) -> Params {
    let params = Params::default().with("ensure", found.state(manager)).with("provider", manager.name());
    if manager.scheme() == Scheme::Debian && found.has_remains {
        params.with("mark", mark_name(found.held))
    } else {
        params
    }
}

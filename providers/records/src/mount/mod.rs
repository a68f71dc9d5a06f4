//! `mount`: entries of fstab, and the live mounts that they describe.

mod fstab;
mod spec;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use fstab::{Entries, Entry, mount_point, unescape};
use ragent_api::{
    Capabilities, CatalogIndex, Change, Claims, Command, Footprint, Inventory, Params, Plan, Provider, Reader, Refresh,
    Relation, Relations, Resource, Schema, Sharing, Value, Writer,
};
use ragent_base::log::Level;
use spec::{FSTAB, SCHEMA, Spec, Status};

use crate::file::{self, feasible};
use crate::lines::{Edit, encode};
use crate::property::{self, Property, text_of};
use crate::records::Records;
use crate::shared::{Patch, SharedFile};

pub struct Mount;

pub struct Tables {
    file: SharedFile,
    entries: Rc<Records<Entries>>,
    live: Rc<HashSet<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Mount,
    /// Before the entry is edited, so that a busy file system keeps it.
    Unmount,
    Remount,
    UnmountAndMount,
}

pub struct Step {
    point: String,
    patch: Result<Patch>,
    action: Option<Action>,
}

fn holds(property: &Property, entry: &Entry) -> bool {
    let current = unescape(&text_of(&entry.fields, property.name));
    property.accepts(|wanted| unescape(wanted) == current)
}

impl Tables {
    fn read(target: &Path, host: &Reader) -> Result<Self> {
        let file = file::open(target, host)?;
        Ok(Self { entries: Records::of(&file), file, live: fstab::live_points(host)? })
    }

    fn lists(&self, point: &str) -> bool {
        self.entries.named(point).next().is_some()
    }

    /// Swap areas share the name `none`, so one that is to go is told from the others by its device.
    fn named<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a Entry> {
        let by_device = spec.ensure == Some(Status::Absent) && !spec.point.starts_with('/');
        let device = spec.property("device").filter(|_| by_device);
        self.entries.named(&spec.point).filter(move |entry| device.is_none_or(|it| holds(it, entry)))
    }

    fn find<'a>(&'a self, spec: &'a Spec) -> Option<&'a Entry> {
        self.named(spec).max_by_key(|entry| spec.property("device").is_some_and(|device| holds(device, entry)))
    }

    fn status(&self, spec: &Spec, host: &Reader) -> Status {
        let is_listed = self.find(spec).is_some();
        // The kernel lists a mount under its real path. A mere link to somebody else's mount is not ours to unmount.
        let is_live_through_link = || {
            let real = host.canonical(&spec.point).ok().flatten().and_then(|real| real.to_str().map(str::to_owned));
            real.is_some_and(|real| self.live.contains(&real) && !self.lists(&real))
        };
        let follows = spec.point.starts_with('/') && (is_listed || spec.ensure == Some(Status::Mounted));
        match (is_listed, self.live.contains(&spec.point) || follows && is_live_through_link()) {
            (true, true) => Status::Mounted,
            (true, false) => Status::Unmounted,
            (false, true) => Status::Ghost,
            (false, false) => Status::Absent,
        }
    }

    fn step(&self, spec: &Spec, edits: Result<Vec<Edit>>, action: Option<Action>) -> Step {
        Step { point: spec.point.clone(), patch: edits.map(|edits| self.file.patch(edits).with_backup()), action }
    }

    /// The edit that gives the entry the properties which it lacks, or adds it.
    fn edits(&self, spec: &Spec, lacking: &[&Property]) -> Result<Vec<Edit>> {
        let found = self.find(spec);
        if found.is_some() && lacking.is_empty() {
            return Ok(Vec::new());
        }
        let mut entry = found.cloned().unwrap_or_default();
        if found.is_none() {
            entry.set("name", &spec.point);
        }
        for property in lacking.iter() {
            entry.set(property.name, &property.text());
        }
        let line = entry.print()?;
        Ok(vec![if found.is_some() { Edit::Replace(entry.line, line) } else { Edit::append(line) }])
    }

    fn describe(&self, entry: Option<&Entry>, status: Status) -> Params {
        let mut params = Params::default().with("ensure", status.name());
        if let Some(entry) = entry {
            for (name, value) in entry.values().iter() {
                params.set(name, property::reported(value));
            }
        }
        if status != Status::Absent {
            params.set("target", &*self.file.path.to_string_lossy());
        }
        params
    }
}

fn ensure_change(status: Status, wanted: Status) -> Change {
    let change = Change::new("ensure", status.name(), wanted.name());
    let from = status.name();
    let to = wanted.name();
    match (status, wanted) {
        (_, Status::Absent) => {
            return change.message(format!("undefined 'ensure' from '{from}'")).event("mount_deleted");
        }
        (Status::Absent, _) => change.message(format!("defined 'ensure' as '{to}'")),
        _ => change.message(format!("ensure changed '{from}' to '{to}'")),
    }
    .event(if wanted == Status::Mounted { "mount_mounted" } else { "mount_changed" })
    .refreshes_self()
}

fn remount_action(spec: &Spec) -> Option<Action> {
    let is_swap = spec.property("fstype").is_some_and(|fstype| fstype.text() == "swap");
    (!is_swap).then_some(if spec.remounts { Action::Remount } else { Action::UnmountAndMount })
}

/// Whether the step that makes these changes also remounts, so that it can take back options that are refused.
fn remounts_at_once(spec: &Spec, changes: &[Change]) -> bool {
    spec.ensure == Some(Status::Mounted) && changes.iter().any(|change| change.property == "options")
}

impl Step {
    fn run(&self, program: &str, options: &[&str], host: &mut Writer) -> Result<()> {
        let found = host.which(program).with_context(|| format!("Command {program} is missing"))?;
        let mut command = Command::new(found).args(options);
        let target = &feasible(&self.patch)?.file.path;
        if program == "mount" && target != Path::new(FSTAB) {
            command = command.arg("--fstab").arg(target);
        }
        if self.point.starts_with('-') {
            command = command.arg("--");
        }
        host.run(&command.arg(OsString::from_vec(encode(&self.point))))?.checked().map(drop)
    }

    fn remount(&self, host: &mut Writer) -> Result<()> {
        host.log(Level::Info, "Remounting");
        if self.action == Some(Action::Remount) {
            return self.run("mount", &["-o", "remount"], host);
        }
        self.run("umount", &[], host)?;
        self.run("mount", &[], host)
    }
}

impl Provider for Mount {
    type Spec = Spec;
    type State = Tables;
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn identity(&self, resource: &Resource) -> String {
        mount_point(&resource.name("name"))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().footprint().refresh().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        Spec::parse(resource)
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Tables> {
        Tables::read(&specs[0].target, host)
    }

    fn plan(&self, spec: &Spec, tables: &Tables, host: &Reader) -> Result<Plan<Step>> {
        let status = tables.status(spec, host);
        let entry = tables.find(spec);
        let lacking: Vec<_> =
            spec.properties.iter().filter(|it| !entry.is_some_and(|entry| holds(it, entry))).collect();
        let is_met = |wanted| wanted == status || wanted == Status::Defined && entry.is_some();
        if let Some(wanted) = spec.ensure.filter(|wanted| !is_met(*wanted)) {
            let action = match (wanted, status.is_live()) {
                (Status::Absent | Status::Unmounted, true) => Some(Action::Unmount),
                (Status::Mounted, false) => Some(Action::Mount),
                _ => None,
            };
            let edits = match wanted {
                Status::Absent => Ok(tables.named(spec).map(|entry| Edit::Remove(entry.line)).collect()),
                _ => tables.edits(spec, &lacking),
            };
            return Ok(Plan::Change(vec![ensure_change(status, wanted)], tables.step(spec, edits, action)));
        }
        if status == Status::Absent || lacking.is_empty() {
            return Ok(Plan::InSync);
        }
        let values = entry.map(Entry::values).unwrap_or_default();
        let changes: Vec<_> = lacking.iter().map(|property| property.change(&values).refreshes_self()).collect();
        let action = remount_action(spec).filter(|_| remounts_at_once(spec, &changes));
        Ok(Plan::Change(changes, tables.step(spec, tables.edits(spec, &lacking), action)))
    }

    fn apply(&self, step: &Step, host: &mut Writer) -> Result<()> {
        let patch = feasible(&step.patch)?;
        if step.action == Some(Action::Unmount) {
            step.run("umount", &[], host)?;
        }
        let remounts = matches!(step.action, Some(Action::Remount | Action::UnmountAndMount));
        let before =
            (remounts && patch.file.exists() && !patch.edits.is_empty()).then(|| patch.file.document().print());
        patch.write(host)?;
        match step.action {
            None | Some(Action::Unmount) => Ok(()),
            Some(Action::Mount) => step.run("mount", &[], host),
            Some(Action::Remount | Action::UnmountAndMount) => {
                let remounted = step.remount(host);
                // With the new options in fstab, the next run would find the mount in sync.
                if let (Err(error), Some(before)) = (&remounted, &before) {
                    patch
                        .file
                        .restore(before, host)
                        .with_context(|| format!("{error:#}; the old entry is not restored"))?;
                }
                remounted
            }
        }
    }
}

impl Claims for Mount {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        let mut paths = file::claims(host, |_| Ok(vec![file::target(&resource.params, FSTAB)?]));
        paths.extend(Some(PathBuf::from(self.identity(resource))).filter(|point| point.is_absolute()));
        Ok(paths)
    }
}

impl Relations for Mount {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let above = Path::new(&spec.point).ancestors().skip(1).filter_map(|it| catalog.find("Mount", it.to_str()?));
        let has_files = spec.point.starts_with('/') && spec.point != "/";
        let beneath = if has_files { catalog.files_beneath(&spec.point) } else { Vec::new() };
        above.map(Relation::require).chain(beneath.into_iter().map(Relation::before)).collect()
    }
}

impl Footprint for Mount {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        let is_live = || Tables::read(&spec.target, host).map(|tables| tables.status(spec, host).is_live());
        let only_edits = spec.ensure != Some(Status::Mounted) && matches!(is_live(), Ok(false));
        if only_edits { file::sharing(&spec.target, host) } else { Sharing::Unknown }
    }
}

impl Refresh for Mount {
    fn refresh(&self, spec: &Spec, tables: &Tables, applied: &[Change], host: &Reader) -> Result<Option<Step>> {
        let was_ghost = |change: &Change| change.previous.as_str() == Some(Status::Ghost.name());
        let is_fresh = match applied.iter().find(|change| change.property == "ensure") {
            Some(change) => !(was_ghost(change) && spec.ensure == Some(Status::Mounted)),
            None => remounts_at_once(spec, applied),
        };
        let action = remount_action(spec).filter(|_| !is_fresh && tables.status(spec, host).is_live());
        Ok(action.map(|action| tables.step(spec, Ok(Vec::new()), Some(action))))
    }
}

impl Inventory for Mount {
    fn instances(&self, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let tables = Tables::read(Path::new(FSTAB), host)?;
        let entries = tables.entries.all(&tables.file.document());
        let by_point = BTreeMap::from_iter(entries.into_iter().map(|entry| (&entry.point, entry)));
        let listed = by_point.into_iter().map(|(point, entry)| {
            (point, Some(entry), if tables.live.contains(point) { Status::Mounted } else { Status::Unmounted })
        });
        let ghosts = tables.live.iter().filter(|point| !tables.lists(point));
        let mut found: Vec<_> = listed.chain(ghosts.map(|point| (point, None, Status::Ghost))).collect();
        // Those beneath come first, so that a purge unmounts them first.
        found.sort_by(|one, other| other.0.cmp(one.0));
        let instance = |(point, entry, status)| Resource::new(SCHEMA.kind, point, tables.describe(entry, status));
        Ok(found.into_iter().map(instance).collect())
    }

    /// The root and what fstab does not list, such as /proc, are never purged.
    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        let is_kept = instance.title == "/" || text_of(&instance.params, "ensure") == Status::Ghost.name();
        let removal = Resource::new(SCHEMA.kind, &instance.title, Params::default().with("ensure", "absent"));
        (!is_kept && catalog.find(SCHEMA.kind, &instance.title).is_none()).then_some(removal)
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = Spec::parse(resource)?;
        let tables = Tables::read(&spec.target, host)?;
        Ok(tables.describe(tables.find(&spec), tables.status(&spec, host)))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        let ensure = spec.ensure.map(|ensure| ("ensure", ensure.name().into()));
        ensure.into_iter().chain(property::desired(None, &spec.properties)).collect()
    }
}

//! The provider for files that are a table of named records: hosts, aliases and SSH keys.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use ragent_api::{
    Capabilities, CatalogIndex, Change, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Resource, Schema,
    Sharing, Value, Writer,
};

use crate::file::{self, feasible};
use crate::lines::Edit;
use crate::property::{self, Ensure, Property};
use crate::records::{Grammar, Records};
use crate::shared::{Patch, SharedFile};

pub struct Record {
    pub name: String,
    pub lines: Vec<usize>,
    pub values: Params,
}

pub trait Format: 'static {
    const SCHEMA: &'static Schema;
    const DEFAULT_TARGET: &'static str;

    fn name(resource: &Resource) -> String {
        resource.name("name")
    }

    /// Validates a resource. The properties are in the order of Puppet's events.
    fn properties(resource: &Resource) -> Result<Vec<Property>>;

    /// See [`Grammar::read`].
    fn read(lines: &[(usize, &str)]) -> Vec<Record>;

    /// Whether the line has no bearing on the record above it.
    fn starts_afresh(_line: &str) -> bool {
        true
    }

    fn print(name: &str, values: &Params) -> Result<String>;

    fn change(property: &Property, values: &Params) -> Option<Change> {
        (!property.holds(values)).then(|| property.change(values))
    }

    fn set(property: &Property, values: &mut Params) {
        values.set(property.name, property.value().clone());
    }

    /// Of several records with one name, the resource means the one for which this is highest.
    fn likeness(_property: &Property, _values: &Params) -> u8 {
        0
    }
}

pub struct Wanted {
    pub name: String,
    pub ensure: Option<Ensure>,
    pub properties: Vec<Property>,
}

impl Wanted {
    pub fn parse<F: Format>(resource: &Resource) -> Result<Self> {
        Ok(Self {
            name: F::name(resource),
            ensure: Ensure::of(resource, F::SCHEMA)?,
            properties: F::properties(resource)?,
        })
    }

    fn is_met<F: Format>(&self, record: &Record) -> bool {
        self.properties.iter().all(|property| F::change(property, &record.values).is_none())
    }

    /// The line for a record, checked by reading it back, so that no value can spill into another field.
    fn line<'a, F: Format>(&self, mut values: Params, set: impl IntoIterator<Item = &'a Property>) -> Result<String> {
        for property in set {
            F::set(property, &mut values);
        }
        let line = F::print(&self.name, &values)?;
        let read = F::read(&[(0, &line)]);
        let is_faithful = matches!(&read[..], [record] if record.name == self.name && self.is_met::<F>(record));
        ensure!(is_faithful, "The entry would not read back as written: its name or a value holds a separator");
        Ok(line)
    }
}

pub struct Rows<F>(PhantomData<F>);

impl<F: Format> Grammar for Rows<F> {
    type Record = Record;

    fn read(lines: &[(usize, &str)]) -> Vec<Record> {
        F::read(lines)
    }

    fn name(record: &Record) -> String {
        record.name.clone()
    }

    fn lines(record: &Record) -> Vec<usize> {
        record.lines.clone()
    }

    fn is_boundary(_: &str, below: &str) -> bool {
        F::starts_afresh(below)
    }
}

pub struct Table<F: Format> {
    pub file: SharedFile,
    records: Rc<Records<Rows<F>>>,
}

impl<F: Format> Table<F> {
    pub fn new(file: SharedFile) -> Self {
        Self { records: Records::of(&file), file }
    }

    fn read(path: &Path, host: &Reader) -> Result<Self> {
        file::open(path, host).map(Self::new)
    }

    pub fn all(&self) -> Vec<&Record> {
        self.records.all(&self.file.document())
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Record> {
        self.records.named(name)
    }

    fn patch(&self, edits: Vec<Edit>) -> Patch {
        self.file.patch(edits).with_backup()
    }

    /// The record that a resource manages: among equals the last, as in Puppet.
    pub fn find(&self, wanted: &Wanted) -> Option<&Record> {
        self.named(&wanted.name).max_by_key(|record| {
            let likeness = wanted.properties.iter().map(|property| F::likeness(property, &record.values)).max();
            (wanted.is_met::<F>(record), likeness)
        })
    }

    pub fn removal<'a>(&self, records: impl Iterator<Item = &'a Record>) -> Plan<Result<Patch>> {
        let edits: Vec<_> = records.flat_map(|record| &record.lines).copied().map(Edit::Remove).collect();
        if edits.is_empty() { Plan::InSync } else { Plan::Change(vec![Change::removed()], Ok(self.patch(edits))) }
    }

    pub fn plan(&self, wanted: &Wanted) -> Plan<Result<Patch>> {
        match (wanted.ensure, self.find(wanted)) {
            (Some(Ensure::Absent), _) => self.removal(self.named(&wanted.name)),
            (None, None) => Plan::InSync,
            (Some(Ensure::Present), None) => {
                let line = wanted.line::<F>(Params::default(), &wanted.properties);
                let patch = line.map(|line| self.patch(vec![Edit::append(line)]));
                Plan::Change(vec![Change::created()], patch)
            }
            (_, Some(record)) => {
                let differs = |property| Some((property, F::change(property, &record.values)?));
                let (set, changes): (Vec<_>, Vec<_>) = wanted.properties.iter().filter_map(differs).unzip();
                if changes.is_empty() {
                    return Plan::InSync;
                }
                let patch = wanted.line::<F>(record.values.clone(), set).map(|line| {
                    let continued = record.lines[1..].iter().copied().map(Edit::Remove);
                    self.patch(continued.chain([Edit::Replace(record.lines[0], line)]).collect())
                });
                Plan::Change(changes, patch)
            }
        }
    }

    pub fn describe(&self, record: Option<&Record>) -> Params {
        let Some(record) = record else { return Params::default().with("ensure", "absent") };
        let mut params = Params::default().with("ensure", "present");
        for (name, value) in record.values.iter().filter(|(_, value)| !value.items().is_empty()) {
            params.set(name, property::reported(value));
        }
        params.with("target", &*self.file.path.to_string_lossy())
    }
}

pub struct TableProvider<F>(pub F);

pub struct Spec {
    wanted: Wanted,
    target: PathBuf,
}

/// A record that is there need not be valid in a catalog, so its removal carries its name unchecked.
const PURGED: &str = "purged_record";

impl<F: Format> Provider for TableProvider<F> {
    type Spec = Spec;
    type State = Table<F>;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        F::SCHEMA
    }

    fn identity(&self, resource: &Resource) -> String {
        F::name(resource)
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().footprint().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let wanted = match resource.params.text(PURGED)? {
            Some(name) => Wanted { name, ensure: Some(Ensure::Absent), properties: Vec::new() },
            None => Wanted::parse::<F>(resource)?,
        };
        Ok(Spec { wanted, target: file::target(&resource.params, F::DEFAULT_TARGET)? })
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Table<F>> {
        Table::<F>::read(&specs[0].target, host)
    }

    fn plan(&self, spec: &Spec, table: &Table<F>, _: &Reader) -> Result<Plan<Self::Step>> {
        Ok(table.plan(&spec.wanted))
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }
}

impl<F: Format> Claims for TableProvider<F> {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        Ok(file::claims(host, |_| Ok(vec![file::target(&resource.params, F::DEFAULT_TARGET)?])))
    }
}

impl<F: Format> Footprint for TableProvider<F> {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        file::sharing(&spec.target, host)
    }
}

impl<F: Format> Inventory for TableProvider<F> {
    /// As in Puppet, only the default file is listed, so no other is ever purged.
    fn instances(&self, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let table = Table::<F>::read(Path::new(F::DEFAULT_TARGET), host)?;
        let is_first = |record: &&Record| table.named(&record.name).next().is_some_and(|it| it.lines == record.lines);
        let instance = |record: &Record| Resource::new(F::SCHEMA.kind, &record.name, table.describe(Some(record)));
        Ok(table.all().into_iter().filter(is_first).map(instance).collect())
    }

    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        let params = Params::default().with("ensure", "absent").with(PURGED, &instance.title);
        let managed = catalog.find(instance.kind, &instance.title).is_some();
        (!managed).then(|| Resource::new(instance.kind, &instance.title, params))
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = self.parse(resource)?;
        let table = Table::<F>::read(&spec.target, host)?;
        Ok(table.describe(table.find(&spec.wanted)))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        property::desired(spec.wanted.ensure, &spec.wanted.properties)
    }
}

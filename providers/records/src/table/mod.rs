//! Files that are a table of named rows: hosts, aliases and SSH keys.

mod provider;

use std::marker::PhantomData;
use std::rc::Rc;

use anyhow::{Result, ensure};
pub use provider::TableProvider;
use ragent_api::{Change, Params, Plan, Resource, Schema, Value};

use crate::lines::Edit;
use crate::property::{self, Ensure, Property};
use crate::record_index::{Grammar, RecordIndex};
use crate::shared::{Patch, SharedFile};

/// A row that is there need not be valid in a catalog, so a purge passes its name unchecked, in this parameter.
pub const PURGED_NAME: &str = "purged_record";

pub struct Row {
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
    fn read(lines: &[(usize, &str)]) -> Vec<Row>;

    /// Whether the line has no bearing on the row above it.
    fn is_independent(_line: &str) -> bool {
        true
    }

    fn print(name: &str, values: &Params) -> Result<String>;

    fn change(property: &Property, values: &Params) -> Option<Change> {
        property.change_if_differs(values)
    }

    fn set(property: &Property, values: &mut Params) {
        values.set(property.name, property.value().clone());
    }

    /// Of several rows with one name, the resource means the one for which this is highest.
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
    pub fn desired(&self) -> Vec<(&'static str, Value)> {
        property::desired(self.ensure, &self.properties)
    }

    pub fn parse<F: Format>(resource: &Resource) -> Result<Self> {
        if let Some(name) = resource.params.text(PURGED_NAME)? {
            return Ok(Self { name, ensure: Some(Ensure::Absent), properties: Vec::new() });
        }
        Ok(Self {
            name: F::name(resource),
            ensure: Ensure::of(resource, F::SCHEMA)?,
            properties: F::properties(resource)?,
        })
    }

    fn is_met<F: Format>(&self, row: &Row) -> bool {
        self.properties.iter().all(|property| F::change(property, &row.values).is_none())
    }

    /// The line for a row, checked by reading it back, so that no value can spill into another field.
    fn line<'a, F: Format>(
        &self,
        mut values: Params,
        changed: impl IntoIterator<Item = &'a Property>,
    ) -> Result<String> {
        for property in changed {
            F::set(property, &mut values);
        }
        let line = F::print(&self.name, &values)?;
        let read = F::read(&[(0, &line)]);
        let is_faithful = matches!(&read[..], [row] if row.name == self.name && self.is_met::<F>(row));
        ensure!(is_faithful, "The entry would not read back as written: its name or a value holds a separator");
        Ok(line)
    }
}

pub struct Rows<F>(PhantomData<F>);

impl<F: Format> Grammar for Rows<F> {
    type Record = Row;

    fn read(lines: &[(usize, &str)]) -> Vec<Row> {
        F::read(lines)
    }

    fn name(row: &Row) -> String {
        row.name.clone()
    }

    fn lines(row: &Row) -> Vec<usize> {
        row.lines.clone()
    }

    fn is_boundary(_: &str, below: &str) -> bool {
        F::is_independent(below)
    }
}

pub struct Table<F: Format> {
    pub file: SharedFile,
    rows: Rc<RecordIndex<Rows<F>>>,
}

impl<F: Format> Table<F> {
    pub fn new(file: SharedFile) -> Self {
        Self { rows: RecordIndex::of(&file), file }
    }

    pub fn all(&self) -> Vec<&Row> {
        self.rows.all(&self.file.document())
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Row> {
        self.rows.named(name)
    }

    fn patch(&self, edits: Vec<Edit>) -> Patch {
        self.file.patch(edits).with_backup()
    }

    /// The row that a resource manages: among equals the last, as in Puppet.
    pub fn find(&self, wanted: &Wanted) -> Option<&Row> {
        self.named(&wanted.name).max_by_key(|row| {
            let likeness = wanted.properties.iter().map(|property| F::likeness(property, &row.values)).max();
            (wanted.is_met::<F>(row), likeness)
        })
    }

    pub fn removal<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> Plan<Result<Patch>> {
        let edits: Vec<_> = rows.flat_map(|row| &row.lines).copied().map(Edit::Remove).collect();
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
            (_, Some(row)) => self.update(wanted, row),
        }
    }

    fn update(&self, wanted: &Wanted, row: &Row) -> Plan<Result<Patch>> {
        let mut changed = Vec::new();
        let mut changes = Vec::new();
        for property in &wanted.properties {
            if let Some(change) = F::change(property, &row.values) {
                changed.push(property);
                changes.push(change);
            }
        }
        if changes.is_empty() {
            return Plan::InSync;
        }
        let patch = wanted.line::<F>(row.values.clone(), changed).map(|line| {
            let mut edits = vec![Edit::Replace(row.lines[0], line)];
            edits.extend(row.lines[1..].iter().copied().map(Edit::Remove));
            self.patch(edits)
        });
        Plan::Change(changes, patch)
    }

    pub fn inspect(&self, wanted: &Wanted) -> Params {
        self.describe(self.find(wanted))
    }

    pub fn describe(&self, row: Option<&Row>) -> Params {
        let Some(row) = row else { return property::absent() };
        property::describe("present", &row.values).with("target", &*self.file.path.to_string_lossy())
    }
}

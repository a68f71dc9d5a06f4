//! The provider for a table in the file that `target` names.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ragent_api::{
    Capabilities, CatalogIndex, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Resource, Schema,
    Sharing, Value, Watched, Watching, Writer,
};

use super::{Format, PURGED_NAME, Row, Table, Wanted};
use crate::file::{self, feasible};
use crate::property;
use crate::shared::Patch;

pub struct TableProvider<F>(pub F);

pub struct Spec {
    wanted: Wanted,
    target: PathBuf,
}

impl<F: Format> Provider for TableProvider<F> {
    type Spec = Spec;
    type State = Table<F>;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        F::SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        Ok(Spec { wanted: Wanted::parse::<F>(resource)?, target: file::target(&resource.params, F::DEFAULT_TARGET)? })
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Table<F>> {
        file::open(&specs[0].target, host).map(Table::new)
    }

    fn plan(&self, spec: &Spec, table: &Table<F>, _: &Reader) -> Result<Plan<Self::Step>> {
        Ok(table.plan(&spec.wanted))
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }

    fn identity(&self, resource: &Resource) -> String {
        F::name(resource)
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().footprint().inventory().watching()
    }
}

impl<F: Format> Claims for TableProvider<F> {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        let target = file::target(&resource.params, F::DEFAULT_TARGET);
        Ok(file::claims(target.map(|path| vec![path]), host))
    }
}

impl<F: Format> Watching for TableProvider<F> {
    fn watches(&self, spec: &Spec, host: &Reader) -> Result<Vec<Watched>> {
        Ok(Watched::through_links([&spec.target], host))
    }

    fn instance_watches(&self, host: &Reader) -> Result<Vec<Watched>> {
        Ok(Watched::through_links([F::DEFAULT_TARGET], host))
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
        let table = Table::<F>::new(file::open(Path::new(F::DEFAULT_TARGET), host)?);
        let is_first = |row: &&Row| table.named(&row.name).next().is_some_and(|it| it.lines == row.lines);
        let instance = |row: &Row| Resource::new(F::SCHEMA.kind, &row.name, table.describe(Some(row)));
        Ok(table.all().into_iter().filter(is_first).map(instance).collect())
    }

    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        let params = property::absent().with(PURGED_NAME, &instance.title);
        let managed = catalog.find(instance.kind, &instance.title).is_some();
        (!managed).then(|| Resource::new(instance.kind, &instance.title, params))
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = self.parse(resource)?;
        Ok(self.prefetch(&[&spec], host)?.inspect(&spec.wanted))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        spec.wanted.desired()
    }
}

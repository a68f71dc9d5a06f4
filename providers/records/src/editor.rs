//! The provider for types that edit any file which their `path` names: `file_line` and the INI types.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use ragent_api::{
    Capabilities, CatalogIndex, Change, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Refresh,
    Relation, Relations, Resource, Schema, Sharing, Value, Writer,
};
use ragent_base::plugins::InstalledModules;

use crate::file::{self, feasible};
use crate::shared::{Patch, SharedFile};

/// One resource's validated parameters.
pub trait Editor: Sized + 'static {
    const SCHEMA: &'static Schema;

    fn parse(params: &Params, modules: &InstalledModules) -> Result<Self>;

    fn path(&self) -> &Path;

    fn plan(&self, file: &SharedFile, host: &Reader) -> Result<Plan<Result<Patch>>>;

    fn inspect(self, file: &SharedFile, host: &Reader) -> Result<Params>;

    fn desired(&self) -> Vec<(&'static str, Value)>;

    /// The file or directory that it requires, if the catalog manages that.
    fn autorequire(&self) -> Option<&Path> {
        None
    }

    fn is_refresh_only(&self) -> bool {
        false
    }

    /// Whether the resource keeps its values out of logs. They are then kept out of the whole file's diff too.
    fn hides_values(_params: &Params) -> bool {
        false
    }
}

pub struct EditorProvider<E> {
    modules: Rc<InstalledModules>,
    editor: PhantomData<E>,
}

impl<E> EditorProvider<E> {
    pub fn new(modules: &Rc<InstalledModules>) -> Self {
        Self { modules: Rc::clone(modules), editor: PhantomData }
    }
}

impl<E: Editor> Provider for EditorProvider<E> {
    type Spec = E;
    type State = SharedFile;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        E::SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<E> {
        E::parse(&resource.params, &self.modules)
    }

    fn prefetch(&self, specs: &[&E], host: &Reader) -> Result<SharedFile> {
        file::open(specs[0].path(), host)
    }

    fn plan(&self, spec: &E, file: &SharedFile, host: &Reader) -> Result<Plan<Self::Step>> {
        if spec.is_refresh_only() { Ok(Plan::InSync) } else { spec.plan(file, host) }
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        let offer = offer.claims().relations().footprint().inventory();
        if E::SCHEMA.refreshes { offer.refresh() } else { offer }
    }
}

impl<E: Editor> Refresh for EditorProvider<E> {
    fn refresh(&self, spec: &E, file: &SharedFile, _: &[Change], host: &Reader) -> Result<Option<Self::Step>> {
        match spec.plan(file, host)? {
            Plan::Change(_, step) if spec.is_refresh_only() => Ok(Some(step)),
            _ => Ok(None),
        }
    }
}

impl<E: Editor> Claims for EditorProvider<E> {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        Ok(file::claims(file::path(&resource.params).map(|path| vec![path]), host))
    }

    fn writes_secret(&self, resource: &Resource) -> bool {
        !resource.params.sensitive_names().is_empty() || E::hides_values(&resource.params)
    }
}

impl<E: Editor> Relations for EditorProvider<E> {
    fn relations(&self, spec: &E, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        match spec.autorequire().and_then(|path| catalog.find("File", path.to_str()?)) {
            Some(file) => vec![Relation::require(file)],
            None => Vec::new(),
        }
    }
}

impl<E: Editor> Footprint for EditorProvider<E> {
    fn sharing(&self, spec: &E, host: &Reader) -> Sharing {
        if spec.is_refresh_only() { Sharing::Unknown } else { file::sharing(spec.path(), host) }
    }
}

impl<E: Editor> Inventory for EditorProvider<E> {
    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = self.parse(resource)?;
        let file = file::open(spec.path(), host)?;
        spec.inspect(&file, host)
    }

    fn desired(&self, _: &Resource, spec: &E, _: &Reader) -> Vec<(&'static str, Value)> {
        spec.desired()
    }
}

//! The `file` type.

mod apply;
mod backup;
pub(crate) mod content;
mod diff;
mod inspect;
pub(crate) mod mode;
pub(crate) mod mounts;
mod plan;
mod recurse;
mod schema;
pub(crate) mod selinux;
pub(crate) mod source;
mod spec;
mod sweep;
pub mod tree;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::LazyLock;

use nix::unistd::{SysconfVar, sysconf};
use ragent_api::{
    Batching, Capabilities, CatalogIndex, Child, Children, Claims, Downloads, FileKind, Footprint, Inventory, Params,
    Plan, Provider, Reader, References, Relation, Relations, Resource, Result, Schema, Sharing, Value, Writer,
    names_accounts,
};
use ragent_base::log::hiding_addresses;
pub use recurse::supplied_paths;
pub use spec::link_target;
use spec::{Body, Ensure, FileSpec, Options};
pub use sweep::{Clock, Sweep};

use crate::concat::{Assembly, fragments_of};
use crate::paths::normalize;

#[derive(Default)]
pub struct Files {
    /// Neighbours mostly have equal options, and then share them.
    last_options: RefCell<Weak<Options>>,
}

impl Provider for Files {
    type Spec = FileSpec;
    type State = ();
    type Step = apply::Step;

    fn schema(&self) -> &'static Schema {
        &schema::SCHEMA
    }

    fn identity(&self, resource: &Resource) -> String {
        normalize(&resource.name("path"))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().references().relations().footprint().downloads().children().batching().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<FileSpec> {
        let mut spec = FileSpec::parse(resource)?;
        if let Some(last) = self.last_options.borrow().upgrade().filter(|last| *last == spec.options) {
            spec.options = last;
        }
        self.last_options.replace(Rc::downgrade(&spec.options));
        Ok(spec)
    }

    fn prefetch(&self, _: &[&FileSpec], _: &Reader) -> Result<()> {
        Ok(())
    }

    fn plan(&self, spec: &FileSpec, _: &(), host: &Reader) -> Result<Plan<apply::Step>> {
        if spec.options.is_secret {
            host.mark_secret(spec.place.path());
        }
        hiding_addresses(spec.options.is_secret, || plan::plan(spec, host))
    }

    fn apply(&self, step: &apply::Step, host: &mut Writer) -> Result<()> {
        hiding_addresses(step.options.is_secret, || step.apply(host))
    }
}

impl Claims for Files {
    fn claims(&self, resource: &Resource, _: &Reader) -> Result<Vec<PathBuf>> {
        Ok(if Sweep::marks(&resource.params) { Vec::new() } else { vec![self.identity(resource).into()] })
    }

    /// A file marks itself, since it may be one of a tree or be made of fragments.
    fn writes_secret(&self, _: &Resource) -> bool {
        false
    }
}

impl References for Files {
    fn collects(&self, file: &Resource, catalog: &CatalogIndex) -> Result<Vec<usize>> {
        if catalog.of_kind("Concat_file").next().is_none() {
            return Ok(Vec::new());
        }
        let concat_file = catalog.find("Concat_file", &self.identity(file));
        let is_written = file.params.text("ensure").ok().flatten().is_none_or(|ensure| ensure != "absent");
        let with_fragments = |it: usize| [fragments_of(&catalog[it], catalog), vec![it]].concat();
        Ok(concat_file.filter(|_| is_written).map(with_fragments).unwrap_or_default())
    }

    fn resolve(&self, spec: &mut FileSpec, catalog: &CatalogIndex) -> Result<()> {
        let concat_file = spec.place.path().to_str().and_then(|path| catalog.find("Concat_file", path));
        if let Some(concat_file) = concat_file.filter(|_| spec.ensure != Some(Ensure::Absent)) {
            spec.assemble_from(Assembly::gather(&catalog[concat_file], catalog)?)?;
        }
        spec.find_bucket(catalog)
    }
}

impl Relations for Files {
    fn relations(&self, spec: &FileSpec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let is_declared = |file: &usize| !Sweep::marks(&catalog[*file].params);
        // A tidied tree can be very deep, and this check spares hashing each path above each of its files.
        let may_be_declared = |directory: &&Path| !matches!(spec.body, Body::Swept(_)) || catalog.is_claimed(directory);
        let mut ancestors = spec.place.path().ancestors().skip(1).filter(may_be_declared);
        let directory = ancestors.find_map(|directory| catalog.find("File", directory.to_str()?).filter(is_declared));
        let target = match &spec.body {
            Body::Link(target) => target.to_str().and_then(|target| catalog.find("File", &normalize(target))),
            _ => None,
        };
        let account =
            |kind, names: &[String]| catalog.find(kind, names.first().filter(|name| name.parse::<u32>().is_err())?);
        let required = [directory, target, account("User", &spec.options.owner), account("Group", &spec.options.group)];
        let emptied_by = match &spec.body {
            Body::Swept(sweep) => sweep.predecessors(&spec.place, catalog),
            _ => Vec::new(),
        };
        required.into_iter().flatten().chain(emptied_by).map(Relation::require).collect()
    }
}

impl Footprint for Files {
    /// Only a file that reads nothing but its own path, and leads to no other.
    fn sharing(&self, spec: &FileSpec, host: &Reader) -> Sharing {
        let FileSpec { place, options, body, .. } = spec;
        let reads_nothing = match body {
            Body::Unmanaged | Body::Content(_) | Body::Link(_) | Body::Swept(_) => true,
            Body::Assembled(assembly) => !assembly.has_sources(),
            Body::Checksum(_) | Body::Sources(..) | Body::Copy(_) => false,
        };
        let is_apart = host.has_unsaved_edits()
            && reads_nothing
            && spec.recursion.is_none()
            && options.backup == backup::Backup::None
            && options.rare.as_ref().is_none_or(|rare| rare.validation.is_none())
            && !names_accounts(place.path())
            && options.owner.iter().all(|name| matches!(host.uid(name), Ok(Some(_))))
            && options.group.iter().all(|name| matches!(host.gid(name), Ok(Some(_))))
            && place.path().file_name().is_some_and(|name| !host.has_unsaved_edits_at(name))
            && host.lstat(place).is_ok_and(|stat| match stat.map(|stat| stat.kind) {
                None | Some(FileKind::File) => true,
                Some(FileKind::Directory) => spec.ensure == Some(Ensure::Directory),
                Some(_) => false,
            });
        if is_apart { Sharing::Apart } else { Sharing::Unknown }
    }
}

impl Downloads for Files {
    fn hint_downloads(&self, spec: &FileSpec, host: &Reader) {
        if spec.options.is_secret {
            host.mark_secret(spec.place.path());
        }
        source::foresee(spec, host);
    }
}

impl Children for Files {
    fn children(&self, spec: &FileSpec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Child<FileSpec>>> {
        hiding_addresses(spec.options.is_secret, || recurse::children(spec, catalog, host))
    }
}

impl Batching for Files {
    fn batch_key(&self, step: &apply::Step) -> Option<String> {
        // A download stays apart from other writes, since one of those may change its source.
        step.is_self_contained.then(|| if step.is_download() { "download".to_owned() } else { String::new() })
    }

    /// Each file of a batch holds a descriptor, and one for its directory.
    fn batch_limit(&self) -> usize {
        static LIMIT: LazyLock<usize> = LazyLock::new(|| {
            let descriptors = sysconf(SysconfVar::OPEN_MAX).ok().flatten().unwrap_or_default();
            ((descriptors - 128) / 2).clamp(1, 512) as usize
        });
        *LIMIT
    }

    fn prepare_batch(&self, steps: &[&apply::Step], host: &mut Writer) {
        apply::stage_ahead(steps, host);
    }

    fn apply_batch(&self, steps: &[&apply::Step], host: &mut Writer) -> Result<()> {
        apply::write_all(steps, host)
    }
}

impl Inventory for Files {
    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        inspect::current(&FileSpec::parse(resource)?, host)
    }

    fn desired(&self, _: &Resource, spec: &FileSpec, host: &Reader) -> Vec<(&'static str, Value)> {
        inspect::desired(spec, host)
    }
}

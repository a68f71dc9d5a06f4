//! The `file` type.

mod apply;
mod backup;
mod body;
mod inspect;
pub mod managed;
pub mod mode;
mod options;
mod plan;
mod recurse;
mod schema;
pub mod selinux;
mod spec;
mod supplied;
pub mod tidied;
mod watches;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::LazyLock;

use nix::unistd::{SysconfVar, sysconf};
use ragent_api::{
    Batching, Capabilities, CatalogIndex, Child, Children, Claims, Downloads, FileKind, Footprint, Inventory, Params,
    Plan, Provider, Reader, References, Relation, Relations, Resource, Result, Schema, Sharing, Value, Writer,
    names_accounts,
};
use ragent_base::log::hiding_addresses;
use ragent_base::plugins::InstalledModules;

use self::apply::Step;
use self::backup::Backup;
use self::body::{Body, Ensure};
use self::options::Options;
use self::spec::FileSpec;
use self::tidied::is_tidied;
use crate::concat::{Assembly, fragments_of};
use crate::paths::normalize;
use crate::source::{Origin, Source, SourceFile};

pub struct Files {
    modules: Rc<InstalledModules>,
    /// Neighbours mostly have equal options, and then share them.
    last_options: RefCell<Weak<Options>>,
}

impl Files {
    pub fn new(modules: Rc<InstalledModules>) -> Self {
        Self { modules, last_options: RefCell::default() }
    }
}

impl Provider for Files {
    type Spec = FileSpec;
    type State = ();
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &schema::SCHEMA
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

    fn plan(&self, spec: &FileSpec, _: &(), host: &Reader) -> Result<Plan<Step>> {
        if spec.options.is_secret {
            host.mark_secret(spec.path.path());
        }
        hiding_addresses(spec.options.is_secret, || plan::plan(spec, host))
    }

    fn apply(&self, step: &Step, host: &mut Writer) -> Result<()> {
        hiding_addresses(step.options.is_secret, || step.apply(host))
    }

    fn identity(&self, resource: &Resource) -> String {
        normalize(&resource.name("path"))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().references().relations().footprint().downloads().children().batching().inventory().watching()
    }
}

impl Claims for Files {
    fn claims(&self, file: &Resource, _: &Reader) -> Result<Vec<PathBuf>> {
        if is_tidied(file) {
            return Ok(Vec::new());
        }
        Ok(vec![self.identity(file).into()])
    }

    /// A file marks itself, since it may be one of a tree or be made of fragments.
    fn writes_secret(&self, _: &Resource) -> bool {
        false
    }
}

impl References for Files {
    fn collects(&self, file: &Resource, catalog: &CatalogIndex) -> Result<Vec<usize>> {
        let has_concat = catalog.of_kind("Concat_file").next().is_some();
        if !has_concat || matches!(file.params.text("ensure"), Ok(Some(ensure)) if ensure == "absent") {
            return Ok(Vec::new());
        }
        let Some(concat_file) = catalog.find("Concat_file", &self.identity(file)) else { return Ok(Vec::new()) };
        let mut parts = fragments_of(&catalog[concat_file], catalog, &self.modules);
        parts.push(concat_file);
        Ok(parts)
    }

    fn resolve(&self, spec: &mut FileSpec, catalog: &CatalogIndex) -> Result<()> {
        if !spec.is_absent()
            && let Some(concat_file) = spec.path.path().to_str().and_then(|path| catalog.find("Concat_file", path))
        {
            spec.assemble_from(Assembly::gather(&catalog[concat_file], catalog, &self.modules)?)?;
        }
        spec.find_bucket(catalog)
    }
}

impl Relations for Files {
    fn relations(&self, spec: &FileSpec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let mut required = Vec::new();
        required.extend(declared_ancestor(spec, catalog));
        if let Body::Link(target) = &spec.body {
            required.extend(target.to_str().and_then(|target| catalog.file(&normalize(target))));
        }
        for (kind, names) in [("User", &spec.options.owner), ("Group", &spec.options.group)] {
            if let Some(name) = names.first().filter(|name| name.parse::<u32>().is_err()) {
                required.extend(catalog.find(kind, name));
            }
        }
        if let Body::Tidied(tidied) = &spec.body {
            required.extend(tidied.predecessors(&spec.path, catalog));
        }
        required.into_iter().map(Relation::require).collect()
    }
}

fn declared_ancestor(spec: &FileSpec, catalog: &CatalogIndex) -> Option<usize> {
    spec.path.path().ancestors().skip(1).find_map(|directory| {
        // A tidied tree can be very deep, and this check spares hashing each path above each of its files.
        if matches!(spec.body, Body::Tidied(_)) && !catalog.is_claimed(directory) {
            return None;
        }
        catalog.file(directory.to_str()?).filter(|file| !is_tidied(&catalog[*file]))
    })
}

impl Footprint for Files {
    /// Only a file that reads nothing but its own path, and leads to no other, is apart.
    fn sharing(&self, spec: &FileSpec, host: &Reader) -> Sharing {
        let FileSpec { path, options, body, .. } = spec;
        let reads_nothing = match body {
            Body::Unmanaged | Body::Content(_) | Body::Link(_) | Body::Tidied(_) => true,
            Body::Assembled(assembly) => !assembly.has_sources(),
            Body::Checksum(_) | Body::Sources(..) | Body::Copy(_) => false,
        };
        let is_apart = host.has_unsaved_edits()
            && reads_nothing
            && spec.recursion.is_none()
            && options.backup == Backup::None
            && options.validator().is_none()
            && !names_accounts(path.path())
            && options.owner.iter().all(|name| matches!(host.uid(name), Ok(Some(_))))
            && options.group.iter().all(|name| matches!(host.gid(name), Ok(Some(_))))
            && path.path().file_name().is_some_and(|name| !host.has_unsaved_edits_at(name))
            && host.lstat(path).is_ok_and(|stat| match stat.map(|stat| stat.kind) {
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
            return host.mark_secret(spec.path.path());
        }
        if spec.is_absent() || !spec.is_copy() {
            return;
        }
        let Ok(remote) = host.remote() else { return };
        let expect_download = |file: &SourceFile| {
            if let (FileKind::File, Origin::Remote(what, checksum)) = (file.kind, &file.origin)
                && spec.options.replace
            {
                remote.expect_download(what, checksum, spec.path.path());
            }
        };
        if let Body::Copy(file) = &spec.body {
            expect_download(file);
        }
        let Body::Sources(title, sources) = &spec.body else { return };
        let query = spec.options.query(host);
        if let Some(file) = SourceFile::in_static_catalog(title, &query, host) {
            expect_download(&file);
        } else if let Some(Source::Server(url)) = sources.first()
            && host.static_listings(title).is_none()
            && matches!(spec.options.pinned_checksum(host), Ok(None))
        {
            remote.expect_metadata(url, &query, spec.path.path());
        }
    }
}

impl Children for Files {
    fn children(&self, spec: &FileSpec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Child<FileSpec>>> {
        hiding_addresses(spec.options.is_secret, || recurse::children(spec, catalog, host))
    }
}

impl Batching for Files {
    fn batch_key(&self, step: &Step) -> Option<String> {
        // A download stays apart from other writes, since one of those may change its source.
        let key = if step.action.is_download() { "download" } else { "" };
        step.is_batchable.then(|| key.to_owned())
    }

    /// Each file of a batch holds a descriptor, and one for its directory.
    fn batch_limit(&self) -> usize {
        const RESERVED_DESCRIPTORS: nix::libc::c_long = 128;
        static LIMIT: LazyLock<usize> = LazyLock::new(|| {
            let descriptors = sysconf(SysconfVar::OPEN_MAX).ok().flatten().unwrap_or_default();
            ((descriptors - RESERVED_DESCRIPTORS) / 2).clamp(1, 512) as usize
        });
        *LIMIT
    }

    fn prepare_batch(&self, steps: &[&Step], host: &mut Writer) {
        apply::stage_ahead(steps, host);
    }

    fn apply_batch(&self, steps: &[&Step], host: &mut Writer) -> Result<()> {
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

//! `concat_file` and `concat_fragment`, from the concat module.
//!
//! A concat_file generates a File, and that File takes its content from the fragments (see [`Assembly`]).

mod assembly;
mod membership;
pub mod structured;

use std::path::PathBuf;
use std::rc::Rc;

pub use assembly::Assembly;
use assembly::Fragment;
pub use membership::fragments_of;
use membership::has_file;
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Claims, Generate, Provider, Reader, Relation, Relations, Resource, Result,
    Schema, ensure,
};
use ragent_base::log::Level;
use ragent_base::plugins::InstalledModules;

use crate::paths::{absolute, normalize};

/// Handed to the File as they are.
const FILE_PARAMETERS: [&str; 12] = [
    "owner",
    "group",
    "mode",
    "backup",
    "replace",
    "show_diff",
    "validate_cmd",
    "selinux_ignore_defaults",
    "selrange",
    "selrole",
    "seltype",
    "seluser",
];

const AS_FOR_FILE: &str = "As for `file`.";

static FILE_SCHEMA: Schema = Schema {
    kind: "Concat_file",
    doc: "A file of the fragments that name its path, title or `tag`. From concat.",
    attributes: &[
        Attribute::namevar("path", "The full path."),
        Attribute::property("ensure", "`present` (default) or `absent`."),
        Attribute::parameter("order", "`numeric` (default) or `alpha`."),
        Attribute::parameter("ensure_newline", "End each fragment's last line. Default false."),
        Attribute::parameter(
            "format",
            "`plain` (default), or merged: `yaml`, `json`, `json-pretty`, `json-array`, `json-array-pretty`.",
        ),
        Attribute::parameter("force", "In a merge conflict, take the first value. Default false: fail."),
        Attribute::parameter("create_empty_file", "`false` removes the file if it would be empty."),
        Attribute::parameter("owner", AS_FOR_FILE),
        Attribute::parameter("group", AS_FOR_FILE),
        Attribute::parameter("mode", AS_FOR_FILE),
        Attribute::parameter("backup", AS_FOR_FILE),
        Attribute::parameter("replace", AS_FOR_FILE),
        Attribute::parameter("show_diff", AS_FOR_FILE),
        Attribute::parameter("validate_cmd", AS_FOR_FILE),
        Attribute::parameter("selinux_ignore_defaults", AS_FOR_FILE),
        Attribute::parameter("selrange", AS_FOR_FILE),
        Attribute::parameter("selrole", AS_FOR_FILE),
        Attribute::parameter("seltype", AS_FOR_FILE),
        Attribute::parameter("seluser", AS_FOR_FILE),
    ],
    ignores_files: true,
    passes_on_deferred: true,
    // It hands its other parameters to the File that it generates.
    is_read_early: |_, name| {
        matches!(name, "create_empty_file" | "ensure" | "ensure_newline" | "force" | "format" | "order")
    },
    ..Schema::DEFAULT
};

pub struct ConcatFiles(pub Rc<InstalledModules>);

impl Provider for ConcatFiles {
    type Spec = Resource;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &FILE_SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Resource> {
        absolute(&resource.name("path"))?;
        Ok(resource.clone())
    }

    fn identity(&self, resource: &Resource) -> String {
        normalize(&resource.name("path"))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().generate()
    }
}

impl Claims for ConcatFiles {
    fn claims(&self, resource: &Resource, _: &Reader) -> Result<Vec<PathBuf>> {
        Ok(vec![self.identity(resource).into()])
    }

    fn writes_secret(&self, _: &Resource) -> bool {
        false
    }
}

impl Relations for ConcatFiles {
    /// This shows the most direct order in graphs. The File waits for the rest: see [`ragent_api::References::collects`].
    fn relations(&self, resource: &Resource, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let mut required = fragments_of(resource, catalog, &self.0);
        required
            .retain(|&fragment| catalog[fragment].params.has("require") || catalog[fragment].params.has("subscribe"));
        required.extend(catalog.file(&self.identity(resource)));
        required.into_iter().map(Relation::require).collect()
    }
}

impl Generate for ConcatFiles {
    fn generate(&self, resource: &Resource, _: &Resource, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        let given = &resource.params;
        let is_present = given.choice("ensure", &[("present", true), ("absent", false)])?.unwrap_or(true);
        let mut params = given.clone();
        params.retain(&FILE_PARAMETERS);
        params.set("ensure", if is_present { "file" } else { "absent" });
        Ok(vec![Resource::new("File", self.identity(resource), params)])
    }
}

static FRAGMENT_SCHEMA: Schema = Schema {
    kind: "Concat_fragment",
    doc: "One part of a `concat_file`.",
    attributes: &[
        Attribute::namevar("name", "Breaks ties in `order`."),
        Attribute::parameter("target", "The concat_file's path or title, unless `tag` matches."),
        Attribute::parameter("content", "The text."),
        Attribute::parameter("source", "As for `file`."),
        Attribute::parameter("order", "Its position. Default 10."),
    ],
    ignores_files: true,
    is_read_early: |_, name| name == "target",
    affected_paths: |_| Vec::new(),
    ..Schema::DEFAULT
};

pub struct Fragments(pub Rc<InstalledModules>);

impl Provider for Fragments {
    type Spec = ();

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &FRAGMENT_SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<()> {
        Fragment::parse(resource)?;
        let target = resource.params.text("target")?;
        let tags = resource.params.texts("tag")?.unwrap_or_default();
        ensure!(target.is_some() || !tags.is_empty(), "No 'target' or 'tag' set");
        Ok(())
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.generate()
    }
}

/// It generates nothing, but this is when it can tell that it belongs to no file.
impl Generate for Fragments {
    fn generate(&self, fragment: &Resource, _: &(), catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        if !has_file(fragment, catalog, &self.0) {
            let target = fragment.params.text("target")?.unwrap_or_default();
            let warning = format!("Target Concat_file with path or title '{target}' not found in the catalog");
            host.log(Level::Warning, warning);
        }
        Ok(Vec::new())
    }
}

//! `concat_file` and `concat_fragment`, from the concat module.
//!
//! A concat_file generates a File, and that File takes its content from the fragments (see [`Assembly`]).

mod assembly;
mod joined;
pub(crate) mod structured;

use std::path::PathBuf;

use assembly::Fragment;
pub use assembly::{Assembly, fragments_of};
pub use joined::Joined;
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Claims, Generate, Provider, Reader, Relation, Relations, Resource, Result,
    Schema,
};
use ragent_base::log::Level;

use crate::paths::{absolute, normalize};

pub struct ConcatFiles;
pub struct Fragments;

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
    doc: "A file made of the fragments that name its path, its title or its `tag`. From concat.",
    attributes: &[
        Attribute::namevar("path", "The full path."),
        Attribute::property("ensure", "`present` (default) or `absent`."),
        Attribute::parameter("order", "Sort the fragments' `order` as `numeric` (default) or `alpha`."),
        Attribute::parameter("ensure_newline", "End each fragment with a newline. Default false."),
        Attribute::parameter(
            "format",
            "`plain` (default), or merge the fragments as `yaml`, `json`, `json-pretty`, `json-array` or `json-array-pretty`.",
        ),
        Attribute::parameter(
            "force",
            "When merging, let the first of two different values for a key win. Default false: it is an error.",
        ),
        Attribute::parameter("create_empty_file", "Whether the file exists even without fragments. Default true."),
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

static FRAGMENT_SCHEMA: Schema = Schema {
    kind: "Concat_fragment",
    doc: "One part of a `concat_file`. From concat.",
    attributes: &[
        Attribute::namevar("name", "Any name. It breaks ties in `order`."),
        Attribute::parameter("target", "The path or title of the concat_file. A matching `tag` does as well."),
        Attribute::parameter("content", "The text."),
        Attribute::parameter("source", "Where to get the text, as for `file`."),
        Attribute::parameter("order", "Its place among the fragments. Default 10."),
    ],
    ignores_files: true,
    is_read_early: |_, name| name == "target",
    affected_paths: |_| Vec::new(),
    ..Schema::DEFAULT
};

impl Provider for ConcatFiles {
    type Spec = Resource;

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &FILE_SCHEMA
    }

    fn identity(&self, resource: &Resource) -> String {
        normalize(&resource.name("path"))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().generate()
    }

    fn parse(&self, resource: &Resource) -> Result<Resource> {
        absolute(&resource.name("path"))?;
        Ok(resource.clone())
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
    /// This shows the most direct order in graphs. The File waits for the rest: see [`Provider::collects`].
    fn relations(&self, resource: &Resource, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let waits = |fragment: &usize| ["require", "subscribe"].iter().any(|name| catalog[*fragment].params.has(name));
        let fragments = fragments_of(resource, catalog).into_iter().filter(waits);
        fragments.chain(catalog.find("File", &self.identity(resource))).map(Relation::require).collect()
    }
}

impl Generate for ConcatFiles {
    fn generate(&self, resource: &Resource, _: &Resource, catalog: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        let given = &resource.params;
        let is_present = given.choice("ensure", &[("present", true), ("absent", false)])?.unwrap_or(true);
        let is_wanted = given.flag("create_empty_file")?.unwrap_or(true) || !fragments_of(resource, catalog).is_empty();
        let mut params = given.clone();
        params.retain(&FILE_PARAMETERS);
        params.set("ensure", if is_present && is_wanted { "file" } else { "absent" });
        Ok(vec![Resource::new("File", self.identity(resource), params)])
    }
}

impl Provider for Fragments {
    /// The target, and the tags that may stand in for it.
    type Spec = (Option<String>, Vec<String>);

    ragent_api::changes_nothing!();

    fn schema(&self) -> &'static Schema {
        &FRAGMENT_SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.generate()
    }

    fn parse(&self, resource: &Resource) -> Result<Self::Spec> {
        Fragment::parse(resource)?;
        let target = resource.params.text("target")?;
        let tags = resource.params.texts("tag")?.unwrap_or_default();
        ragent_api::ensure!(target.is_some() || !tags.is_empty(), "No 'target' or 'tag' set");
        Ok((target, tags))
    }
}

impl Generate for Fragments {
    fn generate(
        &self,
        _: &Resource,
        (target, tags): &Self::Spec,
        catalog: &CatalogIndex,
        host: &Reader,
    ) -> Result<Vec<Resource>> {
        let is_named = target.as_ref().is_some_and(|target| catalog.find(FILE_SCHEMA.kind, target).is_some());
        if !is_named && tags.iter().all(|tag| catalog.with_parameter(FILE_SCHEMA.kind, "tag", tag).is_empty()) {
            let target = target.as_deref().unwrap_or_default();
            host.log(
                Level::Warning,
                format_args!("Target Concat_file with path or title '{target}' not found in the catalog"),
            );
        }
        Ok(Vec::new())
    }
}

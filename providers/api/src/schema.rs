//! What a type accepts. The engine refuses any other parameter, and the type reference is printed from this.

use crate::{Params, Resource, Value};

/// Write it with `..Schema::DEFAULT`, and only the fields that differ.
#[derive(Debug)]
pub struct Schema {
    /// The type as references spell it: `File`, `Ssh_authorized_key`.
    pub kind: &'static str,
    pub doc: &'static str,
    /// Values of the `provider` parameter. The engine fails a resource that asks for another.
    pub providers: &'static [&'static str],
    /// Without metaparameters and `provider`. The first namevar also answers to `name`.
    pub attributes: &'static [Attribute],
    /// Whether it takes notifications. Without [`crate::Refresh`] it only passes them on.
    pub refreshes: bool,
    /// Two resources with one identity are an error.
    pub is_exclusive: bool,
    /// It changes in every run, so no change of it is corrective.
    pub is_never_in_sync: bool,
    /// Its turn neither sees nor affects any file. See also [`crate::Footprint`].
    pub ignores_files: bool,
    /// Its changes and refreshes run programs, whose effects noop can't foresee.
    pub has_side_effects: bool,
    /// What it generates removes things, so it generates last, when all that is managed is known.
    pub removes_unmanaged: bool,
    /// Whether a parameter is needed before the run starts, so that a Deferred value for it can't wait.
    /// Metaparameters, `name`, `path` and `provider` always are.
    pub is_read_early: fn(&Params, &str) -> bool,
    /// A Deferred value for its namevar can wait for its turn.
    pub defers_namevar: bool,
    /// What it generates gets its Deferred values uncalled.
    pub passes_on_deferred: bool,
    /// For `ragent why`: the files that it changes, beside those that it claims. Relative names are passed over.
    pub affected_paths: fn(&Resource) -> Vec<String>,
}

#[derive(Debug)]
pub struct Attribute {
    pub name: &'static str,
    pub role: Role,
    pub doc: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Identifies the resource; defaults to the title.
    Namevar,
    /// State on the host that can be read and changed.
    Property,
    /// Steers how properties are managed.
    Parameter,
}

impl Attribute {
    pub const fn namevar(name: &'static str, doc: &'static str) -> Self {
        Self { name, role: Role::Namevar, doc }
    }

    pub const fn property(name: &'static str, doc: &'static str) -> Self {
        Self { name, role: Role::Property, doc }
    }

    pub const fn parameter(name: &'static str, doc: &'static str) -> Self {
        Self { name, role: Role::Parameter, doc }
    }
}

fn path_and_target(resource: &Resource) -> Vec<String> {
    let target = resource.params.text("target").unwrap_or_default();
    [resource.name("path")].into_iter().chain(target).collect()
}

impl Schema {
    pub const DEFAULT: Self = Self {
        kind: "",
        doc: "",
        providers: &[],
        attributes: &[],
        refreshes: false,
        is_exclusive: false,
        is_never_in_sync: false,
        ignores_files: false,
        has_side_effects: false,
        removes_unmanaged: false,
        is_read_early: |_, _| false,
        defers_namevar: false,
        passes_on_deferred: false,
        affected_paths: path_and_target,
    };

    pub fn given_properties(&self, resource: &Resource) -> Vec<(&'static str, Value)> {
        self.named(Role::Property).filter_map(|name| Some((name, resource.params.get(name)?.clone()))).collect()
    }

    pub fn namevar(&self) -> &'static str {
        self.named(Role::Namevar).next().unwrap_or("name")
    }

    pub fn named(&self, role: Role) -> impl Iterator<Item = &'static str> {
        self.attributes.iter().filter(move |attribute| attribute.role == role).map(|attribute| attribute.name)
    }

    pub fn accepts(&self, name: &str) -> bool {
        name == "name" || name == "provider" || self.attributes.iter().any(|attribute| attribute.name == name)
    }
}

/// Parameters that every type takes, and that the engine honours.
pub const METAPARAMETERS: [(&str, &str); 11] = [
    ("alias", "More names to which the resource answers in references."),
    ("audit", "Properties whose changes between runs are reported, or `all`."),
    ("before", "Resources that wait for this one."),
    ("loglevel", "The level at which the resource's changes are logged."),
    ("noop", "Report changes without making them."),
    ("notify", "Resources that wait for this one, and are refreshed when it changes."),
    ("require", "Resources that this one waits for."),
    ("schedule", "The schedule outside of which the resource is skipped."),
    ("stage", "The run stage of a class."),
    ("subscribe", "Resources that this one waits for, and whose changes refresh it."),
    ("tag", "More tags for `--tags` and `--skip_tags`."),
];

pub fn is_metaparameter(name: &str) -> bool {
    METAPARAMETERS.iter().any(|(meta, _)| *meta == name)
}

//! What a type accepts. The engine refuses any other parameter, and the type reference is printed from this.

#[derive(Debug)]
pub struct Schema {
    /// The type as references spell it: `File`, `Ssh_authorized_key`.
    pub kind: &'static str,
    pub doc: &'static str,
    /// Values of the `provider` parameter. The engine fails a resource that asks for another.
    pub providers: &'static [&'static str],
    /// Without metaparameters and `provider`. The first namevar also answers to `name`.
    pub attributes: &'static [Attribute],
    /// Whether notifications reach [`crate::Provider::refresh`].
    pub refreshes: bool,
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

impl Schema {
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

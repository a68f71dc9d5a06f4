//! A catalog made ready to apply: each resource with its provider, its validated spec and its containers.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use ragent_api::log::{Level, Subject};
use ragent_api::{AnyProvider, AnySpec, CatalogIndex, Host, Params, Resource, Value};

use crate::Registry;
use crate::catalog::{Entry, capitalize, split_reference};
use crate::guard::guarded;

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

/// Shorter texts turn up in messages by chance, and cutting them out would only garble those.
const SHORTEST_SCRUBBED: usize = 4;

pub struct Model<'registry> {
    registry: &'registry Registry,
    pub index: CatalogIndex,
    /// By position in `index`.
    pub members: Vec<Member<'registry>>,
}

pub struct Member<'registry> {
    pub body: Body<'registry>,
    /// The first is the one that reports name. A class that is `contain`ed has several.
    pub containers: Vec<usize>,
    pub generated_by: Option<usize>,
    /// The outer containers' names, as reports list them.
    pub containment: Rc<[String]>,
    /// Why something that it waits for will never be applied, although the graph has no edge to say so.
    pub unmet: Option<String>,
}

impl Member<'_> {
    fn new(generated_by: Option<usize>, containment: Rc<[String]>) -> Self {
        Self { body: Body::Container, containers: Vec::new(), generated_by, containment, unmet: None }
    }
}

pub enum Body<'registry> {
    /// A stage, class, node or instance of a defined type.
    Container,
    Managed(&'registry AnyProvider, AnySpec),
    /// It fails with this message when its turn comes.
    Broken(String),
}

impl<'registry> Model<'registry> {
    /// An error means that the catalog as a whole makes no sense. A bad resource only breaks itself.
    pub fn new(entries: Vec<Entry>, edges: &[(Box<str>, Box<str>)], registry: &'registry Registry) -> Result<Self> {
        let mut model = Self { registry, index: CatalogIndex::default(), members: Vec::with_capacity(entries.len()) };
        let mut is_container = Vec::with_capacity(entries.len());
        let outermost: Rc<[String]> = Rc::new([]);
        for Entry { resource, is_defined } in entries {
            ensure!(model.index.find(resource.kind, &resource.title).is_none(), "{resource} is declared twice");
            is_container.push(
                is_defined || matches!(resource.kind, "Class" | "Stage" | "Node") || resource.kind.contains("::"),
            );
            model.index.add(resource);
            model.members.push(Member::new(None, Rc::clone(&outermost)));
        }
        for (container, member) in edges {
            let find = |reference| {
                model
                    .resolve(reference)
                    .with_context(|| format!("an edge names {reference}, which is not in the catalog"))
            };
            let (container, member) = (find(container)?, find(member)?);
            is_container[container] |= registry.get(model.index[container].kind).is_none();
            model.members[member].containers.push(container);
        }
        for (position, is_container) in is_container.into_iter().enumerate() {
            model.add_aliases(position);
            if !is_container {
                model.members[position].body = model.admit(position);
            }
        }
        model.trace_containment();
        Ok(model)
    }

    /// Adds a resource that the catalog does not declare, unless it has one of that name.
    pub fn add(&mut self, mut resource: Resource, generated_by: Option<usize>) {
        let Some(provider) = self.registry.get(resource.kind) else { return };
        if [&resource.title, &provider.identity(&resource)]
            .iter()
            .any(|name| self.index.find(resource.kind, name).is_some())
        {
            return;
        }
        let mut containment = Rc::from([]);
        let mut tags = vec![ragent_api::intern(&resource.kind.to_lowercase())];
        if let Some(parent) = generated_by {
            containment = Rc::clone(&self.members[parent].containment);
            let parent = &self.index[parent];
            for name in ["noop", "schedule", "loglevel"] {
                if let Some(value) = parent.params.get(name).filter(|_| !resource.params.has(name)) {
                    resource.params.set(name, value.clone());
                }
            }
            tags.extend(&parent.tags);
        }
        for tag in tags {
            if !resource.tags.contains(&tag) {
                resource.tags.push(tag);
            }
        }
        let position = self.index.add(resource);
        self.members.push(Member::new(generated_by, containment));
        self.members[position].body = self.admit(position);
    }

    /// Lets each resource add others. Those that remove things go last, so that they see all that is managed.
    pub fn generate(&mut self, host: &Host) {
        for removers in [false, true] {
            let mut position = 0;
            while position < self.members.len() {
                if matches!(self.index[position].kind, "Tidy" | "Resources") == removers {
                    self.generate_from(position, host);
                }
                position += 1;
            }
        }
    }

    fn generate_from(&mut self, position: usize, host: &Host) {
        if let Body::Managed(provider, spec) = &mut self.members[position].body
            && let Err(error) = guarded(|| provider.resolve(spec, &self.index))
        {
            self.members[position].body = Body::Broken(format!("{error:#}"));
        }
        let Body::Managed(provider, spec) = &self.members[position].body else { return };
        host.attend_to(self.subject(position));
        match guarded(|| provider.generate(&self.index[position], spec, &self.index, host.reader())) {
            Ok(generated) => generated.into_iter().for_each(|resource| self.add(resource, Some(position))),
            Err(error) => {
                let message = format!("Failed to generate additional resources using 'generate': {error:#}");
                self.members[position].body = Body::Broken(message);
            }
        }
    }

    fn add_aliases(&mut self, position: usize) {
        for alias in self.index[position].params.texts("alias").unwrap_or_default().unwrap_or_default() {
            // A title wins over another resource's alias.
            let _ = self.index.alias(position, &alias);
        }
    }

    /// Registers what the resource manages, even if it is invalid: nothing may purge that meanwhile.
    fn admit(&mut self, position: usize) -> Body<'registry> {
        let resource = &self.index[position];
        let Some(provider) = self.registry.get(resource.kind) else {
            let message = format!("Resource type '{}' is not supported by ragent", resource.kind.to_lowercase());
            let named = ["path", "target", "name"].map(|name| resource.params.get(name).and_then(Value::to_text));
            let names: Vec<_> = named.into_iter().flatten().chain([resource.title.clone()]).collect();
            for name in names {
                let _ = self.index.alias(position, &name);
                if name.starts_with('/') {
                    self.index.claim(Path::new(&name));
                }
            }
            return Body::Broken(message);
        };
        let admitted = guarded(|| {
            let (identity, claims) = (provider.identity(&self.index[position]), provider.claims(&self.index[position]));
            claims.iter().for_each(|path| self.index.claim(path));
            let rival = self.index.alias(position, &identity).err().map(|rival| &self.index[rival]);
            let resource = &self.index[position];
            if let Some(rival) = rival.filter(|rival| resource.kind == "File" && provider.identity(rival) == identity) {
                bail!("{identity} is already managed by {rival}");
            }
            check_parameters(resource, provider, self.members[position].generated_by.is_some())?;
            provider.parse(resource)
        });
        admitted.map_or_else(|error| Body::Broken(format!("{error:#}")), |spec| Body::Managed(provider, spec))
    }

    fn trace_containment(&mut self) {
        let mut inside: Vec<Option<Rc<[String]>>> = vec![None; self.members.len()];
        for position in 0..self.members.len() {
            let Some(&container) = self.members[position].containers.first() else { continue };
            let path = inside[container].get_or_insert_with(|| {
                let outward =
                    std::iter::successors(Some(container), |&inner| self.members[inner].containers.first().copied());
                // The bound ends a loop of containers, which the graph then reports.
                let mut names: Vec<_> = outward.take(self.members.len()).map(|at| path_name(&self.index[at])).collect();
                names.reverse();
                names.into()
            });
            self.members[position].containment = Rc::clone(path);
        }
    }

    /// The resource that a reference names by its title, an alias or its namevar.
    pub fn resolve(&self, reference: &str) -> Option<usize> {
        let (kind, title) = split_reference(reference)?;
        self.index.find(kind, title).or_else(|| {
            let kind = capitalize(kind);
            let canonical = match self.registry.get(&kind) {
                Some(provider) => provider.identity(&Resource::new(provider.schema().kind, title, Params::default())),
                None if kind == "Class" => capitalize(title),
                None => title.to_owned(),
            };
            self.index.find(&kind, title).or_else(|| self.index.find(&kind, &canonical))
        })
    }

    pub fn is_container(&self, position: usize) -> bool {
        matches!(self.members[position].body, Body::Container)
    }

    pub fn is_unsupported(&self, position: usize) -> bool {
        !self.is_container(position) && self.registry.get(self.index[position].kind).is_none()
    }

    /// The resource in the manifests that this one is, or that generated it.
    pub fn declaration_of(&self, position: usize) -> usize {
        std::iter::successors(Some(position), |&at| self.members[at].generated_by).last().unwrap_or(position)
    }

    pub fn subject(&self, position: usize) -> Rc<Subject> {
        self.subject_for(position, &self.index[position].title)
    }

    /// For the resource itself, or for a child of it with another title.
    pub fn subject_for(&self, position: usize, title: &str) -> Rc<Subject> {
        let resource = &self.index[position];
        let reference = [resource.kind, "[", title, "]"].concat();
        let mut path = String::new();
        if !self.is_container(position) {
            self.members[position].containment.iter().for_each(|name| path.extend(["/", name]));
            path.push('/');
        }
        path.push_str(&reference);
        let is_own = title == resource.title;
        Rc::new(Subject {
            path,
            reference,
            tags: resource.tags.clone(),
            file: resource.file.filter(|_| is_own),
            line: resource.line.filter(|_| is_own),
            level: resource.params.choice("loglevel", &Level::NAMED).unwrap_or_default(),
            secrets: secrets(&resource.params),
        })
    }
}

fn path_name(container: &Resource) -> String {
    if container.kind == "Class" { container.title.clone() } else { container.to_string() }
}

fn check_parameters(resource: &Resource, provider: &AnyProvider, generated: bool) -> Result<()> {
    let (schema, params) = (provider.schema(), &resource.params);
    let kind = || resource.kind.to_lowercase();
    for (name, value) in params.iter() {
        let known = generated || schema.accepts(name) || METAPARAMETERS.iter().any(|(meta, _)| *meta == name);
        ensure!(known, "Type {} has no parameter named '{name}' that ragent supports", kind());
        let mut deferred = None;
        value.walk(&mut |value| {
            if let Value::Deferred(call) = value {
                deferred.get_or_insert(&call.0);
            }
        });
        if let Some(function) = deferred {
            bail!("Parameter {name} calls the Deferred function '{function}', which ragent cannot run");
        }
    }
    if let Some(wanted) = params.text("provider")?.filter(|wanted| !schema.providers.contains(&wanted.as_str())) {
        bail!("Provider '{wanted}' of type {} is not supported by ragent", kind());
    }
    params.flag("noop")?;
    params.choice("loglevel", &Level::NAMED)?;
    params.text("schedule")?;
    Ok(())
}

/// Each sensitive text, and each of its lines, since tools quote their input by the line.
fn secrets(params: &Params) -> Vec<String> {
    let mut secrets = Vec::new();
    for value in params.sensitive_names().iter().filter_map(|name| params.get(name)) {
        value.walk(&mut |value| {
            let text = value.to_text().unwrap_or_default();
            let parts = text.lines().chain([text.as_str()]).map(str::trim);
            secrets.extend(parts.filter(|part| part.len() >= SHORTEST_SCRUBBED).map(str::to_owned));
        });
    }
    secrets.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    secrets.dedup();
    secrets
}

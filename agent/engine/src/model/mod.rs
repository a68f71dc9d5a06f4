//! A catalog made ready to apply: each resource with its provider, its validated spec and its containers.

mod admit;
mod claims;
mod generate;
mod turn;
mod watching;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use ragent_api::{AnyProvider, AnySpec, CatalogIndex, Params, Resource, Route, Schema};
use ragent_base::limits;
use ragent_base::log::{Level, Subject, SubjectDetails};

pub use self::watching::Dormant;
use crate::catalog::{Entry, split_reference};
use crate::registry::Registry;
use ragent_api::capitalize;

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
    pub missing_dependency: Option<String>,
    pub route: Route,
    /// The provider that its route leads to, even if it is invalid.
    routed_to: Option<&'registry AnyProvider>,
    /// Why no built-in provider takes it.
    pub reason: Option<Box<str>>,
    pub late: Option<Box<Late<'registry>>>,
    /// What it comes to in its turn, if a plugin has set one of its parameters.
    edited: OnceCell<Box<Evaluated>>,
    /// The sorted positions of the resources that go into its work.
    pub collects: Box<[usize]>,
}

/// A resource with all its values, and its spec or why it has none.
type Evaluated = (Resource, Result<AnySpec, String>);

impl Member<'_> {
    fn new(generated_by: Option<usize>, containment: Rc<[String]>) -> Self {
        Self {
            body: Body::Container,
            containers: Vec::new(),
            generated_by,
            containment,
            missing_dependency: None,
            route: Route::Native,
            routed_to: None,
            reason: None,
            late: None,
            edited: OnceCell::new(),
            collects: Box::default(),
        }
    }

    /// Why it can't be applied, if that is known before its turn.
    pub fn problem(&self) -> Option<&str> {
        match &self.body {
            Body::Invalid(problem) if self.late.is_none() => Some(problem),
            _ => None,
        }
    }

    /// It will fail in its turn, whatever its Deferred functions would give.
    pub fn invalidate(&mut self, problem: String) {
        self.body = Body::Invalid(problem);
        self.late = None;
    }
}

/// A resource whose Deferred functions are called when its turn comes. Until then the index has it without
/// those parameters.
pub struct Late<'registry> {
    provider: &'registry AnyProvider,
    unevaluated: Resource,
    evaluated: OnceCell<Evaluated>,
}

impl<'registry> Late<'registry> {
    fn new(provider: &'registry AnyProvider, unevaluated: Resource) -> Box<Self> {
        Box::new(Self { provider, unevaluated, evaluated: OnceCell::new() })
    }
}

pub enum Body<'registry> {
    /// A stage, class, node or instance of a defined type.
    Container,
    Managed(&'registry AnyProvider, AnySpec),
    /// It fails with this message when its turn comes.
    Invalid(String),
    /// A repair has no use for it, and it would need a plugin.
    Dormant,
}

impl<'registry> Model<'registry> {
    /// An error means that the catalog as a whole makes no sense. A bad resource only fails itself.
    pub fn new(
        entries: Vec<Entry>,
        edges: &[(Box<str>, Box<str>)],
        dormant: &[Dormant],
        registry: &'registry Registry,
    ) -> Result<Self> {
        let dormant: HashMap<_, _> = dormant.iter().map(|dormant| (dormant.position, dormant)).collect();
        let mut model = Self { registry, index: CatalogIndex::default(), members: Vec::with_capacity(entries.len()) };
        let mut is_container = Vec::with_capacity(entries.len());
        let mut deferrals = HashMap::new();
        let outermost: Rc<[String]> = Rc::new([]);
        for (position, Entry { mut resource, is_defined }) in entries.into_iter().enumerate() {
            ensure!(model.index.find(resource.kind, &resource.title).is_none(), "{resource} is declared twice");
            is_container.push(is_defined || is_container_kind(resource.kind));
            let is_admitted = !is_container[position] && !dormant.contains_key(&position);
            if is_admitted && resource.params.deferred().next().is_some() {
                deferrals.insert(position, model.call_functions(&mut resource));
            }
            model.index.add(resource);
            model.members.push(Member::new(None, Rc::clone(&outermost)));
        }
        for (container, member) in edges {
            let find = |reference| {
                model
                    .resolve(reference)
                    .with_context(|| format!("an edge names {reference}, which is not in the catalog"))
            };
            let container = find(container)?;
            let member = find(member)?;
            is_container[container] |= registry.get(model.index[container].kind).is_none();
            model.members[member].containers.push(container);
        }
        for (position, is_container) in is_container.into_iter().enumerate() {
            model.add_aliases(position);
            if let Some(dormant) = dormant.get(&position) {
                model.leave_dormant(dormant);
            } else if !is_container {
                model.admit(position, deferrals.remove(&position).unwrap_or(Ok(None)));
            }
        }
        model.trace_containment()?;
        Ok(model)
    }

    fn add_aliases(&mut self, position: usize) {
        for alias in self.index[position].params.texts("alias").unwrap_or_default().unwrap_or_default() {
            // A title wins over another resource's alias.
            let _ = self.index.alias(position, &alias);
        }
    }

    /// Each container has a list of all around it, so the cost grows with the square of the depth.
    fn trace_containment(&mut self) -> Result<()> {
        let mut inside: Vec<Option<Rc<[String]>>> = vec![None; self.members.len()];
        for position in 0..self.members.len() {
            let Some(&container) = self.members[position].containers.first() else { continue };
            let path = match &mut inside[container] {
                Some(known) => known,
                unknown => unknown.insert(self.path_to(container)?),
            };
            self.members[position].containment = Rc::clone(path);
        }
        Ok(())
    }

    fn path_to(&self, container: usize) -> Result<Rc<[String]>> {
        let outward = std::iter::successors(Some(container), |&inner| self.members[inner].containers.first().copied());
        // A loop of containers is for the graph to report.
        let mut seen = HashSet::new();
        let chain: Vec<_> = outward.take_while(|at| seen.insert(*at)).collect();
        if chain.len() > limits::CONTAINMENT.get() {
            return Err(limits::CONTAINMENT.refusal(&format!("what {} holds lies in", self.index[container])));
        }
        Ok(chain.into_iter().rev().map(|at| path_name(&self.index[at])).collect())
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

    /// The resource that manages a whole file, however its path is spelled.
    pub fn resolve_path(&self, path: &str) -> Option<usize> {
        let clean: std::path::PathBuf = std::path::Path::new(path).components().collect();
        self.index.file(path).or_else(|| self.index.file(clean.to_str()?))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Resource, &Member<'registry>)> {
        self.index.resources().iter().zip(&self.members)
    }

    pub fn first_invalid(&self) -> Option<(&Resource, &str)> {
        self.iter().find_map(|(resource, member)| Some((resource, member.problem()?)))
    }

    pub fn schema(&self, position: usize) -> &'static Schema {
        self.registry.schema(self.index[position].kind)
    }

    pub fn schedule(&self, name: &str) -> Option<usize> {
        self.index.find(self.registry.schedule_kind?, name)
    }

    pub fn is_container(&self, position: usize) -> bool {
        matches!(self.members[position].body, Body::Container)
    }

    pub fn is_foreign_type(&self, position: usize) -> bool {
        !self.is_container(position) && self.registry.get(self.index[position].kind).is_none()
    }

    /// The resource in the manifests that this one is, or that generated it.
    pub fn declaration_of(&self, position: usize) -> usize {
        std::iter::successors(Some(position), |&at| self.members[at].generated_by).last().unwrap_or(position)
    }

    /// The resource with its Deferred values, once it has them.
    pub fn resource(&self, position: usize) -> &Resource {
        let member = &self.members[position];
        let evaluated = member.edited.get().map(Box::as_ref).or_else(|| member.late.as_ref()?.evaluated.get());
        evaluated.map_or(&self.index[position], |(resource, _)| resource)
    }

    pub fn provider(&self, position: usize) -> Option<&'registry AnyProvider> {
        match &self.members[position] {
            Member { body: Body::Managed(provider, _), .. } => Some(provider),
            Member { late, .. } => late.as_ref().map(|late| late.provider),
        }
    }

    pub fn can_refresh(&self, position: usize) -> bool {
        self.provider(position).is_some_and(|provider| provider.schema().refreshes)
    }

    pub fn subject(&self, position: usize) -> Rc<Subject> {
        self.subject_for(position, self.index[position].kind, &self.index[position].title)
    }

    /// For the resource itself, or for a child of it with another title.
    pub fn subject_for(&self, position: usize, kind: &str, title: &str) -> Rc<Subject> {
        let resource = self.resource(position);
        let reference = [kind, "[", title, "]"].concat();
        let mut path = String::with_capacity(reference.len() + 64);
        if !self.is_container(position) {
            for name in self.members[position].containment.iter() {
                path.extend(["/", name]);
            }
            path.push('/');
        }
        path.push_str(&reference);
        let is_own = title == resource.title;
        Rc::new(Subject::new(SubjectDetails {
            path,
            reference,
            tags: resource.tags.clone(),
            file: resource.file.filter(|_| is_own),
            line: resource.line.filter(|_| is_own),
            level: resource.params.choice("loglevel", &Level::NAMED).unwrap_or_default(),
            secrets: resource.params.secrets(),
        }))
    }
}

/// Only a defined type has `::` in its name.
fn is_container_kind(kind: &str) -> bool {
    matches!(kind, "Class" | "Stage" | "Node") || kind.contains("::")
}

fn path_name(container: &Resource) -> String {
    if container.kind == "Class" { container.title.clone() } else { container.to_string() }
}

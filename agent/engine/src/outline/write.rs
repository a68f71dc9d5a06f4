//! Tells a catalog that is new from one that is known, and outlines only the new one.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use ragent_api::{Reader, Resource, Route, Value};
use ragent_base::log::REDACTED;

use super::paths::managed_paths;
use super::secrets::{is_secret, shown};
use super::{Background, FORMAT, Header, Item, Link, Outline};
use crate::catalog::Catalog;
use crate::graph::{Edge, Graph};
use crate::model::Model;

/// What must be noted of a catalog before its Deferred functions are called.
pub(crate) struct Draft {
    /// Of all that an outline shows, and so neither of the catalog's version nor of its secrets.
    pub fingerprint: String,
    /// By position, the same for each resource alone, wherever it is declared.
    pub(super) declarations: Vec<u64>,
    /// By position, the parameters that are functions' results, which may be secret.
    deferred: HashMap<usize, Vec<(&'static str, String)>>,
    /// By title, the checksum of what a static catalog says of a file's sources.
    pub(super) sources: HashMap<String, String>,
}

impl Draft {
    pub fn of(catalog: &Catalog) -> Self {
        let mut hasher = DefaultHasher::new();
        let mut deferred = HashMap::new();
        let mut declarations = Vec::new();
        (FORMAT, &catalog.edges).hash(&mut hasher);
        for (position, resource) in catalog.resources().enumerate() {
            let (declaration, has_functions) = hash_parameters(resource);
            if has_functions {
                let calls = resource.params.deferred().map(|(name, call)| (name, format!("Deferred('{call}')")));
                deferred.insert(position, calls.collect());
            }
            (resource.kind, &resource.title, resource.file, resource.line, declaration).hash(&mut hasher);
            declarations.push(declaration);
        }
        let sources = catalog.source_checksums();
        // A sum, since the order of a map is left to chance.
        let of_source = |source: (&String, &String)| {
            let mut hasher = DefaultHasher::new();
            source.hash(&mut hasher);
            hasher.finish()
        };
        hasher.write_u64(sources.iter().map(of_source).fold(0, u64::wrapping_add));
        Draft { fingerprint: format!("{:016x}", hasher.finish()), declarations, deferred, sources }
    }

    pub fn calls_functions(&self, position: usize) -> bool {
        self.deferred.contains_key(&position)
    }

    /// Of a declared resource, even once its functions have been called.
    pub fn deferred_parameters(&self, position: usize) -> impl Iterator<Item = &'static str> {
        self.deferred.get(&position).into_iter().flatten().map(|(name, _)| *name)
    }

    /// Costs one `stat` if the directory has this catalog already.
    pub fn keep(&self, directory: &Path, model: &Model, graph: &Graph, host: &Reader) -> Result<()> {
        let path = Outline::path(directory, &self.fingerprint);
        if path.exists() {
            return Ok(());
        }
        let mut dropped: HashMap<NodeIndex, Vec<(NodeIndex, Edge)>> = HashMap::new();
        for &(from, to, edge) in graph.dropped.iter() {
            dropped.entry(to).or_default().push((from, edge));
        }
        ragent_base::atomic::write_with(&path, 0o600, |out| {
            write_line(out, &Header { format: FORMAT, items: model.members.len() })?;
            for position in 0..model.members.len() {
                let node = NodeIndex::new(position);
                let mut after = Vec::new();
                for edge in graph.dag.edges_directed(node, Incoming) {
                    if edge.weight().origin.is_relationship() {
                        after.push(link(graph, edge.source(), edge.weight(), false));
                    }
                }
                for (from, edge) in dropped.remove(&node).unwrap_or_default() {
                    after.push(link(graph, from, &edge, true));
                }
                after.sort_by_key(|link| link.other);
                write_line(out, &Item { after, ..self.item(model, position, host) })?;
            }
            Ok(())
        })
    }

    /// By reference, for each of these resources.
    pub fn backgrounds<'a>(
        &self,
        model: &Model,
        references: impl Iterator<Item = &'a str>,
        host: &Reader,
    ) -> HashMap<String, Background> {
        let positions: HashSet<usize> = references.filter_map(|reference| model.resolve(reference)).collect();
        let background = |position: usize| {
            let declared = model.declaration_of(position);
            let generator = (declared != position).then(|| &model.index[declared]);
            // What was generated may carry the secrets of its generator, unmarked.
            let secrets = generator.map(|generator| generator.params.secrets()).unwrap_or_default();
            let mut paths = generator.map(|_| managed_paths(model, position, host)).unwrap_or_default();
            paths.retain(|path| !secrets.iter().any(|secret| path.contains(secret)));
            let declaration = self.declarations.get(declared).map(|hash| format!("{hash:016x}"));
            Background { declaration, generated_by: generator.map(Resource::to_string), paths }
        };
        positions.into_iter().map(|position| (model.index[position].to_string(), background(position))).collect()
    }

    fn item(&self, model: &Model, position: usize, host: &Reader) -> Item {
        let resource = &model.index[position];
        let member = &model.members[position];
        let secrets = resource.params.secrets();
        let calls = self.deferred.get(&position).map_or(&[][..], Vec::as_slice);
        let is_secret = |name: &str| is_secret(resource, name);
        let is_public = |name: &str| !is_secret(name) && !calls.iter().any(|(called, _)| *called == name);
        let texts = |name| resource.params.texts(name).ok().flatten().unwrap_or_default();
        let mut item = Item {
            reference: resource.to_string(),
            file: resource.file.map(str::to_owned),
            line: resource.line,
            is_container: model.is_container(position),
            is_added: position >= self.declarations.len(),
            is_plugins: matches!(member.route, Route::Ruby | Route::Outside),
            containers: member.containers.to_vec(),
            generated_by: member.generated_by,
            names: ["name", "path", "alias"].into_iter().filter(|name| is_public(name)).flat_map(texts).collect(),
            ..Item::default()
        };
        item.names.retain(|name| *name != resource.title && model.index.find(resource.kind, name) == Some(position));
        if !item.is_container && ["path", "target", "name"].into_iter().all(is_public) {
            item.paths = managed_paths(model, position, host);
        }
        // What was generated may carry the secrets of its generator, unmarked.
        if !item.is_added {
            // A class's arguments reach its resources anyway, and are marked less often than those.
            let is_shown = |name: &str| !item.is_container || ragent_api::is_metaparameter(name);
            let shown = resource.params.iter().filter(|(name, _)| is_shown(name)).map(|(name, value)| {
                (name.to_owned(), if is_secret(name) { REDACTED.into() } else { shown(name, value, &secrets) })
            });
            item.parameters = shown.collect();
            item.parameters.extend(calls.iter().map(|(name, call)| (name.to_string(), call.clone())));
            if let Some(checksum) = self.sources.get(&resource.title)
                && model.index.file(&resource.title) == Some(position)
            {
                item.parameters.insert("source content".into(), checksum.clone());
            }
        }
        item
    }
}

fn link(graph: &Graph, from: NodeIndex, edge: &Edge, is_dropped: bool) -> Link {
    Link { other: graph.dag[from].position, origin: edge.origin.name(), owner: edge.owner, is_dropped }
}

/// Leaves the secret values out. Also returns whether there is a Deferred value.
fn hash_parameters(resource: &Resource) -> (u64, bool) {
    let mut hasher = DefaultHasher::new();
    let mut has_functions = false;
    for (name, value) in resource.params.iter() {
        let is_public = !is_secret(resource, name);
        (name, is_public).hash(&mut hasher);
        value.walk(&mut |part| {
            let is_call = matches!(part, Value::Deferred(_));
            has_functions |= is_call;
            if is_public || is_call {
                hash_part(part, &mut hasher);
            }
        });
    }
    (hasher.finish(), has_functions)
}

fn write_line(out: &mut dyn Write, value: &impl serde::Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    out.write_all(&line)
}

/// Without what is inside the value, which the walk comes to next.
fn hash_part(value: &Value, hasher: &mut DefaultHasher) {
    match value {
        Value::Text(text) => text.hash(hasher),
        Value::Bytes(bytes) => bytes.hash(hasher),
        Value::List(items) => items.len().hash(hasher),
        Value::Map(pairs) => {
            for (key, _) in pairs {
                key.walk(&mut |part| hash_part(part, hasher));
            }
        }
        Value::Deferred(call) => call.0.hash(hasher),
        Value::Rich(rich) => rich.0.hash(hasher),
        Value::Undef => hasher.write_u8(0),
        Value::Bool(flag) => flag.hash(hasher),
        Value::Int(number) => number.hash(hasher),
        Value::Float(number) => number.to_bits().hash(hasher),
    }
}

//! Tells whether two catalogs ask for the same, secrets included.

use ragent_api::Value;
use ragent_base::checksum::{Algorithm, Hasher};

use super::Draft;
use crate::model::Model;

impl Draft {
    /// It leaves out what differs between compiles of the same code, or changes nothing on the host: the version,
    /// where each resource is declared, the arguments of classes, and messages.
    pub fn digest(&self, model: &Model) -> String {
        let mut hasher = Algorithm::Sha256.hasher();
        for (position, declaration) in self.declarations.iter().enumerate() {
            let resource = &model.index[position];
            if model.schema(position).is_never_in_sync {
                continue;
            }
            add_text(&mut hasher, resource.kind);
            add_text(&mut hasher, &resource.title);
            for container in &model.members[position].containers {
                add_text(&mut hasher, &model.index[*container].title);
            }
            // The functions' results have taken their place in the resource.
            if self.calls_functions(position) {
                hasher.update(&declaration.to_le_bytes());
                continue;
            }
            for (name, value) in resource.params.iter() {
                if !model.is_container(position) || ragent_api::is_metaparameter(name) {
                    add_text(&mut hasher, name);
                    add_value(&mut hasher, value);
                }
            }
            if let Some(checksum) = self.sources.get(&resource.title) {
                add_text(&mut hasher, checksum);
            }
        }
        hasher.finish().value
    }
}

fn add_text(hasher: &mut Hasher, text: impl AsRef<[u8]>) {
    hasher.update(text.as_ref());
    hasher.update(b"\0");
}

fn add_value(hasher: &mut Hasher, value: &Value) {
    match value {
        Value::Text(text) => add_text(hasher, &**text),
        Value::Bytes(bytes) => add_text(hasher, bytes),
        Value::List(items) => {
            for item in items {
                add_value(hasher, item);
            }
        }
        other => add_text(hasher, other.to_string()),
    }
}

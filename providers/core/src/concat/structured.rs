//! Merges fragments that are JSON or YAML documents. No error quotes a value, which may be a secret.

use std::collections::{HashMap, HashSet};

use json_comments::CommentSettings;
use ragent_api::{Result, bail};
use serde_json::{Map, Value as Json};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Yaml,
    Json { pretty: bool, as_list: bool },
}

impl Format {
    pub const NAMED: [(&'static str, Option<Self>); 6] = [
        ("plain", None),
        ("yaml", Some(Self::Yaml)),
        ("json", Some(Self::Json { pretty: false, as_list: false })),
        ("json-pretty", Some(Self::Json { pretty: true, as_list: false })),
        ("json-array", Some(Self::Json { pretty: false, as_list: true })),
        ("json-array-pretty", Some(Self::Json { pretty: true, as_list: true })),
    ];

    /// The error is the line of the fault, where that is known.
    fn parse(self, text: &[u8]) -> Result<Json, Option<u64>> {
        match self {
            Self::Yaml => {
                let options = serde_saphyr::options! { legacy_octal_numbers: true };
                serde_saphyr::from_slice_with_options(text, options).map_err(|error| Some(error.location()?.line()))
            }
            // Ruby's parser skips comments.
            Self::Json { .. } => serde_json::from_reader(CommentSettings::c_style().strip_comments(text))
                .map_err(|error| Some(error.line() as u64)),
        }
    }

    /// `parts` are the fragments by name. YAML has many spellings, so `existing` stands if it says the same.
    pub fn merge(self, parts: &[(&str, Vec<u8>)], first_wins: bool, existing: Vec<u8>) -> Result<Vec<u8>> {
        let language = if self == Self::Yaml { "YAML" } else { "JSON" };
        let mut documents = Vec::with_capacity(parts.len());
        for (name, text) in parts {
            match self.parse(text) {
                Ok(document) => documents.push(document),
                Err(Some(line)) => bail!("Fragment '{name}' is not valid {language} at line {line}"),
                Err(None) => bail!("Fragment '{name}' is not valid {language}"),
            }
        }
        let merged = if matches!(self, Self::Json { as_list: true, .. }) {
            Json::Array(documents)
        } else {
            documents.retain(|document| !document.is_null() && !document.as_object().is_some_and(Map::is_empty));
            merge_values("", documents, first_wins)?
        };
        match self {
            Self::Yaml if self.parse(&existing).as_ref() == Ok(&merged) => Ok(existing),
            Self::Yaml => Ok(format!("---\n{}", serde_saphyr::to_string(&merged)?).into_bytes()),
            Self::Json { pretty: true, .. } => Ok(serde_json::to_vec_pretty(&merged)?),
            Self::Json { .. } => Ok(serde_json::to_vec(&merged)?),
        }
    }
}

/// Merges all the values that the fragments give one key.
fn merge_values(key: &str, mut values: Vec<Json>, first_wins: bool) -> Result<Json> {
    let Some(first) = values.first().cloned() else { return Ok(Json::Object(Map::new())) };
    let given = values.len();
    values.retain(|value| match first {
        Json::Array(_) => value.is_array(),
        Json::Object(_) => value.is_object(),
        _ => *value == first,
    });
    if values.len() < given && !first_wins {
        bail!("Duplicate key '{key}' found with different values. Use 'force' attribute to merge keys.");
    }
    match first {
        Json::Array(_) if values.len() > 1 => Ok(merge_arrays(&values)),
        Json::Object(_) if values.len() > 1 => merge_objects(&values, first_wins),
        _ => Ok(first),
    }
}

fn merge_arrays(arrays: &[Json]) -> Json {
    let mut seen = HashSet::new();
    let mut merged = Vec::new();
    for item in arrays.iter().filter_map(Json::as_array).flatten() {
        if seen.insert(item) {
            merged.push(item.clone());
        }
    }
    Json::Array(merged)
}

/// Keys stay in the order in which they first appear.
fn merge_objects(objects: &[Json], first_wins: bool) -> Result<Json> {
    let pairs = objects.iter().filter_map(Json::as_object).flatten();
    let mut by_key: HashMap<&String, Vec<Json>> = HashMap::new();
    for (key, value) in pairs.clone() {
        by_key.entry(key).or_default().push(value.clone());
    }
    let mut merged = Map::new();
    for (key, _) in pairs {
        if let Some(values) = by_key.remove(key) {
            merged.insert(key.clone(), merge_values(key, values, first_wins)?);
        }
    }
    Ok(Json::Object(merged))
}

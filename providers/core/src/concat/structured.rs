//! Merges fragments that are JSON or YAML documents. No error quotes a value, which may be a secret.

use std::collections::{HashMap, HashSet};

use json_comments::CommentSettings;
use ragent_api::{Result, anyhow, bail};
use serde_json::Value as Json;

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
        let parse = |(name, text): &(&str, Vec<u8>)| {
            self.parse(text).map_err(|line| match line {
                Some(line) => anyhow!("Fragment '{name}' is not valid {language} at line {line}"),
                None => anyhow!("Fragment '{name}' is not valid {language}"),
            })
        };
        let documents = parts.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let merged = match self {
            Self::Json { as_list: true, .. } => Json::Array(documents),
            _ => {
                let is_blank =
                    |document: &Json| document.is_null() || document.as_object().is_some_and(|it| it.is_empty());
                merge("", documents.into_iter().filter(|document| !is_blank(document)).collect(), first_wins)?
            }
        };
        Ok(match self {
            Self::Yaml if self.parse(&existing).as_ref() == Ok(&merged) => existing,
            Self::Yaml => format!("---\n{}", serde_saphyr::to_string(&merged)?).into_bytes(),
            Self::Json { pretty: true, .. } => serde_json::to_vec_pretty(&merged)?,
            Self::Json { .. } => serde_json::to_vec(&merged)?,
        })
    }
}

/// Merges all the values that the fragments give one key.
fn merge(key: &str, mut values: Vec<Json>, first_wins: bool) -> Result<Json> {
    let Some(first) = values.first().cloned() else { return Ok(Json::Object(Default::default())) };
    let given = values.len();
    values.retain(|value| match first {
        Json::Array(_) => value.is_array(),
        Json::Object(_) => value.is_object(),
        _ => *value == first,
    });
    if values.len() < given && !first_wins {
        bail!("Duplicate key '{key}' found with different values. Use 'force' attribute to merge keys.");
    }
    Ok(match first {
        _ if values.len() == 1 => first,
        Json::Array(_) => {
            let mut seen = HashSet::new();
            values.iter().filter_map(Json::as_array).flatten().filter(|item| seen.insert(*item)).cloned().collect()
        }
        Json::Object(_) => {
            let mut keys = Vec::new();
            let mut by_key: HashMap<&str, Vec<Json>> = HashMap::new();
            for (key, value) in values.iter().filter_map(Json::as_object).flatten() {
                let given = by_key.entry(key).or_default();
                keys.extend(given.is_empty().then_some(key.as_str()));
                given.push(value.clone());
            }
            let merged = |key| Ok((String::from(key), merge(key, by_key.remove(key).unwrap_or_default(), first_wins)?));
            Json::Object(keys.into_iter().map(merged).collect::<Result<_>>()?)
        }
        _ => first,
    })
}

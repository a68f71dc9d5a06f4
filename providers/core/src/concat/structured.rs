//! Merges fragments that are JSON or YAML documents. No error quotes a value, which may be a secret.

use ragent_api::{Context, Result, bail};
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

    fn parse(self, text: &[u8]) -> Option<Json> {
        match self {
            Self::Yaml => {
                serde_saphyr::from_slice_with_options(text, serde_saphyr::options! { legacy_octal_numbers: true }).ok()
            }
            Self::Json { .. } => serde_json::from_slice(text).ok(),
        }
    }

    /// `parts` are the fragments by name. YAML has many spellings, so `existing` stands if it says the same.
    pub fn merge(self, parts: &[(&str, Vec<u8>)], first_wins: bool, existing: Vec<u8>) -> Result<Vec<u8>> {
        let language = if self == Self::Yaml { "YAML" } else { "JSON" };
        let parse = |(name, text): &(&str, Vec<u8>)| {
            self.parse(text).with_context(|| format!("Fragment '{name}' is not valid {language}"))
        };
        let documents = parts.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let merged = match self {
            Self::Json { as_list: true, .. } => Json::Array(documents),
            _ => documents
                .into_iter()
                .try_fold(Json::Object(Default::default()), |all, next| merge("", all, next, first_wins))?,
        };
        Ok(match self {
            Self::Yaml if self.parse(&existing).as_ref() == Some(&merged) => existing,
            Self::Yaml => format!("---\n{}", serde_saphyr::to_string(&merged)?).into_bytes(),
            Self::Json { pretty: true, .. } => serde_json::to_vec_pretty(&merged)?,
            Self::Json { .. } => serde_json::to_vec(&merged)?,
        })
    }
}

fn merge(key: &str, first: Json, second: Json, first_wins: bool) -> Result<Json> {
    let is_blank = |document: &Json| {
        key.is_empty() && (document.is_null() || document.as_object().is_some_and(|map| map.is_empty()))
    };
    Ok(match (first, second) {
        (kept, blank) | (blank, kept) if is_blank(&blank) => kept,
        (Json::Array(first), Json::Array(second)) => {
            Json::Array(first.into_iter().chain(second).fold(Vec::new(), |mut unique, item| {
                if !unique.contains(&item) {
                    unique.push(item);
                }
                unique
            }))
        }
        (Json::Object(mut first), Json::Object(second)) => {
            for (key, value) in second {
                match first.get_mut(&key) {
                    Some(held) => *held = merge(&key, held.take(), value, first_wins)?,
                    None => drop(first.insert(key, value)),
                }
            }
            Json::Object(first)
        }
        (first, second) if first == second || first_wins => first,
        _ => bail!("Duplicate key '{key}' found with different values. Use 'force' attribute to merge keys."),
    })
}

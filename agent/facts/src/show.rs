//! Queries and output formats of `puppet facts show`.

use std::str::FromStr;

use ragent_base::yaml::to_yaml;
use serde_json::Value;

use crate::tree::{self, Tree};

/// The values of `--render-as`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Indented JSON, but a lone string goes unquoted.
    #[default]
    Console,
    Json,
    Yaml,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "console" => Ok(Format::Console),
            "json" => Ok(Format::Json),
            "yaml" => Ok(Format::Yaml),
            _ => Err(format!("I don't know how to render '{name}': use console, json or yaml")),
        }
    }
}

pub(crate) fn select(values: &Tree, queries: &[String], value_only: bool) -> Value {
    let answer = |query: &String| tree::get(values, query).cloned().unwrap_or_else(|| Value::from(""));
    let mut selected = match queries {
        [] => values.clone(),
        [query] if value_only => return answer(query),
        _ => queries.iter().map(|query| (query.clone(), answer(query))).collect(),
    };
    selected.sort_keys();
    Value::Object(selected)
}

/// The text that Puppet prints for `value`, with its final newline.
pub fn render(value: &Value, format: Format) -> String {
    let mut text = match (format, value) {
        (Format::Console, Value::String(text)) => text.clone(),
        (Format::Console, _) => format!("{value:#}"),
        (Format::Json, _) => value.to_string(),
        (Format::Yaml, _) => to_yaml(&value.into()),
    };
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

//! Builds the first document of a YAML text from the parser's events.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Span};

use crate::loss::Loss;
use crate::tree::Tree;
use ragent_base::yaml::scalar;

/// Ruby's JSON, which the server reads facts with, stops at 100 levels.
const MAX_DEPTH: usize = 90;
/// Aliases can make a few lines expand without bound.
const MAX_BYTES: usize = 64 << 20;

pub(crate) fn read(text: &str) -> Result<Value> {
    let mut reader = Reader { events: Parser::new_from_str(text), anchors: HashMap::new(), line: 1, bytes: 0 };
    reader.node(0).map(Option::unwrap_or_default).context("invalid YAML")
}

struct Reader<I> {
    events: I,
    /// Each with what it adds to `bytes`.
    anchors: HashMap<usize, (Value, usize)>,
    line: usize,
    bytes: usize,
}

impl<'a, I: Iterator<Item = Result<(Event<'a>, Span), ScanError>>> Reader<I> {
    /// The next node, or `None` at the end of its parent.
    fn node(&mut self, depth: usize) -> Result<Option<Value>> {
        ensure!(depth < MAX_DEPTH, Loss(format!("line {}: nested too deeply", self.line)));
        let bytes_before = self.bytes;
        let (value, anchor) = loop {
            let Some((event, span)) = self.events.next().transpose().map_err(|error| anyhow!("{error}"))? else {
                return Ok(None);
            };
            self.line = span.start.line();
            break match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    self.spend(value.len())?;
                    let tag = tag.as_ref().map(|tag| tag.suffix());
                    let is_typed = matches!(tag, Some("int" | "float" | "bool" | "null"));
                    (
                        scalar(&value, is_typed || (matches!(style, ScalarStyle::Plain { .. }) && tag != Some("str"))),
                        anchor_id,
                    )
                }
                Event::SequenceStart { anchor_id, .. } => {
                    (std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_>>()?, anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => (self.mapping(depth + 1)?.into(), anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let anchored = self.anchors.get(&anchor_id).cloned();
                    let (value, bytes) = anchored.with_context(|| format!("line {}: circular alias", self.line))?;
                    self.spend(bytes)?;
                    ensure!(depth + height(&value) < MAX_DEPTH, Loss(format!("line {}: nested too deeply", self.line)));
                    (value, 0)
                }
                Event::UnresolvedAlias { .. } => bail!("line {}: alias without an anchor", self.line),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => return Ok(None),
                _ => continue,
            };
        };
        self.spend(size_of::<Value>())?;
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), self.bytes - bytes_before));
        }
        Ok(Some(value))
    }

    fn mapping(&mut self, depth: usize) -> Result<Tree> {
        let mut entries = Tree::new();
        while let Some(key) = self.node(depth)? {
            let key = key.as_str().map_or_else(|| key.to_string(), String::from);
            match (key.as_str(), self.node(depth)?.unwrap_or_default()) {
                ("<<", Value::Object(merged)) => entries.extend(merged),
                ("<<", Value::Array(merged)) if merged.iter().all(Value::is_object) => {
                    entries.extend(merged.iter().rev().filter_map(Value::as_object).flat_map(Tree::clone));
                }
                (_, value) => drop(entries.insert(key, value)),
            }
        }
        Ok(entries)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        ensure!(self.bytes < MAX_BYTES, "line {}: too large once its aliases are expanded", self.line);
        Ok(())
    }
}

pub(crate) fn height(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(height).max().unwrap_or(0),
        _ => 0,
    }
}

fn scalar(text: &str, is_plain: bool) -> Value {
    if !is_plain {
        return text.into();
    }
    let symbol = text.strip_prefix(':').filter(|name| name.starts_with(char::is_alphabetic));
    scalar::typed(text).unwrap_or_else(|| symbol.unwrap_or(text).into())
}

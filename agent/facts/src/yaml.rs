//! Builds the first document of a YAML text from the parser's events.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ragent_base::yaml::scalar::typed;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Span};

use crate::severity::Fatal;
use crate::tree::Tree;

/// Ruby's JSON, which the server reads facts with, stops at 100 levels.
const MAX_DEPTH: usize = 90;
/// Aliases can make a few lines expand without bound.
const MAX_BYTES: usize = 64 << 20;

const NO_ANCHOR: usize = 0;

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
        self.check_depth(depth)?;
        let bytes_before = self.bytes;
        let (value, anchor) = loop {
            let Some((event, span)) = self.events.next().transpose().map_err(|error| anyhow!("{error}"))? else {
                return Ok(None);
            };
            self.line = span.start.line();
            break match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    self.count_bytes(value.len())?;
                    let tag = tag.as_ref().map(|tag| tag.suffix());
                    let has_type_tag = matches!(tag, Some("int" | "float" | "bool" | "null"));
                    let is_plain = matches!(style, ScalarStyle::Plain { .. }) && tag != Some("str");
                    (scalar(&value, has_type_tag || is_plain), anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => (self.sequence(depth + 1)?.into(), anchor_id),
                Event::MappingStart { anchor_id, .. } => (self.mapping(depth + 1)?.into(), anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let anchored = self.anchors.get(&anchor_id).cloned();
                    let (value, bytes) = anchored.with_context(|| format!("line {}: circular alias", self.line))?;
                    self.count_bytes(bytes)?;
                    self.check_depth(depth + height(&value))?;
                    (value, NO_ANCHOR)
                }
                Event::UnresolvedAlias { .. } => bail!("line {}: alias without an anchor", self.line),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => return Ok(None),
                _ => continue,
            };
        };
        self.count_bytes(size_of::<Value>())?;
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, (value.clone(), self.bytes - bytes_before));
        }
        Ok(Some(value))
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        while let Some(item) = self.node(depth)? {
            items.push(item);
        }
        Ok(items)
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
                (_, value) => {
                    entries.insert(key, value);
                }
            }
        }
        Ok(entries)
    }

    fn check_depth(&self, depth: usize) -> Result<()> {
        ensure!(depth < MAX_DEPTH, Fatal(format!("line {}: nested too deeply", self.line)));
        Ok(())
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<()> {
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
    typed(text).unwrap_or_else(|| symbol.unwrap_or(text).into())
}

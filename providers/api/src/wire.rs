//! Parameters as they travel: plain JSON, rich data (`__ptype`), and the raw bytes of PSON.

use std::borrow::Cow;
use std::fmt::{self, Formatter};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Value as Json, json};

use crate::{Params, Resource, Value, intern};
use ragent_base::limits;
use ragent_base::text::{decode_lossless, encode_lossless, raw_byte};

/// A string that catalogs repeat.
pub struct Word(pub &'static str);

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Words;
        impl Visitor<'_> for Words {
            type Value = Word;

            fn expecting(&self, out: &mut Formatter) -> fmt::Result {
                out.write_str("a string")
            }

            fn visit_str<E>(self, word: &str) -> Result<Word, E> {
                Ok(Word(intern(word)))
            }
        }
        deserializer.deserialize_str(Words)
    }
}

#[derive(Default)]
pub struct WireParams(Vec<(&'static str, Value)>);

impl<'de> Deserialize<'de> for WireParams {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;
        impl<'de> Visitor<'de> for Pairs {
            type Value = WireParams;

            fn expecting(&self, out: &mut Formatter) -> fmt::Result {
                out.write_str("a map of parameters")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<WireParams, A::Error> {
                let mut pairs = Vec::new();
                while let Some((Word(name), Plain(value))) = map.next_entry()? {
                    pairs.push((name, value));
                }
                Ok(WireParams(pairs))
            }
        }
        deserializer.deserialize_map(Pairs)
    }
}

impl WireParams {
    pub fn decode(self) -> Result<Params> {
        let mut params = Params::default();
        for (name, value) in self.0 {
            params.set_encoded(name, value)?;
        }
        Ok(params)
    }
}

impl Params {
    fn set_encoded(&mut self, name: &'static str, mut value: Value) -> Result<()> {
        if is_deeper_than(&value, limits::NESTING.get()) {
            return Err(limits::NESTING.refusal(&format!("parameter {name} nests")));
        }
        let field = |value: &Value, wanted| match value {
            Value::Map(pairs) => pairs.iter().find(|(key, _)| key.as_str() == Some(wanted)).map(|pair| pair.1.clone()),
            _ => None,
        };
        let mut sensitive = field(&value, "__ptype") == Some("Sensitive".into());
        let mut is_rich = false;
        if sensitive {
            value = field(&value, "__pvalue").unwrap_or_default();
        }
        value.walk(&mut |inner| is_rich |= field(inner, "__ptype").is_some_and(|kind| kind != "Binary".into()));
        let undecoded = is_rich.then(|| value.clone());
        self.set(name, enrich(value, &mut sensitive).with_context(|| format!("parameter {name}"))?);
        self.undecoded.extend(undecoded.map(|value| (name, value)));
        if sensitive {
            self.mark_sensitive(name);
        }
        Ok(())
    }

    /// Sets a parameter from rich JSON.
    pub fn set_json(&mut self, name: &'static str, json: &Json) -> Result<()> {
        self.set_encoded(name, Plain::deserialize(json)?.0)
    }

    /// A parameter as rich JSON. One that is sensitive as a whole comes bare.
    pub fn json(&self, name: &str) -> Json {
        let undecoded = self.undecoded.iter().find(|(known, _)| *known == name).map(|(_, value)| value);
        undecoded.or(self.get(name)).map_or(Json::Null, encode)
    }
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    match value {
        Value::List(items) => levels == 0 || items.iter().any(|item| is_deeper_than(item, levels - 1)),
        Value::Map(pairs) => levels == 0 || pairs.iter().any(|(_, item)| is_deeper_than(item, levels - 1)),
        _ => false,
    }
}

fn encode(value: &Value) -> Json {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Int(number) => json!(number),
        Value::Float(number) => json!(number),
        Value::Text(text) => json!(**text),
        Value::Bytes(bytes) => json!({"__ptype": "Binary", "__pvalue": base64::prelude::BASE64_STANDARD.encode(bytes)}),
        Value::List(items) => items.iter().map(encode).collect(),
        Value::Map(pairs) => {
            pairs.iter().map(|(key, value)| (key.to_text().unwrap_or_default(), encode(value))).collect()
        }
        // These two only come from the wire, and go back as they came.
        Value::Undef | Value::Deferred(_) | Value::Rich(_) => Json::Null,
    }
}

/// A value in plain JSON, such as what a provider reports of a property.
pub fn plain_value(json: &Json) -> Value {
    Plain::deserialize(json).map(|plain| plain.0).unwrap_or_default()
}

/// A resource as a catalog has it.
pub fn resource_json(Resource { kind, title, tags, file, line, params }: &Resource) -> Json {
    let parameters: Json = params.iter().map(|(name, _)| (name, params.json(name))).collect();
    // Where the wrappers are still inside the value, they say which parts are sensitive.
    let is_bare = |name: &&&str| params.has(name) && params.undecoded.iter().all(|(known, _)| known != *name);
    let sensitive: Vec<_> = params.sensitive_names().iter().filter(is_bare).collect();
    let mut resource = json!({
        "type": kind, "title": title, "tags": tags, "file": file, "line": line,
        "parameters": parameters, "sensitive_parameters": sensitive,
    });
    for name in params.postponed_names() {
        resource["postponed"][name] = json!({"value": params.json(name), "sensitive": params.is_sensitive(name)});
    }
    resource
}

struct Plain(Value);

impl<'de> Deserialize<'de> for Plain {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Plain)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Undef)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(i64::try_from(number).map_or_else(|_| number.to_string().into(), Value::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Plain(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut pairs = Vec::new();
        while let Some((Plain(key), Plain(value))) = map.next_entry()? {
            pairs.push((key, value));
        }
        Ok(Value::Map(pairs))
    }
}

/// Turns each `__ptype` map into the value that it stands for. No error quotes a value.
fn enrich(value: Value, sensitive: &mut bool) -> Result<Value> {
    let mut pairs = match value {
        Value::List(items) => {
            return items.into_iter().map(|item| enrich(item, sensitive)).collect::<Result<_>>().map(Value::List);
        }
        Value::Map(pairs) => pairs,
        scalar => return Ok(scalar),
    };
    for (_, value) in &mut pairs {
        *value = enrich(std::mem::take(value), sensitive)?;
    }
    let mut take = |wanted| {
        let at = pairs.iter().position(|(key, _)| key.as_str() == Some(wanted))?;
        Some(pairs.remove(at).1)
    };
    let Some(rich_type) = take("__ptype") else { return Ok(Value::Map(pairs)) };
    let into_items = |list| if let Some(Value::List(items)) = list { items } else { Vec::new() };
    Ok(match rich_type.as_str().unwrap_or("Object") {
        "Sensitive" => {
            *sensitive = true;
            take("__pvalue").unwrap_or_default()
        }
        "Binary" => {
            let mut encoded = take("__pvalue").and_then(|value| value.to_text()).context("a Binary has no text")?;
            encoded.retain(|c| !c.is_ascii_whitespace());
            let bytes =
                base64::prelude::BASE64_STANDARD.decode(encoded).ok().context("a Binary is not valid base64")?;
            Value::Bytes(bytes.into())
        }
        "Hash" => {
            let mut items = into_items(take("__pvalue")).into_iter();
            Value::Map(std::iter::from_fn(|| Some((items.next()?, items.next()?))).collect())
        }
        "Deferred" => {
            let function = take("name").and_then(|name| name.to_text()).context("a Deferred has no name")?;
            Value::Deferred(Box::new((function, into_items(take("arguments")))))
        }
        "Default" => Value::Rich(Box::new(("Default".into(), "default".into()))),
        other => {
            let payload = take("__pvalue");
            Value::Rich(Box::new((other.into(), payload.unwrap_or(Value::Map(pairs)))))
        }
    })
}

/// Lets bytes that are not UTF-8 pass through the JSON parser. An owned result needs [`restore_raw_bytes`].
pub fn admit_raw_bytes(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| decode_lossless(bytes).into(), Cow::Borrowed)
}

pub fn restore_raw_bytes(resource: &mut Resource) -> Result<()> {
    fn restore(value: &Value) -> Value {
        match value {
            Value::Text(text) if text.chars().any(|c| raw_byte(c).is_some()) => {
                Value::Bytes(encode_lossless(text).into())
            }
            Value::List(items) => Value::List(items.iter().map(restore).collect()),
            Value::Map(pairs) => Value::Map(pairs.iter().map(|(key, value)| (restore(key), restore(value))).collect()),
            other => other.clone(),
        }
    }
    let readable: String =
        resource.title.chars().map(|c| raw_byte(c).map_or(c, |_| char::REPLACEMENT_CHARACTER)).collect();
    ensure!(readable == resource.title, "the title of {}[{readable}] is not UTF-8", resource.kind);
    let restored: Vec<_> = resource.params.iter().map(|(name, value)| (name, restore(value))).collect();
    for (name, value) in restored {
        resource.params.set(name, value);
    }
    Ok(())
}

//! A small document tree that prints as JSON and as YAML.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Serialize, Serializer};
use serde_json::Value as Json;

pub enum Doc<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(Cow<'a, str>),
    /// A Ruby symbol in YAML.
    Symbol(&'a str),
    /// Text in RFC 3339, with nanoseconds.
    Time(Timestamp),
    List(Vec<Doc<'a>>),
    Map(Vec<(&'a str, Doc<'a>)>),
}

impl<'a> Doc<'a> {
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! convert {
    ($($source:ty => |$value:ident| $doc:expr),* $(,)?) => {$(
        impl<'a> From<$source> for Doc<'a> {
            fn from($value: $source) -> Self {
                $doc
            }
        }
    )*};
}
convert! {
    bool => |flag| Self::Bool(flag),
    i64 => |number| Self::Int(number.into()),
    usize => |count| Self::Int(count as i128),
    f64 => |number| Self::Float(number),
    &'a str => |text| Self::Text(text.into()),
    String => |text| Self::Text(text.into()),
}

impl<'a> From<&'a Json> for Doc<'a> {
    fn from(json: &'a Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Self::Int),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::list(items),
            Json::Object(pairs) => Self::Map(pairs.iter().map(|(key, value)| (key.as_str(), value.into())).collect()),
        }
    }
}

impl<'a, T: Into<Doc<'a>>> From<Option<T>> for Doc<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl Serialize for Doc<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Int(number) => out.serialize_i128(*number),
            Self::Float(number) => out.serialize_f64(*number),
            Self::Text(text) => out.serialize_str(text),
            Self::Symbol(name) => out.serialize_str(name),
            Self::Time(time) => out.collect_str(&format_args!("{:.9}", time.display_with_offset(Offset::UTC))),
            Self::List(items) => out.collect_seq(items),
            Self::Map(pairs) => out.collect_map(pairs.iter().map(|(key, value)| (key, value))),
        }
    }
}

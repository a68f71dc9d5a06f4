//! The values that a catalog carries.

use std::cell::RefCell;
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use ragent_base::yaml::Doc;

/// A parameter's value. `Sensitive` wrappers are gone by now: [`crate::Params`] marks the whole parameter instead.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Undef,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    Bytes(Arc<[u8]>),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
    /// A function that the agent is to call.
    Deferred(Box<(String, Vec<Value>)>),
    /// Any other rich value (Regexp, Timestamp, SemVer, ...): its type and its payload.
    Rich(Box<(String, Value)>),
}

impl Value {
    /// What Puppet reports for a property that has no value on the host.
    pub fn absent() -> Self {
        "absent".into()
    }

    pub fn is_absent(&self) -> bool {
        self.as_str() == Some("absent")
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A scalar as text: `0`, `"0"` and `true` all arrive where a string is meant.
    pub fn to_text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.to_string()),
            Self::Bool(flag) => Some(flag.to_string()),
            Self::Int(number) => Some(number.to_string()),
            Self::Float(number) => Some(format!("{number:?}")),
            Self::Bytes(bytes) => std::str::from_utf8(bytes).ok().map(str::to_owned),
            Self::Rich(rich) => rich.1.to_text(),
            _ => None,
        }
    }

    /// The value as a flat list: a scalar is a list of one, and undef is left out.
    pub fn items(&self) -> Vec<&Value> {
        match self {
            Self::Undef => Vec::new(),
            Self::List(items) => items.iter().flat_map(Value::items).collect(),
            other => vec![other],
        }
    }

    /// Visits this value and every value inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Value)) {
        visit(self);
        match self {
            Self::List(items) => {
                for item in items {
                    item.walk(visit);
                }
            }
            Self::Map(pairs) => {
                for (_, value) in pairs {
                    value.walk(visit);
                }
            }
            Self::Deferred(call) => {
                for argument in &call.1 {
                    argument.walk(visit);
                }
            }
            Self::Rich(rich) => rich.1.walk(visit),
            _ => {}
        }
    }
}

/// The notation of Puppet's event messages: `'text'`, `7`, `['a', 'b']`.
impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undef => out.write_str("undef"),
            Self::Bool(flag) => write!(out, "{flag}"),
            Self::Int(number) => write!(out, "{number}"),
            Self::Float(number) => write!(out, "{number:?}"),
            Self::Text(text) => write_quoted(text, out),
            Self::Bytes(bytes) => write!(out, "Binary({} bytes)", bytes.len()),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Value::to_string).collect();
                write!(out, "[{}]", items.join(", "))
            }
            Self::Map(pairs) => {
                let pairs: Vec<_> = pairs.iter().map(|(key, value)| format!("{key} => {value}")).collect();
                write!(out, "{{{}}}", pairs.join(", "))
            }
            Self::Deferred(call) => write!(out, "Deferred('{}')", call.0),
            Self::Rich(rich) => write!(out, "{}({})", rich.0, rich.1),
        }
    }
}

/// Single quotes, unless the text holds control characters, which only double quotes can escape.
fn write_quoted(text: &str, out: &mut Formatter<'_>) -> fmt::Result {
    if !text.chars().any(|c| c < ' ') {
        let trailing_backslashes = text.len() - text.trim_end_matches('\\').len();
        return write!(out, "'{}{}'", text.replace('\'', "\\'"), "\\".repeat(trailing_backslashes % 2));
    }
    out.write_str("\"")?;
    for c in text.chars() {
        match c {
            '\n' => out.write_str("\\n"),
            '\r' => out.write_str("\\r"),
            '\t' => out.write_str("\\t"),
            '"' | '$' | '\\' => write!(out, "\\{c}"),
            c if c < ' ' => write!(out, "\\u{{{:X}}}", u32::from(c)),
            c => write!(out, "{c}"),
        }?;
    }
    out.write_str("\"")
}

macro_rules! convert {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
convert!(String => Text, bool => Bool, i64 => Int, i32 => Int, u32 => Int);

impl From<&str> for Value {
    /// Words such as `file` and `0644` recur in most resources and events, so recent ones are shared.
    fn from(text: &str) -> Self {
        thread_local!(static RECENT: RefCell<[Option<Arc<str>>; 64]> = const { RefCell::new([const { None }; 64]) });
        if text.len() > 12 {
            return Self::Text(text.into());
        }
        let slot = text.bytes().fold(0, |hash, byte| (hash * 31 + usize::from(byte)) % 64);
        RECENT.with_borrow_mut(|recent| {
            recent[slot].take_if(|known| **known != *text);
            Self::Text(Arc::clone(recent[slot].get_or_insert_with(|| text.into())))
        })
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// `None` is a property that has no value on the host.
impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::absent, Into::into)
    }
}

impl<'a> From<&'a Value> for Doc<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Undef => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => (*number).into(),
            Value::Float(number) => Self::Float(*number),
            Value::Text(text) => (**text).into(),
            Value::List(items) => Self::list(items),
            Value::Map(pairs) if pairs.iter().all(|(key, _)| key.as_str().is_some()) => {
                Self::Map(pairs.iter().filter_map(|(key, value)| Some((key.as_str()?, value.into()))).collect())
            }
            other => other.to_string().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn displays_in_puppet_notation() {
        assert_eq!(Value::from(vec![Value::from("it's"), 7.into()]).to_string(), r"['it\'s', 7]");
        assert_eq!(Value::from("a\n$b").to_string(), r#""a\n\$b""#);
    }
}

//! A command as a manifest gives it.

use std::fmt::{self, Display, Formatter};

use ragent_api::{Params, Result, Value};

pub enum CommandLine {
    Text(String),
    /// Never empty.
    Words(Vec<String>),
}

impl CommandLine {
    pub fn parse(params: &Params, name: &str) -> Result<Option<Self>> {
        let Some(value) = params.get(name) else { return Ok(None) };
        Self::from_value(value).map(Some).ok_or_else(|| params.invalid(name, "a command"))
    }

    /// Here a list holds several commands, each of which may be a list of words.
    pub fn parse_several(params: &Params, name: &str) -> Result<Vec<Self>> {
        let values = match params.get(name) {
            Some(Value::List(values)) => values.as_slice(),
            Some(single) => std::slice::from_ref(single),
            None => &[],
        };
        values.iter().map(Self::from_value).collect::<Option<_>>().ok_or_else(|| params.invalid(name, "commands"))
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::List(words) if words.is_empty() => None,
            Value::List(words) => words.iter().map(Value::to_text).collect::<Option<_>>().map(Self::Words),
            scalar => scalar.to_text().map(Self::Text),
        }
    }

    /// The program that the line starts with.
    pub fn program(&self) -> &str {
        match self {
            Self::Words(words) => &words[0],
            Self::Text(text) => {
                let quoted_by = |quote| Some(text.strip_prefix(quote)?.split_once(quote)?.0);
                quoted_by('"').or(quoted_by('\'')).or(text.split_whitespace().next()).unwrap_or_default()
            }
        }
    }

    /// What each line of a script starts with, for automatic edges.
    pub fn programs(&self) -> Vec<&str> {
        let mut programs = vec![self.program()];
        if let Self::Text(text) = self {
            for line in text.lines().skip(1).filter(|line| line.starts_with('/')) {
                programs.extend(line.split_whitespace().next());
            }
        }
        programs
    }
}

impl Display for CommandLine {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => out.write_str(text),
            Self::Words(words) => write!(out, "{words:?}"),
        }
    }
}

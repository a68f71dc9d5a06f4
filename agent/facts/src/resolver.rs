//! A resolver reads one family of core facts, and declares their names so that it can be skipped
//! when they are blocked, cached or not asked for.

use std::fmt::Display;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::host::Host;
use crate::severity;
use crate::tree::{self, Tree};

pub(crate) struct Resolver {
    /// How timings, warnings and the cache name it.
    pub name: &'static str,
    /// The dotted paths of its structured facts.
    pub provides: &'static [&'static str],
    pub legacy: &'static [Legacy],
    pub resolve: fn(&Host, &mut Output) -> Result<()>,
}

/// A legacy fact's name, in which `*` stands for any text, and its tie to a structured fact.
pub(crate) enum Legacy {
    /// Copied from the structured fact.
    Alias(&'static str, &'static str),
    /// Set by the resolver, and blocked when the structured fact is.
    Tied(&'static str, &'static str),
    /// Set by the resolver.
    Free(&'static str),
}

impl Legacy {
    pub fn pattern(&self) -> &'static str {
        let (Legacy::Alias(pattern, _) | Legacy::Tied(pattern, _) | Legacy::Free(pattern)) = self;
        pattern
    }

    pub fn matches(&self, name: &str) -> bool {
        match self.pattern().split_once('*') {
            Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => name == self.pattern(),
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Output {
    pub structured: Tree,
    pub legacy: Tree,
    #[serde(skip)]
    pub problems: Vec<String>,
    /// Problems that cost a fact which Facter would have had.
    #[serde(skip)]
    pub fatal_problems: Vec<String>,
    /// Whether a problem may have cost a fact.
    #[serde(skip)]
    pub failed: bool,
}

impl Output {
    /// Sets a structured fact, unless the value is `None`.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        let value = value.into();
        if !value.is_null() {
            tree::set(&mut self.structured, path, value);
        }
    }

    /// Sets a legacy fact, unless the value is `None`.
    pub fn set_legacy(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        let value = value.into();
        if !value.is_null() {
            self.legacy.insert(name.into(), value);
        }
    }

    /// Notes an error as one that cost a fact, and goes on with the default.
    pub fn or_default<T: Default>(&mut self, result: Result<T>) -> T {
        match result {
            Ok(value) => return value,
            Err(error) if severity::is_fatal(&error) => self.fatal(error),
            Err(error) => self.warn(error),
        }
        T::default()
    }

    /// Names a problem that cost a fact which Facter would have had.
    pub fn fatal(&mut self, message: impl Display) {
        self.failed = true;
        self.fatal_problems.push(format!("{message:#}"));
    }

    /// Names a problem that may have cost a fact, as it would in Facter.
    pub fn warn(&mut self, message: impl Display) {
        self.failed = true;
        self.note(message);
    }

    /// Names a problem that left the facts whole.
    pub fn note(&mut self, message: impl Display) {
        self.problems.push(format!("{message:#}"));
    }
}

impl Resolver {
    /// One without legacy facts, named after its first fact.
    pub const fn new(provides: &'static [&'static str], resolve: fn(&Host, &mut Output) -> Result<()>) -> Self {
        Resolver { name: provides[0], provides, legacy: &[], resolve }
    }

    /// Whatever was set before a failure is kept.
    pub fn run(&self, host: &Host) -> Output {
        let mut output = Output::default();
        let result = (self.resolve)(host, &mut output);
        output.or_default(result);
        for legacy in self.legacy {
            if let Legacy::Alias(name, path) = legacy {
                output.set_legacy(*name, tree::get(&output.structured, path).cloned());
            }
        }
        output
    }

    pub fn answers(&self, query: &str) -> bool {
        let first_part = query.split('.').next().unwrap_or(query);
        self.provides.iter().any(|path| tree::within(path, query) || tree::within(query, path))
            || self.legacy.iter().any(|legacy| legacy.matches(query) || legacy.matches(first_part))
    }
}

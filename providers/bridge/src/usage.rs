//! What Ruby has cost in a run, and which plugins it was for.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// `check --json` prints this.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RubyUsage {
    /// Why the whole of Puppet was loaded, if it was.
    pub whole: Option<String>,
    /// How many of the library's files were loaded, and how many it has. Unknown if it was whole from the start.
    pub loaded: Option<usize>,
    pub total: Option<usize>,
    /// The dearest first.
    pub costs: Vec<Cost>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Cost {
    pub kind: CostKind,
    /// Of a type.
    pub name: Option<String>,
    pub file: Option<PathBuf>,
    /// CPU time, with that of the commands that it ran and of the libraries that it was first to use.
    pub seconds: f64,
    pub loads: Option<Load>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CostKind {
    Start,
    Index,
    Facts,
    Type,
    Functions,
}

/// What a plugin was the first to need.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Load {
    Puppet,
    Whole,
}

impl RubyUsage {
    /// For a person to read.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.costs.iter().map(Cost::line).collect();
        let seconds: f64 = self.costs.iter().map(|cost| cost.seconds).sum();
        let library = match (&self.whole, self.loaded.zip(self.total)) {
            (Some(reason), _) => format!(", with the whole of Puppet, because {reason}"),
            (None, Some((loaded, total))) => format!(", with {loaded} of the library's {total} files"),
            (None, None) => String::new(),
        };
        lines.push(format!("{seconds:7.3} s  total{library}"));
        lines
    }
}

impl Cost {
    fn line(&self) -> String {
        let name = self.name.as_deref().unwrap_or_default();
        let subject = match (self.kind, &self.file) {
            (CostKind::Start, _) => "Ruby itself, with Facter".to_owned(),
            (CostKind::Index, _) => "indexing the library, once after each upgrade".to_owned(),
            (CostKind::Functions, _) => "Deferred functions".to_owned(),
            (CostKind::Type | CostKind::Facts, Some(file)) => file.display().to_string(),
            (CostKind::Type | CostKind::Facts, None) => format!("type {name}"),
        };
        let loads = match self.loads {
            Some(Load::Puppet) => " (loads Puppet's core)",
            Some(Load::Whole) => " (loads the whole of Puppet)",
            None => "",
        };
        format!("{:7.3} s  {subject}{loads}", self.seconds)
    }
}

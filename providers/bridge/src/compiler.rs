//! Has the host's Puppet library compile a manifest.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::plugin::Plugin;

/// A Ruby of its own, because Puppet can be set up only once in a process.
pub struct Compiler(pub(crate) Plugin);

#[derive(Deserialize)]
pub struct Compiled {
    pub catalog: Json,
    /// A node classifier may have chosen these.
    pub environment: String,
    pub module_path: Vec<PathBuf>,
}

impl Compiler {
    /// `arguments` are those of `puppet apply` that name the code. `None` once Puppet has logged its error.
    pub fn compile(&self, arguments: &[String], facts: &Map<String, Json>) -> Result<Option<Compiled>> {
        self.0.start("A manifest is to be compiled")?;
        let answer = self.0.call(&json!({"op": "compile", "arguments": arguments, "facts": facts}), None)?;
        Ok(serde_json::from_value(answer)?)
    }

    /// Hands a saved report to the processors that `reports` names.
    pub fn process_report(&self, report: &Path) -> Result<()> {
        self.0.call(&json!({"op": "process_report", "path": report}), None).map(drop)
    }
}

impl Drop for Compiler {
    fn drop(&mut self) {
        self.0.finish();
    }
}

//! What an undo did about one change, or left.

use ragent_undo::Cause;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Undone,
    /// It would be undone, but for noop.
    Pending,
    /// It is left on purpose, such as a file that was edited since.
    Spared,
    Irreversible,
    Failed,
}

pub(super) struct Finding {
    pub verdict: Verdict,
    pub path: Option<String>,
    pub message: String,
}

impl Finding {
    pub fn new(verdict: Verdict, message: impl Into<String>) -> Self {
        Self { verdict, path: None, message: message.into() }
    }
}

#[derive(Serialize)]
pub struct Item {
    /// Several may have changed one file together.
    pub resources: Vec<String>,
    pub path: Option<String>,
    pub result: Verdict,
    pub message: String,
}

impl Item {
    pub(super) fn new(causes: &[Cause], Finding { verdict, path, message }: Finding, is_preview: bool) -> Self {
        let result = if is_preview && verdict == Verdict::Undone { Verdict::Pending } else { verdict };
        Self { resources: causes.iter().map(|cause| cause.resource.clone()).collect(), path, result, message }
    }
}

impl std::fmt::Display for Item {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        const MOST_NAMED: usize = 3;
        if self.resources.is_empty() {
            return out.write_str(&self.message);
        }
        out.write_str(&self.resources[..self.resources.len().min(MOST_NAMED)].join(", "))?;
        if self.resources.len() > MOST_NAMED {
            write!(out, " and {} more", self.resources.len() - MOST_NAMED)?;
        }
        let is_named = |path: &&String| self.resources.iter().any(|resource| resource.ends_with(&format!("[{path}]")));
        if let Some(path) = self.path.as_ref().filter(|path| !is_named(path)) {
            write!(out, ", {path}")?;
        }
        write!(out, ": {}", self.message)
    }
}

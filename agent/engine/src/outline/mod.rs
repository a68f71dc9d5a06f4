//! A catalog and its graph without the secrets, kept so that questions can be answered long after the run.
//!
//! The file is a line of JSON with `format` and `items`, and then one line for each item.

mod digest;
mod paths;
mod query;
mod secrets;
mod write;

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use query::Step;
use ragent_base::atomic::UnknownFormat;
pub(crate) use secrets::without_credentials;
use serde::{Deserialize, Serialize};
pub(crate) use write::Draft;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    items: usize,
}

pub struct Outline {
    /// Items name each other by their position here.
    pub items: Vec<Item>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    pub reference: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_container: bool,
    /// The agent added it to the catalog.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_added: bool,
    /// A plugin manages it, and may write anything below its paths.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_plugins: bool,
    pub containers: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generated_by: Option<usize>,
    /// Its namevar and aliases, where they are not the title.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// What it manages, wholly or in part.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// In the notation of event messages.
    pub parameters: BTreeMap<String, String>,
    /// What it waits for, apart from what its containers do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Link>,
}

/// What a run's record needs of a resource that had an event, and can't get from the outline of its catalog.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Background {
    /// The fingerprint of its parameters, or of its generator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declaration: Option<String>,
    /// What a purge generates differs from run to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generated_by: Option<String>,
    /// What it manages, if it was generated.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub other: usize,
    /// Such as `require`, `notify` or `autorequire`.
    pub origin: String,
    /// The item whose declaration made the edge.
    pub owner: usize,
    /// It is an automatic edge that would have closed a cycle, and so does not hold.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_dropped: bool,
}

impl Outline {
    /// Where the catalog with this fingerprint is kept.
    pub fn path(directory: &Path, fingerprint: &str) -> PathBuf {
        directory.join(format!("{fingerprint}.jsonl"))
    }

    pub fn read(input: impl BufRead) -> Result<Self> {
        let mut lines = input.lines();
        let header: serde_json::Value = serde_json::from_str(&lines.next().context("it is empty")??)?;
        UnknownFormat::check(&header["format"], FORMAT)?;
        let mut items = lines.map(|line| Ok(serde_json::from_str(&line?)?)).collect::<Result<Vec<Item>>>()?;
        for item in &mut items {
            secrets::hide_what_show_diff_hides(item);
        }
        ensure!(items.len() == Header::deserialize(header)?.items, "it is cut short");
        let is_sound = |item: &Item| {
            let linked = item.after.iter().flat_map(|link| [link.other, link.owner]);
            item.holders().chain(linked).all(|position| position < items.len())
        };
        ensure!(items.iter().all(is_sound), "it names a resource that it does not hold");
        Ok(Outline { items })
    }
}

impl Item {
    /// Its containers, or the resource that generated it.
    pub fn holders(&self) -> impl Iterator<Item = usize> {
        self.containers.iter().copied().chain(self.generated_by)
    }
}

impl std::ops::Index<usize> for Outline {
    type Output = Item;

    fn index(&self, position: usize) -> &Item {
        &self.items[position]
    }
}

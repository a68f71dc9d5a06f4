//! What a check found, and the verdict that follows from it. `--json` prints these types.

use ragent_api::Route;
use serde::Serialize;
use serde_json::{Value, json};

/// Of the JSON document.
const FORMAT: u32 = 1;

#[derive(Default, Serialize)]
pub struct Findings {
    /// Why the check could not be completed.
    pub error: Option<String>,
    pub notes: Vec<String>,
    pub node: Option<String>,
    pub environment: Option<String>,
    pub catalog_version: Option<String>,
    /// Whether the catalog wants Puppet's service running or enabled, if it says.
    pub puppet_service: Option<bool>,
    pub types: Vec<Item>,
    pub facts: Vec<Item>,
    pub functions: Vec<Item>,
    pub settings: Vec<Setting>,
    pub comparison: Option<Comparison>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Support {
    Native,
    /// An external fact.
    External,
    Ruby,
    /// An outside provider.
    Outside,
    Unsupported,
}

impl From<Route> for Support {
    fn from(route: Route) -> Self {
        match route {
            Route::Native => Self::Native,
            Route::Ruby => Self::Ruby,
            Route::Outside => Self::Outside,
            Route::Unsupported => Self::Unsupported,
        }
    }
}

/// A fact or a function, or the resources of one type that go the same way for the same reason.
#[derive(Serialize)]
pub struct Item {
    pub name: String,
    pub support: Support,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Declaration>,
}

#[derive(Serialize)]
pub struct Declaration {
    pub resource: String,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
}

/// A line of puppet.conf. Its value is left out, since it may be a password.
#[derive(Serialize)]
pub struct Setting {
    pub name: String,
    pub status: SettingStatus,
    pub reason: &'static str,
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SettingStatus {
    Refused,
    Unused,
    Unknown,
}

#[derive(Serialize)]
pub struct Comparison {
    /// How many resources each agent would change.
    pub puppet_changes: usize,
    pub ragent_changes: usize,
    pub facts: Vec<Difference>,
    pub catalog: Vec<Difference>,
    pub changes: Vec<Difference>,
}

/// Null stands for a thing that one side lacks.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub name: String,
    pub puppet: Value,
    pub ragent: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Safe,
    Unsafe,
    Unknown,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Safe => 0,
            Self::Unknown => 1,
            Self::Unsafe => 2,
        }
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Findings {
    pub fn new(settings: Vec<Setting>) -> Self {
        Findings { settings, ..Self::default() }
    }

    /// What stands in the way of a swap. Facts that differ do so only through the catalog that they lead to.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        let unsupported = |item: &&Item| item.support == Support::Unsupported;
        let resources = self.types.iter().filter(unsupported).map(|item| item.resources.len()).sum();
        let refused = self.settings.iter().filter(|setting| setting.status == SettingStatus::Refused).count();
        let mut add = |count, before: &str, noun, after: &str| {
            problems.extend((count > 0).then(|| format!("{before} {}{after}", counted(count, noun))));
        };
        add(resources, "ragent cannot manage", "resource", "");
        add(self.functions.iter().filter(unsupported).count(), "ragent cannot call", "function", "");
        add(refused, "ragent refuses", "setting", "");
        if let Some(comparison) = &self.comparison {
            add(comparison.catalog.len(), "The agents' catalogs differ in", "place", "");
            add(comparison.changes.len(), "The agents would treat", "resource", " differently");
        }
        if self.facts.iter().any(|item| unsupported(&item)) {
            problems.push("ragent cannot run the custom facts".to_owned());
        }
        problems
    }

    pub fn verdict(&self) -> Verdict {
        match (self.problems().is_empty(), &self.error) {
            (false, _) => Verdict::Unsafe,
            (true, Some(_)) => Verdict::Unknown,
            (true, None) => Verdict::Safe,
        }
    }

    pub fn json(&self) -> String {
        let mut document = json!({"format": FORMAT, "verdict": self.verdict(), "problems": self.problems()});
        if let (Some(head), Value::Object(rest)) = (document.as_object_mut(), json!(self)) {
            head.extend(rest);
        }
        format!("{document:#}\n")
    }
}

//! What a check found, and the verdict that follows from it. `--json` prints these types.

use ragent_api::Route;
use ragent_bridge::RubyUsage;
use ragent_config::Followed;
use serde::Serialize;
use serde_json::{Value, json};

use crate::display::counted;

/// Of the JSON document.
const FORMAT: u32 = 1;

#[derive(Default, Serialize)]
pub struct Findings {
    /// Why the check could not be completed.
    pub error: Option<String>,
    pub notes: Vec<String>,
    /// The agent whose behaviour ragent takes on.
    pub followed_agent: String,
    /// Why that may not be the installed agent's behaviour.
    #[serde(skip)]
    pub release_problem: Option<String>,
    #[serde(skip)]
    pub groups_puppet_ignores: Vec<String>,
    pub node: Option<String>,
    pub environment: Option<String>,
    pub catalog_version: Option<String>,
    /// Whether the catalog wants Puppet's service running or enabled, if it says.
    pub puppet_service: Option<bool>,
    pub types: Vec<Item>,
    pub facts: Vec<Item>,
    pub functions: Vec<Item>,
    /// What Ruby has cost during the check, if it ran.
    pub ruby: Option<RubyUsage>,
    pub settings: Vec<UnhonouredSetting>,
    pub steering: Option<FactImpact>,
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
    pub resources: Vec<DeclaredResource>,
}

#[derive(Serialize)]
pub struct DeclaredResource {
    pub resource: String,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
}

/// A line of puppet.conf. Its value is left out, since it may be a password.
#[derive(Serialize)]
pub struct UnhonouredSetting {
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

/// The facts that differ, and where the server's catalog differs because of them.
#[derive(Serialize)]
pub struct FactImpact {
    pub facts: Vec<Difference>,
    pub catalog: Vec<Difference>,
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

impl Findings {
    pub fn new(followed: &Followed, settings: Vec<UnhonouredSetting>) -> Self {
        let release = &followed.release;
        let release_problem = if let Some(installed) = followed.overridden_release()
            && !installed.behaves_as(release)
        {
            Some(format!("{installed} is installed, and puppet_version makes ragent act as {release}"))
        } else if !release.is_known() {
            Some(format!("ragent does not know how {release} behaves"))
        } else {
            None
        };
        Findings { followed_agent: followed.to_string(), release_problem, settings, ..Self::default() }
    }

    /// What stands in the way of a swap. Facts that differ do so only through the catalog that they lead to.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        if let Some(problem) = &self.release_problem {
            problems.push(problem.clone());
        }
        for group in &self.groups_puppet_ignores {
            problems.push(format!("ragent would change the members of {group}, which Puppet ignores without libuser"));
        }
        let unsupported = |item: &&Item| item.support == Support::Unsupported;
        let resources = self.types.iter().filter(unsupported).map(|item| item.resources.len()).sum();
        let refused = self.settings.iter().filter(|setting| setting.status == SettingStatus::Refused).count();
        let mut add = |count: usize, before: &str, noun, after: &str| {
            if count > 0 {
                problems.push(format!("{before} {}{after}", counted(count, noun)));
            }
        };
        add(resources, "ragent cannot manage", "resource", "");
        add(self.functions.iter().filter(unsupported).count(), "ragent cannot call", "function", "");
        add(refused, "ragent refuses", "setting", "");
        if let Some(steering) = &self.steering {
            add(steering.catalog.len(), "The agents' facts lead to catalogs that differ in", "place", "");
        }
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

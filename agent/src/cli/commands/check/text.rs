//! The findings, for a person to read.

use std::fmt::{self, Display, Formatter};

use ragent_bridge::RubyUsage;
use serde_json::Value;

use super::findings::{
    Comparison, DeclaredResource, Difference, FactImpact, Findings, Item, SettingStatus, Support, Verdict,
};
use crate::display::counted;

const WIDTH: usize = 118;
/// Of a list of resources, and in characters of a value. `--json` has them whole.
const MAX_RESOURCES: usize = 5;
const MAX_VALUE_LENGTH: usize = 200;

impl Display for Findings {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        if let (Some(node), Some(environment)) = (&self.node, &self.environment) {
            let version = self.catalog_version.as_ref().map(|version| format!(", catalog version {version}"));
            lines.push(format!("Node {node}, environment {environment}{}", version.unwrap_or_default()));
        }
        lines.push(format!("Following {}", self.followed_agent));
        let mut section = |title: &str, body: Vec<String>| {
            if !body.is_empty() {
                lines.extend([String::new(), title.to_owned()]);
                lines.extend(body.iter().map(|line| format!("  {line}")));
            }
        };
        section("Types", inventory(&self.types));
        section("Facts", inventory(&self.facts));
        section("Deferred functions", inventory(&self.functions));
        section("What Ruby costs, in CPU time", self.ruby.as_ref().map(RubyUsage::lines).unwrap_or_default());
        section("Settings that ragent does not honour", self.setting_lines());
        if let Some(FactImpact { facts, catalog }) = &self.steering {
            section("Facts that differ", differences(facts, fact));
            section("Catalog differences", differences(catalog, word));
        }
        if let Some(Comparison { facts, catalog, changes, .. }) = &self.comparison {
            section("Facts that differ", differences(facts, fact));
            section("Catalog differences", differences(catalog, word));
            section("Intended changes that differ", differences(changes, steps));
        }
        section("Notes", self.notes.clone());
        lines.push(String::new());
        lines.extend(self.conclusion());
        for line in lines.iter().skip_while(|line| line.is_empty()) {
            // Titles and facts come from outside, and must not steer the terminal.
            let plain = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
            writeln!(out, "{}", line.chars().map(plain).collect::<String>())?;
        }
        Ok(())
    }
}

impl Findings {
    fn setting_lines(&self) -> Vec<String> {
        let line = |it: &super::findings::UnhonouredSetting| {
            let status = match it.status {
                SettingStatus::Refused => "refused",
                SettingStatus::Unused => "unused",
                SettingStatus::Unknown => "unknown",
            };
            labelled(status, &format!("{} ({}:{}): {}", it.name, it.file, it.line, it.reason))
        };
        self.settings.iter().map(line).collect()
    }

    fn conclusion(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(it) = &self.comparison {
            let theirs = counted(it.puppet_changes, "resource");
            let ours = it.ragent_changes;
            lines.push(format!("Puppet would change {theirs}, and ragent {ours}."));
        }
        let compared = self.comparison.as_ref().map(|it| (&it.facts, &it.catalog));
        let compared = compared.or(self.steering.as_ref().map(|it| (&it.facts, &it.catalog)));
        if compared.is_some_and(|(facts, catalog)| !facts.is_empty() && catalog.is_empty()) {
            lines.push("The facts that differ make no difference to this host's catalog.".to_owned());
        }
        if let Some(error) = &self.error {
            lines.push(format!("The check could not be completed. {error}"));
        }
        let mut all = self.types.iter().chain(&self.facts).chain(&self.functions);
        match self.verdict() {
            Verdict::Safe if all.any(|item| item.support == Support::Ruby) => {
                lines.push("The swap is safe. Keep Puppet's package: ragent needs its Ruby library here.".to_owned());
            }
            Verdict::Safe => lines.push("The swap is safe. Nothing on this host needs Ruby.".to_owned()),
            Verdict::Unknown => lines.push("It is not known whether the swap is safe.".to_owned()),
            Verdict::Unsafe => {
                lines.push("The swap is not safe:".to_owned());
                lines.extend(self.problems().iter().map(|problem| format!("  {problem}")));
            }
        }
        lines
    }
}

fn labelled(label: &str, text: &str) -> String {
    format!("{label:<13}{text}")
}

/// Those items that need no explanation share their lines.
fn inventory(items: &[Item]) -> Vec<String> {
    let name = |item: &Item| match item.resources.len() {
        0 => item.name.clone(),
        count => format!("{} ({count})", item.name),
    };
    let mut lines = Vec::new();
    for group in items.chunk_by(|one, next| one.support == next.support) {
        let label = match group[0].support {
            Support::Native => "native",
            Support::External => "external",
            Support::Ruby => "Ruby",
            Support::Outside => "outside",
            Support::Unsupported => "unsupported",
        };
        let mut rows = wrapped(group.iter().filter(|item| item.reason.is_none()).map(name));
        for (item, reason) in group.iter().filter_map(|item| Some((item, item.reason.as_ref()?))) {
            rows.push(format!("{}: {reason}", name(item)));
            if item.support == Support::Unsupported {
                rows.extend(declarations(&item.resources));
            }
        }
        lines.extend(rows.iter().enumerate().map(|(at, row)| labelled(if at == 0 { label } else { "" }, row)));
    }
    lines
}

fn wrapped(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for name in names {
        match rows.last_mut() {
            Some(row) if labelled("", row).len() + name.len() + 3 <= WIDTH => *row += &format!(", {name}"),
            last => {
                if let Some(row) = last {
                    row.push(',');
                }
                rows.push(name);
            }
        }
    }
    rows
}

fn declarations(all: &[DeclaredResource]) -> Vec<String> {
    let mut lines = Vec::new();
    for declared in all.iter().take(MAX_RESOURCES) {
        lines.push(match (declared.file, declared.line) {
            (Some(file), Some(line)) => format!("  {} at {file}:{line}", declared.resource),
            _ => format!("  {}", declared.resource),
        });
    }
    if all.len() > MAX_RESOURCES {
        lines.push(format!("  and {} more", all.len() - MAX_RESOURCES));
    }
    lines
}

fn differences(all: &[Difference], shown: fn(&Value) -> String) -> Vec<String> {
    let lines = |it: &Difference| {
        [it.name.clone(), format!("  Puppet: {}", shown(&it.puppet)), format!("  ragent: {}", shown(&it.ragent))]
    };
    all.iter().flat_map(lines).collect()
}

/// As JSON, so that `"8"` and `8` can be told apart.
fn fact(value: &Value) -> String {
    let text = if value.is_null() { "missing".to_owned() } else { value.to_string() };
    text.char_indices().nth(MAX_VALUE_LENGTH).map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

fn word(value: &Value) -> String {
    value.as_str().unwrap_or("missing").to_owned()
}

fn steps(value: &Value) -> String {
    let Some(steps) = value.as_array() else { return "changes nothing".to_owned() };
    let words: Vec<_> = steps.iter().map(word).collect();
    words.join("; ")
}

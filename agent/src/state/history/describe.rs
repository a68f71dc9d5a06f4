//! A run's record in words.

use super::{Change, Failure, FlappingResource, RunRecord, RunResult};
use crate::display::{Rows, counted, date_and_age, location, printable_name};

impl RunRecord {
    /// `1 failed, 2 held back, 3 changed`
    pub fn result_text(&self) -> String {
        let counts = &self.counts;
        if self.outcome_is_unknown {
            return "ended abruptly, and what it changed is not on record".to_owned();
        } else if self.result == RunResult::Aborted && counts.changed + counts.skipped == 0 {
            return "nothing was applied".to_owned();
        }
        let kinds = [
            (counts.failed, "failed"),
            (counts.held_back, "held back"),
            (counts.changed, "changed"),
            (counts.pending, "would change"),
            (counts.skipped, "skipped"),
        ];
        let mut parts = match self.result {
            RunResult::Aborted => vec!["ended early".to_owned()],
            RunResult::Unchanged => vec!["nothing to change".to_owned()],
            _ => Vec::new(),
        };
        for (count, what) in kinds {
            if count > 0 {
                parts.push(format!("{count} {what}"));
            }
        }
        parts.join(", ")
    }

    /// `environment production, version 7`
    pub fn catalog_name(&self) -> String {
        let version = self.version.as_ref().map(|version| format!(", version {version}"));
        printable_name(&format!("environment {}{}", self.environment, version.unwrap_or_default()))
    }

    /// What sets the run apart from the agent's usual one, such as `noop` or `apply`.
    pub fn labels(&self) -> Vec<String> {
        let mut labels = Vec::new();
        if self.noop {
            labels.push("noop".to_owned());
        }
        if self.command != "agent" {
            labels.push(self.command.clone());
        }
        if self.is_reused {
            labels.push("reused catalog".to_owned());
        } else if self.cached.is_some() {
            labels.push("cached catalog".to_owned());
        }
        for (name, tags) in [("tags", &self.tags), ("skip_tags", &self.skip_tags)] {
            if !tags.is_empty() {
                labels.push(format!("{name} {}", tags.join(",")));
            }
        }
        labels
    }

    /// `3 changed (noop, apply)`
    pub fn result_with(&self, labels: &[String]) -> String {
        if labels.is_empty() { self.result_text() } else { format!("{} ({})", self.result_text(), labels.join(", ")) }
    }

    /// Without those that the description of the cached catalog repeats.
    pub fn other_errors(&self) -> impl Iterator<Item = &String> {
        self.errors.iter().filter(|error| self.cached.as_ref().is_none_or(|cached| !cached.contains(error.as_str())))
    }

    /// On a cycle, each resource fails with no cause of its own, and the error tells all.
    pub fn root_causes(&self) -> &[Failure] {
        let never_began = self.result == RunResult::Aborted && self.counts.failed == self.counts.total;
        if never_began && !self.errors.is_empty() { &[] } else { &self.failures }
    }

    /// A heading and rows, with at most `most` entries in each list.
    pub fn describe(&self, heading: &str, most: usize) -> Rows {
        let mut rows = Rows(format!("{heading}: {}\n", self.result_with(&self.labels())));
        rows.add("Run", format!("{}, at {}, took {:.1} s", self.number, date_and_age(self.time), self.seconds));
        rows.add("Catalog", self.catalog_name());
        if let Some(cached) = &self.cached {
            rows.add("Cached", cached);
            rows.add_if_some("Cached since", self.cached_since.map(date_and_age));
        }
        rows.add_all("Errors", latest(self.other_errors(), most), usize::MAX);
        rows.add_all("Failed", self.root_causes().iter().map(Failure::describe), most);
        rows.add_all("Notes", latest(self.notes.iter(), most), usize::MAX);
        let unresolved = self.unresolved.iter().map(|failure| match &failure.resource {
            Some(resource) => format!("{} failed in run {}", printable_name(resource), failure.run),
            None => format!("run {} was aborted", failure.run),
        });
        rows.add_all("Not retried", unresolved, most);
        if !self.is_success() && !self.is_repair() {
            rows.add("Last success", self.last_success.map_or_else(|| "none on record".to_owned(), date_and_age));
        }
        rows
    }
}

fn latest<'a>(messages: impl Iterator<Item = &'a String>, most: usize) -> Vec<String> {
    let mut messages: Vec<_> = messages.cloned().collect();
    if messages.len() > most {
        let earlier = messages.len() - most;
        messages.splice(..earlier, [format!("{earlier} earlier, and then:")]);
    }
    messages
}

impl Failure {
    /// `Exec[x] (site.pp:3), which held back 2 resources`
    pub fn heading(&self) -> String {
        let mut heading = printable_name(&self.resource) + &location(self.file.as_deref(), self.line);
        if self.held_back > 0 {
            heading += &format!(", which held back {}", counted(self.held_back, "resource"));
        }
        heading
    }

    /// The message and the end of the command's output, indented.
    pub fn cause(&self) -> String {
        let message = self.message.lines().map(|line| format!("  {line}\n"));
        message.chain(self.output.iter().map(|line| format!("  > {line}\n"))).collect()
    }

    pub fn describe(&self) -> String {
        format!("{}\n{}", self.heading(), self.cause())
    }
}

impl Change {
    /// With the old value, where the message leaves that out.
    pub fn effect(&self) -> String {
        let mut text = self.message.clone();
        if !self.message.contains(&self.property) {
            text = format!("{}: {text}", self.property);
        }
        if let Some(from) = self.from.as_deref()
            && !matches!(from, "absent" | "notrun")
            && !self.message.contains(from)
        {
            text += &format!(" (was {from})");
        }
        printable_name(&text)
    }
}

impl FlappingResource {
    pub fn describe(&self) -> String {
        let FlappingResource { runs, last } = self;
        let place = location(last.file.as_deref(), last.line);
        format!(
            "{}{place} changed in each of the last {runs} runs\n  {}",
            printable_name(&last.resource),
            last.effect()
        )
    }
}

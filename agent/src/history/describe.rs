//! A run's record in words.

use super::{Change, Failure, Flapper, RunRecord, RunResult};
use crate::wording::{Rows, counted, located, moment, printable_name};

impl RunRecord {
    /// `1 failed, 2 held back, 3 changed`
    pub fn tally(&self) -> String {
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
        let mut parts = Vec::from_iter(kinds.iter().filter(|it| it.0 > 0).map(|(count, how)| format!("{count} {how}")));
        match self.result {
            RunResult::Aborted => parts.insert(0, "ended early".to_owned()),
            RunResult::Unchanged => parts.insert(0, "nothing to change".to_owned()),
            _ => {}
        }
        parts.join(", ")
    }

    /// `environment production, version 7`
    pub fn catalog_name(&self) -> String {
        let version = self.version.as_ref().map(|version| format!(", version {version}"));
        printable_name(&format!("environment {}{}", self.environment, version.unwrap_or_default()))
    }

    /// What sets the run apart from the agent's usual one, such as `noop` or `apply`.
    pub fn marks(&self) -> Vec<String> {
        let flags =
            [(self.noop, "noop"), (self.command == "apply", "apply"), (self.cached.is_some(), "cached catalog")];
        let lists = [("tags", &self.tags), ("skip_tags", &self.skip_tags)].into_iter().filter(|it| !it.1.is_empty());
        let lists = lists.map(|(name, tags)| format!("{name} {}", tags.join(",")));
        flags.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).chain(lists).collect()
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
        let marks = Some(self.marks()).filter(|it| !it.is_empty()).map(|it| format!(" ({})", it.join(", ")));
        let mut rows = Rows(format!("{heading}: {}{}\n", self.tally(), marks.unwrap_or_default()));
        rows.add("Run", format!("{}, at {}, took {:.1} s", self.number, moment(self.time), self.seconds));
        rows.add("Catalog", self.catalog_name());
        rows.add_all("Cached", self.cached.clone(), 1);
        rows.add_all("Cached since", self.cached_since.filter(|_| self.cached.is_some()).map(moment), 1);
        rows.add_all("Errors", latest(self.other_errors(), most), usize::MAX);
        rows.add_all("Failed", self.root_causes().iter().map(Failure::describe), most);
        rows.add_all("Notes", latest(self.notes.iter(), most), usize::MAX);
        let unresolved = self.unresolved.iter().map(|failure| match &failure.resource {
            Some(resource) => format!("{} failed in run {}", printable_name(resource), failure.run),
            None => format!("run {} was aborted", failure.run),
        });
        rows.add_all("Not retried", unresolved, most);
        if !self.is_success() {
            rows.add("Last success", self.last_success.map_or_else(|| "none on record".to_owned(), moment));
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
        let effect = (self.held_back > 0).then(|| format!(", which held back {}", counted(self.held_back, "resource")));
        let place = located(self.file.as_deref(), self.line);
        format!("{}{place}{}", printable_name(&self.resource), effect.unwrap_or_default())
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
        let is_news = |from: &&String| !matches!(from.as_str(), "absent" | "notrun") && !self.message.contains(*from);
        let was = self.from.as_ref().filter(is_news).map(|from| format!(" (was {from})"));
        let property =
            if self.message.contains(&self.property) { String::new() } else { format!("{}: ", self.property) };
        printable_name(&format!("{property}{}{}", self.message, was.unwrap_or_default()))
    }
}

impl Flapper {
    pub fn describe(&self) -> String {
        let Flapper { runs, last } = self;
        let place = located(last.file.as_deref(), last.line);
        format!(
            "{}{place} changed in each of the last {runs} runs\n  {}",
            printable_name(&last.resource),
            last.effect()
        )
    }
}

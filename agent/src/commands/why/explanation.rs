//! All that is known of one resource, from its catalog's outline and the records of runs.

use ragent_engine::Outline;
use ragent_engine::outline::{Background, Link, Step};
use serde::Serialize;

use crate::history::{Change, Failure, History, RunRecord, RunResult};

/// Chains back to more failures than this add little.
const MOST_CHAINS: usize = 5;

pub struct Match {
    pub position: usize,
    /// The path that was asked about, if the resource only reaches it by recursion.
    pub below: Option<String>,
    /// The paths that the question is about. What a purge did to one of them counts too.
    pub paths: Vec<String>,
}

#[derive(Serialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub declared: Declaration,
    /// The path that it reaches by recursion. The run's outcome and the last change are then that path's.
    pub recurses_to: Option<String>,
    pub generated_by: Option<Declaration>,
    /// Innermost first.
    pub contained_in: Vec<Declaration>,
    pub paths: Vec<String>,
    pub waits_for: Vec<Edge>,
    pub comes_before: Vec<Edge>,
    pub run: u64,
    pub time: i64,
    pub catalog: String,
    pub outcome: Outcome,
    /// Its own, or for a container those within.
    pub failures: Vec<Failure>,
    pub changes: Vec<Change>,
    pub held_back_by: Vec<Chain>,
    pub last_change: Option<LastChange>,
    /// In how many of the latest runs it changed, if that is three or more.
    pub flapping_for: Option<usize>,
    /// A run that may have changed it since `last_change`, and had too many changes to list them all.
    pub abridged_run: Option<u64>,
}

#[derive(Serialize)]
pub struct Declaration {
    pub resource: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Serialize)]
pub struct Edge {
    pub before: String,
    pub after: String,
    /// A metaparameter, an automatic one such as `autorequire`, or `containment`.
    pub origin: String,
    /// The resource whose declaration made the edge.
    pub owner: Declaration,
    pub is_dropped: bool,
}

#[derive(Serialize)]
pub struct Chain {
    /// From the resource back to the failure.
    pub edges: Vec<Edge>,
    pub failure: Failure,
}

#[derive(Serialize)]
pub struct LastChange {
    pub run: u64,
    pub time: i64,
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Failed,
    HeldBack,
    Skipped,
    Changed,
    Pending,
    InSync,
    /// The run ended before its turn.
    NotReached,
    /// The run's record is abridged.
    Unknown,
}

pub fn of_all(history: &History, run: &RunRecord, outline: &Outline, found: Vec<Match>) -> Vec<Explanation> {
    let earlier: Vec<_> = history.runs(false).filter(|other| other.number <= run.number).collect();
    let failed = run.root_causes().iter().filter_map(|it| Some((outline.responsible_for(&it.resource)?, it)));
    let inquiry = Inquiry { run, outline, earlier, failed: failed.collect() };
    let flapping = history.flapping();
    let explain = |found: Match| {
        let (mut explanation, subject) = inquiry.explain(found);
        explanation.flapping_for = flapping.iter().find(|it| it.last.resource == subject).map(|it| it.runs);
        explanation
    };
    found.into_iter().map(explain).collect()
}

struct Inquiry<'a> {
    run: &'a RunRecord,
    outline: &'a Outline,
    /// The real runs up to `run`, newest first.
    earlier: Vec<RunRecord>,
    /// Each failure with the position that answers for it.
    failed: Vec<(usize, &'a Failure)>,
}

impl Inquiry<'_> {
    /// Also gives the reference under which runs know what was asked about.
    fn explain(&self, Match { position, below, paths }: Match) -> (Explanation, String) {
        let Inquiry { run, outline, .. } = *self;
        let item = &outline[position];
        let outward = outline.outward(position);
        // A plugin says only that it changed something, and not which file.
        let reached = below;
        let below = reached.clone().filter(|_| !item.is_plugins);
        let subject = below.as_ref().map_or_else(|| item.reference.clone(), |path| format!("File[{path}]"));
        let within = self.references_within(position);
        let directories = Vec::from_iter(item.paths.iter().filter(|_| item.parameters.contains_key("recurse")));
        let is_own = |reference: &String| {
            let is_below = |path: &&String| reference.starts_with(&format!("File[{}/", path.trim_end_matches('/')));
            let is_child = || directories.iter().any(is_below) && outline.responsible_for(reference) == Some(position);
            *reference == subject || below.is_none() && (within.contains(reference.as_str()) || is_child())
        };
        let concerns = |change: &&Change| {
            let Background { generated_by, paths: touched, .. } = &change.background;
            is_own(&change.resource)
                || below.is_none() && generated_by.as_ref().is_some_and(is_own)
                || touched.iter().any(|path| paths.contains(path))
        };
        let own_changes = |run: &RunRecord| Vec::from_iter(run.changes.iter().filter(concerns).cloned());
        let failures: Vec<_> = run.root_causes().iter().filter(|it| is_own(&it.resource)).cloned().collect();
        let changes = own_changes(run);
        let held_back_by = self.chains(position, below.as_deref());
        let outcome = match changes.first() {
            _ if !failures.is_empty() => Outcome::Failed,
            _ if run.skipped.contains(&subject) || run.skipped.contains(&item.reference) => Outcome::Skipped,
            _ if !held_back_by.is_empty() => Outcome::HeldBack,
            Some(_) if changes.iter().all(|change| change.noop) => Outcome::Pending,
            Some(_) => Outcome::Changed,
            None if run.result == RunResult::Aborted && run.counts.failed == run.counts.total => Outcome::NotReached,
            None if run.is_abridged => Outcome::Unknown,
            None => Outcome::InSync,
        };
        let last_change = self.earlier.iter().find_map(|run| {
            let changes = Vec::from_iter(own_changes(run).into_iter().filter(|change| !change.noop));
            (!changes.is_empty()).then_some(LastChange { run: run.number, time: run.time, changes })
        });
        let since_then =
            self.earlier.iter().take_while(|run| last_change.as_ref().is_none_or(|it| run.number > it.run));
        let abridged_run =
            since_then.filter(|run| run.is_abridged && run.counts.changed > 0).map(|run| run.number).next();
        let links = |at: usize| outline[at].after.iter().map(move |link| (at, link));
        let followers = (0..outline.items.len()).flat_map(links).filter(|(_, link)| outward.contains(&link.other));
        let explanation = Explanation {
            declared: self.declaration(position),
            recurses_to: reached,
            generated_by: item.generated_by.map(|at| self.declaration(at)),
            contained_in: Vec::from_iter(
                outward[1..].iter().filter(|at| outline[**at].is_container).map(|at| self.declaration(*at)),
            ),
            paths: item.paths.clone(),
            waits_for: outward.iter().copied().flat_map(links).map(|(at, link)| self.edge(at, link)).collect(),
            comes_before: followers.map(|(at, link)| self.edge(at, link)).collect(),
            run: run.number,
            time: run.time,
            catalog: run.catalog_name(),
            outcome,
            failures,
            changes,
            held_back_by,
            last_change,
            flapping_for: None,
            abridged_run,
        };
        (explanation, subject)
    }

    /// All that a container holds, or that a resource generated.
    fn references_within(&self, position: usize) -> std::collections::HashSet<&str> {
        let items = &self.outline.items;
        if !items.iter().any(|item| item.holders().any(|holder| holder == position)) {
            return Default::default();
        }
        let inside = (0..items.len()).filter(|at| self.outline.outward(*at).contains(&position));
        inside.map(|at| items[at].reference.as_str()).collect()
    }

    fn chains(&self, position: usize, below: Option<&str>) -> Vec<Chain> {
        let positions: Vec<_> = self.failed.iter().map(|(at, _)| *at).collect();
        let chain = |(end, steps): (usize, Vec<Step>)| {
            let failure = self.failed.iter().find(|(at, _)| *at == end)?.1.clone();
            Some(Chain { edges: steps.into_iter().map(|step| self.step(step)).collect(), failure })
        };
        // Within a recursive resource, a directory that fails holds back its contents.
        let is_above = |failure: &Failure| {
            let directory = failure.resource.strip_prefix("File[").and_then(|rest| rest.strip_suffix(']'));
            below
                .zip(directory)
                .is_some_and(|(path, directory)| path != directory && std::path::Path::new(path).starts_with(directory))
        };
        let above = self.failed.iter().filter(|(at, failure)| *at == position && is_above(failure));
        let above = above.map(|(_, failure)| Chain { edges: Vec::new(), failure: (*failure).clone() });
        let upstream = if positions.is_empty() { Vec::new() } else { self.outline.ways_to(position, &positions) };
        upstream.into_iter().filter_map(chain).chain(above).take(MOST_CHAINS).collect()
    }

    fn declaration(&self, position: usize) -> Declaration {
        let item = &self.outline[position];
        Declaration { resource: item.reference.clone(), file: item.file.clone(), line: item.line }
    }

    fn edge(&self, after: usize, link: &Link) -> Edge {
        Edge {
            before: self.outline[link.other].reference.clone(),
            after: self.outline[after].reference.clone(),
            origin: link.origin.clone(),
            owner: self.declaration(link.owner),
            is_dropped: link.is_dropped,
        }
    }

    fn step(&self, step: Step) -> Edge {
        let (after, other, inner) = match step {
            Step::WaitsFor(after, link) => return self.edge(after, link),
            Step::LiesIn(inner, outer) => (inner, outer, inner),
            Step::Holds(outer, inner) => (outer, inner, inner),
        };
        self.edge(after, &Link { other, origin: "containment".into(), owner: inner, is_dropped: false })
    }
}

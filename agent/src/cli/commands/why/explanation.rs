//! All that is known of one resource, from its catalog's outline and the records of runs.

use std::collections::HashSet;
use std::path::Path;

use ragent_engine::Outline;
use ragent_engine::outline::{Background, Link, Step};
use serde::Serialize;

use crate::state::history::{Change, Failure, FlappingResource, History, RunRecord, RunResult};

/// Chains back to more failures than this add little.
const MAX_CHAINS: usize = 5;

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
    pub outcome: ResourceOutcome,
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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_repair: bool,
    pub time: i64,
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ResourceOutcome {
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

/// Repairs count up to the one with the number `up_to`.
pub fn of_all(
    history: &History,
    run: &RunRecord,
    up_to: u64,
    outline: &Outline,
    found: Vec<Match>,
) -> Vec<Explanation> {
    let counts = |other: &RunRecord| other.number <= if other.is_repair() { up_to } else { run.number };
    let earlier: Vec<_> = history.real_runs_and_repairs().filter(counts).collect();
    let failed = run.root_causes().iter().filter_map(|it| Some((outline.responsible_for(&it.resource)?, it)));
    let explainer = Explainer { run, outline, earlier, failed: failed.collect(), flapping: history.flapping() };
    found.into_iter().map(|found| explainer.explain(found)).collect()
}

/// Tells which entries of a run's record are about a match.
struct Subject<'a> {
    outline: &'a Outline,
    position: usize,
    /// The reference under which runs know what was asked about.
    reference: String,
    /// The path, if one file below a recursive resource is meant.
    below: Option<&'a str>,
    paths: &'a [String],
    /// All that a container holds, or that a resource generated.
    within: HashSet<&'a str>,
}

impl<'a> Subject<'a> {
    fn new(outline: &'a Outline, found: &'a Match) -> Self {
        let position = found.position;
        let item = &outline[position];
        // A plugin says only that it changed something, and not which file.
        let below = if item.is_plugins { None } else { found.below.as_deref() };
        let reference = below.map_or_else(|| item.reference.clone(), |path| format!("File[{path}]"));
        let mut within = HashSet::new();
        if outline.items.iter().any(|item| item.holders().any(|holder| holder == position)) {
            let inside = (0..outline.items.len()).filter(|at| outline.outward(*at).contains(&position));
            within = inside.map(|at| outline[at].reference.as_str()).collect();
        }
        Subject { outline, position, reference, below, paths: &found.paths, within }
    }

    fn includes(&self, reference: &str) -> bool {
        reference == self.reference
            || self.below.is_none() && (self.within.contains(reference) || self.recurses_to(reference))
    }

    fn recurses_to(&self, reference: &str) -> bool {
        let item = &self.outline[self.position];
        item.parameters.contains_key("recurse")
            && item.paths.iter().any(|path| reference.starts_with(&format!("File[{}/", path.trim_end_matches('/'))))
            && self.outline.responsible_for(reference) == Some(self.position)
    }

    fn is_concerned_by(&self, change: &Change) -> bool {
        let Background { generated_by, paths: touched, .. } = &change.background;
        self.includes(&change.resource)
            || self.below.is_none() && generated_by.as_ref().is_some_and(|generator| self.includes(generator))
            || touched.iter().any(|path| self.paths.contains(path))
    }

    fn changes_in(&self, run: &RunRecord) -> Vec<Change> {
        run.changes.iter().filter(|change| self.is_concerned_by(change)).cloned().collect()
    }
}

struct Explainer<'a> {
    run: &'a RunRecord,
    outline: &'a Outline,
    /// The real runs up to `run`, and the repairs, newest first.
    earlier: Vec<RunRecord>,
    /// Each failure with the position that answers for it.
    failed: Vec<(usize, &'a Failure)>,
    flapping: Vec<FlappingResource>,
}

impl Explainer<'_> {
    fn explain(&self, found: Match) -> Explanation {
        let Explainer { run, outline, .. } = *self;
        let subject = Subject::new(outline, &found);
        let item = &outline[found.position];
        let outward = outline.outward(found.position);
        let containers = outward[1..].iter().filter(|at| outline[**at].is_container);
        let links = |at: usize| outline[at].after.iter().map(move |link| (at, link));
        let followers = (0..outline.items.len()).flat_map(links).filter(|(_, link)| outward.contains(&link.other));
        let failures = run.root_causes().iter().filter(|failure| subject.includes(&failure.resource));
        let flapping = self.flapping.iter().find(|flapping| flapping.last.resource == subject.reference);
        let mut explanation = Explanation {
            declared: self.declaration(found.position),
            recurses_to: found.below.clone(),
            generated_by: item.generated_by.map(|at| self.declaration(at)),
            contained_in: containers.map(|at| self.declaration(*at)).collect(),
            paths: item.paths.clone(),
            waits_for: outward.iter().copied().flat_map(links).map(|(at, link)| self.edge(at, link)).collect(),
            comes_before: followers.map(|(at, link)| self.edge(at, link)).collect(),
            run: run.number,
            time: run.time,
            catalog: run.catalog_name(),
            outcome: ResourceOutcome::Unknown,
            failures: failures.cloned().collect(),
            changes: subject.changes_in(run),
            held_back_by: self.chains(&subject),
            last_change: None,
            flapping_for: flapping.map(|flapping| flapping.runs),
            abridged_run: None,
        };
        explanation.outcome = self.outcome(&subject, &explanation);
        self.find_last_change(&subject, &mut explanation);
        explanation
    }

    fn outcome(&self, subject: &Subject, found: &Explanation) -> ResourceOutcome {
        let run = self.run;
        if !found.failures.is_empty() {
            ResourceOutcome::Failed
        } else if run.skipped.contains(&subject.reference) || run.skipped.contains(&found.declared.resource) {
            ResourceOutcome::Skipped
        } else if !found.held_back_by.is_empty() {
            ResourceOutcome::HeldBack
        } else if found.changes.iter().any(|change| !change.noop) {
            ResourceOutcome::Changed
        } else if !found.changes.is_empty() {
            ResourceOutcome::Pending
        } else if run.result == RunResult::Aborted && run.counts.failed == run.counts.total {
            ResourceOutcome::NotReached
        } else if run.is_abridged {
            ResourceOutcome::Unknown
        } else {
            ResourceOutcome::InSync
        }
    }

    fn find_last_change(&self, subject: &Subject, explanation: &mut Explanation) {
        for run in &self.earlier {
            let mut changes = subject.changes_in(run);
            changes.retain(|change| !change.noop);
            if !changes.is_empty() {
                explanation.last_change =
                    Some(LastChange { run: run.number, is_repair: run.is_repair(), time: run.time, changes });
                return;
            }
            if run.is_abridged && run.counts.changed > 0 && explanation.abridged_run.is_none() {
                explanation.abridged_run = Some(run.number);
            }
        }
    }

    fn chains(&self, subject: &Subject) -> Vec<Chain> {
        let mut chains = Vec::new();
        if self.failed.is_empty() {
            return chains;
        }
        let positions: Vec<_> = self.failed.iter().map(|(at, _)| *at).collect();
        for (end, steps) in self.outline.ways_to(subject.position, &positions).into_iter().take(MAX_CHAINS) {
            if let Some(&(_, failure)) = self.failed.iter().find(|(at, _)| *at == end) {
                let edges = steps.into_iter().map(|step| self.step(step)).collect();
                chains.push(Chain { edges, failure: failure.clone() });
            }
        }
        // Within a recursive resource, a directory that fails holds back its contents.
        for &(at, failure) in &self.failed {
            if at == subject.position && subject.below.is_some_and(|path| is_directory_above(&failure.resource, path)) {
                chains.push(Chain { edges: Vec::new(), failure: failure.clone() });
            }
        }
        chains.truncate(MAX_CHAINS);
        chains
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

fn is_directory_above(reference: &str, path: &str) -> bool {
    let directory = reference.strip_prefix("File[").and_then(|rest| rest.strip_suffix(']'));
    directory.is_some_and(|directory| path != directory && Path::new(path).starts_with(directory))
}

//! The engine's promises, whatever a provider does and however the graph is shaped.

mod support;

use std::collections::HashMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ragent_api::Resource;
use ragent_engine::watch::{Repair, Verdict};
use ragent_engine::{Catalog, Options, Status};
use serde_json::json;
use support::{Outcome, run, run_after, run_or_repair, step};

fn apply(resources: Vec<Resource>) -> Outcome {
    run(Catalog::of(resources), &Options::default())
}

#[test]
fn a_panic_fails_only_its_resource_and_holds_back_its_dependents() {
    let methods = "identity claims parse resolve generate relations usable scope prefetch plan apply children refresh";
    for method in methods.split(' ') {
        let outcome = apply(vec![
            step("first", []),
            step("bad", [("panics", method), ("subscribe", "Step[first]")]),
            step("dependent", [("require", "Step[bad]")]),
            step("last", []),
        ]);
        assert_eq!(outcome.titles(Status::failed), ["bad"], "{method}");
        assert_eq!(outcome.titles(|status| status.skipped), ["dependent"], "{method}");
        assert!(outcome.journal.applied.contains(&"last".into()), "{method}");
        let report = String::from_utf8(outcome.report.to_json()).unwrap();
        assert!(report.contains("The provider crashed at") && !report.contains("private detail"), "{method}");
    }
}

#[test]
fn a_panic_in_a_method_that_only_advises_costs_no_change() {
    let directory = tempfile::tempdir().unwrap();
    let options = Options { transaction_store: Some(directory.path().join("store")), ..Options::default() };
    for method in ["batch_key", "apply_batch", "desired"] {
        let resources = vec![step("a", [("panics", method), ("batch", "1")]), step("b", [("batch", "1")])];
        let outcome = run(Catalog::of(resources), &options);
        assert_eq!(outcome.journal.applied, ["a", "b"], "{method}");
        assert!(outcome.titles(Status::failed).is_empty(), "{method}");
    }
    assert_eq!(apply(vec![step("a", [("panics", "inspect"), ("audit", "all")])]).journal.applied, ["a"]);
}

#[test]
fn only_unordered_neighbours_with_one_key_are_batched() {
    let batched = |title, key| step(title, [("batch", key)]);
    let resources = vec![
        batched("a", "1"),
        batched("b", "1"),
        step("c", [("batch", "1"), ("require", "Step[a]")]),
        batched("d", "1"),
        step("e", []),
        batched("f", "1"),
        batched("g", "2"),
        batched("h", "2"),
    ];
    let outcome = apply(resources.clone());
    assert_eq!(outcome.journal.batches, [["a", "b"], ["c", "d"], ["g", "h"]]);
    assert_eq!(outcome.journal.applied.concat(), "abcdefgh");
    let singly = run(Catalog::of(resources), &Options { never_batch: true, ..Options::default() });
    assert_eq!((singly.journal.batches.len(), singly.journal.applied), (0, outcome.journal.applied));
}

#[test]
fn a_failed_batch_blames_the_member_that_fails_alone() {
    let outcome = apply(vec![
        step("a", [("batch", "1")]),
        step("bad", [("batch", "1"), ("fails", "apply")]),
        step("c", [("batch", "1")]),
        step("after a", [("subscribe", "Step[a]")]),
        step("after bad", [("require", "Step[bad]")]),
    ]);
    assert_eq!(outcome.journal.batches, [["a", "bad", "c"]]);
    assert_eq!(outcome.journal.applied, ["a", "c", "after a", "refresh of after a"]);
    assert_eq!(outcome.titles(Status::failed), ["bad"]);
    assert_eq!(outcome.titles(Status::changed), ["a", "c", "after a"]);
}

#[test]
fn a_chain_of_100_000_resources_is_walked_in_order_up_to_a_failure() {
    const COUNT: usize = 100_000;
    // Each waits for the next in the catalog, and an automatic edge tries to close the chain to a ring.
    let link = |at: usize| match at {
        _ if at == COUNT - 1 => step(at, [("follows", "0")]),
        _ => step(at, [("require", &format!("Step[{}]", at + 1)), ("fails", if at == 10 { "apply" } else { "" })]),
    };
    let outcome = apply((0..COUNT).map(link).collect());
    assert!(outcome.journal.applied.iter().cloned().eq((11..COUNT).rev().map(|at| at.to_string())));
    assert_eq!(outcome.titles(|status| status.skipped).len(), 10);
}

#[test]
fn a_write_after_each_resource_does_not_have_their_scope_read_for_all_that_remain() {
    const COUNT: usize = 1000;
    let outcome = apply((0..COUNT).map(|at| step(at, [("scope", "shared")])).collect());
    assert_eq!(outcome.journal.applied.len(), COUNT);
    assert!(outcome.journal.prefetched < 70 * COUNT, "{}", outcome.journal.prefetched);
}

#[test]
fn each_failure_is_counted_once_for_each_resource_that_it_holds_back() {
    const COUNT: usize = 300;
    let failing = (0..COUNT).map(|at| step(at, [("fails", "apply")]));
    // Each waits for its own failure and for the one before it, and so for all earlier failures.
    let waiting = (0..COUNT).map(|at| {
        let mut waiting = step(format!("after {at}"), [("require", &format!("Step[{at}]"))]);
        waiting.params.set(
            "subscribe",
            at.checked_sub(1).map(|before| vec![format!("Step[after {before}]")]).unwrap_or_default(),
        );
        waiting
    });
    let outcome = apply(failing.chain(waiting).collect());
    let of_steps = outcome.report.root_causes().into_iter().filter(|(status, _)| status.resource_type() == "Step");
    let causes = of_steps.map(|(status, count)| (status.title().to_owned(), count));
    assert_eq!(Vec::from_iter(causes), Vec::from_iter((0..COUNT).map(|at| (at.to_string(), COUNT - at))));
}

const STEPS: usize = 12;
const CLASSES: usize = 4;

/// Steps are numbered so that the declared order only leads upward, and listed in the catalog by `rank`.
#[derive(Clone, Debug)]
struct Drawn {
    rank: u8,
    fails: &'static str,
    batch: Option<&'static str>,
    noop: bool,
    requires: Vec<usize>,
    subscribes: Vec<usize>,
    /// Automatic edges, which lead anywhere.
    follows: Vec<usize>,
}

fn drawn_step() -> impl Strategy<Value = Drawn> {
    let failure = prop::sample::select(vec!["parse", "usable", "prefetch", "plan", "apply", "children", "refresh"]);
    let others = || vec(0..STEPS, 0..3);
    let batch = prop::option::weighted(0.7, prop::sample::select(vec!["1", "1", "2"]));
    let fails = prop_oneof![6 => Just(""), 1 => failure];
    (any::<u8>(), fails, batch, prop::bool::weighted(0.1), others(), others(), others()).prop_map(
        |(rank, fails, batch, noop, requires, subscribes, follows)| Drawn {
            rank,
            fails,
            batch,
            noop,
            requires,
            subscribes,
            follows,
        },
    )
}

fn class_of(step: usize) -> usize {
    step * CLASSES / STEPS
}

/// `chained[n]` says whether class `n` waits for the one before.
fn catalog(steps: &[Drawn], chained: &[bool]) -> Catalog {
    let classes = chained.iter().enumerate().map(|(at, chained)| {
        let before = Vec::from_iter(at.checked_sub(1).filter(|_| *chained).map(|it| format!("Class[C{it}]")));
        json!({"type": "Class", "title": format!("C{at}"), "parameters": {"require": before}})
    });
    let mut listed = Vec::from_iter(steps.iter().enumerate());
    listed.sort_by_key(|(_, step)| step.rank);
    let entries = listed.into_iter().map(|(at, step)| {
        let below = |all: &[usize]| Vec::from_iter(all.iter().filter(|it| **it < at).map(|it| format!("Step[{it}]")));
        json!({"type": "Step", "title": at.to_string(), "parameters": {
            "fails": step.fails, "batch": step.batch, "noop": step.noop, "follows": step.follows,
            "require": below(&step.requires), "subscribe": below(&step.subscribes),
        }})
    });
    let edge = |at| json!({"source": format!("Class[C{}]", class_of(at)), "target": format!("Step[{at}]")});
    let resources = Vec::from_iter(classes.chain(entries));
    let edges = Vec::from_iter((0..STEPS).map(edge));
    Catalog::parse(json!({"resources": resources, "edges": edges}).to_string().as_bytes()).unwrap()
}

/// For each step, all those that the manifest puts before it, directly or not.
fn upstream(steps: &[Drawn], chained: &[bool]) -> Vec<Vec<usize>> {
    let mut all: Vec<Vec<usize>> = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let by_class = |other| chained[class_of(at)] && class_of(other) + 1 == class_of(at);
        let direct = (0..at).filter(|it| step.requires.contains(it) || step.subscribes.contains(it) || by_class(*it));
        let mut found = Vec::from_iter(direct.flat_map(|it| all[it].iter().copied().chain([it])));
        found.sort_unstable();
        found.dedup();
        all.push(found);
    }
    all
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_is_applied_before_or_after_the_failure_of_what_it_waits_for(
        steps in vec(drawn_step(), STEPS),
        chained in vec(prop::bool::weighted(0.3), CLASSES),
    ) {
        let outcome = run(catalog(&steps, &chained), &Options::default());
        let turns: HashMap<usize, usize> = (outcome.journal.applied.iter().enumerate())
            .filter_map(|(turn, title)| Some((title.parse().ok()?, turn)))
            .collect();
        let failed = Vec::from_iter(outcome.titles(Status::failed).iter().map(|title| title.parse::<usize>().unwrap()));
        let skipped = outcome.titles(|status| status.skipped);
        prop_assert_eq!(outcome.titles(|_| true).len(), STEPS);
        prop_assert!(failed.iter().all(|at| !steps[*at].fails.is_empty()));
        prop_assert!(skipped.is_empty() || !failed.is_empty());
        for (at, before) in upstream(&steps, &chained).iter().enumerate() {
            let is_skipped = skipped.contains(&at.to_string().as_str());
            let is_touched = turns.contains_key(&at) || outcome.journal.applied.contains(&format!("refresh of {at}"));
            prop_assert!(is_skipped || !before.iter().any(|it| failed.contains(it)), "{at} follows a failure");
            prop_assert!(!is_touched || !is_skipped && !steps[at].noop, "{at} was held back");
            prop_assert!(is_touched || is_skipped || steps[at].noop || failed.contains(&at), "{at} was forgotten");
            let is_later = |it| turns.get(it).zip(turns.get(&at)).is_some_and(|(theirs, own)| theirs > own);
            prop_assert!(!before.iter().any(is_later), "{at} came too early");
        }
    }

    #[test]
    fn a_second_run_changes_nothing(mut steps in vec(drawn_step(), STEPS), chained in vec(any::<bool>(), CLASSES)) {
        // Without a file of pending refreshes a refresh that fails is forgotten, so the second run would get past it.
for step in steps.iter_mut().filter(|step| step.fails == "refresh") { step.fails = "apply"; }
        let first = run(catalog(&steps, &chained), &Options::default());
        let second = run_after(first.journal, catalog(&steps, &chained), &Options::default());
        prop_assert_eq!(second.journal.applied, Vec::<String>::new());
    }

    #[test]
    fn once_the_failures_are_mended_every_subscriber_of_a_change_has_been_refreshed(
        mut steps in vec(drawn_step(), STEPS),
        chained in vec(prop::bool::weighted(0.3), CLASSES),
    ) {
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        let options = Options { pending_refreshes: Some(directory.path().join("owed")), ..Options::default() };
        let first = run(catalog(&steps, &chained), &options);
        let mut applied = first.journal.applied.clone();
for step in steps.iter_mut() { step.fails = ""; }
        applied.extend(run_after(first.journal, catalog(&steps, &chained), &options).journal.applied);
        let last = |title: String| applied.iter().rposition(|it| *it == title);
        for (at, step) in steps.iter().enumerate().filter(|(_, step)| !step.noop) {
            let sources = step.subscribes.iter().filter(|source| **source < at);
            let changed = sources.flat_map(|it| [last(it.to_string()), last(format!("refresh of {it}"))]).max().flatten();
            let refreshed = last(format!("refresh of {at}"));
            prop_assert!(refreshed > changed || (refreshed, changed) == (None, None), "{at} in {applied:?}");
            prop_assert_eq!(refreshed.is_some(), changed.is_some());
        }
        prop_assert!(!directory.path().join("owed").exists());
    }

    #[test]
    fn a_repair_applies_nothing_that_a_full_run_would_not(
        mut steps in vec(drawn_step(), STEPS),
        chained in vec(prop::bool::weighted(0.3), CLASSES),
        drifts in vec((0..STEPS, prop::bool::weighted(0.7), prop::bool::weighted(0.2)), 1..8),
    ) {
        let options = Options { observes: true, ..Options::default() };
        let Outcome { journal: mut host, report } = run(catalog(&steps, &chained), &options);
        let mut repair = Repair { baseline: report.baseline, targets: [].into(), suspects: [].into() };
        let mut due = Vec::new();
        for (at, is_due, fails) in drifts {
            let seen = report.observations.iter().find(|seen| seen.resource == format!("Step[{at}]"));
            let Some(seen) = seen.filter(|seen| seen.verdict <= Verdict::Changed) else { continue };
            if !host.done.remove(&at.to_string()) {
                continue;
            }
            if fails {
                steps[at].fails = "apply";
            }
            if is_due {
                repair.targets.insert(seen.position);
                due.push(at.to_string());
            } else {
                repair.suspects.insert(seen.position);
            }
        }
        let full = run_after(host.clone(), catalog(&steps, &chained), &options).journal.applied;
        let partial = run_or_repair(host, catalog(&steps, &chained), &options, Some(repair)).journal.applied;
        prop_assert!(partial.iter().all(|title| full.contains(title)), "{partial:?} exceeds {full:?}");
        prop_assert!(due.iter().all(|title| partial.contains(title) == full.contains(title)), "{partial:?} lacks some");
    }

    #[test]
    fn noop_never_applies(steps in vec(drawn_step(), STEPS), chained in vec(any::<bool>(), CLASSES)) {
        let outcome = run(catalog(&steps, &chained), &Options { mode: ragent_api::Mode::StrictNoop, ..Options::default() });
        prop_assert!(outcome.journal.applied.is_empty() && outcome.journal.batches.is_empty());
        prop_assert!(outcome.titles(Status::changed).is_empty());
    }
}

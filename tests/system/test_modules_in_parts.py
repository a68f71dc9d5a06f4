"""Modules give the same facts, events and files with Puppet loaded in parts as with the whole of it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.mock_server import MockServer
from support.module_trials import RESOURCES, Trial, modules_for
from support.scale import LONG, figure, scaled

QUICK_MODULES = ["archive", "concat", "datacat", "stdlib"]


@pytest.mark.parametrize("release", scaled(["trixie"], ["trixie", "forky"]))
def test_modules_do_the_same_in_parts_as_whole(twins, release, tmp_path):
    modules = modules_for(release, tmp_path / "modules")
    names = list(modules) if LONG else QUICK_MODULES
    outcomes = {}
    with MockServer(tmp_path / "one") as one, MockServer(tmp_path / "other") as other, ThreadPoolExecutor() as pool:
        in_parts = Trial(twins.ours, one)
        whole = Trial(twins.theirs, other, "--no-ruby_lazy_loading")
        for name in names:
            running = [pool.submit(trial.run, name, modules) for trial in (in_parts, whole)]
            outcomes[name] = [it.result() for it in running]

    differing = {
        name: (ours.seen, theirs.seen) for name, (ours, theirs) in outcomes.items() if ours.seen != theirs.seen
    }
    assert not differing, json.dumps(differing, indent=1)
    for name, (ours, theirs) in outcomes.items():
        assert theirs.whole == {"ruby_lazy_loading is off"}
        assert not any("could not be loaded" in reason for reason in ours.whole), name
        assert name not in RESOURCES or successes(ours), f"{name} changed nothing: {ours.seen[0]}"
    assert set(in_parts.written_files().items()) ^ set(whole.written_files().items()) == set()

    needed_whole = {name: ours.whole for name, (ours, _) in outcomes.items() if ours.whole}
    facts = {fact for ours, _ in outcomes.values() for fact in ours.seen[0]["facts"]}
    changes = sum(successes(ours) for ours, _ in outcomes.values())
    figure(f"{release}: {len(names)} modules, {len(facts)} facts, {changes} changes; whole library for {needed_whole}")
    assert len(needed_whole) <= len(names) // 10


def successes(outcome):
    return sum(event["status"] == "success" for events in outcome.seen[0]["events"].values() for event in events)

"""Each release of Puppet and ragent get the same catalog on the same files, and must leave and report the same."""

import shutil
from dataclasses import dataclass

import pytest

from support import throwaway
from support.agent import RELEASES, snapshot, with_plain_checksum
from support.scenarios import SCENARIOS

PHASES = {"noop": ("--noop",), "first": (), "second": ()}
STATUS_FIELDS = ("resource_type", "title", "file", "line", "containment_path", "skipped", "failed", "changed")


@dataclass
class Outcome:
    trees: dict
    report: dict
    events: dict

    def about(self, name):
        """The statuses and events of one scenario's resources."""
        statuses = self.report["resource_statuses"].items()
        return {
            reference: {field: status[field] for field in STATUS_FIELDS} | {"events": self.events.get(reference)}
            for reference, status in statuses
            if name in reference
        }


def differences(puppet, ragent, where=""):
    if isinstance(puppet, list) and isinstance(ragent, list) and len(puppet) == len(ragent):
        puppet, ragent = dict(enumerate(puppet)), dict(enumerate(ragent))
    if isinstance(puppet, dict) and isinstance(ragent, dict):
        for key in puppet | ragent:
            yield from differences(puppet.get(key), ragent.get(key), f"{where} {key}")
    elif puppet != ragent:
        yield f"{where}: Puppet has {puppet!r}, ragent {ragent!r}"


def assert_same(puppet, ragent):
    found = list(differences(puppet, ragent))
    assert not found, "\n".join(found)


def decoded(events):
    return {reference: list(map(with_plain_checksum, listed)) for reference, listed in events.items()}


def play(agent, root):
    resources = []
    for name, build in SCENARIOS.items():
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name).mkdir()
        resources += build(root / name)
    outcomes = {}
    for phase, flags in PHASES.items():
        run = agent.apply(*resources, flags=(*flags, "--no-exclude_unchanged_resources"))
        assert "Applied catalog" in run.output, run.output[-3000:]
        trees = {name: snapshot(root / name) for name in SCENARIOS}
        outcomes[phase] = Outcome(trees, agent.report(), decoded(agent.events()))
    return outcomes


@pytest.fixture(scope="module", params=RELEASES)
def played(request):
    with throwaway.start(release=request.param) as host:
        host.use_modules("puppetlabs-concat", "puppetlabs-stdlib")
        yield play(host.puppet, host.ragent.files), play(host.ragent, host.ragent.files)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("name", SCENARIOS)
def test_same_tree_and_events(played, name, phase):
    puppet, ragent = (outcomes[phase] for outcomes in played)
    assert puppet.about(name)
    assert_same(puppet.trees[name], ragent.trees[name])
    assert_same(puppet.about(name), ragent.about(name))


@pytest.mark.parametrize("phase", PHASES)
def test_same_report(played, phase):
    puppet, ragent = (outcomes[phase] for outcomes in played)
    others = [reference for reference in puppet.events if not any(name in reference for name in SCENARIOS)]
    assert others
    assert_same({r: puppet.events[r] for r in others}, {r: ragent.events.get(r) for r in others})
    for key in ("status", "noop", "noop_pending", "report_format", "transaction_completed"):
        assert ragent.report[key] == puppet.report[key], key
    assert set(next(iter(ragent.report["resource_statuses"].values()))) == set(
        next(iter(puppet.report["resource_statuses"].values()))
    )
    for group in ("changes", "events"):
        assert sorted(ragent.report["metrics"][group]["values"]) == sorted(puppet.report["metrics"][group]["values"])


@pytest.mark.parametrize("phase", PHASES)
def test_every_notice_that_puppet_logs_about_a_resource(played, phase):
    def notices(outcome):
        logs = [log for log in outcome.report["logs"] if "[" in log["source"]]
        return {(log["source"], log["message"]) for log in logs if log["level"] == "notice"}

    puppet, ragent = (notices(outcomes[phase]) for outcomes in played)
    assert not puppet - ragent, "\n".join(map(str, sorted(puppet - ragent)))

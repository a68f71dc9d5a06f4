"""Wherever a run is killed, every file is old or new, and the next run finishes the work."""

import random
import signal
import threading
import time

import pytest

from support.agent import res
from support.files import names
from support.scale import figure, scaled


def test_a_kill_at_each_call_that_changes_a_file(upgrade):
    calls = upgrade.calls()
    assert len(calls) > 100
    chosen = calls[:: scaled(17, 1)]
    for call in chosen:
        upgrade.reset()
        code, output = upgrade.run_to_end(call.strace("signal=KILL"))
        print(call.line[:200])
        # A download comes in as many pieces as the network likes, so a late write may not be reached.
        assert code == -signal.SIGKILL or call.name == "write", output
        upgrade.assert_whole()
        upgrade.assert_recovers()
    figure(f"killed at {len(chosen)} of {len(calls)} calls")


def test_kills_at_random_moments(upgrade):
    chance, syncing = random.Random(1), threading.Event()
    upgrade.server.persistent["file_metadatas"] = lambda right: syncing.set() or right

    def run_for(seconds):
        """The clock starts with pluginsync, before which nothing is written but locks."""
        upgrade.reset()
        syncing.clear()
        run, pipe = upgrade.start()
        with run, pipe:
            assert syncing.wait(120)
            started, timer = time.monotonic(), threading.Timer(seconds, run.kill)
            timer.start()
            run.communicate()
            timer.cancel()
            pipe.read()
        return run.returncode, time.monotonic() - started

    length, kills, halfway = run_for(600)[1], 0, 0
    while kills < scaled(8, 1000):
        code, taken = run_for(chance.uniform(0, length))
        if code == -signal.SIGKILL:
            kills += 1
            halfway += upgrade.managed() not in (upgrade.old, upgrade.new)
        length = length * 1.02 if code == -signal.SIGKILL else taken
        upgrade.assert_whole()
        upgrade.assert_recovers()
    figure(f"{kills} random kills, {halfway} of them with some files changed and some not")


def test_a_temporary_file_goes_even_if_its_resource_has_left_the_catalog(host):
    host.apply(res("File", host.files / "a", content="a", validate_cmd="/bin/true %; kill -9 $PPID")).expect(-9)
    assert len(names(host.files)) == 1
    host.apply().expect(0)
    assert not names(host.files)


class Subscriber:
    """A file that notifies an exec, which counts its refreshes."""

    def __init__(self, host):
        self.host, self.counter = host, host.files / "refreshes"
        self.counter.touch()

    def apply(self, between="true", refresh="true", flags=(), file=None, **parameters):
        count = f"echo >>{self.counter}; {refresh}"
        return self.host.apply(
            res("File", self.host.files / "conf", content="a", notify="Exec[reload]", **file or {}),
            res("Exec", "between", command=between, provider="shell", before="Exec[reload]"),
            res("Exec", "reload", command=count, provider="shell", refreshonly=True, **parameters),
            res("Schedule", "closed", period="never"),
            flags=flags,
        )

    def count(self):
        return len(self.counter.read_text())


@pytest.fixture
def subscriber(host):
    return Subscriber(host)


@pytest.mark.parametrize("between", ["kill -KILL $PPID", "kill -TERM $PPID; sleep 0.3", "false"])
def test_a_refresh_that_was_cut_off_or_held_back_is_made_once(subscriber, between):
    subscriber.apply(between)
    assert subscriber.count() == 0
    assert "Would have triggered 'refresh'" in subscriber.apply(flags=["--noop"]).output
    subscriber.apply(flags=["--skip_tags=exec"])
    subscriber.host.apply(res("Notify", "another catalog"))
    assert subscriber.count() == 0
    assert "An earlier run left a refresh owing" in subscriber.apply().expect(2).output
    subscriber.apply()
    assert subscriber.count() == 1


@pytest.mark.parametrize(
    "first",
    [{"flags": ["--tags=file"]}, {"noop": True}, {"schedule": "closed"}],
    ids=["tags", "noop", "schedule"],
)
def test_as_in_puppet_a_refresh_that_was_left_out_is_not_made_later(subscriber, first):
    subscriber.apply(**first)
    subscriber.apply().expect(2)
    assert subscriber.count() == 0


def test_a_change_that_fails_leaves_nothing_owing(subscriber):
    subscriber.apply(file={"validate_cmd": "/bin/false %"}).expect(6)
    (subscriber.host.files / "conf").write_text("a")
    subscriber.apply().expect(2)
    assert subscriber.count() == 0


def test_a_refresh_that_ends_the_run_as_a_reboot_does_is_no_loop(subscriber):
    runs = [subscriber.apply(refresh="kill -KILL $PPID") for _ in range(4)]
    assert [run.code for run in runs] == [-9, -9, 2, 2]
    assert "Giving up the refresh that Exec[reload] is owed" in runs[2].output

"""Kills and full disks lose nothing that an undo needs."""

import os
import signal
import subprocess

import pytest

from support.agent import res, snapshot
from support.fault_injection import full
from support.files import names
from support.mock_server import ONCE
from support.scale import figure, scaled
from support.undo import records, undo


@pytest.fixture(params=["one file system", "two"])
def is_split(request):
    """On one, old inodes are kept. Across two, they are copied."""
    return request.param == "two"


def assert_as_before(upgrade, output):
    """The subscribers must have loaded the old files, too."""
    assert upgrade.managed() == upgrade.old, output
    assert [b"version 1" in entry[3] for entry in snapshot(upgrade.root / "loaded").values()] == [True] * 3, output


def test_a_run_that_is_killed_at_each_write_can_be_undone(upgrade):
    calls = upgrade.calls()
    chosen = calls[:: scaled(41, 1)]
    for call in chosen:
        upgrade.reset()
        upgrade.forget_records()
        upgrade.run_to_end(call.strace("signal=KILL"))
        print(call.line[:200])
        run = upgrade.host.run("undo", "--restore-keys")
        assert run.code == 0 or "nothing to undo" in run.output, run.output
        assert_as_before(upgrade, run.output)
    figure(f"killed a run at {len(chosen)} of {len(calls)} calls, and undid it")


def test_an_undo_that_is_killed_at_each_write_is_finished_by_the_next(upgrade):
    def prepare():
        upgrade.reset()
        upgrade.host.run(*ONCE).expect(2)

    arguments = ("undo", "--restore-keys")
    calls = upgrade.calls(arguments, prepare, 0)
    chosen = calls[:: scaled(23, 1)]
    for call in chosen:
        prepare()
        code, _ = upgrade.run_to_end(call.strace("signal=KILL"), arguments)
        print(call.line[:200])
        assert code == -signal.SIGKILL
        upgrade.assert_whole()
        output = upgrade.host.run(*arguments).expect(0).output
        assert "Spared" not in output, output
        assert_as_before(upgrade, output)
        upgrade.host.run(*ONCE).expect(0)
    figure(f"killed an undo at {len(chosen)} of {len(calls)} calls")


@pytest.fixture
def disk(host, mount):
    """One small file system holds the agent's state and the directory `logs`."""
    mount("-t", "tmpfs", "-o", "size=2m,mode=755", "disk", host.state)
    (host.state / "logs").mkdir()
    host.apply().expect(0)
    return host.state


def apply_while_full(host, *resources):
    host.apply(*resources, flags=["--noop"])
    with full(host.state):
        run = host.run("apply", "--catalog", host.state / "catalog.json", "--detailed-exitcodes")
        return run, os.statvfs(host.state).f_bavail


def test_a_full_disk_fails_each_change_that_would_have_no_record(host, disk):
    for name in ("replaced", "removed", "opened", "tidied"):
        (host.files / name).write_text("old")
    before = snapshot(host.files)
    run, _ = apply_while_full(
        host,
        res("File", host.files / "replaced", content="new"),
        res("File", host.files / "removed", ensure="absent"),
        res("File", host.files / "opened", mode="0666"),
        res("File", host.files / "made", ensure="directory"),
        res("File", host.files / "link", ensure="link", target="a"),
        res("Tidy", host.files / "tidied"),
    )
    assert run.expect(4).output.count("how to undo the change: No space left on device") >= 6
    assert snapshot(host.files) == before and records(host) == []


def test_but_what_frees_it_goes_ahead_and_is_listed(host, disk):
    for name in ("tidied.log", "by_command"):
        (disk / "logs" / name).write_bytes(bytes(300_000))
    run, free_blocks = apply_while_full(
        host,
        res("Tidy", disk / "logs", recurse=True, matches="*.log"),
        res("Exec", "clean", command=f"/bin/rm {disk}/logs/by_command"),
    )
    assert run.code == 2 and names(disk / "logs") == set() and free_blocks > 500_000 / 4096, run.output
    assert ["nearly full" in item for item in undo(host)["irreversible"]] == [False, True]


def test_an_undo_works_on_the_disk_that_the_run_has_filled(host, disk):
    host.apply(res("File", disk / "logs/large", content="a" * 300_000)).expect(2)
    with full(disk):
        undo(host)
    assert names(disk / "logs") == set()
    host.apply(res("File", disk / "logs/large", content="a" * 300_000)).expect(0)


def test_the_record_is_durable_before_a_command_runs(host, path, tmp_path):
    trace = tmp_path / "trace"
    strace = ["strace", "-y", "-o", trace, "-e", "trace=fdatasync,clone,clone3,vfork"]
    host.apply(res("File", path, content="new"), res("Exec", "/bin/true"), prefix=strace).expect(2)
    calls = subprocess.check_output(["grep", "-v", "CLONE_THREAD", trace], text=True).splitlines()
    assert "/journal>" in calls[0] and calls[1].startswith(("clone", "vfork"))

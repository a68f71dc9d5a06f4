"""Full, read-only and failing disks cost no old content and no report."""

import contextlib
import os
import subprocess

import pytest

from support.agent import res
from support.fault_injection import NO_SPACE, full
from support.files import names
from support.mock_server import ONCE, eventually, failure, running
from support.scale import figure, scaled


def remount(disk, options):
    subprocess.run(["mount", "-o", f"remount,{options}", disk], check=True)


@contextlib.contextmanager
def out_of_inodes(disk):
    usage = os.statvfs(disk)
    remount(disk, f"nr_inodes={usage.f_files - usage.f_ffree}")
    yield NO_SPACE
    remount(disk, "nr_inodes=10000")


@contextlib.contextmanager
def read_only(disk):
    remount(disk, "ro")
    yield "Read-only file system"
    remount(disk, "rw")


@pytest.mark.parametrize("fault", [full, out_of_inodes, read_only])
@pytest.mark.parametrize("disk", ["files", "state"])
def test_a_disk_that_takes_nothing(upgrade, disk, fault):
    upgrade.reset()
    # The plugins are current, or the run would rightly keep to the old catalog.
    upgrade.server.files["production"]["plugins/library.txt"] = b"1"
    with fault(upgrade.root / disk) as cause:
        run = upgrade.host.run(*ONCE)
    report = upgrade.server.reports()[-1]
    assert run.code in (4, 6) and report["configuration_version"] == 2, run.output
    failures = [e for it in report["resource_statuses"].values() for e in it["events"] if e["status"] == "failure"]
    assert failures and all(cause in event["message"] for event in failures), run.output
    upgrade.assert_whole()
    if disk == "state":
        assert upgrade.managed()["app.conf"] == upgrade.old["app.conf"], "it was changed without a record"
    upgrade.serve(2)
    upgrade.assert_recovers()


def test_an_io_error_at_each_write_rename_and_sync(upgrade):
    calls = [call for call in upgrade.calls() if any(word in call.name for word in ("write", "rename", "sync"))]
    chosen = calls[:: scaled(17, 1)]
    for call in chosen:
        upgrade.reset()
        print(call.line[:200])
        code, output = upgrade.run_to_end(call.strace("error=EIO"))
        assert code in (0, 1, 2, 4, 6) and "panicked" not in output, output
        # A batch that fails is made again one file at a time, which the fault then spares.
        assert "Input/output error" in output or (code, upgrade.managed()) == (2, upgrade.new), output
        assert upgrade.server.reports()[-1]["logs"], output
        upgrade.assert_whole()
        upgrade.assert_recovers()
    figure(f"EIO at {len(chosen)} of {len(calls)} calls")


def test_runs_take_turns_even_where_no_lock_file_can_be_written(upgrade, tmp_path):
    wait = f"/bin/sh -c 'touch {tmp_path}/held; until [ -e {tmp_path}/go ]; do sleep 0.1; done'"
    upgrade.server.serve(res("Exec", wait))
    with read_only(upgrade.host.state), running(upgrade.host, *ONCE) as first:
        eventually((tmp_path / "held").exists)
        assert "already in progress" in upgrade.host.run(*ONCE).expect(1).output
        (tmp_path / "go").touch()
        assert first.wait() == 2


def test_a_log_on_a_full_disk_costs_no_run(host, mock_server):
    mock_server.serve(res("File", host.files / "a", content="a"))
    with open("/dev/full", "w") as nowhere:
        assert subprocess.run(host.command(*ONCE), stdout=nowhere, stderr=nowhere).returncode == 2
    assert mock_server.reports()[0]["status"] == "changed"


@pytest.mark.parametrize("damage", [lambda whole: whole[: len(whole) // 2] + b'\n"[', lambda whole: bytes(len(whole))])
def test_damaged_state_is_set_aside_with_a_warning(host, mock_server, damage):
    held_back = res("Exec", "/bin/true", refreshonly=True, subscribe="Notify[a]", require="Exec[/bin/false]")
    mock_server.serve(res("Notify", "a"), res("Exec", "/bin/false"), held_back)
    mock_server.persistent["report"] = failure(503)
    host.run(*ONCE).expect(6)
    paths = [
        "client_data/catalog/node.test.json",
        "client_data/ragent/node.test/production.catalog",
        "ragent/reports/0000000001.0.report",
        "state/ragent_lasting_errors.json",
        "state/ragent_owed_refreshes.jsonl",
        "state/state.yaml",
        "state/transactionstore.yaml",
    ]
    paths = [host.state / "vardir" / path for path in paths]
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    mock_server.persistent = {"catalog": failure(500)}
    output = host.run(*ONCE).expect(1).output
    mock_server.persistent.clear()
    output += host.run(*ONCE).expect(6).output
    assert [path for path in paths if output.count(f"Warning: {path} is corrupt") != 1] == [], output
    assert sum(name.endswith(".bad") for name in names(host.state)) == len(paths)
    assert "corrupt" not in host.run(*ONCE).expect(6).output

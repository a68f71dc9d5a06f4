"""`ragent status`, the metrics for Prometheus, and `--disable --for`."""

import datetime
import json
import os
import signal
import subprocess
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.agent import Oracle, res
from support.history import age_runs, amend, ask, history_files, until_released
from support.mock_server import ONCE, eventually, failure, running

BROKEN = res("Exec", "broken", command="/bin/false")
# The wait of node.test within 1000 hours, which no version may change.
SPLAY = 422584


def verdict(host, code, *flags):
    return host.run("status", *flags).expect(code).output.splitlines()[0]


def test_exit_codes_follow_the_last_real_run(host, mock_server):
    assert verdict(host, 3) == "UNKNOWN: no run is on record"
    host.run("--noop").expect(0)
    assert verdict(host, 3) == "UNKNOWN: no real run is on record"
    assert verdict(host, 0, "--noop").startswith("OK: nothing to change")
    mock_server.serve(BROKEN)
    host.run("--test").expect(4)
    host.run("--noop").expect(0)
    assert verdict(host, 2) == "CRITICAL: 1 resource failed"
    status = ask(host, "status", code=2)
    assert (status["last_run"]["result"], status["last_noop_run"]["result"]) == ("failed", "pending")
    assert "returned 1" in status["last_run"]["failures"][0]["message"]
    assert status["last_run"]["id"] == mock_server.reports()[1]["transaction_uuid"]
    mock_server.serve()
    host.run("--test").expect(0)
    assert ask(host, "status")["state"] == "ok"
    assert "did you mean --json?" in host.run("status", "--jsno").expect(3).output


def test_a_run_that_is_overdue(host, mock_server):
    host.run("--test", "--runinterval", "1h").expect(0)
    age_runs(host, 3 * 3600)
    assert verdict(host, 1) == "WARNING: no run for 3 hours"
    verdict(host, 0, "--warning", "4h")
    verdict(host, 2, "--critical", "2h")
    age_runs(host, 2 * 3600)
    verdict(host, 2)
    host.run("--disable", "a | b").expect(0)
    assert verdict(host, 1) == "WARNING: disabled: a / b; no run for 5 hours"


def test_a_cached_catalog_is_dated_from_the_first_fallback(host, mock_server):
    host.run(*ONCE).expect(0)
    mock_server.persistent["catalog"] = failure(500)
    host.run(*ONCE).expect(0)
    age_runs(host, 600)
    first = ask(host, "status", code=1)["last_run"]["time"]
    host.run("--test").expect(1)
    host.run(*ONCE).expect(0)
    assert ask(host, "status", code=1)["last_run"]["cached_since"] == first
    mock_server.persistent.clear()
    host.run(*ONCE).expect(0)
    assert ask(host, "status")["last_run"]["cached_since"] is None


def test_errors_around_the_run_are_told_but_a_notify_is_none(host, mock_server):
    mock_server.serve(res("Notify", "only words", loglevel="err"))
    host.run("--test").expect(2)
    assert ask(host, "status")["last_run"]["errors"] == []
    mock_server.persistent["report"] = failure(403, "Forbidden")
    host.run("--test").expect(2)
    assert "Could not send report: Error 403" in host.run("status").expect(1).output
    (host.state / "ssldir/certs/node.test.pem").unlink()
    host.run("--test").expect(1)
    assert "you might still need to sign" in host.run("status").expect(2).output


@pytest.mark.parametrize(("days", "code", "words"), [(3.5, 1, "expires in 3 days"), (-3.5, 2, "expired 3 days ago")])
def test_certificate_expiry(host, mock_server, days, code, words):
    host.run("--test").expect(0)
    end = mock_server.admit(host, days=(-9, days)).certificate.not_valid_after.replace(tzinfo=datetime.UTC)
    assert words in verdict(host, code)
    assert ask(host, "status", code=code)["certificate_expires"] == int(end.timestamp())


def test_the_resource_in_hand_and_the_next_run(host, mock_server):
    mock_server.serve(res("Notify", "first"), res("Exec", "slow", command=until_released(host)))
    flags = ("--no-daemonize", "--splay", "--splaylimit", "1000h", "--runinterval", "2000h")
    with running(host, *flags) as daemon:
        next_run = eventually(lambda: (ask(host, "status", code=3)["daemon"] or {}).get("next_run"))
        assert abs(next_run - time.time() - SPLAY) < 600
        daemon.send_signal(signal.SIGUSR1)
        eventually(lambda: "on Exec[slow] (2 of " in host.run("status").output)
        assert ask(host, "status", code=3)["daemon"] == {"pid": daemon.pid, "next_run": None}
        (host.files / "go").touch()
        eventually(lambda: "Next run" in host.run("status").output)
        status = ask(host, "status")
        assert status["running"] is None and abs(status["daemon"]["next_run"] - next_run) <= 2
    eventually(lambda: ask(host, "status")["daemon"] is None)


def test_a_run_that_died_is_not_shown_as_running(host, mock_server):
    mock_server.serve(res("Exec", "slow", command=until_released(host)))
    with running(host, "--test") as run:
        eventually(lambda: "on Exec[slow]" in host.run("status").output)
        run.kill()
        run.wait()
        (host.files / "go").touch()
    assert ask(host, "status", code=3)["running"] is None


def test_the_daemon_tells_where_a_run_died(host, mock_server):
    mock_server.serve(res("Exec", "slow", command=until_released(host)))
    with running(host, "--no-daemonize"):
        eventually(lambda: "on Exec[slow]" in host.run("status").output)
        os.kill(ask(host, "status", code=3)["running"]["pid"], signal.SIGKILL)
        eventually(mock_server.reports)
        (host.files / "go").touch()
    errors = ask(host, "status", code=2)["last_run"]["errors"]
    assert errors == ["The run was ended by signal 9", "The run was last seen on Exec[slow]"]


def test_a_run_that_timed_out_names_its_resource(host):
    host.apply(res("Exec", "slow", command=until_released(host)), flags=("--runtimeout", "2")).expect(1)
    assert "The run was on Exec[slow]" in host.run("status").expect(2).output


def test_prometheus_reads_the_file(host, mock_server):
    path = host.files / "ragent.prom"

    def samples():
        families = text_string_to_metric_families(path.read_text())
        return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}

    mock_server.serve(BROKEN, res("Notify", "after", require="Exec[broken]"))
    host.run("--test", "--prometheus_file", path, umask=0o077).expect(4)
    host.run("--noop", "--prometheus_file", path, umask=0o077).expect(0)
    wanted = {
        ("ragent_last_run_success", "real"): 0,
        ("ragent_last_run_success", "noop"): 1,
        ("ragent_last_run_resources", "real", "held_back"): 1,
        ("ragent_last_run_resources", "noop", "pending"): 2,
        ("ragent_last_run_timestamp_seconds", "real"): ask(host, "status", code=2)["last_run"]["time"],
        ("ragent_disabled",): 0,
    }
    assert wanted.items() <= samples().items()
    assert path.stat().st_mode & 0o777 == 0o644 and os.listdir(host.files) == [path.name]
    host.run("--disable", "--prometheus_file", path).expect(0)
    assert samples()["ragent_disabled",] == 1
    assert host.run("status", "--prometheus").expect(0).output == path.read_text()
    assert "Could not update prometheus_file" in host.run("--enable", "--prometheus_file", path / "a").expect(0).output


def test_a_disable_expires(host, mock_server):
    lock = host.state / "vardir/state/agent_disabled.lock"
    host.run("--disable", "--for", "2h", "new disks", env=os.environ | {"SUDO_USER": "ops"}).expect(0)
    assert "already disabled until" in host.run("--disable", "other", "--for", "9h").expect(0).output
    disabled = ask(host, "status", code=1)["disabled"]
    assert (disabled["message"], disabled["by"], disabled["until"] - disabled["since"]) == ("new disks", "ops", 7200)
    assert "(Reason: 'new disks')" in host.run("--test").expect(1).output
    assert ask(host, "--noop", code=1)["result"] == "skipped"

    amend(lock, until=int(time.time()) - 1)
    assert ask(host, "status", code=3)["disabled"] is None
    assert "Enabling Puppet, which was disabled until" in host.run("--test").expect(0).output
    assert not lock.exists() and len(history_files(host)) == 1


@pytest.mark.parametrize(
    "content", ["", "by hand", json.dumps({"format": 2, "until": 1}), '{"format": 1, "until": "x"}']
)
def test_a_lock_that_is_not_understood_never_expires(host, mock_server, content):
    host.run("--disable").expect(0)
    (host.state / "vardir/state/agent_disabled.lock").write_text(content)
    assert "administratively disabled" in host.run("--test").expect(1).output
    assert ask(host, "status", code=1)["disabled"]["until"] is None


def test_puppet_obeys_a_disable_that_expires(host, mock_server):
    host.run("--disable", "new disks", "--for", "2h").expect(0)
    command = Oracle(host.state.parent).command("agent", "--test")
    assert "(Reason: 'new disks')" in subprocess.run(command, capture_output=True, text=True).stdout

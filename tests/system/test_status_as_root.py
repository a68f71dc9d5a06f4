"""`status` before any run is on record, when only root gets a whole answer; Prometheus; `--disable --for`."""

import json
import os
import signal
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.agent import res
from support.history import amend, ask, history_files, until_released, verdict
from support.mock_server import eventually, running

BROKEN = res("Exec", "broken", command="/bin/false")
# The wait of node.test within 1000 hours, which no version may change.
SPLAY = 422584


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


def test_a_history_that_cannot_be_kept_costs_no_run(host):
    (host.state / "vardir/state").mkdir(parents=True)
    (host.state / "vardir/state/ragent").touch()
    assert "Could not add the run to the history" in host.apply(res("Notify", "a")).expect(2).output
    host.run("status").expect(3)

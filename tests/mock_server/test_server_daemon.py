"""The daemon: its schedule, signals, pid file and systemd's protocol."""

import os
import signal
from pathlib import Path

from support.agent import res
from support.mock_server import eventually, running


def hold(host):
    return res("Exec", f"/bin/sh -c 'touch {host.files}/held; until [ -e {host.files}/go ]; do sleep 0.1; done'")


def test_signals_and_systemd(host, mock_server, systemd):
    log, seen = host.state / "agent.log", host.files / "environment"
    mock_server.serve(res("Exec", f"/bin/sh -c 'env > {seen}'"))
    environment = systemd.environment | {"WATCHDOG_USEC": "200000"}
    with running(host, "--no-daemonize", "--logdest", log, env=environment) as daemon:
        systemd.wait_for("STATUS=The last run made changes; next run at")
        systemd.wait_for("WATCHDOG=1", times=3)
        assert systemd.said[0] == "READY=1" and "NOTIFY_SOCKET" not in seen.read_text()
        assert (host.state / "rundir/agent.pid").read_text() == str(daemon.pid)
        assert "another agent is running" in host.run("--no-daemonize").expect(1).output

        log.rename(log.with_suffix(".1"))
        daemon.send_signal(signal.SIGUSR2)
        eventually(log.exists)
        daemon.send_signal(signal.SIGUSR1)
        eventually(lambda: log.read_text().count("Applied catalog") == 1 and len(mock_server.reports()) == 2)

        daemon.send_signal(signal.SIGHUP)
        eventually(lambda: len(mock_server.reports()) == 3)
        assert "READY=1" in systemd.said[systemd.said.index("RELOADING=1") :]
        assert (host.state / "rundir/agent.pid").read_text() == str(daemon.pid)

        daemon.terminate()
        assert daemon.wait() == 0
    systemd.wait_for("STOPPING=1")
    assert not (host.state / "rundir/agent.pid").exists()


def test_an_idle_daemon_sleeps_until_its_settings_change(host, mock_server, systemd):
    settings = host.state / "confdir/puppet.conf"
    sound = settings.read_text()
    with running(host, "--no-daemonize", "--splay", "--splaylimit", "1000y", env=systemd.environment) as daemon:
        systemd.wait_for("STATUS=No run yet")
        assert len(list(Path(f"/proc/{daemon.pid}/task").iterdir())) == 1 and mock_server.log == []
        daemon.send_signal(signal.SIGUSR1)
        systemd.wait_for("STATUS=The last run changed nothing")

        settings.write_text(sound + "; broken\n")
        daemon.send_signal(signal.SIGHUP)
        daemon.send_signal(signal.SIGUSR1)
        systemd.wait_for("STATUS=The last run failed")
        assert len(mock_server.reports()) == 1

        settings.write_text(sound + "runinterval = 1\nnoop = true\n")
        eventually(lambda: len(mock_server.reports()) >= 3)
        assert mock_server.reports()[-1]["noop"]


def test_a_run_that_is_killed_is_recorded_and_costs_only_itself(host, mock_server):
    mock_server.serve(hold(host))
    with running(host, "--no-daemonize", "--runinterval", "1"):
        eventually((host.files / "held").exists)
        os.kill(int((host.state / "vardir/state/agent_catalog_run.lock").read_text()), signal.SIGKILL)
        (host.files / "go").touch()
        eventually(lambda: len(mock_server.reports()) >= 2)
    killed, following, *_ = mock_server.reports()
    assert (killed["status"], following["status"]) == ("failed", "changed")
    assert killed["logs"][0]["message"] == "The run was ended by signal 9"


def test_a_run_outlives_the_daemon_that_it_restarts(host, mock_server, systemd):
    mock_server.serve(hold(host), res("File", host.files / "later", content=""))
    with running(host, "--no-daemonize", env=systemd.environment) as daemon:
        eventually((host.files / "held").exists)
        daemon.send_signal(signal.SIGHUP)
        systemd.wait_for("READY=1", times=2)
        daemon.terminate()
        assert daemon.wait() == 0
        (host.files / "go").touch()
        assert eventually(mock_server.reports)[0]["status"] == "changed"
    assert (host.files / "later").exists()


def test_going_into_the_background(host, mock_server):
    pid_file = host.state / "rundir/agent.pid"
    host.run("--pidfile", "rundir/agent.pid", "--logdest", host.state / "log", cwd=host.state).expect(0)
    pid = int(pid_file.read_text())
    try:
        assert os.getsid(pid) == pid
        eventually(mock_server.reports)
        assert "another agent is running" in host.run().expect(1).output
    finally:
        os.kill(pid, signal.SIGTERM)
    eventually(lambda: not pid_file.exists())


def test_the_wait_for_a_certificate_has_its_limit(host, mock_server):
    (host.state / "ssldir/certs/node.test.pem").unlink()
    run = host.run("--no-daemonize", "--waitforcert", "1", "--maxwaitforcert", "1").expect(1)
    assert "maxwaitforcert timeout has been exceeded" in run.output
    assert mock_server.asked("certificate_request") and not mock_server.asked("catalog")

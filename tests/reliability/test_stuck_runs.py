"""A run that no longer answers is ended. These wait out grace periods, which takes most of a minute."""

import os
import signal
from pathlib import Path

from support.mock_server import Answer, eventually, running


def test_a_frozen_run_is_killed_and_recorded(host, mock_server):
    mock_server.persistent["catalog"] = Answer(silent=True)
    with running(host, "--no-daemonize", "--runtimeout", "3"):
        eventually(lambda: mock_server.asked("catalog"))
        frozen = int((host.state / "vardir/state/agent_catalog_run.lock").read_text())
        os.kill(frozen, signal.SIGSTOP)
        [report] = eventually(mock_server.reports)
        assert report["status"] == "failed"
        assert any("did not complete within 3 seconds" in log["message"] for log in report["logs"])
        eventually(lambda: not Path(f"/proc/{frozen}").exists())


def test_runtimeout_ends_a_run_that_is_stuck_in_a_system_call(host, mock_server):
    (host.state / "vardir/state").mkdir(parents=True)
    os.mkfifo(host.state / "vardir/state/state.yaml")
    host.run("--test", "--runtimeout", "2").expect(1)
    assert [report["status"] for report in mock_server.reports()] == [host.report()["status"]] == ["failed"]
    assert not (host.state / "vardir/state/agent_catalog_run.lock").exists()

"""The steps of one run around the catalog: locks, pluginsync, facts, hooks and the time limit."""

import json
import os
from pathlib import Path

import pytest

from support.agent import load_yaml, res, snapshot
from support.mock_server import ONCE, Answer, eventually, listed, running


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


def test_disable_and_enable(host, mock_server):
    lock = host.state / "vardir/state/agent_disabled.lock"
    host.run("agent", "--disable", "moving racks").expect(0)
    assert json.loads(lock.read_text())["disabled_message"] == "moving racks"
    assert "administratively disabled (Reason: 'moving racks')" in host.run("--test").expect(1).output
    lock.write_bytes(b"")
    host.run("--test").expect(1)
    assert mock_server.log == []
    host.run("--enable").expect(0)
    host.run("--test").expect(0)


def test_waitforlock_takes_its_turn(host, mock_server):
    mock_server.serve(res("Exec", f"/bin/sh -c 'until [ -e {host.files}/go ]; do sleep 0.1; done'"))
    log = host.state / "second.log"
    with running(host, "--test") as first:
        eventually(lambda: mock_server.asked("catalog"))
        assert "maxwaitforlock" in host.run("--test", "--waitforlock", "1", "--maxwaitforlock", "0").expect(1).output
        with running(host, "--test", "--waitforlock", "1", "--logdest", log) as second:
            eventually(lambda: log.exists() and "Will try again" in log.read_text())
            (host.files / "go").touch()
            assert (first.wait(), second.wait()) == (2, 2)


def test_pluginsync_mirrors_and_purges_without_following_links(host, mock_server):
    lib, outside = host.state / "vardir/lib", host.files
    (outside / "keep").write_text("mine")
    (lib / "stray/deep").mkdir(parents=True)
    (lib / ".git").mkdir()
    (lib / "a").symlink_to(outside)
    (lib / "b.rb").symlink_to(outside / "keep")
    plugins = {"plugins/a/keep": b"a", "plugins/b.rb": b"b", "pluginfacts/f": b"#!/bin/sh\necho f=1\n"}
    mock_server.files["production"] = plugins
    host.run("--noop").expect(0)
    assert {path: entry[3] for path, entry in snapshot(lib).items()} == {
        ".git": None,
        "a": None,
        "a/keep": b"a",
        "b.rb": b"b",
    }
    assert [path.read_text() for path in outside.iterdir()] == ["mine"]
    assert mock_server.facts()["f"] == "1"

    mock_server.log.clear()
    host.run("--test").expect(0)
    assert [request.endpoint for request in mock_server.log] == [
        "file_metadatas",
        "file_metadatas",
        "catalog",
        "report",
    ]


@pytest.mark.parametrize(
    "listing",
    [[], [listed("../escaped", b"b")], [listed("/escaped", b"b")], [listed("a.rb", b"other")]],
    ids=["empty", "parent", "absolute", "wrong-checksum"],
)
def test_a_bad_plugin_listing_changes_nothing_and_no_facts_are_sent(host, mock_server, listing):
    mock_server.files["production"] = {"plugins/a.rb": b"a"}
    host.run("--test").expect(0)
    mock_server.log.clear()
    mock_server.transient["file_metadatas"] = [lambda right: right]
    mock_server.persistent = {"file_metadatas": Answer(listing), "file_content": Answer(b"b")}
    assert "Failed to retrieve plugin" in host.run("--test").expect(1).output
    assert not mock_server.asked("catalog") and not list(host.state.rglob("escaped"))
    assert (host.state / "vardir/lib/a.rb").read_text() == "a"
    host.run("--test", "--ignore_plugin_errors").expect(0)


def test_facts_in_ruby_are_never_left_out_quietly(host, mock_server):
    host.run("--test").expect(0)
    mock_server.files["production"] = {"plugins/facter/role.rb": b"", "plugins/facter/util/helper.rb": b""}
    mock_server.log.clear()
    output = host.run("--test", "--resubmit_facts", "--ruby", "none").expect(1).output
    assert "role.rb" in output.split("written in Ruby")[1] and "ruby = none" in output and "ruby_facts = warn" in output
    assert not mock_server.asked("catalog") and not mock_server.asked("facts")
    for _ in range(2):
        host.run(*ONCE, "--ruby", "none", "--ruby_facts", "warn").expect(0)
        assert any(
            log["level"] == "warning" and "role.rb" in log["message"] for log in mock_server.reports()[-1]["logs"]
        )


def test_node_name_job_id_and_resubmitted_facts(host, mock_server):
    flags = ("--node_name_fact", "alias", "--job-id", "7", "--resubmit_facts", "--no-include_legacy_facts")
    host.run("--test", *flags, env=os.environ | {"FACTER_alias": "other.test"}).expect(0)
    assert {request.name for name in ("catalog", "facts", "report") for request in mock_server.asked(name)} == {
        "other.test"
    }
    assert mock_server.asked("catalog")[0].fields["job_uuid"] == mock_server.reports()[0]["job_id"] == "7"
    assert "os" in mock_server.facts() and "osfamily" not in mock_server.facts()


def test_prerun_and_postrun_commands(host, mock_server):
    trace = host.files / "trace"
    mock_server.serve(res("Exec", f"/bin/sh -c 'echo applied >> {trace}'"))
    before, after = (f"--{name}_command=echo {name} >> {trace}" for name in ("prerun", "postrun"))
    host.run("--test", before, after).expect(2)
    assert (
        "Could not run command from prerun_command"
        in host.run("--test", "--prerun_command=false", after).expect(1).output
    )
    host.run("--test", "--postrun_command=false").expect(1)
    assert trace.read_text().split() == ["prerun", "applied", "postrun", "postrun", "applied"]


def test_exit_codes_summaries_and_graphs(host, mock_server):
    mock_server.serve(res("Exec", "/bin/false"), res("Notify", "a"))
    with (host.state / "confdir/puppet.conf").open("a") as settings:
        settings.write("lastrunfile = $publicdir/last_run_summary.yaml { mode = 644 }\n")
    output = host.run("--onetime", "--no-daemonize", "--summarize", "--graph", "--no-report").expect(0).output
    assert "Failed: 1" in output and not mock_server.reports()
    summary = host.state / "publicdir/last_run_summary.yaml"
    assert (load_yaml(summary)["resources"]["failed"], summary.stat().st_mode & 0o777) == (1, 0o644)
    assert "Notify[a]" in (host.state / "vardir/state/graphs/relationships.dot").read_text()
    host.run("--test").expect(6)


def test_runtimeout_ends_the_run_with_its_children(host, mock_server):
    stuck = f"/bin/sh -c 'trap \"\" TERM; setsid sleep 900 & echo $$ $! > {host.files}/pids; wait'"
    mock_server.serve(res("Exec", stuck, timeout=0), res("File", host.files / "later", content=""))
    assert "did not complete within 5 seconds" in host.run("--test", "--runtimeout", "5").expect(1).output
    assert not any(map(is_alive, (host.files / "pids").read_text().split()))
    assert not (host.files / "later").exists()
    assert [(report["status"], report["transaction_completed"]) for report in mock_server.reports()] == [
        ("failed", False)
    ]


def test_term_ends_a_wait_for_the_server_without_falling_back(host, mock_server):
    mock_server.serve(res("Notify", "cached"))
    host.run("--test").expect(2)
    mock_server.persistent["catalog"] = Answer(silent=True)
    with running(host, *ONCE) as agent:
        eventually(lambda: len(mock_server.asked("catalog")) == 2)
        agent.terminate()
        assert agent.wait() == 1
    assert (mock_server.reports()[-1]["status"], mock_server.reports()[-1]["resource_statuses"]) == ("failed", {})

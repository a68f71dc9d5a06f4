"""What `history`, `why` and `status` say of runs that had a server."""

import hashlib
import json
import os
import time

import pytest

from support.agent import res
from support.examples import Example
from support.history import amend, ask, history_files
from support.mock_server import ONCE, failure


def test_the_examples_of_the_manual(host, mock_server):
    def example(name):
        return Example(host, "operating.md", name)

    def serve(version, mode, *more):
        mock_server.serve(
            res("Class", "App", within="Stage[main]"),
            res("File", host.files, ensure="directory"),
            res("File", host.files / "app.conf", within="Class[App]", mode=mode, ensure="file", notify="Exec[reload]"),
            res("Exec", "reload", within="Class[App]", command="/bin/true", refreshonly=True),
            res("Exec", "warm cache", command="/bin/true"),
            *more,
            version=version,
        )

    serve(1, "0644")
    host.run("--test").expect(2)
    host.run("--test").expect(2)
    migrate = res("Exec", "migrate", command="/bin/sh -c 'echo no such table; exit 3'")
    serve(2, "0600", migrate, res("Notify", "migrated", require="Exec[migrate]"))
    host.run("--noop").expect(0)
    with example("summary") as page:
        page.run("--test", code=6, last_lines=3)
    with example("status") as page:
        page.run("status", code=2)
    with example("history") as page:
        page.run("history")
        page.run("history", "diff")
    with example("why") as page:
        page.run("why", host.files / "app.conf")
    assert "mode changed '0644' to '0600'" in host.run("history", "show", "4").expect(0).output
    assert ask(host, "history", "show", mock_server.reports()[1]["transaction_uuid"][:8])["number"] == 2


def test_an_unchanged_catalog_is_stored_once_whatever_its_version(host, mock_server):
    written = set()
    for version in (1, 2):
        mock_server.serve(res("File", host.files / "a", content="a"), version=version)
        host.run("--test")
        written |= {(path.stat().st_ino, path.stat().st_ctime_ns) for path in history_files(host, "catalogs")}
    assert len(written) == 1 and history_files(host)[-1].stat().st_size < 1000
    assert host.run("history", "diff").expect(0).output.endswith("No resource differs\n")


def test_differences_between_catalogs(host, mock_server):
    def static(content, *resources):
        mock_server.serve(*resources, res("File", host.files / "s", source="puppet:///modules/m/s", noop=True))
        checksum = {"type": "md5", "value": "{md5}" + hashlib.md5(content).hexdigest()}
        metadata = {"type": "file", "relative_path": None, "checksum": checksum, "source": "puppet:///modules/m/s"}
        mock_server.catalogs["production"]["metadata"] = {f"{host.files}/s": metadata}
        host.run("--test")

    static(b"1", res("Notify", "gone"), res("Notify", "same"), res("Notify", "moved"), res("Notify", "c", message="x"))
    inner = res("Class", "Inner", within="Stage[main]"), res("Notify", "moved", within="Class[Inner]")
    static(b"2", res("Notify", "same"), *inner, res("Notify", "c", withpath=True))
    found = {
        it["resource"]: (it["change"], it["parameters"]) for it in ask(host, "history", "diff", "1", "2")["resources"]
    }
    assert list(found.pop(f"File[{host.files}/s]")[1]) == ["source content"]
    assert found == {
        "Class[Inner]": ("added", {"contained in": {"from": None, "to": "Stage[main]"}}),
        "Notify[moved]": ("changed", {"contained in": {"from": "Class[Main]", "to": "Class[Inner]"}}),
        "Notify[c]": ("changed", {"message": {"from": "'x'", "to": None}, "withpath": {"from": None, "to": "true"}}),
        "Notify[gone]": ("removed", {"contained in": {"from": "Class[Main]", "to": None}}),
    }
    assert "no run 9 on record" in host.run("history", "diff", "1", "9").expect(1).output


def test_a_run_for_some_tags_does_not_show_that_the_agent_runs(host, mock_server):
    host.run("--test").expect(0)
    amend(history_files(host)[0], last_whole_run=int(time.time()) - 86400)
    host.run("--test", "--tags=web").expect(0)
    assert "no run for 24 hours" in host.run("status").expect(2).output


def test_warnings_before_the_catalog_are_on_record(host, mock_server):
    os.utime(host.state / "ssldir/crl.pem", (0, 0))
    mock_server.persistent["certificate_revocation_list"] = failure(500)
    host.run("--test", "--crl_refresh_interval=1h").expect(0)
    assert any("Failed to refresh CRL" in log["message"] for log in mock_server.reports()[0]["logs"])
    assert "Failed to refresh CRL" in host.run("history", "show").output


def test_a_stored_file_of_an_unknown_format_is_named_and_left(host, mock_server):
    for _ in range(2):
        host.run(*ONCE).expect(0)
    errors = host.state / "vardir/state/ragent_lasting_errors.json"
    errors.write_text(json.dumps({"format": 2}))
    amend(record := history_files(host)[-1], format=2)
    assert "run 2 is on record in an unknown format" in host.run("status").expect(3).output
    output = host.run(*ONCE).expect(0).output
    for path in (errors, record):
        assert f"Ignoring {path}: its format is 2" in output and path.exists()


@pytest.fixture
def failing(host, mock_server):
    """The last run failed on a command, which succeeds once the file that this gives exists."""
    gate = host.files / "gate"
    mock_server.serve(
        res("Exec", "migrate", command=f"/usr/bin/test -e {gate}", tag="db"), res("Notify", "n", tag="web")
    )
    host.run("--test").expect(6)
    return gate


@pytest.mark.parametrize("flag", ["--tags=nothing", "--tags=web", "--skip_tags=db", "apply"])
def test_a_run_that_leaves_the_failure_out_does_not_clear_it(host, failing, flag):
    for _ in range(2):
        run = host.apply() if flag == "apply" else host.run("--test", flag)
        assert run.code in (0, 2)
        assert "Exec[migrate] failed in run 1" in host.run("status").expect(2).output
    assert 'ragent_last_run_success{mode="real"} 0' in host.run("status", "--prometheus").output
    failing.touch()
    host.run("--test", "--tags=db").expect(2)
    host.run("status").expect(0)


def test_tags_in_puppet_conf_say_what_counts(host, failing):
    host.run("config", "set", "skip_tags", "db").expect(0)
    host.run("--test").expect(2)
    host.run("status").expect(0)

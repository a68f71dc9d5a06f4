"""`deploy_stamp`, `catalog_reuse` and `deploy_poll`."""

import json
import re
import signal

import pytest

from support.agent import res
from support.examples import Example
from support.history import ask, verdict
from support.mock_server import ONCE, eventually, failure
from support.watching import configure, content, started

STAMP = "modules/site/stamp"


@pytest.fixture
def site(host, mock_server):
    """Deploys a version of the code."""

    def deploy(version, *resources):
        mock_server.serve(res("File", host.files / "motd", content=str(version)), *resources, version=version)
        mock_server.files.setdefault("production", {})[STAMP] = str(version).encode()

    configure(host, deploy_stamp=f"puppet:///{STAMP}")
    deploy(1)
    return deploy


def compiles(host, server, *flags):
    """Makes a scheduled run. Gives its reason for compiling, if it did."""
    before = len(server.asked("catalog"))
    output = host.run(*ONCE, *flags).output
    reasons = [line.split("because ")[1] for line in output.splitlines() if "Asking for a new catalog" in line]
    assert (len(server.asked("catalog")) > before) == bool(reasons), output
    return "".join(reasons)


def test_an_unchanged_stamp_spares_the_compile_and_says_so(host, mock_server, site):
    configure(host, catalog_reuse="4h")
    assert compiles(host, mock_server) == "no catalog of this environment has a deploy stamp yet"
    (host.files / "motd").write_text("wrong")
    mock_server.log.clear()
    with Example(host, "watching.md", "reuse") as example:
        example.run("--onetime", "--no-daemonize", last_lines=4)
    assert [request.endpoint for request in mock_server.log] == ["file_metadata", "report"]
    assert content(host.files / "motd") == "1"
    [report] = mock_server.reports()
    assert report["cached_catalog_status"] == "explicitly_requested" and "Reusing cached" in json.dumps(report["logs"])
    assert verdict(host, 0).startswith("OK") and ask(host, "status")["last_run"]["cached_since"] is None
    assert "(reused catalog)" in host.run("history").output

    host.run("--test").expect(0)
    assert len(mock_server.asked("catalog")) == 1
    site(2)
    assert compiles(host, mock_server) == "the deploy stamp has changed"
    assert content(host.files / "motd") == "2" and not compiles(host, mock_server)


def test_any_doubt_compiles(host, mock_server, site, monkeypatch):
    configure(host, catalog_reuse="4h", volatile_facts="clock")
    cache = host.state / "vardir/client_data/ragent/node.test/production.catalog"
    compiles(host, mock_server)

    monkeypatch.setenv("FACTER_clock", "12:00")
    assert not compiles(host, mock_server)
    monkeypatch.setenv("FACTER_rack", "7")
    assert compiles(host, mock_server) == "these facts have changed: rack"

    header, document = cache.read_text().split("\n", 1)
    cache.write_text(json.dumps(json.loads(header) | {"time": json.loads(header)["time"] - 4 * 3600}) + "\n" + document)
    assert compiles(host, mock_server) == "the cached catalog is 4 hours old"

    mock_server.transient["file_metadata"] = [failure(403)]
    assert "Could not read the deploy stamp" in compiles(host, mock_server)

    mock_server.serve(environment="other")
    mock_server.files["other"] = {"plugins/other.txt": b""}
    host.run("--noop", "--environment=other").expect(0)
    assert compiles(host, mock_server) == "the plugins on this host have changed"

    mock_server.admit(host)
    configure(host, deploy_stamp=f"puppet:///{STAMP}", catalog_reuse="4h", volatile_facts="clock")
    assert compiles(host, mock_server) == "the certificate or a setting has changed"

    site(2, res("Exec", "/bin/false"))
    compiles(host, mock_server)
    assert compiles(host, mock_server).endswith("had failures")

    site(3)
    del mock_server.files["production"][STAMP]
    assert "Environment 'production' has no deploy stamp" in host.run(*ONCE).expect(2).output
    assert compiles(host, mock_server) == "the catalog that was compiled last is not in the cache"


def test_a_deploy_during_the_compile_is_not_missed(host, mock_server, site):
    configure(host, catalog_reuse="4h")
    mock_server.transient["catalog"] = [lambda compiled: site(2) or compiled]
    compiles(host, mock_server)
    assert compiles(host, mock_server) == "the deploy stamp has changed"


def test_a_new_stamp_starts_a_run_and_broken_code_only_two(host, mock_server, site):
    configure(host, deploy_poll=1, deploy_splay=1, catalog_reuse="4h", server_retries=0)

    def wait_for_polls(number):
        """Each run asks for the stamp too, but more than these would show among the compiles."""
        before = len(mock_server.asked("file_metadata"))
        eventually(lambda: len(mock_server.asked("file_metadata")) >= before + number)

    with started(host) as daemon:
        eventually(daemon.full_runs)
        wait_for_polls(2)
        assert len(mock_server.asked("catalog")) == 1
        site(2)
        eventually(lambda: len(daemon.full_runs()) == 2)
        assert content(host.files / "motd") == "2"

        daemon.process.send_signal(signal.SIGUSR1)
        eventually(lambda: len(daemon.full_runs()) == 3)
        assert len(mock_server.asked("catalog")) == 3

        mock_server.persistent["catalog"] = failure(500)
        site(3)
        eventually(lambda: len(daemon.full_runs()) == 5)
        wait_for_polls(3)
        assert len(mock_server.asked("catalog")) == 5


def test_polls_back_off_and_hold_up_no_run(host, mock_server, site):
    configure(host, deploy_poll=1, deploy_splay=0)
    with started(host) as daemon:
        eventually(daemon.full_runs)
        mock_server.transient["file_metadata"] = [failure(503), failure(502)]
        eventually(lambda: "The deploy stamp can be read again" in daemon.log())
        waits = [int(seconds) for seconds in re.findall(r"asking again in (\d+) seconds", daemon.log())]
        assert len(waits) == 2 and 2 <= waits[0] < waits[1]

        mock_server.transient["file_metadata"] = [failure(503, Retry_After="600")]
        eventually(lambda: "Sleeping for 600 seconds" in daemon.log())
        daemon.process.send_signal(signal.SIGUSR1)
        eventually(lambda: len(daemon.full_runs()) == 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--watch=yes"], "'yes' is not one of off, report, repair"),
        (["--watch=repair", "--catalog_cache_terminus=none"], "catalog_cache_terminus = none forbids"),
        (["--deploy_stamp=/etc/stamp"], "is not the URL of a file, such as puppet:///modules/site/stamp"),
        (["--deploy_stamp=puppet:///modules/site/"], "is not the URL of a file"),
        (["--catalog_reuse=4h"], "needs deploy_stamp to be set"),
        (["--deploy_poll=30s"], "needs deploy_stamp to be set"),
        (["--deploy_splay=soon"], "'soon' is not a duration"),
    ],
)
def test_bad_values_are_named(host, flags, message):
    output = host.run("--test", *flags).expect(1).output
    assert message in output and flags[0].split("=")[0].removeprefix("--") in output

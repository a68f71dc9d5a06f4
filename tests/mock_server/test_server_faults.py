"""What a run does when its server fails: retries, the cache, and environments."""

import json
import socket

import pytest

from support.agent import load_yaml, res
from support.mock_server import ONCE, Answer, MockServer, cut, failure

NO_CLASS = "Could not find class ::users::ops for node.test"


@pytest.fixture
def motd(host, mock_server):
    """Production's catalog "old" is cached, its file is gone again, and the server has moved on to "new"."""
    path = host.files / "motd"
    mock_server.serve(res("File", path, content="old"), version="old")
    host.run("--test").expect(2)
    path.unlink()
    mock_server.serve(res("File", path, content="new"), version="new")
    mock_server.log.clear()
    return path


def test_fault_1_a_compile_that_fails_once_costs_no_run(host, mock_server, motd):
    mock_server.transient["catalog"] = [failure(500, NO_CLASS), failure(400, NO_CLASS)]
    host.run(*ONCE).expect(2)
    assert motd.read_text() == "new"
    [report] = mock_server.reports()
    assert report["cached_catalog_status"] == "not_used"
    assert any(NO_CLASS in log["message"] for log in report["logs"])


def test_fault_1_broken_code_does_not_multiply_the_servers_load(host, mock_server, motd):
    def attempts(*flags):
        mock_server.log.clear()
        host.run(*ONCE, *flags)
        return len(mock_server.asked("catalog"))

    mock_server.persistent["catalog"] = failure(500, f"{NO_CLASS} at 10:00")
    assert attempts() == 3
    mock_server.persistent["catalog"] = failure(500, f"{NO_CLASS} at 10:30")
    assert [attempts(), attempts()] == [1, 1]
    mock_server.persistent["catalog"] = failure(500, "Syntax error")
    assert attempts("--server_retries", "4") == 5

    mock_server.persistent.clear()
    assert attempts() == 1
    mock_server.transient["catalog"] = [failure(500, "Syntax error")]
    assert attempts() == 2


@pytest.mark.parametrize("outage", ["catalog", "file_metadatas", "simple"])
def test_fault_2_another_environments_catalog_is_never_applied(host, mock_server, motd, outage):
    mock_server.serve(environment="ops")
    mock_server.persistent[outage] = failure(500, NO_CLASS)
    run = host.run(*ONCE, "--environment", "ops", "--server_list", mock_server.address).expect(1)
    assert "its environment 'production' does not match 'ops'" in run.output
    assert not motd.exists()
    assert [(report["status"], report["environment"]) for report in mock_server.reports()] == [("failed", "ops")]


def test_fault_2_a_fallback_says_so_first_last_and_at_each_failed_source(host, mock_server):
    mock_server.files["ops"] = {"modules/m/a": b"a"}
    sourced = res("File", host.files / "a", source="puppet:///modules/m/a")
    mock_server.serve(res("Notify", "in ops"), sourced, environment="ops", version="v7")
    host.run("--test", "--environment", "ops").expect(2)
    host.run("--test").expect(0)
    assert (
        json.loads((host.state / "vardir/client_data/catalog/node.test.json").read_text())["environment"]
        == "production"
    )

    mock_server.files.clear()
    mock_server.persistent["catalog"] = failure(500, NO_CLASS)
    lines = host.run(*ONCE, "--environment", "ops").expect(6).output.splitlines()
    told = [at for at, line in enumerate(lines) if "cached catalog from environment 'ops' (version 'v7'" in line]
    assert told[0] < lines.index("Notice: in ops") and told[-1] == len(lines) - 1
    assert all(part in lines[-1] for part in (" old, ", mock_server.address, NO_CLASS))
    [event] = mock_server.reports()[-1]["resource_statuses"][f"File[{host.files}/a]"]["events"]
    assert "cached catalog" in event["message"]


def test_fault_2_a_catalog_can_be_too_old(host, mock_server, motd):
    mock_server.persistent["catalog"] = failure(500)
    path = host.state / "vardir/client_data/ragent/node.test/production.catalog"
    header, document = path.read_text().split("\n", 1)
    path.write_text(json.dumps(json.loads(header) | {"time": json.loads(header)["time"] - 3 * 86400}) + "\n" + document)
    assert "3 days old" in host.run(*ONCE, "--cached_catalog_max_age", "2d").expect(1).output
    host.run(*ONCE, "--cached_catalog_max_age", "4d").expect(2)


def test_fault_4_says_which_environment_was_asked_for_why_and_which_was_used(host, mock_server):
    mock_server.serve(environment="debug")
    mock_server.transient["catalog"] = [failure(500, "Could not parse for environment production")]
    output = host.run("--onetime", "--no-daemonize", "--environment", "debug").expect(0).output
    assert "for environment 'debug' (set on the command line), after: Error 500" in output
    assert "Asked for environment 'debug' (set on the command line); the server used 'debug'" in output


def test_a_node_that_was_moved_never_falls_back_to_where_it_was(host, mock_server, motd):
    mock_server.serve(environment="ops")
    mock_server.assigned = "ops"
    host.run("--test").expect(0)
    assert [request.fields["environment"] for request in mock_server.asked("catalog")] == ["production", "ops"]
    host.run("--test").expect(0)
    assert mock_server.asked("catalog")[2].fields["environment"] == "ops"

    (host.state / "publicdir/last_run_summary.yaml").unlink()
    mock_server.persistent = dict.fromkeys(("node", "catalog"), failure(500))
    host.run(*ONCE).expect(1)
    assert not motd.exists()


def test_an_environment_that_is_refused_or_never_settles_ends_the_run(host, mock_server, motd):
    mock_server.assigned = "ops"
    assert "strict_environment_mode" in host.run(*ONCE, "--strict_environment_mode").expect(1).output
    mock_server.transient["catalog"] = [Answer({"environment": f"e{n}", "resources": []}) for n in range(9)]
    assert "didn't stabilize after 5 fetches" in host.run(*ONCE).expect(1).output
    assert not motd.exists()


@pytest.mark.parametrize(
    "fault",
    [
        cut,
        Answer(b"<html>Maintenance</html>"),
        Answer({"message": "down", "environment": "ops"}),
        Answer({"resources": []}),
        Answer({"resources": [], "environment": "../../x"}),
        Answer(b"not gzip", headers={"Content-Encoding": "gzip"}),
    ],
    ids=["cut", "page", "other-json", "empty", "bad-environment", "bad-gzip"],
)
def test_what_is_no_catalog_neither_replaces_the_cache_nor_moves_the_environment(host, mock_server, motd, fault):
    mock_server.persistent["catalog"] = fault
    host.run(*ONCE).expect(2)
    assert motd.read_text() == "old"
    summary = load_yaml(host.state / "publicdir/last_run_summary.yaml")
    assert (summary["application"]["converged_environment"], summary["version"]["config"]) == ("production", "old")


@pytest.mark.parametrize("endpoint, status", [("report", 503), ("catalog", 500), ("catalog", 503)])
def test_a_transient_error_is_retried_whatever_the_last_run_ended_on(host, mock_server, endpoint, status):
    mock_server.persistent[endpoint] = failure(status)
    host.run("--test")
    mock_server.persistent.clear()
    mock_server.transient["catalog"] = [failure(503)]
    host.run("--test").expect(0)


def test_a_file_that_always_fails_does_not_cost_the_next_one_its_retries(host, mock_server):
    mock_server.files["production"] = {"modules/m/b": b"b"}
    mock_server.serve(*(res("File", host.files / name, source=f"puppet:///modules/m/{name}") for name in "ab"))
    mock_server.transient["file_metadata"] = [failure(500)] * 4
    host.run("--test", "--http_concurrency=1").expect(6)
    assert (host.files / "b").read_text() == "b"


def test_a_garbled_download_is_fetched_again(host, mock_server):
    mock_server.files["production"] = {"modules/m/a": b"file", "plugins/b.rb": b"plugin"}
    mock_server.serve(res("File", host.files / "a", source="puppet:///modules/m/a"))
    page = Answer(b"<html>Back soon</html>")
    mock_server.transient = {"file_metadatas": [Answer([])], "file_content": [page, lambda right: right, page]}
    host.run("--test").expect(2)
    assert (host.files / "a").read_text() == "file"
    assert (host.state / "vardir/lib/b.rb").read_text() == "plugin"


def test_a_catalog_for_another_node_is_neither_applied_nor_cached(host, mock_server, motd):
    mock_server.catalogs["production"]["name"] = "db.test"
    assert "it is for the node 'db.test'" in host.run(*ONCE).expect(2).output
    assert motd.read_text() == "old"


@pytest.mark.parametrize("command", [("--test",), ("catalog", "download")])
@pytest.mark.parametrize(
    "flawed",
    [
        [res("Notify", "a", require="Notify[b]"), res("Notify", "b", require="Notify[a]")],
        [res("File", "/nowhere/a", mode="often")],
    ],
    ids=["cycle", "invalid"],
)
def test_a_flawed_catalog_does_not_replace_the_last_good_one(host, mock_server, motd, flawed, command):
    mock_server.serve(*flawed, version="flawed")
    assert host.run(*command).code in (1, 4)
    mock_server.persistent["catalog"] = failure(500)
    host.run(*ONCE).expect(2)
    assert motd.read_text() == "old"


def test_a_catalog_that_is_dated_in_the_future_is_of_any_age(host, mock_server, motd):
    mock_server.persistent["catalog"] = failure(500)
    path = host.state / "vardir/client_data/ragent/node.test/production.catalog"
    header, document = path.read_text().split("\n", 1)
    path.write_text(json.dumps(json.loads(header) | {"time": json.loads(header)["time"] + 86400}) + "\n" + document)
    assert "dated in the future" in host.run(*ONCE, "--cached_catalog_max_age", "2d").expect(1).output


def test_neither_an_invalid_catalog_nor_a_noop_run_replaces_the_cache(host, mock_server, motd):
    host.run("--noop").expect(0)
    mock_server.serve(res("Notify", "a", require="Notify[missing]"))
    host.run(*ONCE).expect(1)
    mock_server.log.clear()
    assert "because use_cached_catalog is set" in host.run("--test", "--use_cached_catalog").expect(2).output
    assert motd.read_text() == "old"
    assert [request.endpoint for request in mock_server.log] == ["report"]
    assert mock_server.reports()[0]["cached_catalog_status"] == "explicitly_requested"


def test_a_damaged_cache_file_is_passed_over(host, mock_server, motd):
    (host.state / "vardir/client_data/ragent/node.test/production.catalog").write_text('{"format": 2}\n')
    mock_server.persistent["catalog"] = failure(500)
    assert "its format is 2" in host.run(*ONCE).expect(2).output
    assert motd.read_text() == "old"


def test_every_request_survives_a_passing_fault(host, mock_server):
    content = b"line\n" * 100_000
    mock_server.files["production"] = {"modules/m/a": content, "plugins/b.rb": b"b"}
    mock_server.serve(res("File", host.files / "a", source="puppet:///modules/m/a"))
    mock_server.transient = {
        "simple": [failure(503)],
        "file_metadatas": [failure(500), cut],
        "catalog": [failure(503, Retry_After="1"), failure(502), Answer(silent=True)],
        "file_metadata": [Answer(b"<html>")],
        "file_content": [cut, lambda right: right, cut],
        "report": [failure(504)],
    }
    host.run("--test", "--server_list", mock_server.address, "--http_read_timeout", "3").expect(2)
    assert (host.files / "a").read_bytes() == content
    assert not any(mock_server.transient.values())
    assert [report["status"] for report in mock_server.reports()] == ["changed", "changed"]


def test_a_dead_file_server_is_not_waited_for_once_per_file(host, mock_server):
    mock_server.serve(*(res("File", host.files / f"{n}", source=f"puppet:///modules/m/f{n}") for n in range(10)))
    mock_server.persistent["file_metadata"] = failure(502)
    host.run("--test").expect(4)
    # Two are fetched ahead, three files get their retries, and the others one attempt each.
    assert len(mock_server.asked("file_metadata")) == 2 + 3 * 3 + 7


def test_a_refusal_is_not_retried(host, mock_server):
    mock_server.persistent["catalog"] = Answer(b"Forbidden request: /puppet/v3/catalog/node.test", 403)
    assert "Error 403 on SERVER: Forbidden request" in host.run("--test").expect(1).output
    assert len(mock_server.asked("catalog")) == 1


def test_a_redirect_keeps_method_and_body_but_never_leaves_tls(host, mock_server, motd, tmp_path):
    with MockServer(tmp_path / "other", mock_server.authority) as other:
        other.serve(res("File", motd, content="elsewhere"))
        path = "/puppet/v3/catalog/node.test"
        mock_server.persistent["catalog"] = failure(302, Location=f"http://{other.address}{path}")
        assert "it is not https" in host.run("--test").expect(1).output
        assert other.connections == 0
        mock_server.persistent["catalog"] = failure(302, Location=f"https://{other.address}{path}")
        host.run("--test").expect(2)
        assert other.facts()["clientcert"] == "node.test"
    mock_server.persistent["catalog"] = failure(307, Location=path)
    assert "Too many HTTP redirections" in host.run("--test").expect(1).output


def test_server_list_and_report_server(host, mock_server, motd, tmp_path):
    mock_server.persistent["simple"] = failure(503, Retry_After="1000")
    with socket.socket() as dead, MockServer(tmp_path / "other", mock_server.authority) as healthy:
        dead.bind(("127.0.0.1", 0))
        healthy.transient["simple"] = [failure(404)]
        servers = f"localhost:{dead.getsockname()[1]},{mock_server.address},{healthy.address}"
        host.run("--test", "--server_list", servers, "--report_server", "localhost").expect(0)
    assert [request.name for request in healthy.asked("simple")] == ["server", "master"]
    assert [report["server_used"] for report in mock_server.reports()] == [healthy.address]

"""The ways to a server: through a proxy, and by SRV records. All of it stays on the tests' own loopback."""

import contextlib
import os
import socket
import subprocess

import pytest

from support.agent import res
from support.mock_server import MockServer, eventually, failure

PASSWORD = "pass-word"


def free_port():
    with socket.socket() as it:
        it.bind(("127.0.0.1", 0))
        return it.getsockname()[1]


def is_listening(port):
    with socket.socket() as it:
        return it.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(command, port, log):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as it:
        try:
            eventually(lambda: it.poll() is not None or is_listening(port))
            assert it.poll() is None, log.read_text()
            yield
        finally:
            it.kill()


@pytest.fixture
def proxy(tmp_path):
    """The port of a real proxy that asks for a password."""
    port, settings = free_port(), tmp_path / "tinyproxy.conf"
    settings.write_text(f"Listen 127.0.0.1\nPort {port}\nBasicAuth me {PASSWORD}\n")
    with serving(["tinyproxy", "-d", "-c", settings], port, tmp_path / "tinyproxy.log"):
        yield port


def without_proxies(**variables):
    return {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | variables


def test_a_proxy_from_the_settings(host, mock_server, proxy):
    def run(password, *flags):
        through = ("--http_proxy_host", "127.0.0.1", "--http_proxy_port", proxy, "--http_proxy_user", "me")
        return host.run("--test", "--debug", *through, "--http_proxy_password", password, *flags, env=without_proxies())

    refused = run("wrong-word", "--no_proxy", "none").expect(1).output
    assert f"the proxy 127.0.0.1:{proxy}" in refused.splitlines()[-2] and "wrong-word" not in refused
    assert mock_server.connections == 0
    assert PASSWORD not in run(PASSWORD, "--no_proxy", "none").expect(0).output
    assert not any("Proxy-Authorization" in request.headers for request in mock_server.log)
    run("wrong-word").expect(0)


def test_a_proxy_from_the_environment_beats_the_settings(host, mock_server, proxy):
    def run(**variables):
        dead = ("--http_proxy_host", "127.0.0.1", "--http_proxy_port", free_port(), "--no_proxy", "none")
        return host.run("--test", *dead, env=without_proxies(**variables))

    assert "the proxy 127.0.0.1:" in run().expect(1).output
    run(HTTP_PROXY=f"http://me:{PASSWORD}@127.0.0.1:{proxy}").expect(0)
    assert "wrong-word" not in run(http_proxy=f"http://me:wrong-word@127.0.0.1:{proxy}").expect(1).output
    run(no_proxy=f"other.test, *host:{mock_server.server_port}").expect(0)


@contextlib.contextmanager
def announcing(host, *records):
    """A name server that knows only these (service, port, priority). Gives the way to run an agent that asks it."""
    resolver = host.state / "resolv.conf"
    resolver.write_text("nameserver 127.0.0.1\n")
    known = [
        f"--srv-host=_x-puppet{service}._tcp.fleet.test,localhost,{port},{rank}" for service, port, rank in records
    ]
    alone = ["--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/", "--listen-address=127.0.0.1"]
    prefix = ("unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/resolv.conf; exec "$@"', resolver)
    flags = ("--test", "--use_srv_records", "--srv_domain", "fleet.test")
    with serving(["dnsmasq", "--no-daemon", "--bind-interfaces", *alone, *known], 53, host.state / "dnsmasq.log"):
        yield lambda *more: host.run(*flags, *more, prefix=prefix)


@pytest.fixture
def others(mock_server, tmp_path):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(MockServer(tmp_path / f"other{n}", mock_server.authority)) for n in range(3)]


def endpoints(server):
    return {request.endpoint for request in server.log} - {"simple"}


def test_srv_records_are_tried_by_priority_and_then_the_settings(host, mock_server, others):
    sick, healthy, spare = others
    sick.persistent["simple"] = failure(503)
    ports = free_port(), sick.server_port, healthy.server_port, spare.server_port
    # So many that the reply only fits over TCP.
    padding = [("", spare.server_port, rank) for rank in range(10, 60)]
    with announcing(host, *padding, *(("", port, rank) for rank, port in enumerate(ports))) as run:
        assert run().expect(0).output.count("is unavailable") == 2
        assert {"catalog", "file_metadatas", "report"} <= endpoints(healthy)
        assert not endpoints(sick) and spare.connections == mock_server.connections == 0
        assert "going by the settings" in run("--srv_domain", "elsewhere.test").expect(0).output
        assert mock_server.asked("catalog")


def test_each_service_may_have_records_of_its_own(host, mock_server, others):
    files, reports, authority = others
    files.files["production"] = {"modules/m/a": b"a"}
    mock_server.serve(res("File", host.files / "a", source="puppet:///modules/m/a"))
    reports.persistent["simple"] = failure(403)
    (host.state / "ssldir/crl.pem").unlink()
    servers = {"": mock_server, "-fileserver": files, "-report": reports, "-ca": authority}
    with announcing(host, *((service, server.server_port, 0) for service, server in servers.items())) as run:
        run("--serverport", free_port()).expect(2)
    assert endpoints(mock_server) <= {"node", "catalog"} and "file_content" in endpoints(files)
    assert (endpoints(reports), endpoints(authority)) == ({"report"}, {"certificate_revocation_list"})

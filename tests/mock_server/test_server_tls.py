"""Whom the agent trusts, and how it keeps its certificates current."""

import contextlib
import os
import socket
import socketserver
import subprocess
import threading

import pytest

from support.agent import needs, res
from support.authority import Authority, certify
from support.mock_server import Answer, MockServer, failure


def set_crls(host, text):
    (host.state / "ssldir/crl.pem").write_bytes(text)


def expired_root(ca):
    return certify("Root", is_authority=True, days=(-9, -2), key=ca.root.key)


FLAWED_SERVERS = {
    "is not signed by the trusted": lambda _: Authority().issue("localhost"),
    "leads to no trusted root": lambda _: certify("localhost"),
    "expected one of other.test": lambda ca: ca.issue("localhost", alternative="other.test"),
    "expected one of named.test": lambda ca: ca.issue("named.test", alternative=False),
    "expired at": lambda ca: ca.issue("localhost", days=(-9, -2)),
    "is not valid before": lambda ca: ca.issue("localhost", days=(2, 9)),
}

FLAWED_FILES = {
    "'CN=localhost' is revoked": lambda ca, server: ("crl.pem", ca.signer.crl(server) + ca.root.crl()),
    "'CN=Signer' is revoked": lambda ca, _: ("crl.pem", ca.signer.crl() + ca.root.crl(ca.signer)),
    "no CRL of 'CN=Root'": lambda ca, _: ("crl.pem", ca.signer.crl()),
    "no CRL of 'CN=Signer'": lambda ca, _: ("crl.pem", Authority().signer.crl() + ca.root.crl()),
    "check the clocks": lambda ca, _: ("crl.pem", ca.signer.crl(days=(1, 9)) + ca.root.crl()),
    "which is valid only from": lambda ca, _: ("certs/ca.pem", ca.signer.pem + expired_root(ca).pem),
    "holds no CERTIFICATE block": lambda *_: ("certs/ca.pem", b""),
    "does not match its private key": lambda ca, _: ("private_keys/node.test.pem", ca.issue("x").key_pem),
    "the key is encrypted": lambda *_: ("private_keys/node.test.pem", b"Proc-Type: 4,ENCRYPTED\n"),
    "node.test expired on": None,
}


@pytest.mark.parametrize("cause", [*FLAWED_SERVERS, *FLAWED_FILES])
def test_without_sound_trust_the_server_is_told_nothing(host, mock_server, cause):
    if cause in FLAWED_SERVERS:
        mock_server.identify_as(FLAWED_SERVERS[cause](mock_server.authority))
    elif FLAWED_FILES[cause]:
        name, content = FLAWED_FILES[cause](mock_server.authority, mock_server.identity)
        (host.state / "ssldir" / name).write_bytes(content)
    else:
        mock_server.admit(host, days=(-9, -2))
    output = host.run("--test").expect(1).output
    assert cause in output and "Trying again" not in output
    assert mock_server.log == []


def test_certificate_revocation_chooses_what_is_looked_up(host, mock_server):
    ca = mock_server.authority
    set_crls(host, ca.signer.crl() + ca.root.crl(ca.signer))
    host.run("--test", "--certificate_revocation", "leaf").expect(0)
    set_crls(host, ca.signer.crl(mock_server.identity))
    host.run("--test", "--certificate_revocation", "leaf").expect(1)
    host.run("--test", "--certificate_revocation", "false").expect(0)


@needs("openssl")
def test_an_old_authority_s_habits_are_accepted(host, mock_server, tmp_path):
    """A server certificate with only a common name, a version 1 CRL, and files saved on Windows."""
    ca = mock_server.authority
    mock_server.identify_as(ca.issue("localhost", alternative=False))
    (tmp_path / "root.pem").write_bytes(ca.root.pem + ca.root.key_pem)
    (tmp_path / "index").touch()
    (tmp_path / "config").write_text("[ca]\ndefault_ca = old\n[old]\ndatabase = index\ndefault_md = sha256\n")
    command = "openssl ca -config config -gencrl -crldays 9 -cert root.pem -keyfile root.pem"
    version_1 = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"Version 1" in subprocess.check_output(["openssl", "crl", "-text"], input=version_1)
    set_crls(host, ca.signer.crl() + version_1)
    for path in (host.state / "ssldir").rglob("*.pem"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().strip().replace(b"\n", b"\r\n"))
    host.run("--test").expect(0)


def test_an_expired_crl_serves_only_to_fetch_a_new_one(host, mock_server):
    ca = mock_server.authority
    set_crls(host, ca.signer.crl(days=(-9, -2)) + ca.root.crl())
    mock_server.transient["certificate_revocation_list"] = [failure(404)]
    assert "the CRL of 'CN=Signer' has expired" in host.run("--test").expect(1).output
    assert [request.endpoint for request in mock_server.log] == ["certificate_revocation_list"]
    host.run("--test").expect(0)


def test_the_bundle_and_crls_are_refreshed_daily_unless_the_new_ones_are_useless(host, mock_server):
    ca, paths = mock_server.authority, [host.state / "ssldir/certs/ca.pem", host.state / "ssldir/crl.pem"]
    before, successor = [ca.bundle, ca.crls], certify("Successor", is_authority=True)

    def a_day_later():
        for path in paths:
            os.utime(path, (0, 784111777))
        host.run("--test", "--puppet_version=8.10.0").expect(0)
        return [path.read_bytes() for path in paths]

    host.run("--test").expect(0)
    assert not mock_server.asked("certificate")
    for ca.bundle, ca.crls in [(b"<html>", b"<html>"), (successor.pem, successor.crl())]:
        assert a_day_later() == before
    assert (
        mock_server.asked("certificate_revocation_list")[0].headers["If-Modified-Since"]
        == "Sun, 06 Nov 1994 08:49:37 GMT"
    )

    ca.bundle, ca.crls = before[0] + successor.pem, before[1] + successor.crl()
    assert a_day_later() == [ca.bundle, ca.crls]
    mock_server.identify_as(certify("localhost", successor))
    host.run("--test").expect(0)


def test_a_certificate_near_expiry_is_renewed_for_the_same_key_only(host, mock_server):
    old, path = mock_server.admit(host, days=(-1, 9)), host.state / "ssldir/certs/node.test.pem"
    stranger, new = mock_server.authority.issue("node.test"), mock_server.authority.issue("node.test", key=old.key)
    mock_server.transient["certificate_renewal"] = [failure(404), Answer(stranger.pem), Answer(new.pem)]
    for expected in (old, old, new, new):
        host.run("--test").expect(0)
        assert path.read_bytes() == expected.pem
    assert [request.method for request in mock_server.asked("certificate_renewal")] == ["POST"] * 3


def test_the_cas_reason_for_refusing_a_request_is_shown(host, mock_server):
    (host.state / "ssldir/certs/node.test.pem").unlink()
    mock_server.persistent["certificate_request"] = Answer(b"CSR contains subject alternative names", 400)
    assert "CSR contains subject alternative names" in host.run("--test").expect(1).output


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extension_requests:\n  pp_rol: s3cret\n", "'pp_rol' is neither"),
        ("extension_request:\n  pp_role: s3cret\n", "extension_request"),
        ("custom_attributes:\n  challengePassword: [s3cret\n", "line 2"),
    ],
)
def test_bad_csr_attributes_stop_enrolment(host, mock_server, text, cause):
    (host.state / "ssldir/certs/node.test.pem").unlink()
    (host.state / "confdir/csr_attributes.yaml").write_text(text)
    output = host.run("--test").expect(1).output
    assert cause in output and "s3cret" not in output
    assert mock_server.log == []


def test_https_sources_need_a_trusted_authority(host, mock_server, tmp_path):
    with MockServer(tmp_path / "web") as web:
        web.persistent["file"] = Answer(b"web", headers={"Last-Modified": "Sun, 06 Nov 1994 08:49:37 GMT"})
        (tmp_path / "trusted.pem").write_bytes(web.authority.bundle)
        (host.state / "ssldir/certs/node.test.pem").unlink()
        file = res("File", host.files / "a", source=f"https://{web.address}/a/b/file")
        assert "certificate verify failed" in host.apply(file).expect(4).output
        web.transient["file"] = [failure(403)]
        host.apply(file, flags=("--ssl_trust_store", tmp_path / "trusted.pem")).expect(2)
        host.apply(file, env=os.environ | {"SSL_CERT_FILE": str(tmp_path / "trusted.pem")}).expect(0)
    assert (host.files / "a").read_text() == "web"
    assert (web.log[0].method, web.log[1].headers["Range"]) == ("HEAD", "bytes=0-0")


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy that leads only to `server.target`."""

    def handle(self):
        self.server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        with socket.create_connection(self.server.target) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            answers = threading.Thread(target=self.relay, args=(upstream, self.request))
            answers.start()
            self.relay(self.request, upstream)
            answers.join()

    @staticmethod
    def relay(source, sink):
        # The agent may end with a reset, or before the last answer reaches it.
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def test_proxies_are_read_as_puppet_reads_them(host, mock_server):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.heads, proxy.target, port = [], mock_server.server_address, proxy.server_address[1]
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()

        def heads(*flags, **variables):
            proxy.heads.clear()
            host.run("--test", *flags, env={"PATH": os.environ["PATH"], **variables}).expect(0)
            return "".join(proxy.heads)

        named = ("--http_proxy_host", "127.0.0.1", "--http_proxy_port", port)
        assert not heads(*named)
        assert not heads("--no_proxy", "none", https_proxy=f"http://127.0.0.1:{port}")
        assert f"CONNECT {mock_server.address}" in heads(no_proxy="", http_proxy=f"http://127.0.0.1:{port}")
        assert "Basic dTpw" in heads(*named, "--no_proxy=none", "--http_proxy_user=u", "--http_proxy_password=p")
        proxy.shutdown()

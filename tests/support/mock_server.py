"""A small Puppet Server on a loopback port, for the faults that the real one can't be made to have on demand."""

import contextlib
import hashlib
import json
import os
import signal
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePath
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from support.agent import catalog
from support.authority import Authority

ONCE = ("--onetime", "--no-daemonize", "--verbose", "--detailed-exitcodes")


@dataclass
class Asked:
    """A request. For /puppet/v3/file_content/plugins/a.rb the endpoint is `file_content`, the name `plugins/a.rb`."""

    method: str
    endpoint: str
    name: str
    fields: dict
    headers: dict
    body: bytes


@dataclass
class Answer:
    """`cut` drops the connection halfway through the body, and `silent` never answers."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False
    silent: bool = False


def failure(status, message="Server Error", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer({"message": message, "issue_kind": "RUNTIME_ERROR"}, status, headers)


def cut(answer):
    return replace(answer, cut=True)


def listed(path, content=None, mode=0o644):
    """The metadata of a file, or without content of a directory."""
    common = {"path": "/code", "relative_path": path, "links": "follow", "owner": 0, "group": 0}
    if content is None:
        return common | {"type": "directory", "mode": 0o755, "checksum": {"type": "none", "value": "{none}"}}
    checksum = {"type": "sha256", "value": "{sha256}" + hashlib.sha256(content).hexdigest()}
    return common | {"type": "file", "mode": mode, "checksum": checksum}


class MockServer(ThreadingHTTPServer):
    """A fault is an Answer, or a function of the right one. `files` are by environment, then by `mount/path`."""

    def __init__(self, directory, authority=None):
        super().__init__(("127.0.0.1", 0), Connection)
        directory.mkdir(exist_ok=True)
        self.directory, self.authority, self.address = (
            directory,
            authority or Authority(),
            f"localhost:{self.server_port}",
        )
        self.catalogs, self.files, self.assigned = {"production": catalog()}, {}, None
        self.transient, self.lasting, self.log, self.connections = {}, {}, [], 0
        self.closed = threading.Event()
        self.identify_as(self.authority.issue("localhost"))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def identify_as(self, holder):
        """Only the leaf is sent, so the agent must find the intermediate in its own bundle."""
        self.holder = holder
        (self.directory / "server.pem").write_bytes(holder.pem + holder.key_pem)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.directory / "server.pem")
        self.tls.load_verify_locations(cadata=self.authority.root.pem.decode())
        self.tls.verify_mode = ssl.CERT_OPTIONAL

    def admit(self, host, **options):
        """Gives the host a certificate, and a puppet.conf that names this server and retries without delay."""
        node, name = self.authority.issue(host.certname, **options), f"{host.certname}.pem"
        settings = f"server = localhost\nserverport = {self.server_port}\nserver_retry_delay = 0\nlogdest = console\n"
        for path, content in {
            "ssldir/certs/ca.pem": self.authority.bundle,
            "ssldir/crl.pem": self.authority.crls,
            f"ssldir/certs/{name}": node.pem,
            f"ssldir/private_keys/{name}": node.key_pem,
            "confdir/puppet.conf": settings.encode(),
        }.items():
            (host.state / path).parent.mkdir(parents=True, exist_ok=True)
            (host.state / path).write_bytes(content)
        return node

    def serve(self, *resources, environment="production", version=1):
        self.catalogs[environment] = catalog(*resources, environment=environment, version=version)

    def asked(self, endpoint):
        return [request for request in self.log if request.endpoint == endpoint]

    def reports(self):
        return [json.loads(request.body) for request in self.asked("report")]

    def facts(self):
        return json.loads(unquote(self.asked("catalog")[-1].fields["facts"]))["values"]

    def finish_request(self, plain, address):
        self.connections += 1
        with contextlib.suppress(OSError), self.tls.wrap_socket(plain, server_side=True) as secured:
            super().finish_request(secured, address)

    def respond(self, request):
        self.log.append(request)
        waiting, right = self.transient.get(request.endpoint), self.right_answer(request)
        fault = waiting.pop(0) if waiting else self.lasting.get(request.endpoint, right)
        return fault(right) if callable(fault) else fault

    def right_answer(self, request):
        wanted, name = request.fields.get("environment"), request.name
        given, files = self.assigned or wanted, self.files.get(wanted, {})
        below = {path.removeprefix(f"{name}/"): data for path, data in files.items() if path.startswith(f"{name}/")}
        modes = {path: 0o755 if data.startswith(b"#!") else 0o644 for path, data in below.items()}
        directories = sorted({str(parent) for path in below for parent in PurePath(path).parents} - {"."})
        listing = [
            *map(listed, [".", *directories]),
            *(listed(path, data, modes[path]) for path, data in below.items()),
        ]
        bodies = {
            "simple": b"running",
            "certificate": self.authority.bundle if name == "ca" else None,
            "certificate_request": b"",
            "certificate_revocation_list": self.authority.crls,
            "node": {"name": name, "environment": given},
            "catalog": self.catalogs.get(given) if given == wanted else {"environment": given, "resources": []},
            "file_metadatas": listing if wanted in self.catalogs else None,
            "file_metadata": listed(None, files[name]) if name in files else None,
            "file_content": files.get(name),
            "facts": b"",
            "report": ["store"],
        }
        body = bodies.get(request.endpoint)
        return failure(404, f"Not Found: {name}") if body is None else Answer(body)


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        endpoint, _, name = unquote(url.path).split("/", 3)[3].partition("/")
        fields = dict(parse_qsl(url.query) + parse_qsl(body.decode() if self.command == "POST" else ""))
        answer = self.server.respond(Asked(self.command, endpoint, name, fields, dict(self.headers), body))
        self.close_connection = answer.cut or answer.silent
        if answer.silent:
            self.server.closed.wait()
            return
        content = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response_only(answer.status)
        kind = "application/octet-stream" if isinstance(answer.body, bytes) else "application/json"
        for header in {"Content-Length": len(content), "Content-Type": kind, **answer.headers}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if answer.cut else content)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any


@pytest.fixture
def mock_server(host, tmp_path):
    """A stand-in with which `host` is enrolled."""
    with MockServer(tmp_path / "stand-in") as server:
        server.admit(host)
        yield server


def eventually(condition, seconds=120):
    """Waits for a true value and returns it. The limit only keeps a broken test from hanging."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.03)
    return value


@contextlib.contextmanager
def running(host, *arguments, **options):
    """The agent as a background process, which is ended afterwards with its runs."""
    with subprocess.Popen(host.command(*arguments), stdin=subprocess.DEVNULL, start_new_session=True, **options) as it:
        try:
            yield it
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(it.pid, signal.SIGKILL)

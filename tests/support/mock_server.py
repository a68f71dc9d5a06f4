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
class Request:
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


def listing(files, top):
    """The metadata of a directory and of all that is below it. A file that starts with `#!` is executable."""
    below = {path.removeprefix(f"{top}/"): data for path, data in files.items() if path.startswith(f"{top}/")}
    directories = {str(parent) for path in below for parent in PurePath(path).parents} - {"."}
    entries = [listed(directory) for directory in [".", *sorted(directories)]]
    for path, data in below.items():
        entries.append(listed(path, data, 0o755 if data.startswith(b"#!") else 0o644))
    return entries


class MockServer(ThreadingHTTPServer):
    """`transient` has a list of faults for an endpoint, each used once, and `persistent` one for all its requests.

    A fault is an Answer, or a function of the normal one. `files` are by environment, then by `mount/path`.
    `assigned` is the environment that the server's classifier insists on.
    """

    def __init__(self, directory, authority=None):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        directory.mkdir(exist_ok=True)
        self.directory = directory
        self.authority = authority or Authority()
        self.address = f"localhost:{self.server_port}"
        self.flags = ("--serverport", str(self.server_port))
        self.catalogs = {"production": catalog()}
        self.files = {}
        self.assigned = None
        self.transient = {}
        self.persistent = {}
        self.log = []
        self.connections = 0
        self.closed = threading.Event()
        self.identify_as(self.authority.issue("localhost"))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def identify_as(self, identity):
        """Only the leaf is sent, so the agent must find the intermediate in its own bundle."""
        self.identity = identity
        (self.directory / "server.pem").write_bytes(identity.pem + identity.key_pem)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.directory / "server.pem")
        self.tls.load_verify_locations(cadata=self.authority.root.pem.decode())
        self.tls.verify_mode = ssl.CERT_OPTIONAL

    def admit(self, host, **options):
        """Gives the host a certificate, and a puppet.conf that names this server and retries without delay."""
        node = self.authority.issue(host.certname, **options)
        name = f"{host.certname}.pem"
        settings = f"server = localhost\nserverport = {self.server_port}\nserver_retry_delay = 0\nlogdest = console\n"
        files = {
            "ssldir/certs/ca.pem": self.authority.bundle,
            "ssldir/crl.pem": self.authority.crls,
            f"ssldir/certs/{name}": node.pem,
            f"ssldir/private_keys/{name}": node.key_pem,
            "confdir/puppet.conf": settings.encode(),
        }
        for path, content in files.items():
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
        normal = self.normal_answer(request)
        if waiting := self.transient.get(request.endpoint):
            fault = waiting.pop(0)
        else:
            fault = self.persistent.get(request.endpoint, normal)
        return fault(normal) if callable(fault) else fault

    def normal_answer(self, request):
        name = request.name
        wanted = request.fields.get("environment")
        given = self.assigned or wanted
        files = self.files.get(wanted, {})
        is_directory = any(path.startswith(f"{name}/") for path in files)
        bodies = {
            "simple": b"running",
            "certificate": self.authority.bundle if name == "ca" else None,
            "certificate_request": b"",
            "certificate_revocation_list": self.authority.crls,
            "node": {"name": name, "environment": given},
            "catalog": self.catalogs.get(given) if given == wanted else {"environment": given, "resources": []},
            "file_metadatas": listing(files, name) if wanted in self.catalogs else None,
            "file_metadata": listed(None, files.get(name)) if name in files or is_directory else None,
            "file_content": files.get(name),
            "facts": b"",
            "report": ["store"],
        }
        body = bodies.get(request.endpoint)
        return failure(404, f"Not Found: {name}") if body is None else Answer(body)


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        endpoint, _, name = unquote(url.path).split("/", 3)[3].partition("/")
        fields = dict(parse_qsl(url.query))
        if self.command == "POST":
            fields.update(parse_qsl(body.decode()))
        answer = self.server.respond(Request(self.command, endpoint, name, fields, dict(self.headers), body))
        self.close_connection = answer.cut or answer.silent
        if answer.silent:
            self.server.closed.wait()
            return
        content = answer.body
        content_type = "application/octet-stream"
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
            content_type = "application/json"
        self.send_response_only(answer.status)
        headers = {"Content-Length": len(content), "Content-Type": content_type, **answer.headers}
        for header, value in headers.items():
            self.send_header(header, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if answer.cut else content)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any


@pytest.fixture
def mock_server(host, tmp_path):
    """A mock server with which `host` is enrolled."""
    with MockServer(tmp_path / "mock-server") as server:
        server.admit(host)
        yield server


def eventually(condition, seconds=120):
    """Waits for a true value and returns it. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


@contextlib.contextmanager
def running(host, *arguments, **options):
    """The agent as a background process, which is ended afterwards with its runs."""
    command = host.command(*arguments)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options) as agent:
        try:
            yield agent
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(agent.pid, signal.SIGKILL)

"""Files whose source is on a web server."""

import base64
import gzip
import hashlib
import ssl
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.agent import needs, res

TEXT = b"release 7\n" * 100
PACKED = gzip.compress(TEXT)


class Visit(BaseHTTPRequestHandler):
    def answer(self):
        self.server.visits.append((self.command, self.path, self.headers.get("Authorization")))
        body, headers = self.server.pages[self.path]
        self.send_response(302 if "Location" in headers else 200)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a server. Its `pages` are a body and headers by path."""
    with ExitStack() as stack:

        def start(identity=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Visit))
            server.pages = {}
            server.visits = []
            server.url = f"{'https' if identity else 'http'}://localhost:{server.server_port}"
            if identity:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(identity, identity.with_suffix(".key"))
                server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


def self_signed(path, name="localhost"):
    """As `openssl req -x509` makes it: marked as an authority."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", path.with_suffix(".key")]
    subprocess.run(["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", path], check=True)
    return path


def fetch(host, source, *flags, **parameters):
    download = res("File", host.files / "download", ensure="file", source=source, **parameters)
    return host.apply(download, flags=("--server_retry_delay=0", *flags))


@pytest.mark.parametrize("trusted, name, code", [("own", "localhost", 2), ("other", "localhost", 4), ("own", "x", 4)])
@needs("openssl")
def test_a_self_signed_server_must_be_in_the_store_and_have_the_name(host, serve, tmp_path, trusted, name, code):
    web = serve(self_signed(tmp_path / "own.pem", name))
    web.pages["/a"] = TEXT, {}
    self_signed(tmp_path / "other.pem")
    fetch(host, f"{web.url}/a", f"--ssl_trust_store={tmp_path / trusted}.pem").expect(code)


@pytest.mark.parametrize("content", [None, "", "# none yet\n"])
@needs("openssl")
def test_a_store_without_certificates_may_be_filled_by_the_run(host, serve, tmp_path, content):
    plain = serve()
    secure = serve(own := self_signed(tmp_path / "own.pem"))
    plain.pages["/ca"] = own.read_bytes(), {}
    secure.pages["/a"] = TEXT, {}
    store = host.files / "store.pem"
    if content is not None:
        store.write_text(content)
    download = res("File", host.files / "a", source=f"{secure.url}/a", require=f"File[{store}]")
    host.apply(res("File", store, source=f"{plain.url}/ca"), download, flags=[f"--ssl_trust_store={store}"]).expect(2)
    assert (host.files / "a").read_bytes() == TEXT


def test_a_password_follows_redirects_only_to_its_own_server(host, serve):
    web = serve()
    mirror = serve()
    web.pages = {"/latest": (b"", {"Location": f"{web.url}/v7"}), "/v7": (b"", {"Location": f"{mirror.url}/v7"})}
    mirror.pages["/v7"] = TEXT, {}
    fetch(host, web.url.replace("//", "//me:p%40ss@") + "/latest").expect(2)
    assert {login for *_, login in web.visits} == {"Basic " + base64.b64encode(b"me:p@ss").decode()}
    assert {login for *_, login in mirror.visits} == {None}


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256"])
def test_an_etag_that_is_a_digest_spares_the_download(host, serve, algorithm):
    web = serve()
    for content in (b"one", b"two"):
        web.pages["/a"] = content, {"ETag": f'"{hashlib.new(algorithm, content).hexdigest()}"'}
        fetch(host, f"{web.url}/a", checksum="etag").expect(2)
        web.visits.clear()
        fetch(host, f"{web.url}/a", checksum="etag").expect(0)
        assert {method for method, *_ in web.visits} == {"HEAD"}
    web.pages["/a"] = b"three", {"ETag": '"5f-1a"'}
    fetch(host, f"{web.url}/a", checksum="etag").expect(2)
    assert (host.files / "download").read_bytes() == b"three"


@pytest.mark.parametrize(
    "path, pinned, stored",
    [("/a.tar.gz", False, PACKED), ("/a.js", False, TEXT), ("/latest", True, PACKED), ("/a.gz", True, TEXT)],
    ids=["archive", "text", "pinned-archive", "pinned-text"],
)
def test_a_gzip_encoded_download_is_stored_as_published(host, serve, path, pinned, stored):
    web = serve()
    web.pages[path] = PACKED, {"Content-Encoding": "gzip"}
    pin = {"checksum": "sha256", "checksum_value": hashlib.sha256(stored).hexdigest()} if pinned else {}
    for code in (2, 0):
        fetch(host, web.url + path, **pin).expect(code)
    assert (host.files / "download").read_bytes() == stored

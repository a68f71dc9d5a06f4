"""Debian's Puppet Server, started once per session on a loopback port and wholly in directories of its own.

Tests ask for the `puppet_server` fixture. Its CA signs every name that ends in `.test`; others wait for `sign`.
"""

import http.client
import json
import shutil
import socket
import ssl
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from support.agent import load_yaml

JAR = Path("/usr/share/puppetserver/puppetserver.jar")
PACKAGED_CONFIG = Path("/etc/puppet/puppetserver")
PACKAGED_MODULES = Path("/usr/share/puppet/modules")

PUPPET_CONF = """\
[main]
certname = localhost
ssldir = {root}/ssl
cadir = {root}/ca
publicdir = {root}/var/public
basemodulepath = {root}/code/modules
vendormoduledir = {root}/code/modules
manage_internal_file_permissions = false
keylength = 2048
autosign = {root}/conf/autosign.conf
reports = store
"""

SERVER_CONF = """\
global.logging-config: "{root}/conf/logback.xml"
product.check-for-updates: false
webserver: {{ client-auth: want, ssl-host: 127.0.0.1, ssl-port: {port} }}
certificate-authority.allow-subject-alt-names: true
versioned-code: {{ code-id-command: "{root}/conf/code-id", code-content-command: "{root}/conf/code-content" }}
jruby-puppet: {{
    ruby-load-path: [/usr/lib/puppetserver/ruby/vendor_ruby]
    gem-home: "{root}/gems"
    gem-path: ["{root}/gems", /usr/lib/puppetserver/vendored-jruby-gems]
    server-conf-dir: "{root}/conf"
    server-code-dir: "{root}/code"
    server-var-dir: "{root}/var"
    server-run-dir: "{root}/run"
    server-log-dir: "{root}/log"
    max-active-instances: 1
}}
"""

LOGBACK = """\
<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d %p %m%n</pattern></encoder>
  </appender>
  <root level="info"><appender-ref ref="out"/></root>
</configuration>
"""


def write_files(directory: Path, files: Mapping[str, str | bytes]) -> None:
    """A file that starts with `#!` is made executable."""
    for name, content in files.items():
        path = directory / name
        data = content.encode() if isinstance(content, str) else content
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.chmod(0o755 if data.startswith(b"#!") else 0o644)


class PuppetServer:
    """`flags` points either agent at the server, with a key size that Ruby makes quickly."""

    def __init__(self, root: Path, port: int) -> None:
        self.root = root
        self.port = port
        self.flags = ("--server", "localhost", "--serverport", str(port), "--keylength", "2048")
        self.log = root / "log" / "output"

    def environment(
        self,
        name: str,
        manifest: str = "",
        files: Mapping[str, str | bytes] | None = None,
        modules: Iterable[str] = (),
        static: bool = False,
    ) -> Path:
        """Makes or replaces an environment, which the next request sees.

        `files` are relative to it, such as `modules/base/files/motd`. `modules` names Debian's packaged modules.
        With `static`, its catalogs carry their files' metadata.
        """
        directory = self.root / "code" / "environments" / name
        shutil.rmtree(directory, ignore_errors=True)
        settings = f"modulepath = modules\nstatic_catalogs = {str(static).lower()}\n"
        write_files(directory, {"manifests/site.pp": manifest, "environment.conf": settings, **(files or {})})
        (directory / "modules").mkdir(exist_ok=True)
        for module in modules:
            (directory / "modules" / module).symlink_to((PACKAGED_MODULES / module).resolve(strict=True))
        return directory

    def reports(self, certname: str) -> list[dict[str, Any]]:
        """The stored reports, oldest first. The server keeps only the last of each minute."""
        return [load_yaml(path) for path in sorted((self.root / "var" / "reports" / certname).glob("*.yaml"))]

    def facts(self, certname: str) -> dict[str, Any]:
        """The facts that the node sent last."""
        return json.loads((self.root / "var" / "server_data" / "facts" / f"{certname}.json").read_text())["values"]

    def sign(self, certname: str) -> None:
        self._set_status(certname, "signed")

    def revoke(self, certname: str) -> None:
        self._set_status(certname, "revoked")

    def _set_status(self, certname: str, state: str) -> None:
        keys = self.root / "ssl"
        context = ssl.create_default_context(cafile=keys / "certs/ca.pem")
        context.load_cert_chain(keys / "certs/localhost.pem", keys / "private_keys/localhost.pem")
        connection = http.client.HTTPSConnection("localhost", self.port, context=context)
        body = json.dumps({"desired_state": state})
        headers = {"Content-Type": "application/json"}
        connection.request("PUT", f"/puppet-ca/v1/certificate_status/{certname}", body, headers)
        response = connection.getresponse()
        assert response.status == 204, response.read()
        connection.close()

    def start(self, host: Any = None) -> subprocess.Popen[bytes]:
        """Returns once the server answers. It is this machine's, or else that of the throwaway `host`."""
        root = self.root
        entrance = host.entrance if host else ()
        packaged = host.root / PACKAGED_CONFIG.relative_to("/") if host else PACKAGED_CONFIG
        shared = ("auth.conf", "web-routes.conf", "metrics.conf")
        write_files(
            root / "conf",
            {
                "puppet.conf": PUPPET_CONF.format(root=root),
                "autosign.conf": "*.test\n",
                "logback.xml": LOGBACK,
                "code-id": "#!/bin/sh\necho release1\n",
                "code-content": f'#!/bin/sh\nexec cat "{root}/code/environments/$1/$3"\n',
                "conf.d/server.conf": SERVER_CONF.format(root=root, port=self.port),
                **{f"conf.d/{name}": (packaged / "conf.d" / name).read_bytes() for name in shared},
            },
        )
        for name in ("gems", "var", "run", "log", "tmp"):
            (root / name).mkdir()
        self.environment("production")
        started = root / "run" / "restart"
        java = ["java", "-Xmx1500m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
        java += [f"-Djava.io.tmpdir={root}/tmp", "-Djruby.lib=/usr/share/jruby/lib", "-jar", str(JAR)]
        java += ["--config", f"{root}/conf/conf.d", "--bootstrap-config", f"{PACKAGED_CONFIG}/services.d"]
        with self.log.open("w") as log:
            process = subprocess.Popen(
                [*entrance, *java, "--restart-file", str(started)],
                cwd=root,
                env={"HOME": str(root), "LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 600
        while not (started.exists() and started.read_text().startswith("1")):
            if process.poll() is not None or time.monotonic() > deadline:
                process.kill()
                pytest.fail(f"Puppet Server did not start:\n{self.log.read_text()[-4000:]}")
            time.sleep(0.25)
        return process


@contextmanager
def serving(root: Path, host: Any = None) -> Iterator[PuppetServer]:
    """A running server in the empty directory `root`, which a throwaway `host` must share."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = PuppetServer(root, probe.getsockname()[1])
    with server.start(host) as process:
        try:
            yield server
        finally:
            process.kill()


@pytest.fixture(scope="session")
def puppet_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[PuppetServer]:
    if not JAR.exists():
        pytest.skip("Debian's puppetserver is not installed")
    with serving(tmp_path_factory.mktemp("puppetserver")) as server:
        yield server

"""Has the binary in $RAGENT write each of its formats, and keeps the result as tests/stored/NAME.

    RAGENT=PATH tests/isolated env PYTHONPATH=tests /usr/bin/python3 tests/stored/make.py NAME

It needs Ruby and Facter, for one custom fact. All keys are made here, and protect nothing.
Left out are pid files, and two caches that hold only on the machine that made them: Ruby's bytecode and apt's upgrades.
"""

import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from support.agent import catalog, res
from support.authority import Authority, certify, load_key
from support.mock_server import ONCE, Answer, MockServer, eventually, failure, running
from support.stored import FILES, MOUNT_POINT, ORIGINAL, QUESTIONS, SAMPLES, SHOW_FACTS, SampleHost, interrupted

# Certificates and CRLs are valid between these days, counted from today.
CENTURY = (-3650, 36500)
PLUGINS = {"pluginfacts/rack.txt": b"rack=stored\n"}
CUSTOM_FACT = "# frozen_string_literal: true\n\nFacter.add(:row) { setcode { ENV['ROW'] } }\n"
LEFT_OUT = ("vardir/state/agent_catalog_run.lock", "rundir/agent.pid", "vardir/state/ragent/ruby/bytecode")


def long_lived_authority():
    root = certify("Root", is_authority=True, days=CENTURY)
    signer = certify("Signer", root, is_authority=True, days=CENTURY)
    authority = Authority(root, signer)
    authority.crls = signer.crl(days=CENTURY) + root.crl(days=CENTURY)
    return authority


def enrol(host, server):
    """The agent makes the key, and stores what the server gives it."""

    def sign(normal_answer):
        key = host.state / "ssldir/private_keys/node.test.pem"
        if normal_answer.status == 200 or not server.asked("certificate_request"):
            return normal_answer
        node = server.authority.issue("node.test", days=CENTURY, key=load_key(key.read_bytes()))
        return Answer(node.pem)

    server.persistent["certificate"] = sign
    host.run("config", "set", "server", "localhost").expect(0)
    host.run("config", "set", "logdest", "console").expect(0)
    host.run("ssl", "bootstrap", "--keylength=2048", *server.flags).expect(0)


def site(mode):
    config = FILES / "app.conf"
    return [
        res("Class", "App"),
        res("File", config, within="Class[App]", content="a = 1\n", mode=mode, backup="puppet"),
        res(
            "Exec",
            "reload",
            within="Class[App]",
            command="/bin/true",
            refreshonly=True,
            subscribe=f"File[{config}]",
        ),
        res("File", FILES / "audited", audit="mode"),
        res("File", FILES / "secret", content="made up", sensitive=["content"], mode="0600"),
    ]


def make_history(host, server):
    """A run with changes, a noop run, and a failed run whose report the server does not take."""
    (host.files / "app.conf").write_bytes(ORIGINAL)
    (host.files / "audited").touch()
    server.files["production"] = PLUGINS
    server.serve(*site("0644"), version=1)
    host.run(*ONCE, *server.flags).expect(2)
    failing = [res("Exec", "migrate", command="/bin/false"), res("Notify", "migrated", require="Exec[migrate]")]
    server.serve(*site("0600"), *failing, version=2)
    host.run(*ONCE, *server.flags, "--noop").expect(0)
    server.persistent["report"] = failure(503)
    host.run(*ONCE, *server.flags, "--server_retry_delay=0").expect(6)


def kill_while_validating(host, command, *flags):
    (host.root / "pause").touch()
    with running(host, command, *flags, stdout=subprocess.DEVNULL):
        eventually((host.root / "validating").exists)
        status = host.state / f"vardir/state/ragent/{command}.json"
        eventually(lambda: status.exists() and ".checked" in status.read_text())
    (host.root / "pause").unlink()
    (host.root / "validating").unlink()


def interrupt_runs(host, server):
    (host.root / "apply.json").write_text(json.dumps(catalog(*interrupted("apply"))))
    kill_while_validating(host, "apply", f"--catalog={MOUNT_POINT}/apply.json")
    server.serve(*site("0600"), *interrupted("agent"), version=3)
    kill_while_validating(host, "agent", *ONCE, *server.flags)


def cache_facts(host):
    (host.state / "vardir/lib/facter").mkdir(parents=True)
    (host.state / "vardir/lib/facter/row.rb").write_text(CUSTOM_FACT)
    host.variables += ["TZ=STORED0", "ROW=stored"]
    host.run(*SHOW_FACTS).expect(0)
    del host.variables[-2:]


def start_daemon(host, server):
    with running(host, "--no-daemonize", "--splay", "--splaylimit=100y", *server.flags, stdout=subprocess.DEVNULL):
        eventually((host.state / "vardir/state/ragent/daemon.json").exists)


def keep(host, authority, sample):
    for name in LEFT_OUT:
        (host.state / name).unlink(missing_ok=True)
    modes = {}
    for top in ("files", "state", "var-lib"):
        for path in sorted([host.root / top, *(host.root / top).rglob("*")]):
            name = str(path.relative_to(host.root)) + ("/" if path.is_dir() else "")
            modes[name] = f"{stat.S_IMODE(path.stat().st_mode):o}"
            if path.is_file():
                copy = sample / "host" / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
    (sample / "modes.json").write_text(json.dumps(modes, indent=2) + "\n")

    (sample / "ca").mkdir()
    (sample / "ca/root.pem").write_bytes(authority.root.pem + authority.root.key_pem)
    (sample / "ca/signer.pem").write_bytes(authority.signer.pem + authority.signer.key_pem)

    (sample / "answers").mkdir()
    for name, arguments in QUESTIONS.items():
        answer = subprocess.run(host.command(*arguments, "--json"), stdout=subprocess.PIPE).stdout
        (sample / f"answers/{name}.json").write_bytes(answer)


def main(name):
    assert "RAGENT_TEST_ISOLATED" in os.environ, "start this with tests/isolated"
    os.umask(0o022)
    authority = long_lived_authority()
    with tempfile.TemporaryDirectory() as scratch, MockServer(Path(scratch, "server"), authority) as server:
        host = SampleHost(Path(scratch, "host"))
        enrol(host, server)
        make_history(host, server)
        interrupt_runs(host, server)
        cache_facts(host)
        start_daemon(host, server)
        host.run("swap", "--timer", "--force").expect(0)
        host.run("--disable", "new disks", "--for", "100y").expect(0)
        keep(host, authority, SAMPLES / name)


if __name__ == "__main__":
    main(sys.argv[1])

"""The agent against Debian's Puppet Server, and beside Puppet's own agent."""

import hashlib
import json
import re
import subprocess

import pytest

from support.agent import Host, load_yaml, snapshot
from support.mock_server import ONCE, eventually, running


class Node(Host):
    """A host with an environment of its own name, on which either agent can run."""

    def __init__(self, root, server, name, domain="test"):
        super().__init__(root, certname=f"{name}.{domain}")
        self.server, self.name = server, name
        self.flags = (*server.flags, "--environment", name, "--logdest", "console")
        self.as_puppet = Host(root, program="puppet", certname=self.certname)
        self.code("")

    def code(self, manifest, **options):
        return self.server.environment(self.name, f"$d = '{self.files}'\n{manifest}", **options)

    def test(self, *flags):
        return self.run("--test", *self.flags, *flags)

    def puppet(self, *flags):
        return self.as_puppet.run("agent", "--test", *self.flags, *flags)


@pytest.fixture
def node(request, tmp_path, puppet_server):
    return Node(tmp_path, puppet_server, re.sub(r"\W", "_", request.node.name).removeprefix("test_")[:40].lower())


def test_enrol_converge_drift_noop_and_repair(node, puppet_server):
    node.code("file { \"${d}/motd\": content => \"${trusted['certname']} ${facts['kernel']}\\n\" }")
    motd, wanted = node.files / "motd", f"{node.certname} Linux\n"
    node.test().expect(2)
    assert motd.read_text() == wanted
    node.test().expect(0)

    motd.write_text("drift\n")
    run = node.run("--noop", *node.flags).expect(0)
    assert "-drift" in run.output and "(noop)" in run.output
    assert motd.read_text() == "drift\n"
    assert puppet_server.reports(node.certname)[-1]["noop_pending"]

    with running(node, "--no-daemonize", *node.flags) as daemon:
        eventually(lambda: node.report()["status"] == "changed")
        eventually(lambda: not (node.state / "vardir/state/agent_catalog_run.lock").exists())
        daemon.terminate()
        assert daemon.wait() == 0
    assert motd.read_text() == wanted
    stored = puppet_server.reports(node.certname)[-1]
    assert (stored["status"], stored["environment"], stored["corrective_change"]) == ("changed", node.name, True)
    assert [event["property"] for event in stored["resource_statuses"][f"File[{motd}]"]["events"]] == ["content"]


def kept_files(node):
    """The modes and owners of what both agents keep, and what monitoring reads."""
    modes = {path: entry[:3] for path, entry in snapshot(node.state).items()}
    lists = [(node.state / "vardir/state" / name).read_text() for name in ("classes.txt", "resources.txt")]
    summary = load_yaml(node.state / "publicdir/last_run_summary.yaml")
    return modes, lists, {group: summary[group] for group in ("application", "resources", "changes", "events")}


def test_either_agent_follows_the_other(node, puppet_server, tmp_path):
    node.code('class web { file { "${d}/a": content => "a" } }\ninclude web')
    node.puppet().expect(2)
    modes, lists, summary = kept_files(node)
    (node.files / "a").unlink()
    (node.state / "vardir/state/transactionstore.yaml").unlink()
    assert "Creating a new" not in node.test().expect(2).output
    assert kept_files(node)[1:] == (lists, summary)

    fresh = Node(tmp_path / "fresh", puppet_server, "second")
    fresh.code('class web { file { "${d}/a": content => "a" } }\ninclude web')
    fresh.test().expect(2)
    ours = {path.replace(fresh.certname, node.certname): mode for path, mode in kept_files(fresh)[0].items()}
    assert {path for path in modes if path.startswith("ssldir")} <= ours.keys()
    assert {path: modes.get(path, mode) for path, mode in ours.items()} == ours
    assert "Creating a new" not in fresh.puppet().expect(0).output
    assert fresh.run("--fingerprint").output == fresh.as_puppet.run("agent", "--fingerprint").output


def test_environment_and_cache_carry_over_both_ways(node, puppet_server):
    """The server sends a node that asks for an unknown environment to production."""
    (node.state / "confdir").mkdir()
    (node.state / "confdir/puppet.conf").write_text("[agent]\nenvironment = missing\nlogdest = console\n")
    away = ("--server", "localhost", "--serverport", "1", "--server_retries", "0")
    run = node.run("--test", *puppet_server.flags).expect(0)
    assert "Asked for environment 'missing' (set in" in run.output and "the server used 'production'" in run.output

    run = node.as_puppet.run("agent", *ONCE, *away[:4]).expect(0)
    assert "Using cached catalog from environment 'production'" in run.output
    assert "Using environment 'production'" in node.as_puppet.run("agent", "--test", *puppet_server.flags).output

    run = node.run(*ONCE, *away).expect(0)
    assert "Asked for environment 'production' (the server chose it in the last run)" in run.output
    assert "cached by Puppet" in run.output


def test_each_agent_respects_the_others_locks(node):
    hold = "exec { 'hold': command => \"/bin/sh -c 'touch ${d}/held; until [ -e ${d}/go ]; do sleep 0.1; done'\" }"
    node.code(hold)
    lock = node.state / "vardir/state/agent_catalog_run.lock"
    for holder, other in [(node, node.puppet), (node.as_puppet, node.test)]:
        with running(holder, "agent", "--test", *node.flags) as process:
            eventually((node.files / "held").exists)
            assert "already in progress" in other().expect(1).output
            assert lock.read_text() == str(process.pid)
            (node.files / "go").touch()
            assert process.wait() == 2
        assert not lock.exists()
        for name in ("held", "go"):
            (node.files / name).unlink()

    node.run("--disable", 'for "repairs"').expect(0)
    assert "Reason: 'for \"repairs\"'" in node.puppet().expect(1).output


def test_sources_and_plugins_and_facts(node, puppet_server):
    files = {
        "modules/m/files/a b#c?%41+é": "odd",
        "modules/m/files/tree/sub/x": "x",
        "modules/m/facts.d/site.txt": "site=a+b %41\n",
        "modules/m/facts.d/run.sh": "#!/bin/sh\necho ran=yes\n",
        "modules/m/lib/puppet_x/helper.rb": "# helper\n",
    }
    manifest = """
        file { "${d}/odd": source => ['puppet:///modules/m/missing', 'puppet:///modules/m/a b#c?%41+é'] }
        file { "${d}/tree": source => 'puppet:///modules/m/tree', recurse => true }
        file { "${d}/facts": content => "${facts['site']} ${facts['ran']} ${facts['clientnoop']}" }
    """
    node.code(manifest, files=files)
    node.test().expect(2)
    assert [(node.files / name).read_text() for name in ("odd", "tree/sub/x", "facts")] == [
        "odd",
        "x",
        "a+b %41 yes false",
    ]
    assert (node.state / "vardir/lib/puppet_x/helper.rb").read_text() == "# helper\n"
    facts = puppet_server.facts(node.certname)
    assert (facts["clientcert"], facts["agent_specified_environment"]) == (node.certname, node.name)
    assert facts["puppetversion"] == facts["clientversion"] and facts["osfamily"] == facts["os"]["family"]
    assert "file_content" not in node.test("--debug").expect(0).output


def test_static_catalog(node):
    manifest = """
        file { "${d}/one": source => 'puppet:///modules/m/a b' }
        file { "${d}/tree": source => 'puppet:///modules/m/tree', recurse => true }
    """
    node.code(manifest, files={"modules/m/files/a b": "one", "modules/m/files/tree/x": "x"}, static=True)
    run = node.test("--debug").expect(2)
    assert ((node.files / "one").read_text(), (node.files / "tree/x").read_text()) == ("one", "x")
    assert run.output.count("/static_file_content/") == 2
    assert not re.search("/file_metadatas?/modules", run.output)
    assert node.report()["code_id"] == "release1"


def test_rich_data(node, puppet_server):
    manifest = """
        file { "${d}/secret": content => Sensitive("hunter${1 + 1}") }
        file { "${d}/binary": content => Binary('AP8K') }
    """
    node.code(manifest)
    (node.files / "secret").write_text("old")
    run = node.test("--debug").expect(2)
    assert ((node.files / "secret").read_text(), (node.files / "binary").read_bytes()) == ("hunter2", b"\0\xff\n")
    assert "hunter2" not in run.output + json.dumps(puppet_server.reports(node.certname), default=str)

    node.code("file { \"${d}/latin\": content => file('m/latin') }", files={"modules/m/files/latin": b"caf\xe9\n"})
    node.test().expect(2)
    assert (node.files / "latin").read_bytes() == b"caf\xe9\n"


def test_server_bucket(node, puppet_server):
    node.code("filebucket { 'main': path => false }\nfile { \"${d}/a b\": content => 'new', backup => 'main' }")
    old = f"old of {node.name}\n".encode()
    (node.files / "a b").write_bytes(old)
    node.test().expect(2)
    [kept] = puppet_server.root.glob(f"var/bucket/**/{hashlib.sha256(old).hexdigest()}")
    assert (kept / "contents").read_bytes() == old
    assert "/" + (kept / "paths").read_text() == f"{node.files}/a b\n"


def test_broken_code_is_retried_once_then_the_cache_serves(node):
    node.code('file { "${d}/a": content => "good" }')
    node.test().expect(2)
    (node.files / "a").unlink()
    node.code("include missing::klass")
    for retries in (2, 0):
        run = node.run(*ONCE, *node.flags, "--server_retry_delay", "0")
        assert run.output.count("Trying again") == retries, run.output
        assert "Could not find class ::missing::klass" in run.output.splitlines()[-1]
    assert (node.files / "a").read_text() == "good"


def test_request_with_attributes_waits_to_be_signed(tmp_path, puppet_server):
    node = Node(tmp_path, puppet_server, "waiting", domain="manual")
    node.code("file { \"${d}/role\": content => join($trusted['extensions'].values.sort, ' ') }")
    (node.state / "confdir").mkdir()
    (node.state / "confdir/csr_attributes.yaml").write_bytes(
        b"\xef\xbb\xbfcustom_attributes:\r\n  challengePassword: s3cret_\r\n"
        b"extension_requests:\r\n  pp_role: web\r\n  1.3.6.1.4.1.34380.1.2.9: 42"
    )
    flags = ("--dns_alt_names", "alias.manual,IP:127.0.0.9", "--key_type", "ec")
    for _ in range(2):
        run = node.test(*flags).expect(1)
        assert "you might still need to sign" in run.output and "refused" not in run.output
    request = puppet_server.root / "ca/requests/waiting.manual.pem"
    text = subprocess.check_output(["openssl", "req", "-noout", "-text", "-in", request], text=True)
    assert all(part in text for part in ("s3cret_", "DNS:alias.manual", "DNS:waiting.manual", "IP Address:127.0.0.9"))
    der = subprocess.check_output(["openssl", "req", "-outform", "der", "-in", request])
    assert node.run("--fingerprint").output == f"(SHA256) {hashlib.sha256(der).digest().hex(':').upper()}\n"

    with running(node, "--no-daemonize", "--waitforcert", "1", *node.flags, *flags):
        puppet_server.sign(node.certname)
        eventually((node.files / "role").exists)
    assert (node.files / "role").read_text() == "42 web"
    assert not (node.state / "ssldir/certificate_requests/waiting.manual.pem").exists()
    assert "pp_role: web" in node.run("ssl", "show").output
    node.as_puppet.run("ssl", "verify").expect(0)


def test_ssl_commands(node, puppet_server):
    bundle = hashlib.sha256((puppet_server.root / "ca/ca_crt.pem").read_bytes()).hexdigest()
    bootstrap = ("ssl", "bootstrap", "--waitforcert", "0", *node.flags)
    assert "did not match expected digest" in node.run(*bootstrap, "--ca_fingerprint", "00" * 32).expect(1).output
    assert not (node.state / "ssldir/certs/ca.pem").exists()
    node.run(*bootstrap, "--ca_fingerprint", bundle).expect(0)
    assert f"Verified client certificate 'CN={node.certname}'" in node.run("ssl", "verify").expect(0).output

    due = ("--crl_refresh_interval", "0", "--ca_refresh_interval", "0", "--hostcert_renewal_interval", "10y")
    output = node.run(*bootstrap, *due).expect(0).output
    assert all(part in output for part in ("CRL is unmodified", "CA certificate is unmodified", "has not been enabled"))

    puppet_server.revoke(node.certname)
    (node.state / "ssldir/crl.pem").unlink()
    (node.state / "ssldir/crl.pem").write_bytes((puppet_server.root / "ca/ca_crl.pem").read_bytes())
    assert "is revoked" in node.run("ssl", "verify").expect(1).output

    node.run("ssl", "clean", "--localca").expect(0)
    assert not list((node.state / "ssldir").rglob("*.pem"))

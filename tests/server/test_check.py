"""`ragent check`, against the real server and beside Puppet's own agent."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.agent import DEBIAN_MODULES, RELEASES, Host, snapshot

MANUAL = Path(__file__).parents[2] / "docs/check.md"
PLUGINS = {
    "modules/site/lib/facter/rack.rb": "Facter.add(:rack) { setcode { 'r7' } }\n",
    "modules/site/facts.d/room.sh": "#!/bin/sh\necho room=cellar\n",
    "modules/site/lib/puppet/type/lamp.rb": """
        Puppet::Type.newtype(:lamp) do
          newparam(:name)
          newproperty(:colour) { define_method(:retrieve) { 'dark' }; define_method(:sync) { nil } }
        end
    """,
    "modules/site/lib/puppet/functions/site/stamp.rb": """
        Puppet::Functions.create_function(:'site::stamp') do
          def stamp(path); File.write(path, ''); 'called'; end
        end
    """,
}


@pytest.fixture(scope="module")
def ssldir(tmp_path_factory, puppet_server):
    enrolled = Host(tmp_path_factory.mktemp("enrolled"), certname="check.test")
    enrolled.run("ssl", "bootstrap", *puppet_server.flags).expect(0)
    return enrolled.state / "ssldir"


class Node(Host):
    def __init__(self, root, server):
        super().__init__(root, certname="check.test")
        self.root, self.server = root, server
        (root / "tmp").mkdir()
        (self.state / "confdir").mkdir()
        self.settings("")

    def settings(self, text):
        usual = f"[main]\nserver = localhost\nserverport = {self.server.port}\nenvironment = check\n"
        (self.state / "confdir/puppet.conf").write_text(usual + text)

    def code(self, manifest, files=None, modules=()):
        self.server.environment("check", f"$d = '{self.files}'\n{manifest}", files=files, modules=modules)

    def check(self, *flags, code):
        """What the check printed, once it is seen to have left the host and the server's reports as they were."""
        before = snapshot(self.root), self.server.reports(self.certname)
        environment = os.environ | {"TMPDIR": str(self.root / "tmp")}
        done = subprocess.run(self.command("check", *flags), capture_output=True, text=True, env=environment)
        assert done.returncode == code, done.stdout + done.stderr
        assert (snapshot(self.root), self.server.reports(self.certname)) == before
        return json.loads(done.stdout) if "--json" in flags else done.stdout


@pytest.fixture
def node(tmp_path, puppet_server, ssldir):
    node = Node(tmp_path, puppet_server)
    shutil.copytree(ssldir, node.state / "ssldir")
    return node


def support(items):
    return {item["name"]: item["support"] for item in items}


def test_a_host_without_plugins_needs_no_ruby(node, puppet_server):
    node.code('file { "${d}/motd": content => "hello" }\nnotify { ["a", "b"]: }')
    text = node.check("--ruby=none", code=0)
    assert re.search(r"^Types\n  native +file \(1\), notify \(2\)$", text, re.MULTILINE)
    assert text.endswith("The swap is safe. Nothing on this host needs Ruby.\n")
    assert puppet_server.facts(node.certname)["clientnoop"] is False


def test_lists_who_serves_each_type_fact_and_function(node):
    manifest = """
        lamp { 'desk': colour => 'red' }
        file { "${d}/a": content => Deferred('join', [[Deferred('site::stamp', ["${d}/called"])]]) }
        service { 'agent': name => 'puppet', ensure => running }
        file { '/etc/cron.d/puppet': content => "0 * * * * root puppet agent --onetime\\n" }
    """
    stdlib = DEBIAN_MODULES / "puppetlabs-stdlib"
    well_known = ["lib/facter/puppet_settings.rb", "lib/facter/util/puppet_settings.rb"]
    node.code(manifest, PLUGINS | {f"modules/site/{name}": (stdlib / name).read_bytes() for name in well_known})
    found = node.check("--json", code=0)
    assert (found["format"], found["verdict"], found["environment"]) == (1, "safe", "check")
    assert support(found["types"]) == {"file": "native", "service": "native", "lamp": "ruby"}
    assert support(found["facts"]).items() >= {"os": "native", "room": "external", "rack": "ruby"}.items()
    assert support(found["facts"])["puppet_vardir"] == "native"
    assert "puppet_vardir" not in [difference["name"] for difference in found["steering"]["facts"]]
    assert support(found["functions"]) == {"join": "ruby", "site::stamp": "ruby"}
    costs = {cost["file"]: cost for cost in found["ruby"]["costs"] if cost["seconds"] > 0}
    assert {f"{node.state}/vardir/lib/{name}" for name in ("facter/rack.rb", "puppet/type/lamp.rb")} <= set(costs)
    assert found["ruby"]["whole"] is None and found["ruby"]["loaded"] < found["ruby"]["total"]
    assert found["puppet_service"] is True
    assert found["followed_agent"].startswith("Puppet 7.23.0 with Facter 4.3")
    assert found["notes"][0].startswith("File[/etc/cron.d/puppet] seems to start `puppet agent`")
    assert all(f"`{key}`" in MANUAL.read_text() for key in found)


def test_names_all_that_stands_in_the_way(node):
    node.settings("http_proxy_pasword = hunter2\nmkusers = true\ndiff_args = -c\n[server]\nautosign = true\n")
    node.code("lamp { 'desk': }\nnotify { 'a': message => Deferred('nowhere') }", PLUGINS)
    text = node.check(code=2)
    assert re.search(r"unsupported +nowhere \(1\): .*\n +Notify\[a\] at .*/site.pp:3\n", text)
    assert re.findall(r"^  (\w+) +(\w+) \(.*/puppet.conf:(\d)\)", text, re.MULTILINE) == [
        ("unknown", "http_proxy_pasword", "5"),
        ("refused", "mkusers", "6"),
        ("unused", "diff_args", "7"),
    ]
    assert text.endswith("not safe:\n  ragent cannot call 1 function\n  ragent refuses 1 setting\n")
    assert "hunter2" not in text

    node.settings("ruby = none\n")
    found = node.check("--json", code=2)
    assert found["problems"] == ["ragent cannot run the custom facts"]
    assert f"rack.rb in {node.state}/vardir/lib/facter" in found["facts"][-1]["reason"]
    assert support(node.check("--json", "--ruby_facts=warn", code=2)["types"])["lamp"] == "unsupported"


def test_acting_as_another_release_than_the_installed_one_is_not_safe(node):
    node.code("notify { 'a': }")
    found = node.check("--json", "--ruby=none", "--puppet_version=8.10.0", code=2)
    assert found["problems"] == ["Puppet 7.23.0 is installed, and puppet_version makes ragent act as Puppet 8.10.0"]


def test_members_that_puppet_has_been_ignoring_stand_in_the_way(node):
    node.code("group { 'root': members => [], auth_membership => true }\ngroup { 'adm': members => ['daemon'] }")
    problems = node.check("--json", "--ruby=none", code=2)["problems"]
    assert problems == ["ragent would change the members of Group[adm], which Puppet ignores without libuser"]


def test_a_fact_that_differs_stands_in_the_way_only_if_it_steers_the_catalog(node):
    fact = {"modules/site/lib/facter/runner.rb": "Facter.add(:runner) { setcode { defined?(Ragent).to_s } }\n"}
    unsteady = "notify { 'time': message => String(Timestamp()) }\n"
    node.code(unsteady, fact)
    assert "The facts that differ make no difference" in node.check(code=0)
    node.code(unsteady + "notify { 'steered': message => $facts['runner'] }", fact)
    found = node.check("--json", code=2)["steering"]
    assert "runner" in [difference["name"] for difference in found["facts"]]
    assert [difference["name"] for difference in found["catalog"]] == ["Notify[steered]/message"]


@pytest.mark.parametrize("release", RELEASES[1:])
def test_pending_changes_are_compared_by_their_values_on_every_release(throwaway, puppet_server):
    manifest = """
        file { '/srv/new': content => 'b' }
        file { '/etc/issue': content => 'b', mode => '0600', owner => 'daemon' }
        package { 'tree': }
        user { 'daemon': groups => ['adm', 'mail'], shell => '/bin/false' }
        exec { '/bin/true': returns => [0, 2] }
    """
    puppet_server.environment("pending", manifest)
    flags = (*puppet_server.flags, "--environment=pending")
    throwaway.ragent.certname = f"pending-{throwaway.release}.test"
    throwaway.ragent.run("ssl", "bootstrap", *flags).expect(0)
    said = throwaway.ragent.run("check", "--compare", *flags).expect(0).output
    assert "Puppet would change 5 resources, and ragent 5." in said


def test_without_a_new_catalog_nothing_is_known(node):
    node.code("notify { 'a': }")
    node.run("--test").expect(2)
    node.code("fail('broken on purpose')")
    found = node.check("--json", "--server_retries=0", "--use_cached_catalog", code=1)
    assert found["verdict"] == "unknown"
    assert "broken on purpose" in found["error"]

    shutil.rmtree(node.state / "ssldir")
    assert "never asks for one" in node.check(code=1)


def test_compare_changes_nothing_that_a_noop_run_would(node):
    node.code('file { "${d}/drifts": content => "right" }', {"modules/old/lib/facter/old.rb": ""})
    node.run("--test").expect(2)
    (node.files / "drifts").write_text("wrong")
    (node.state / "vardir/state").chmod(0o700)
    os.utime(node.state / "ssldir/crl.pem", (0, 0))
    node.run("--disable").expect(0)
    hooks = "".join(f"{when}run_command = /bin/touch {node.files}/{when}\n" for when in ("pre", "post"))
    node.settings(f"{hooks}graph = true\ncrl_refresh_interval = 1s\nlogdest = {node.files}/log\n")
    manifest = """
        file { "${d}/drifts": content => "right" }
        file { "${d}/forced": content => Sensitive('hunter2'), noop => false }
        ~> exec { "/bin/touch ${d}/refreshed": refreshonly => true, noop => false }
        exec { 'broken': command => '/bin/true', unless => '/nowhere' }
        lamp { 'desk': colour => "${facts['rack']} ${facts['room']}" }
        sshkey { 'gate': type => 'ssh-ed25519', key => 'AAAA', target => "${d}/known_hosts" }
    """
    node.code(manifest, PLUGINS, modules=["sshkeys_core"])
    found = node.check("--compare", "--json", code=0)
    comparison = found["comparison"]
    assert (comparison["puppet_changes"], comparison["ragent_changes"]) == (4, 4)
    assert comparison["catalog"] == comparison["changes"] == []
    assert not {"rack", "room", "clientnoop", "os"} & {it["name"] for it in comparison["facts"]}
    assert (node.state / "ssldir/crl.pem").stat().st_mtime == 0
    assert "hunter2" not in json.dumps(found)
    assert "disabled" in found["notes"][0]


def test_compare_shows_where_the_agents_differ(node):
    manifest = """
        file { "${d}/same": ensure => file }
        file { "${d}/mode": mode => $facts['mode'], content => Sensitive("hunter2 ${facts['mode']}") }
        if $facts['mode'] == '0600' { notify { 'only ours': } }
    """
    node.code(
        manifest,
        {"modules/site/lib/facter/mode.rb": "Facter.add(:mode) { setcode { defined?(Ragent) ? '0600' : '0640' } }"},
    )
    (node.files / "mode").touch()
    text = node.check("--compare", code=2)
    assert '  mode\n    Puppet: "0640"\n    ragent: "0600"\n' in text
    assert f"  File[{node.files}/mode]/content\n    Puppet: one value\n    ragent: another value\n" in text
    assert "  Notify[only ours]\n    Puppet: missing\n    ragent: declared\n" in text
    assert re.search(r"Puppet: .*should be '0640'\n    ragent: .*should be '0600'\n", text)
    assert "  Notify[only ours]\n    Puppet: changes nothing\n" in text
    assert text.endswith("catalogs differ in 3 places\n  The agents would treat 2 resources differently\n")
    assert "hunter2" not in text
    assert "/same" not in text


def test_compare_needs_puppet_and_a_quiet_host(node):
    node.code("notify { 'a': }")
    assert "Could not run Puppet: Ruby is turned off" in node.check("--compare", "--ruby=none", code=1)

    (node.root / "puppet").symlink_to("/bin/sleep")
    with subprocess.Popen([node.root / "puppet", "600"]) as run:
        try:
            (node.state / "vardir/state").mkdir(parents=True)
            (node.state / "vardir/state/agent_catalog_run.lock").write_text(str(run.pid))
            assert "A run is in progress" in node.check("--compare", code=1)
        finally:
            run.kill()

"""One role from the real server, applied to two equal hosts: by Puppet to one, and by ragent to the other."""

import base64
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import facts
from support import throwaway as hosts

ROLES = Path(__file__).parent / "roles"
MODULES = ["apt", "concat", "inifile", "logrotate", "mailalias", "ssh", "stdlib"]
MODULES += [f"{name}_core" for name in ("cron", "host", "mount", "sshkeys")]

# If cron is installed in the same run, Puppet puts the jobs of every user into the crontab of root.
LEFTOVERS = """
useradd -m gone; useradd -u 7999 stranger; useradd -m -u 7103 third; groupmod -g 7103 third; usermod -aG audio third
install -d -o third -g third -m 700 /home/third/.ssh
echo 'ssh-rsa AAAAB3Nz stray' | install -o third -g third -m 600 /dev/stdin /home/third/.ssh/authorized_keys
apt-get install -y --no-install-recommends cron; touch /etc/aliases
echo '192.0.2.99 forgotten' >>/etc/hosts
mkdir -p /var/cache/fleet /opt/toolbox/old
touch -d '1 week ago' /var/cache/fleet/old.part /var/cache/fleet/old.kept
touch /var/cache/fleet/new.part /opt/toolbox/old/tool /opt/toolbox/mine.local
"""
# These differ between any two hosts: logs, caches, host keys, and the copies that tools keep of an earlier step.
INCIDENTAL = re.compile(
    r"""/tmp/.* | /var/log/.* | /var/cache/(apt|ldconfig)/.* | /etc/ssh/ssh_host_.* | /etc/machine-id
    | /etc/(passwd|group|g?shadow|sub[ug]id)- | /var/lib/dpkg/.*-old | /var/cache/debconf/.*-old""",
    re.VERBOSE,
)


def converge(agent, server):
    flags = ["--ruby_facts", "warn"] if agent.program != "puppet" else []
    return agent.run("agent", "--test", *server.flags, "--environment", "twins", *flags, timeout=600)


def side_by_side(server, *agents):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda agent: converge(agent, server), agents))


def without_header(description):
    """Puppet starts each file of records with a dated comment, which ragent doesn't write. crontab adds a date too."""
    if description and isinstance(description[3], bytes):
        return *description[:3], re.sub(rb"(?m)^# (HEADER|\(- installed on).*\n", b"", description[3])
    return description


@pytest.fixture(scope="module")
def built(puppet_server):
    files = {str(path.relative_to(ROLES)): path.read_bytes() for path in ROLES.rglob("*") if path.is_file()}
    puppet_server.environment("twins", files=files, modules=MODULES)
    with hosts.layer(lambda host: host.sh(LEFTOVERS)) as used, hosts.start(used) as theirs, hosts.start(used) as ours:
        # All four agents are one node, so that they get one catalog.
        agents = [ours.ragent, theirs.puppet, ours.puppet, theirs.ragent]
        for agent in agents:
            agent.certname = "twin.test"
        ours.ragent.run("ssl", "bootstrap", *puppet_server.flags).expect(0)
        for agent in agents[1:]:
            shutil.copytree(ours.ragent.state / "ssldir", agent.state / "ssldir")
        for run in side_by_side(puppet_server, theirs.puppet, ours.ragent):
            run.expect(2)
        # The plugins are the same, and fetching them is slow.
        shutil.copytree(theirs.puppet.state / "vardir/lib", ours.puppet.state / "vardir/lib")
        twins = hosts.Twins(theirs, ours)
        twins.events = theirs.puppet.events(), ours.ragent.events()
        yield twins


def test_packages_and_accounts_agree(built):
    for script in (hosts.PACKAGE_LIST, hosts.ACCOUNT_FILES):
        theirs, ours = built.sh(script)
        assert ours.splitlines() == theirs.splitlines()


def test_trees_agree(built):
    paths = [path for path in built.theirs.touched() | built.ours.touched() if not INCIDENTAL.fullmatch(path)]
    assert {"/etc/sudoers.d/teams", "/home/first/.ssh/authorized_keys", "/usr/bin/tree"} < set(paths)
    pairs = {path: [without_header(host.describe(path)) for host in (built.theirs, built.ours)] for path in paths}
    assert {path: pair for path, pair in pairs.items() if pair[0] != pair[1]} == {}


def test_events_agree(built):
    theirs, ours = built.events
    theirs["Sshkey[gate.fleet.test]"] = theirs.pop("Sshkey[gate.fleet.test@ssh-ed25519]")
    # Puppet encodes the checksums of some contents by accident.
    for event in (event for events in theirs.values() for event in events):
        if event["property"] == "content" and not event["desired_value"].startswith(("{", "[")):
            event["desired_value"] = base64.b64decode(event["desired_value"]).decode()
    assert ours == theirs


def test_each_agent_finds_nothing_to_change_on_the_others_host(built, puppet_server):
    for run in side_by_side(puppet_server, built.ours.puppet, built.theirs.ragent):
        run.expect(0)
    converge(built.ours.ragent, puppet_server).expect(0)


def test_facts_agree(built):
    facter = json.loads(built.ours.sh("facter --json --show-legacy 2>/dev/null"))
    ragent = json.loads(built.ours.sh("ragent facts show --show-legacy --render-as json 2>/dev/null"))
    assert facts.differences(facter, ragent) == []

"""Serves the roles in tests/roles, and compares what the two agents make of one. Nothing here needs a fixture.

The roles use Debian's unchanged modules. `db` makes its database roles wait for the server, because the postgresql
module doesn't: both agents would report them as created before the server runs, and create them only in the second run.
"""

import base64
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from support import throwaway as hosts
from support.puppet_server import PACKAGED_MODULES

CODE = Path(__file__).parents[1] / "roles"
BASE_MODULES = ["apt", "concat", "inifile", "logrotate", "mailalias", "ssh", "stdlib", "sysctl"]
BASE_MODULES += [f"{name}_core" for name in ("cron", "host", "mount", "sshkeys")]
MODULES = {"base": BASE_MODULES, "web": [*BASE_MODULES, "apache", "haproxy"], "db": [*BASE_MODULES, "postgresql"]}

# What an earlier owner left on the host, for the roles to correct and purge.
# It has cron and /etc/aliases, because Puppet gets these wrong on a bare host. If the same run installs cron, Puppet
# puts every user's jobs into root's crontab, and its next run leaves those copies to run as root. It creates
# /etc/aliases with mode 0600, where ragent uses 0644.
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
# These differ between any two hosts: logs, caches, keys, database files, and tools' copies of an earlier step.
INCIDENTAL = re.compile(
    r"""/tmp/.* | /var/log/.* | /var/cache/(apt|ldconfig)/.* | /etc/ssh/ssh_host_.* | /etc/machine-id
    | /etc/ssl/(private/.* | certs/(ssl-cert-snakeoil.pem | \w{8}\.0)) | /var/lib/postgresql/\d+/main/.*
    | /etc/(passwd|group|g?shadow|sub[ug]id)- | /var/lib/dpkg/.*-old | /var/cache/debconf/.*-old""",
    re.VERBOSE,
)


def files_in(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def serve(server, role):
    """Makes an environment of the role's name, in which every node gets it. Gives the arguments of a run there."""
    settings = {"environment.conf": "modulepath = modules\nenvironment_timeout = unlimited\n"}
    server.environment(role, files=files_in(CODE) | settings, modules=MODULES[role])
    return "agent", "--test", *server.flags, "--environment", role


def used_host():
    """The layer that the roles are written for."""
    return hosts.layer(lambda host: host.sh(LEFTOVERS))


@contextmanager
def twins(server, certname, *layers, release=hosts.DEFAULT_RELEASE):
    """Two hosts, each with its own loopback. All four agents are one node, so that they get one catalog."""
    with (
        hosts.start(*layers, reaching=server.port, release=release) as theirs,
        hosts.start(*layers, reaching=server.port, release=release) as ours,
    ):
        agents = [ours.ragent, ours.puppet, theirs.ragent, theirs.puppet]
        for agent in agents:
            agent.certname = certname
        ours.ragent.run("ssl", "bootstrap", *server.flags).expect(0)
        for agent in agents[1:]:
            shutil.copytree(ours.ragent.state / "ssldir", agent.state / "ssldir")
        yield hosts.Twins(theirs, ours)


def give_plugins(agent, role):
    """Puppet takes long to fetch them. With this it only checks them."""
    for library in (CODE / "modules/fleet/lib", *(PACKAGED_MODULES / name / "lib" for name in MODULES[role])):
        if library.exists():
            shutil.copytree(library, agent.state / "vardir/lib", dirs_exist_ok=True)


def side_by_side(arguments, *agents):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda agent: agent.run(*arguments, timeout=1200), agents))


def tree_differences(pair):
    """Each path that the two hosts disagree on, with both descriptions."""
    found = {}
    for path in pair.theirs.touched() | pair.ours.touched():
        if INCIDENTAL.fullmatch(path):
            continue
        theirs = _without_header(pair.theirs.describe(path))
        ours = _without_header(pair.ours.describe(path))
        if theirs != ours:
            found[path] = [theirs, ours]
    return found


def _without_header(description):
    """Puppet starts each file of records with a dated comment, which ragent doesn't write. crontab adds a date too."""
    if description and isinstance(description[3], bytes):
        return *description[:3], re.sub(rb"(?m)^# (HEADER|\(- installed on).*\n", b"", description[3])
    return description


def puppet_events(puppet):
    """Its last report's events, as ragent has them: an sshkey by its title, and checksums not in Base64."""
    events = {re.sub(r"^(Sshkey\[.*)@.*", r"\1]", reference): listed for reference, listed in puppet.events().items()}
    for listed in events.values():
        for event in listed:
            if event["property"] == "content" and not event["desired_value"].startswith(("{", "[")):
                event["desired_value"] = base64.b64decode(event["desired_value"]).decode()
    return events


def comparable_events(events):
    """Where ragent leaves an event's `redacted` null, concat 10 makes it false."""
    listed = hosts.comparable(events).items()
    return {reference: [event | {"redacted": bool(event["redacted"])} for event in own] for reference, own in listed}

"""`ragent facts show`, against Facter and Puppet on the same machine."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from support.agent import HOSTS, RELEASES, Oracle
from support.facts import differences

FIXTURES = Path(__file__).parents[2] / "agent/facts/fixtures"
NO_CLOUD = '"EC2", "az_metadata", "gce", "cloud"'
OWN_ETC = "mount -t tmpfs scratch /mnt; cp -a /etc /mnt; mount --bind /mnt/etc /etc\n"
LIBRARY = "/usr/lib/ruby/vendor_ruby"
on_every_facter = pytest.mark.parametrize("release", RELEASES)
OS_FACTS = [
    *("os", "architecture", "osfamily", "operatingsystem", "operatingsystemrelease", "operatingsystemmajrelease"),
    *("lsbdistid", "lsbdistcodename", "lsbdistdescription", "lsbdistrelease", "lsbmajdistrelease"),
    "lsbminordistrelease",
]


class Machine:
    """Runs Facter and ragent side by side, in namespaces that a shell script has furnished.

    The Facter of the throwaway host of `release` takes the place of the machine's.
    """

    def __init__(self, host, release):
        self.host = host
        self.scratch = host.files
        self.library = HOSTS / release / "root" / LIBRARY.lstrip("/")

    def script(self, fixture):
        """Commands that lay out a fixture's files. The caller first mounts something over their directories."""
        sections = re.split(r"^==> (.*) <==\n", (FIXTURES / fixture).read_text(), flags=re.MULTILINE)[1:]
        return "".join(
            f"mkdir -p {os.path.dirname(path)}; rm -f {path}; printf %s {shlex.quote(text)} > {path}\n"
            for path, text in zip(sections[::2], sections[1::2], strict=True)
        )

    def ask(self, name, *queries):
        """Commands that save both answers under `name`."""
        ragent = shlex.join(self.host.command("facts", "show", "--show-legacy", *queries))
        facter = shlex.join(["facter", "--json", "--show-legacy", "--no-custom-facts", *queries])
        return f"{facter} > {self.scratch}/{name}.facter\n{ragent} > {self.scratch}/{name}.ragent\n"

    def run(self, script, init_environment=()):
        # A process 1 of our own, because Facter reads its environment.
        namespaces = ["unshare", "--mount", "--net", "--uts", "--pid", "--fork", "--mount-proc"]
        swap = "".join(f"mount --bind {self.library}/{name} {LIBRARY}/{name}\n" for name in ("facter", "facter.rb"))
        command = [*namespaces, "env", *init_environment, "bash", "-ec", f"ip link set lo up\n{swap}{script}\nexit"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def answers(self, name):
        """Facter's and ragent's facts that were saved under `name`."""
        facter, ragent = (json.loads((self.scratch / f"{name}.{who}").read_text()) for who in ("facter", "ragent"))
        ragent.pop("puppetversion", None)
        return facter, ragent

    def agreed(self, name):
        """The same, once they are seen to match."""
        assert differences(*self.answers(name)) == [], name
        return self.answers(name)


@pytest.fixture
def machine(host, release):
    return Machine(host, release)


def show(host, *arguments, env=None):
    command = host.command("facts", "show", *arguments)
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | (env or {}))
    assert done.returncode == 0, done.stderr
    return done


def answered(facts):
    """Each has its own way to show a query that has no answer."""
    return {name: value for name, value in facts.items() if value not in (None, "")}


def write(path, content, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path


def test_the_comparison_notices_each_kind_of_difference():
    facter = {"a": {"gone": 1, "typed": 1, "changed": "x", "list": [1], "same": None}, "uptime_days": 1, "uptime": "x"}
    ragent = {"a": {"typed": True, "changed": "y", "list": [1, 2], "same": "", "new": 1}, "uptime_days": 2, "uptime": 0}
    found = [line.split(":")[0] for line in differences(facter, ragent)]
    assert found == ["a/gone", "a/typed", "a/changed", "a/list", "a/new", "uptime"]


@on_every_facter
def test_this_machine(machine):
    assert "Warning" not in machine.run(machine.ask("plain"))
    facter, _ = machine.agreed("plain")
    assert {"mountpoints", "virtual", "ruby", "augeas", "lsbdistid", "processors"} <= facter.keys()


@on_every_facter
def test_interfaces_addresses_and_routes(machine):
    machine.run(f"""
        mount -t tmpfs run /run
        mkdir -p /run/systemd/netif/leases
        echo SERVER_ADDRESS=192.0.2.254 > /run/systemd/netif/leases/10
        echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
        echo 1 > /proc/sys/net/ipv6/conf/default/addr_gen_mode
        ip link add eth0 index 10 mtu 9000 type veth peer name eth1.20 index 11
        ip link add down0 index 12 type veth peer name tap0 index 13
        for link in eth0 eth1.20 tap0; do ip link set $link up; done
        ip address add 169.254.7.7/16 dev eth0
        ip address add 192.0.2.10/24 dev eth0
        ip address add 192.0.2.11/24 dev eth0
        ip address add 203.0.113.5/27 dev eth0 label eth0:1
        ip address add fe80::5/64 dev eth0
        ip address add fd00::5/64 dev eth0
        ip address add 2001:db8:0:1::10/64 dev eth0 nodad
        ip address add 2001:db8:2::1/48 dev eth0 valid_lft 900 preferred_lft 0
        ip address add 198.51.100.7 peer 198.51.100.8/32 dev eth1.20
        ip address add fec0::7/10 dev eth1.20
        ip address add 10.1.1.1/8 dev down0
        ip address add 10.9.9.9/32 dev lo label lo:vip
        ip route add 172.16.0.0/12 dev eth1.20 src 192.0.2.10
        ip route add 172.20.0.0/16 dev tap0 src 192.0.2.10
        ip route add 2001:db8:9::/64 dev eth1.20 src 2001:db8:0:1::10
        ip route add default dev eth1.20 table 7
        while ip address show tentative | grep -q inet6; do sleep 0.05; done
        {machine.ask("no-default")}
        ip route add blackhole default metric 1
        ip route add default via 198.51.100.8 metric 200
        ip route add default via 192.0.2.1 metric 100
        {machine.ask("routed")}
    """)
    assert machine.agreed("no-default")[1]["networking"]["primary"] == "eth0"
    _, ragent = machine.agreed("routed")
    assert (ragent["ipaddress"], ragent["networking"]["dhcp"]) == ("192.0.2.10", "192.0.2.254")


@on_every_facter
def test_hardware_mounts_and_keys_in_a_container(machine):
    odd = machine.scratch / "a b\té"
    odd.mkdir()
    machine.run(
        f"""
        {OWN_ETC}
        for directory in /sys/class /sys/block /var/lib /opt; do mount -t tmpfs scratch $directory; done
        {machine.script("machines/server.txt")}
        ip link add eth0 type veth peer name eth1
        mount -t tmpfs -o size=3m under '{odd}'; mount -t tmpfs -o size=5m,nosuid 'on top' '{odd}'
        export TZ=XYZ-3
        {machine.ask("server")}
        """,
        init_environment=["container=lxc"],
    )
    facter, ragent = machine.agreed("server")
    assert (ragent["virtual"], ragent["timezone"], ragent["chassistype"]) == ("lxc", "XYZ", "Rack Mount Chassis")
    assert ragent["mountpoints"][str(odd)]["size"] == "5.00 MiB"
    assert ragent["dhcp_servers"] == {"eth0": "192.0.2.1", "eth1": "198.51.100.254", "system": ""}
    for name in ("dmi", "ssh", "disks", "partitions"):
        assert ragent[name] == facter[name]


@on_every_facter
def test_distributions(machine, release):
    names = sorted(path.stem for path in (FIXTURES / "releases").iterdir())
    if release == "bookworm":
        # Facter 4.3 is older than this distribution, which ragent names as later releases do.
        names.remove("azure-3")
    script = OWN_ETC
    for name in names:
        script += "rm -rf /etc/*-release /etc/*[_-]version /etc/linuxmint\n"
        script += machine.script(f"releases/{name}.txt") + machine.ask(name, *OS_FACTS)
    machine.run(script)
    found = [f"{name}: {line}" for name in names for line in differences(*map(answered, machine.answers(name)))]
    assert not found, "\n".join(found)
    families = {machine.answers(name)[1]["osfamily"] for name in names}
    assert families >= {"RedHat", "Debian", "Suse", "Alpine", "Archlinux", "Gentoo"}


@on_every_facter
def test_host_names_and_the_default_certname(machine):
    cases = {
        "dotted": ("Web1.Example.NET", "", "search other.test", "web1.example.net"),
        "hosts": ("web1", "192.0.2.1 web1.hosts.test web1", "search other.test", "web1.hosts.test"),
        "alias": ("web1", "192.0.2.1 lb.hosts.test web1", "search a.test b.test\ndomain c.test", "web1.c.test"),
    }
    script = OWN_ETC
    script += "rm -f /etc/resolv.conf; echo 'hosts: files' > /etc/nsswitch.conf\n"
    for name, (hostname, hosts, resolver, _) in cases.items():
        script += f"""
            hostname {hostname}; echo '{hosts}' > /etc/hosts; echo '{resolver}' > /etc/resolv.conf
            {machine.ask(name, "hostname", "domain", "fqdn")}
            {machine.host.program} config print certname --confdir={machine.scratch} > {machine.scratch}/{name}.certname
        """
    machine.run(script)
    for name, (*_, certname) in cases.items():
        machine.agreed(name)
        assert (machine.scratch / f"{name}.certname").read_text().strip() == certname


@on_every_facter
def test_the_blocklist(machine):
    blocked = f'{NO_CLOUD}, "file system", networking, "os.release", "memory.system.total", "proc.*rs", mine, "b.txt"'
    write(machine.scratch / "facts.d/a.txt", "kept=1\nunwanted=1\n")
    write(machine.scratch / "facts.d/b.txt", "also_unwanted=1\n")
    config = f"""
        # Comments, unquoted strings and missing commas are all HOCON.
        global.external-dir = "{machine.scratch}/facts.d"
        facts {{ blocklist : [ {blocked} ] }}
        fact-groups : {{ mine : [ timezone
                                 unwanted ] }}
    """
    write(machine.scratch / "facter.conf", config)
    machine.run(f"mount --bind {machine.scratch}/facter.conf /etc/facter/facter.conf\n{machine.ask('blocked')}")
    _, ragent = machine.agreed("blocked")
    assert "kept" in ragent and not {"unwanted", "also_unwanted", "timezone", "mountpoints", "fqdn"} & ragent.keys()


EXTERNAL = {
    "a.txt": "contested=a\nspaced = kept \nequation=a=b\nempty=\nMixedCase=1\nkernel=Overridden\ndotted.name=1\n",
    "b.txt": "contested=b\r\nfrom_environment=file\r\nsite=synced\r\n",
    "c.json": '/* a comment */ {"nested": {"z": [1, 2.5, true, null], "a": "http://x"}, "absent": null}',
    "d.yaml": """
        scalars: [yes, Off, y, 010, 089, 0x1f, 1_000, 1e3, 1.5e+3, 1.10, "1", ~, 12:30, 2020-01-02, .5, 1.2.3, -3]
        moment: 2020-01-02 10:11:12
        base: &base {1: one, b: two}
        merged: {<<: *base, b: three}
        text: ["two\\nlines", "a: b", " lead", "é", "/usr/bin", "00:11:22:33:44:55", "", "it's", "#", [[1], {k: [2]}]]
    """,
    "e.yml": "ignored: true\n",
    ".hidden.txt": "hidden=1\n",
    "pairs.sh": "#!/bin/sh\necho count=3; echo home=$HOME; echo locale=$LC_ALL\n",
    "json.sh": """#!/bin/sh\necho '{"structured": {"n": 1}}'\n""",
    "yaml.sh": "echo 'listed: [1, two]'; exit 3\n",
}


def test_external_facts_and_rendering_match_puppets(host, tmp_path):
    puppet = Oracle(tmp_path / "puppet")
    for agent in (host, puppet):
        for name, content in EXTERNAL.items():
            write(agent.state / "vardir/facts.d" / name, content, 0o755 if name.endswith(".sh") else 0o644)
    site = write(Path("/etc/facter/facts.d/site.txt"), "site=local\n")
    env = {"FACTER_from_environment": "environment", "facter_OTHER": "x"}
    queries = """contested equation empty mixedcase kernel dotted.name from_environment other site nested nested.z.1
        absent scalars moment merged text ignored hidden count home locale structured listed os.release os.none fqdn
        processors.models.0""".split()
    try:
        theirs = show(puppet, *queries, "--render-as=yaml", f"--basemodulepath={puppet.modules}", env=env).stdout
        ours = show(host, *queries, "--render-as=yaml", env=env)
        as_json = show(host, env=env).stdout
    finally:
        site.unlink()
    # Ruby leaves 1e3 unquoted, which later versions of YAML read as a number.
    assert ours.stdout.replace("'1e3'", "1e3").replace("'00:11:22:33:44:55'", "00:11:22:33:44:55") == theirs
    assert yaml.safe_load(ours.stdout)["site"] == "local"
    assert "yaml.sh: returned 3" in ours.stderr
    everything = json.loads(as_json)
    assert everything["spaced "] == " kept " and "osfamily" not in everything


def test_value_only_and_timing(host):
    assert show(host, "kernel", "--value-only").stdout == "Linux\n"
    assert show(host, "kernel", "--value-only", "--render-as=json").stdout == '"Linux"\n'
    assert show(host, "kernel", "--value-only", "--render-as=yaml").stdout == "--- Linux\n"
    misused = show(host, "kernel", "nothing", "--value-only")
    assert json.loads(misused.stdout) == {"kernel": "Linux", "nothing": ""} and "--value-only" in misused.stderr
    timing, document = show(host, "kernel", "--timing").stdout.split("\n", 1)
    assert re.fullmatch(r"fact 'kernel', took: \(\d+\.\d{6}\) seconds", timing)
    assert document == '{\n  "kernel": "Linux"\n}\n'


def test_options_that_override_facter_conf(host):
    counter = write(
        host.files / "facts.d/count.sh", f"#!/bin/sh\necho >> {host.files}/n; echo n=$(wc -l < {host.files}/n)", 0o755
    )
    settings = (
        f'facts {{ blocklist = [{NO_CLOUD}, kernel], ttls = [{{ "count.sh" : 1 day }}] }}, global.show-legacy = false'
    )
    flags = [f"--config-file={write(host.files / 'facter.conf', settings)}", f"--external-dir={counter.parent}"]

    def facts(*arguments):
        return json.loads(show(host, *arguments, *flags).stdout)

    assert facts("kernel", "n") == facts("kernel", "n") == {"kernel": "", "n": "1"}
    assert facts("kernel", "n", "--no-block", "--no-cache") == {"kernel": "Linux", "n": "2"}
    assert "osfamily" in facts("--show-legacy")


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs /dev/fuse")
def test_a_mount_that_never_answers_is_named(machine):
    dead = machine.scratch / "dead"
    dead.mkdir()
    ragent = shlex.join(machine.host.command("facts", "show", "mountpoints", "kernel"))
    # A FUSE mount that nothing serves blocks statvfs as a dead NFS server does.
    warnings = machine.run(f"""
        exec 7<>/dev/fuse
        mount --internal-only --no-canonicalize -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 dead {dead}
        {ragent} > {machine.scratch}/facts
    """)
    facts = json.loads((machine.scratch / "facts").read_text())
    assert f"mountpoints: {dead} does not answer" in warnings
    assert facts["mountpoints"][str(dead)]["size_bytes"] == 0
    assert facts["mountpoints"]["/"]["size_bytes"] > 0 and facts["kernel"] == "Linux"

"""Runs the facts and types of modules that others wrote, one module at a time, on a throwaway host."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.agent import DEBIAN_MODULES, TEST_CACHE, modules_of, res
from support.mock_server import ONCE
from support.plugins import synced

WORK = "/srv/trial"
# A module's own Ruby must run even where ragent has an equivalent.
IN_RUBY = (
    "anchor concat_file cron file_line host ini_setting ini_subsetting mailalias mount selboolean selmodule "
    "ssh_authorized_key sshkey"
).split()
# What the modules' types take for granted.
BASE_MODULES = ["stdlib", "inifile"]
NEEDS = {
    "openstacklib": ["cinder", "glance", "heat", "ironic", "keystone", "neutron", "nova", "swift", "vswitch"],
    "keystone": ["cinder", "glance", "heat", "ironic", "neutron", "nova"],
}
PREPARE = f"""
    mkdir -p {WORK}/packed /root/.ssh; cd {WORK}
    echo a >packed/a; tar --mtime=@0 -czf packed.tar.gz packed
    printf 'one\\ntwo\\n' >lines; printf '[main]\\nflags = -a1 -b2\\n' >app.ini; echo A=1 >shell.conf
    touch /etc/sysctl.conf /etc/aliases
    for name in cinder glance heat ironic keystone neutron nova swift; do mkdir -p /etc/$name; done
"""
KEY = "AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
# Beside these, which work, each type gets a resource that is made up, and often invalid or unsuitable.
RESOURCES = {
    "openssl": [res("Ssl_pkey", f"{WORK}/random.key", ensure="present", size=2048)],
    "sysctl": [res("Sysctl", "vm.swappiness", ensure="present", val="1", target=f"{WORK}/sysctl.conf")],
    "augeas_core": [
        res("Augeas", "shell", incl=f"{WORK}/shell.conf", lens="Shellvars.lns", changes=["set A 2", "set B 3"])
    ],
    "concat": [
        res("Concat_file", f"{WORK}/joined", mode="0600"),
        res("Concat_file", f"{WORK}/joined.yaml", format="yaml"),
        *(res("Concat_fragment", name, target=f"{WORK}/joined", content=name) for name in "ba"),
        *(res("Concat_fragment", name, target=f"{WORK}/joined.yaml", content=f"{name}: 1") for name in "cd"),
    ],
    "host_core": [res("Host", "db.test", ip="192.0.2.1", host_aliases=["db"], target=f"{WORK}/hosts")],
    "inifile": [
        res("Ini_setting", "a", path=f"{WORK}/app.ini", section="main", setting="level", value="2"),
        res("Ini_subsetting", "b", path=f"{WORK}/app.ini", section="main", setting="flags", subsetting="-b", value="3"),
    ],
    "mailalias_core": [res("Mailalias", "ops", recipient=["root"], target=f"{WORK}/aliases")],
    "mount_core": [
        res("Mount", "/mnt/a", ensure="defined", device="tmpfs", fstype="tmpfs", options="ro", target=f"{WORK}/fstab")
    ],
    "postgresql": [res("Postgresql_conf", "port", value="5433", target=f"{WORK}/postgresql.conf")],
    "sshkeys_core": [
        res("Sshkey", "db.test", type="ssh-ed25519", key=KEY, target=f"{WORK}/known_hosts"),
        res("Ssh_authorized_key", "ops", type="ssh-ed25519", key=KEY, user="root"),
    ],
    "stdlib": [res("File_line", "a", path=f"{WORK}/lines", line="three", match="^two")],
    "datacat": [
        res("File", f"{WORK}/collected", content="later"),
        res(
            "Datacat_collector",
            "collected",
            template_body="<%= @data.sort.inspect %>",
            target_resource=f"File[{WORK}/collected]",
            target_field="content",
            before=f"File[{WORK}/collected]",
        ),
        res("Datacat_fragment", "one", target="collected", data={"a": 1}),
    ],
    "alternatives": [
        res("Alternative_entry", "/bin/true", ensure="present", altname="trial", altlink=f"{WORK}/link", priority="9"),
        res("Alternatives", "trial", path="/bin/true", mode="manual"),
    ],
    "archive": [
        res(
            "Archive",
            f"{WORK}/copy.tar.gz",
            source=f"file://{WORK}/packed.tar.gz",
            extract=True,
            extract_path="/srv",
            creates="/srv/packed",
        )
    ],
}
# Object addresses, and temporary names.
VARYING = re.compile(r"0x[0-9a-f]{8,}|/tmp/[^\s\"\\]+")
WHOLE = re.compile(r"with the whole of Puppet, because (.*)")


@dataclass
class Outcome:
    """`whole` has each reason for which the whole library was loaded."""

    seen: dict
    whole: set


def modules_for(release, directory):
    """By name, the `lib` of each module with types or facts: the release's, or those in $RAGENT_TEST_MODULES."""
    cache = TEST_CACHE / "extra-packages" / f"{release}-modules"
    if not (cache / "recipe").exists():
        pytest.skip(f"tests/prepare/extra-packages has not fetched {cache.name}")
    for package in (cache / "debs").glob("puppet-module-*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, directory], check=True)
    packaged = [*modules_of(release).iterdir(), *(directory / DEBIAN_MODULES.relative_to("/")).iterdir()]
    libraries = {path.name.split("-", 1)[-1].replace("-", "_"): path / "lib" for path in packaged}
    if "RAGENT_TEST_MODULES" in os.environ:
        libraries = {path.name: path / "lib" for path in Path(os.environ["RAGENT_TEST_MODULES"]).iterdir()}
    return {name: path for name, path in sorted(libraries.items()) if types_in(path) or any(path.glob("facter/*.rb"))}


def types_in(library):
    return sorted(path.stem for path in library.glob("puppet/type/*.rb"))


def made_up(kind):
    """OpenStack's many settings are all of one form."""
    is_setting = kind.endswith(("_config", "_ini"))
    return res(kind.capitalize(), "trial/key", **({"value": "on"} if is_setting else {}))


class Trial:
    """One host, with a server of its own."""

    def __init__(self, host, server, *flags):
        self.host = host
        self.server = server
        self.flags = [*ONCE, "--debug", "--no-native_facts", f"--ruby_types={','.join(IN_RUBY)}", *flags]
        host.sh(PREPARE)
        server.admit(host.ragent)
        server.serve()
        host.ragent.run(*self.flags).expect(0)
        self.core_facts = set(server.facts())

    def run(self, name, modules):
        """Two runs with this module, and the libraries of those that it needs."""
        needed = [other for other, users in NEEDS.items() if name in users] + BASE_MODULES
        helpers = synced(*(modules[other] for other in needed if other in modules))
        helpers = {path: code for path, code in helpers.items() if not re.fullmatch(r"plugins/facter/[^/]*", path)}
        self.server.files["production"] = helpers | synced(modules[name])
        self.server.serve(*RESOURCES.get(name, []), *map(made_up, types_in(modules[name])))
        runs = [self.run_once() for _ in range(2)]
        text = json.dumps([seen for seen, _ in runs]).replace(str(self.host.ragent.state), "STATE")
        return Outcome(json.loads(VARYING.sub("…", text)), {reason for _, reasons in runs for reason in reasons})

    def run_once(self):
        run = self.host.ragent.run(*self.flags)
        assert "Ruby cost" in run.output, run.output
        seen = {
            "code": run.code,
            "facts": {name: value for name, value in self.server.facts().items() if name not in self.core_facts},
            "events": self.host.ragent.events(),
            "complaints": re.findall(r"^(?:Error|Warning): .*", run.output, re.MULTILINE),
        }
        return seen, WHOLE.findall(run.output)

    def written_files(self):
        """Keys and logs differ from host to host, so only their owners and modes count."""
        files = {}
        for path in self.host.touched():
            if not path.startswith(("/tmp", "/run")):
                described = self.host.describe(path)
                files[path] = described[:3] if described and path.endswith((".key", ".log")) else described
        return files

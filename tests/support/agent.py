"""Drives ragent, or Puppet as the oracle, on a scratch directory."""

import base64
import json
import os
import shutil
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

RAGENT = os.environ.get("RAGENT", str(Path(__file__).parents[2] / "target/debug/ragent"))
DIRECTORIES = ("confdir", "vardir", "ssldir", "rundir", "logdir", "publicdir")
REPORT = "vardir/state/last_run_report.yaml"
DEBIAN_MODULES = Path("/usr/share/puppet/modules.available")
TEST_CACHE = Path(os.environ.get("RAGENT_TEST_CACHE", "/var/cache/ragent-tests"))
HOSTS = TEST_CACHE / "hosts"
# The Debian releases of the throwaway hosts. They have Puppet 7, Puppet 8 and OpenVox 9.
RELEASES = ("bookworm", "trixie", "forky")
# Each directory in it holds other versions of some modules, such as NAME/puppetlabs-stdlib.
MODULE_RELEASES = TEST_CACHE / "module-releases"


def modules_of(release):
    """The directory with the modules of a Debian release, or with those unpacked under that name."""
    if release in RELEASES:
        return HOSTS / release / "root" / DEBIAN_MODULES.relative_to("/")
    return MODULE_RELEASES / release


def module_name(package):
    """`puppetlabs-cron-core` is the module `cron_core`."""
    return package.split("-", 1)[1].replace("-", "_")


def res(kind, title, /, within="Class[Main]", sensitive=(), **parameters):
    """A catalog resource. `within` is its container, or a list of them; a trailing `_` escapes a Python keyword."""
    parameters = {name.removesuffix("_"): value for name, value in parameters.items() if value is not None}
    entry = {"type": kind, "title": str(title), "tags": [kind.lower()], "exported": False, "parameters": parameters}
    # Puppet takes an entry of any other kind for a container, and applies nothing.
    entry["kind"] = "unknown" if kind in ("Class", "Node") or "::" in kind else "compilable_type"
    if sensitive:
        entry["sensitive_parameters"] = list(sensitive)
    entry["within"] = [within] if isinstance(within, str) else list(within or ())
    return entry


def catalog(*resources, environment="production", version=1):
    """The document that a server would send. Each resource's line is its position."""
    main = [res("Stage", "main", within=None), res("Class", "Main", within="Stage[main]")]
    declared = [{"file": "/code/site.pp", "line": line} | entry for line, entry in enumerate(resources, 1)]
    entries = main + declared
    edges = []
    for entry in entries:
        for container in entry.pop("within"):
            edges.append({"source": container, "target": f"{entry['type']}[{entry['title']}]"})
    document = {"name": "node.test", "version": version, "environment": environment, "catalog_format": 2}
    document |= {"tags": [], "classes": ["main"], "resources": entries, "edges": edges}
    return json.loads(json.dumps(document, default=str))


class RubyLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    """Reads Puppet's YAML files, taking a Ruby object for the mapping that it is."""


RubyLoader.add_multi_constructor("!ruby/object:", lambda loader, _, node: loader.construct_mapping(node, deep=True))


def load_yaml(path):
    return yaml.load(Path(path).read_bytes(), RubyLoader)


def with_plain_checksum(event):
    """Puppet reports the checksum of new content in Base64, having taken it for binary data."""
    value = event["desired_value"]
    is_encoded = event["property"] == "content" and str(value).startswith(base64.b64encode(b"{sh").decode())
    return event | {"desired_value": base64.b64decode(value).decode()} if is_encoded else event


@dataclass
class Run:
    """`code` is detailed: 0 no change, 1 no run, 2 changes, 4 failures, 6 both."""

    code: int
    output: str

    def expect(self, code):
        assert self.code == code, f"exit code {self.code}, not {code}:\n{self.output}"
        return self


class Host:
    """`files` is for what a test manages; `state` holds the agent's own directories."""

    def __init__(self, root, program=RAGENT, certname="node.test"):
        self.files = root / "files"
        self.state = root / "state"
        self.program = program
        self.certname = certname
        self.files.mkdir(parents=True, exist_ok=True)
        self.state.mkdir(exist_ok=True)

    def command(self, *arguments):
        directories = [f"--{name}={self.state / name}" for name in DIRECTORIES]
        return [self.program, *map(str, arguments), *directories, f"--certname={self.certname}", "--color=false"]

    def run(self, *arguments, prefix=(), timeout=180, **options):
        """`prefix` is a command that wraps the agent, such as unshare."""
        done = subprocess.run(
            [*map(str, prefix), *self.command(*arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout,
            **options,
        )
        return Run(done.returncode, done.stdout.decode(errors="replace"))

    def apply(self, *resources, flags=(), **options):
        path = self.state / "catalog.json"
        path.write_text(json.dumps(catalog(*resources)))
        return self.run("apply", "--catalog", path, "--detailed-exitcodes", *flags, **options)

    def report(self):
        return load_yaml(self.state / REPORT)

    def events(self):
        """The last report's events by resource, without their times."""
        events = {}
        for reference, status in self.report()["resource_statuses"].items():
            if status["events"]:
                events[reference] = [event | {"time": None} for event in status["events"]]
        return events


class Oracle(Host):
    """Real Puppet. `modules` are names of Debian's module packages without `puppet-module-`."""

    def __init__(self, root, modules=(), **options):
        super().__init__(root, program="puppet", **options)
        self.modules = self.state / "modules"
        self.modules.mkdir(exist_ok=True)
        for name in modules:
            other = modules_of(os.environ.get("RAGENT_TEST_RELEASE", "bookworm")) / name
            link = self.modules / module_name(name)
            link.symlink_to(other if other.exists() else DEBIAN_MODULES / name)

    def apply(self, *resources, flags=(), **options):
        """`puppet apply --catalog` has no detailed exit codes, so the code comes from the report."""
        (self.state / REPORT).unlink(missing_ok=True)
        run = super().apply(*resources, flags=(f"--basemodulepath={self.modules}", "--reports=none", *flags), **options)
        if not (self.state / REPORT).exists():
            return Run(1, run.output)
        statuses = self.report()["resource_statuses"].values()
        if not statuses:
            return Run(1, run.output)
        changed = any(status["changed"] for status in statuses)
        failed = any(status["failed"] for status in statuses)
        return Run(2 * changed + 4 * failed, run.output)


def describe(path):
    """Kind and mode, owner, group, and content or link target."""
    info = path.lstat()
    body = None
    if path.is_symlink():
        body = os.readlink(path)
    elif path.is_file():
        body = path.read_bytes()
    return stat.filemode(info.st_mode), info.st_uid, info.st_gid, body


def paths_below(root):
    """Without following symlinks."""
    for directory, directories, files in os.walk(root):
        for name in directories + files:
            yield Path(directory, name)


def snapshot(root):
    """Every path under `root` with its description."""
    return {str(path.relative_to(root)): describe(path) for path in paths_below(root)}


def needs(program):
    """Skips a test, aloud, on a machine without the program."""
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")

"""A daemon that watches, and ways to tell when it has seen everything."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from support.agent import res
from support.mock_server import eventually


def configure(host, **settings):
    """Adds to puppet.conf in one step, as a daemon may read it at any time."""
    path = host.state / "confdir/puppet.conf"
    path.parent.mkdir(exist_ok=True)
    lines = path.read_text().splitlines() if path.exists() else []
    lines = [line for line in lines if line.split(" = ")[0] not in settings]
    lines += [f"{name} = {value}" for name, value in settings.items()]
    path.with_suffix(".new").write_text("".join(f"{line}\n" for line in lines))
    path.with_suffix(".new").rename(path)


def counter(path, **parameters):
    """An exec that adds a line to the file each time that it runs."""
    return res("Exec", path.name, command=f"/bin/sh -c 'echo >>{path}'", **parameters)


def count(path):
    return len(path.read_text().splitlines()) if path.exists() else 0


def content(path):
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.read_text()
    return None


class Daemon:
    """`sentinels` are managed files with no other use."""

    def __init__(self, host, process):
        self.host = host
        self.process = process
        self.own = host.state / "vardir/state/ragent"
        self.sentinels = iter(sentinel_paths(host))

    def log(self):
        return content(self.host.state / "log") or ""

    def note(self):
        return json.loads(content(self.own / "drift.json") or "{}").get("watch", {})

    def drift(self):
        return {drift["resource"]: drift["state"] for drift in self.note().get("drift", ())}

    def records(self, pattern="*"):
        return [json.loads(path.read_text()) for path in sorted((self.own / "runs").glob(f"{pattern}.json"))]

    def full_runs(self):
        return [run for run in self.records() if run["command"] == "agent"]

    def repairs(self):
        """Without those that only concern a sentinel."""
        repairs = self.records("*.repair")
        return [run for run in repairs if run["failures"] or run["notes"] or changed(run)]

    def wait_for_watches(self, runs=1):
        """Until the daemon has taken over from that many full runs."""
        eventually(lambda: len(found := self.full_runs()) >= runs and self.note().get("run") == found[-1]["id"])

    def settle(self):
        """Returns once the daemon has dealt with all that has happened so far, and with what that has set off."""
        for _ in range(2):
            path = next(self.sentinels)
            before = len(self.records("*.repair"))
            path.write_text("drift")
            if self.note()["mode"] == "report":
                eventually(lambda path=path: self.drift().get(f"File[{path}]") == "out_of_sync")
                path.write_text("")
                eventually(lambda path=path: f"File[{path}]" not in self.drift())
            else:
                eventually(lambda path=path, n=before: content(path) == "" and len(self.records("*.repair")) > n)
        eventually(lambda: not self.children())

    def children(self):
        return [int(pid) for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]

    @property
    def pid(self):
        """Through nsenter, the daemon is a child of the process that was started."""
        own = self.process.pid
        if Path(f"/proc/{own}/comm").read_text().strip() != "nsenter":
            return own
        return int(Path(f"/proc/{own}/task/{own}/children").read_text())

    def inotify_watches(self):
        """By instance, how many there are."""
        counts = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if os.readlink(link) == "anon_inode:inotify":
                    counts.append(Path(f"/proc/{self.pid}/fdinfo/{link.name}").read_text().count("inotify wd:"))
        return sorted(counts)


def changed(record):
    """The resources that a run has changed, apart from the sentinels."""
    return {change["resource"] for change in record["changes"] if "/sentinels/" not in change["resource"]}


def sentinel_paths(host):
    return [host.state / f"sentinels/{number}" for number in range(16)]


def sentinels(host):
    (host.state / "sentinels").mkdir(exist_ok=True)
    return [res("File", path, content="") for path in sentinel_paths(host)]


@contextmanager
def started(host, *flags, prefix=(), **options):
    command = host.command("--no-daemonize", "--verbose", "--logdest", host.state / "log", *flags)
    command = [*getattr(host, "entrance", ()), *prefix, *command]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options) as process:
        daemon = Daemon(host, process)
        try:
            yield daemon
        except AssertionError as error:
            error.add_note(f"{daemon.log()[-5000:]}\n{daemon.note()}")
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def watching(host, server, *resources, watch="repair", settings=None, flags=(), **options):
    """A daemon that has applied the resources, and is watching them."""
    configure(host, watch=watch, **(settings or {}))
    server.serve(*resources, *sentinels(host))
    with started(host, *flags, **options) as daemon:
        daemon.wait_for_watches()
        yield daemon

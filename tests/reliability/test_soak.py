"""A daemon through many runs, with faults mixed in."""

import contextlib
import json
import os
import random
import signal
import subprocess
from collections import Counter
from pathlib import Path

from support.agent import res
from support.files import names
from support.mock_server import ONCE, cut, eventually, failure, running
from support.scale import figure, scaled

FAKETIME = "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1"
COMMANDS = {"hang": "sleep 600 & sleep 600", "kill": "kill -KILL $PPID", "term": "kill -TERM $PPID"}
FAULTS = [*COMMANDS, "cut catalog", "no reports", "clock back", "clock on", "USR2"]


class Chaos:
    """Gives each run its fault when it asks for its catalog."""

    def __init__(self, host, server, plan):
        self.host, self.plan, self.fault, self.daemon = host, iter(plan), None, None
        self.runs, self.reports, self.server = [], [], server
        self.script, self.clock = host.files / "script", host.files / "clock"
        self.set_clock("+0")
        server.persistent = {"catalog": self.catalog, "report": self.report}

    def set_clock(self, offset):
        self.clock.with_suffix(".new").write_text(offset)
        self.clock.with_suffix(".new").rename(self.clock)

    def catalog(self, right):
        self.fault = next(self.plan, None)
        self.script.write_text(COMMANDS.get(self.fault, "true"))
        (self.host.files / "managed").write_text("strayed")
        if self.fault in ("clock back", "clock on"):
            self.set_clock("-3h" if self.fault == "clock back" else "+3h")
        if self.fault in ("HUP", "USR2"):
            self.daemon.send_signal(signal.Signals[f"SIG{self.fault}"])
        # After a jump of the clock, the next run has to come by the schedule alone.
        elif not str(self.fault).startswith("clock"):
            self.daemon.send_signal(signal.SIGUSR1)
        self.runs.append((self.server.log[-1].fields["transaction_uuid"], self.fault, usage(self.daemon.pid)))
        return cut(right) if self.fault == "cut catalog" else right

    def report(self, right):
        body = self.server.log.pop().body
        if self.fault == "no reports":
            return failure(503)
        self.reports.append(json.loads(body)["transaction_uuid"])
        return right


def usage(pid):
    """Private memory in KiB, descriptors and children."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(status["RssAnon"].split()[0]), len(os.listdir(f"/proc/{pid}/fd")), len(children)


def processes_with(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [path] * (text.encode() in path.read_bytes())
    return found


def test_a_daemon_stays_flat_and_misses_no_run(host, mock_server):
    count, chance = scaled(30, 2000), random.Random(1)
    mixed = (FAULTS * scaled(1, 25) + [None] * count)[: count - 4]
    chance.shuffle(mixed)
    # HUP makes the daemon start afresh, which would hide a leak, so it comes only at the start.
    chaos = Chaos(host, mock_server, [None, "HUP", None, "HUP", *mixed])
    mock_server.serve(
        res("File", host.files / "managed", content="right", notify="Exec[/bin/true]"),
        res("Exec", "fault", command=f". {chaos.script}", provider="shell", timeout=1),
        res("Exec", "/bin/true", refreshonly=True),
    )
    faked = {"LD_PRELOAD": FAKETIME, "FAKETIME_TIMESTAMP_FILE": str(chaos.clock), "FAKETIME_NO_CACHE": "1"}
    environment = os.environ | faked | {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
    flags = ["--no-daemonize", "--runinterval=1", "--server_retries=0"]
    with running(host, *flags, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as chaos.daemon:
        for done in range(count):
            eventually(lambda done=done: len(chaos.runs) > done)
        chaos.daemon.terminate()
        assert chaos.daemon.wait() == 0
        eventually(lambda: not processes_with(str(chaos.clock)))
    runs = list(chaos.runs)
    mock_server.persistent.pop("catalog")
    chaos.fault = None
    chaos.script.write_text("true")
    host.run(*ONCE).expect(2)

    # A killed run is reported by the daemon, under an id of its own.
    survivors = [run for run, fault, _ in runs if fault != "kill"]
    assert [run for run in chaos.reports if run in set(survivors)] == survivors
    assert len(chaos.reports) >= len(runs)
    assert not [name for name in names(host.files.parent) if name.endswith((".ragent-tmp", ".report", ".lock"))]
    memory, descriptors, children = zip(*(used for *_, used in runs[max(8, count // 10) :]), strict=True)
    assert max(memory[-5:]) - min(memory[:5]) < 256
    assert min(descriptors[-5:]) == min(descriptors[:5]) and set(children) == {1}
    faults = dict(Counter(fault for _, fault, _ in runs if fault))
    figure(f"{len(runs)} runs, {faults}: {memory[0]} to {memory[-1]} KiB, {descriptors[0]} to {descriptors[-1]} fds")

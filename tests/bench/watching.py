"""How soon drift is repaired, and what it costs to watch."""

import json
import random
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench.meter import Targets, check, show
from support import guest, roles, throwaway
from support.agent import Host, res
from support.mock_server import MockServer, eventually
from support.puppet_server import PuppetServer
from support.watching import Daemon, changed, configure, started
from support.watching_guest import UNIT, watching_in

TRIALS = 100
# A fifth repair in a row would count as a fight, and be put off.
EDITS_PER_FILE = 4
FILES = 10_000
IDLE_SECONDS = 20


def seconds_until(condition: Callable[[], object], problem: str) -> float:
    begun = time.monotonic()
    while not condition():
        check(time.monotonic() < begun + 60, problem)
        time.sleep(0.002)
    return time.monotonic() - begun


def files_with_content(agent: Host) -> list[str]:
    """The paths of the cached catalog's files whose content is managed, concat's among them."""
    catalog = json.loads((agent.state / f"vardir/client_data/catalog/{agent.certname}.json").read_text())
    paths = set()
    for resource in catalog["resources"]:
        parameters = resource.get("parameters", {})
        is_file = resource["type"] == "File" and ("content" in parameters or "source" in parameters)
        is_kept = parameters.get("replace") in (False, "no") or parameters.get("noop") or "schedule" in parameters
        if (is_file or resource["type"] == "Concat_file") and not is_kept:
            paths.add(parameters.get("path", resource["title"]))
    return sorted(paths)


def time_repair(daemon: Daemon, path: Path) -> float:
    right = path.read_bytes()
    with path.open("ab") as file:
        file.write(b"# by hand\n")
    seconds = seconds_until(lambda: path.read_bytes() == right, f"{path} was not repaired")
    eventually(lambda: not daemon.children() and not daemon.drift())
    return seconds


def repair_time(server: PuppetServer, _: Path, __: int, targets: Targets) -> None:
    """From an edit until the content is right again. The refreshes that follow are not timed."""
    roles.serve(server, "web")
    flags = (*server.flags, "--environment=web")
    with roles.used_host() as used, throwaway.start(used) as host:
        agent = host.ragent
        agent.certname = "repairs.test"
        agent.run("--test", *flags, timeout=1200).expect(2)
        with started(agent, *flags, "--watch=repair", "--debug") as daemon:
            daemon.wait_for_watches(runs=2)
            paths = [host.root / path.lstrip("/") for path in files_with_content(agent)]
            edits = [path for path in paths if path.is_file() and not path.is_symlink()] * EDITS_PER_FILE
            check(len(edits) >= TRIALS, "the role has too few files")
            by_ruby: dict[bool, list[float]] = {False: [], True: []}
            for path in random.Random(1).sample(edits, TRIALS):
                starts = daemon.log().count("Starting Ruby")
                seconds = time_repair(daemon, path)
                by_ruby[daemon.log().count("Starting Ruby") > starts].append(seconds)
            check(len(daemon.full_runs()) == 2, "a repair took a full run")
    trials = by_ruby[False] + by_ruby[True]
    for work, times in (("all", trials), ("without Ruby", by_ruby[False]), ("with Ruby", by_ruby[True])):
        if times:
            figure = f"{statistics.median(times):.3f} s median, {max(times):.3f} s worst of {len(times)}"
            show(f"edit to repair, {work}", "ragent", figure)
    targets.at_most("edit to repair on the web role, median seconds", statistics.median(trials), 0.3)
    targets.at_most("edit to repair on the web role, worst seconds", max(trials), 1)


def unit_repairs(directory: Path, _: int, targets: Targets) -> None:
    """The guest may be emulated, so its times only show the order of size."""
    steps = {"systemctl stop": "systemctl stop kept", "kill -9": "kill -9 $old"}
    main_process = "systemctl show --property=MainPID --value kept"
    is_replaced = f"new=$({main_process}); [ $new != 0 -a $new != $old ]"
    with guest.boot(directory) as booted, MockServer(directory / "server") as server:
        booted.write("/lib/systemd/system/kept.service", UNIT)
        with watching_in(booted, directory, server, res("Service", "kept", ensure="running")) as daemon:
            for number, (work, step) in enumerate(steps.items(), 2):
                wait = f"for _ in $(seq 2000); do {is_replaced} && break; sleep 0.05; done"
                begun, ended = booted.sh(f"old=$({main_process}); date +%s.%N; {step}; {wait}; date +%s.%N").split()
                daemon.wait_for(f"test -e {daemon.own}/runs/*{number}.repair.json")
                show(f"{work} to running, in a guest", "ragent", f"{float(ended) - float(begun):.2f} s")
            repairs = daemon.records()[1:]
        check([changed(repair) for repair in repairs] == [{"Service[kept]"}] * len(steps), "the repairs are wrong")
        targets.at_most("a stopped and a killed unit, full runs to repair them", len(server.asked("catalog")) - 1, 0)


def status_total(pid: int, field: str) -> int:
    texts = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(number) for text in texts for number in re.findall(rf"{field}:\s+(\d+)", text))


def resident_mebibytes(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def idle_watching(directory: Path, _: int, targets: Targets) -> None:
    """10,000 file resources in 100 directories."""
    agent = Host(directory / "agent")
    paths = [agent.files / f"{number % 100}/file-{number}.conf" for number in range(FILES)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("right")
    resident = {}
    with MockServer(directory / "server") as server:
        server.admit(agent)
        server.serve(*(res("File", path, content="right") for path in paths))
        for runs, mode in enumerate(("off", "repair"), 1):
            configure(agent, watch=mode)
            with started(agent) as daemon:
                eventually(lambda runs=runs, daemon=daemon: len(daemon.full_runs()) == runs and not daemon.children())
                if mode == "repair":
                    daemon.wait_for_watches(runs)
                time.sleep(2)
                before = status_total(daemon.pid, "ctxt_switches")
                time.sleep(IDLE_SECONDS if mode == "repair" else 0)
                wake_ups = status_total(daemon.pid, "ctxt_switches") - before
                resident[mode] = resident_mebibytes(daemon.pid)
                show("idle daemon, 10,000 files", f"watch = {mode}", f"{resident[mode]:.1f} MiB resident")
                if mode == "repair":
                    show("edit to repair, 10,000 files", "ragent", f"{time_repair(daemon, paths[-1]):.3f} s")
    targets.at_most(f"watching 10,000 files, wake-ups in {IDLE_SECONDS} s", wake_ups, 0)
    targets.at_most("watching 10,000 files, more MiB resident", resident["repair"] - resident["off"], 10)

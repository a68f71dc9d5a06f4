"""What a command costs, and the table of figures and targets."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """Seconds and MiB. CPU includes every child that was waited for; memory is that of the largest process."""

    wall: float
    cpu: float
    memory: float

    def __str__(self) -> str:
        return f"{self.wall:8.3f} s wall {self.cpu:8.3f} s CPU {self.memory:7.1f} MiB"

    def worst_ratio_to(self, other: "Cost") -> float:
        return max(self.wall / other.wall, self.cpu / other.cpu, self.memory / other.memory)


def median(costs: Iterable[Cost]) -> Cost:
    costs = list(costs)
    return Cost(
        wall=statistics.median(cost.wall for cost in costs),
        cpu=statistics.median(cost.cpu for cost in costs),
        memory=statistics.median(cost.memory for cost in costs),
    )


def measure(command: Sequence[object], code: int = 0, cwd: object = None) -> Cost:
    """Through GNU time, because a direct child would start with this program's peak memory."""
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+", errors="replace") as output:
        words = ["time", "--quiet", "--format=%M", f"--output={peak.name}", *map(str, command)]
        started = time.monotonic()
        child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=cwd and str(cwd))
        _, status, used = os.wait4(child.pid, 0)
        wall = time.monotonic() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        check(child.returncode == code, f"{words[4:]} gave {child.returncode}, not {code}:\n{output.read()[-3000:]}")
        return Cost(wall, used.ru_utime + used.ru_stime, int(peak.read()) / 1024)


def check(holds: object, problem: str) -> None:
    """A contender that gets the work wrong has no figure."""
    if not holds:
        raise SystemExit(f"Wrong result: {problem}")


def show(work: str, contender: str, figure: object) -> None:
    print(f"{work:36} {contender:22} {figure}", flush=True)


class Targets:
    def __init__(self) -> None:
        self.rows: list[tuple[bool, str]] = []

    def at_least(self, name: str, value: float, target: float) -> None:
        self.rows.append((value >= target, f"{name}: {value:.2f}, wanted at least {target:g}"))

    def at_most(self, name: str, value: float, target: float) -> None:
        self.rows.append((value <= target, f"{name}: {value:.2f}, wanted at most {target:g}"))

    def conclude(self) -> int:
        print()
        for is_met, text in self.rows:
            print("met   " if is_met else "MISSED", text)
        return int(not all(is_met for is_met, _ in self.rows))

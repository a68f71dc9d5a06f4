"""What a run costs in all its processes, and how much of that is the agent's own."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.meter import check

TRACER = Path(__file__).with_name("tracer.py")
Process = dict[str, Any]
CommandLine = tuple[str, ...]


def command_line(program: dict[str, Any]) -> CommandLine:
    """One agent may name a program by its path, and the other not."""
    name, *arguments = program["arguments"]
    return os.path.basename(name), *arguments


def with_descendants(process: Process) -> Iterator[Process]:
    yield process
    for child in process["children"]:
        yield from with_descendants(child)


@dataclass(frozen=True)
class Trace:
    wall: float
    memory: float
    agent: Process

    def whole_cpu(self) -> float:
        return float(sum(process["cpu"] for process in with_descendants(self.agent)))

    def commands(self) -> Counter[CommandLine]:
        """All that the agent's descendants ran."""
        _, *descendants = with_descendants(self.agent)
        return Counter(command_line(program) for process in descendants for program in process["programs"])

    def own_cpu(self, other: "Trace") -> float:
        """Leaves out each command that the other agent ran too, with its children, at most as often as that did."""
        unmatched = other.commands()

        def own(process: Process) -> float:
            for program in process["programs"]:
                if unmatched[command_line(program)] > 0:
                    unmatched[command_line(program)] -= 1
                    return float(program["cpu_before"])
            return float(process["cpu"] + sum(map(own, process["children"])))

        return float(self.agent["cpu"] + sum(map(own, self.agent["children"])))


def trace(command: Sequence[object], code: int = 0) -> Trace:
    """`command` starts with a throwaway host's entrance, whose one child becomes the agent."""
    with tempfile.NamedTemporaryFile("r") as result:
        words = [sys.executable, str(TRACER), result.name, *map(str, command)]
        done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = done.stdout.decode(errors="replace")
        check(done.returncode == code, f"{words[3:]} gave {done.returncode}, not {code}:\n{output[-3000:]}")
        found = json.load(result)
    agent, *orphans = found["root"]["children"]
    agent["children"] += orphans
    return Trace(found["wall"], found["peak_kib"] / 1024, agent)


@dataclass(frozen=True)
class Figures:
    """Seconds and MiB."""

    wall: float
    whole_cpu: float
    own_cpu: float
    memory: float

    def __str__(self) -> str:
        cpu = f"{self.whole_cpu:8.3f} s CPU {self.own_cpu:8.3f} s own CPU"
        return f"{self.wall:8.3f} s wall {cpu} {self.memory:7.1f} MiB in all"


def medians(traces: Sequence[Trace], other: Trace) -> Figures:
    return Figures(
        wall=statistics.median(each.wall for each in traces),
        whole_cpu=statistics.median(each.whole_cpu() for each in traces),
        own_cpu=statistics.median(each.own_cpu(other) for each in traces),
        memory=statistics.median(each.memory for each in traces),
    )

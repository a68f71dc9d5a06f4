"""What the record for `ragent undo` adds to a run."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bench import workloads
from bench.meter import Cost, Targets, check, measure, median, show
from bench.workloads import Job, apply_command, read_tree, write_tree
from support.agent import Host

# The difference is small beside the noise of one trial.
FEWEST_TRIALS = 9


def rewrite(root: Path, count: int) -> Job:
    job = workloads.files(root, count)
    return replace(job, start=dict.fromkeys(job.end, b"old\n"))


def trial(root: Path, job: Job, is_recorded: bool) -> tuple[Cost, Cost]:
    write_tree(root / "in", job.end)
    write_tree(root / "out", job.start)
    agent = Host(root)
    command = apply_command(agent, job.resources) + ([] if is_recorded else ["--undo_max_age=0"])
    os.sync()
    costs = measure(command), measure(command)
    check(read_tree(root / "out")[0] == job.end, "ragent made the wrong files")
    if is_recorded and job.resources[0]["type"] != "Exec":
        measure(agent.command("undo"))
        check(read_tree(root / "out")[0] == job.start, "the undo left the wrong files")
    shutil.rmtree(root)
    return costs


def overhead(directory: Path, repeat: int, targets: Targets) -> None:
    sizes: dict[Callable[[Path, int], Job], int] = {
        workloads.files: 1000,
        rewrite: 1000,
        workloads.tree: 1000,
        workloads.tidy: 1000,
        workloads.commands: 200,
    }
    for make, count in sizes.items():
        root = directory / "job"
        job = make(root, count)
        pairs = [(trial(root, job, False), trial(root, job, True)) for _ in range(max(repeat, FEWEST_TRIALS))]
        for position, phase in enumerate(("first", "no change")):
            work = f"{make.__name__} {count}, {phase}"
            without = median(pair[0][position] for pair in pairs)
            recorded = median(pair[1][position] for pair in pairs)
            show(work, "without a record", without)
            show(work, "with one", recorded)
            if phase == "first":
                targets.at_most(f"{work}, CPU with a record / without", recorded.cpu / without.cpu, 1.15)

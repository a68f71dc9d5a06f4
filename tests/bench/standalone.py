"""Growth with the size of the catalog, and the core facts."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from bench.meter import Targets, check, measure, median, show
from bench.workloads import apply_command, read_tree, text
from support.agent import RAGENT, Host, res
from support.facts import differences

CLASS_SIZE = 50
DEPTH = 10


def flat(directory: Path, count: int) -> list[dict[str, Any]]:
    return [res("File", directory / str(number), content=text(number).decode()) for number in range(count)]


def deep(directory: Path, count: int) -> list[dict[str, Any]]:
    """Towers of nested classes. Each tower requires the last, and every fifth file its neighbour."""
    resources = []
    for index in range(count // CLASS_SIZE):
        outer = f"Class[C{index - 1}]" if index % DEPTH else "Stage[main]"
        earlier = f"Class[C{index - DEPTH}]" if index and not index % DEPTH else None
        resources.append(res("Class", f"C{index}", within=outer, require=earlier))
    for number in range(count):
        neighbour = f"File[{directory / str(number - 1)}]" if number % 5 == 1 else None
        place = {"within": f"Class[C{number // CLASS_SIZE}]", "require": neighbour}
        resources.append(res("File", directory / str(number), content=text(number).decode(), **place))
    return resources


def scale(directory: Path, repeat: int, targets: Targets) -> None:
    for shape in (flat, deep):
        costs = []
        for count in (10_000, 100_000):
            agent = Host(directory / f"{shape.__name__}-{count}")
            command = apply_command(agent, shape(agent.files, count))
            # Or this run would wait for what earlier parts have left to be written.
            os.sync()
            first = measure(command)
            made = read_tree(agent.files)
            costs.append((first, median(measure(command) for _ in range(repeat))))
            check(made[0] == {str(number): text(number) for number in range(count)}, "ragent made the wrong files")
            check(made == read_tree(agent.files), "a second run changed something")
            for phase, cost in zip(("first", "no change"), costs[-1], strict=True):
                show(f"{shape.__name__} {count}, {phase}", "ragent", cost)
        for phase, small, large in zip(("first", "no change"), *costs, strict=True):
            worst = large.worst_ratio_to(small)
            targets.at_most(f"{shape.__name__}, {phase}, growth to 100,000, the worst of the three", worst, 12)


def facts(directory: Path, repeat: int, targets: Targets) -> None:
    ours = [
        RAGENT,
        "facts",
        "show",
        "--show-legacy",
        "--render-as=json",
        f"--vardir={directory}",
        f"--confdir={directory}",
    ]
    commands = {"Facter": ["facter", "--json", "--show-legacy"], "ragent": ours}
    # Facter fails where it may not read the environment of process 1, so both get one of their own.
    commands = {who: ["unshare", "--pid", "--fork", "--mount-proc", *command] for who, command in commands.items()}
    given = [json.loads(subprocess.run(command, capture_output=True).stdout) for command in commands.values()]
    for values in given:
        values.pop("puppetversion", None)
    wrong = differences(*given)
    check(not wrong, f"the facts differ: {wrong}")
    commands["Facter"].remove("--show-legacy")
    cost = {who: median(measure(command) for _ in range(repeat)) for who, command in commands.items()}
    for who, figure in cost.items():
        show("core facts", who, figure)
    targets.at_least("core facts, CPU of Facter / ragent", cost["Facter"].cpu / cost["ragent"].cpu, 50)

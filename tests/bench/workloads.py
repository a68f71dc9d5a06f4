"""The same work on local files for ragent, Puppet, CFEngine and a floor of shell tools."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.meter import Cost, Targets, check, measure, median, show
from support.agent import Host, catalog, res

Tree = dict[str, bytes]
POLICY = """
body common control {{ bundlesequence => {{ "work" }}; }}
body perms usual {{ mode => "644"; rxdirs => "false"; }}
body copy_from same_content(path) {{ source => "$(path)"; compare => "digest"; copy_backup => "false"; }}
body depth_search all {{ depth => "inf"; }}
body file_select old {{ leaf_name => {{ ".*[.]old" }}; file_result => "leaf_name"; }}
body delete keep_directories {{ rmdirs => "false"; }}
bundle agent work {{ {} }}
"""


@dataclass
class Job:
    """It turns the directory `out` from `start` into `end`, and may read the directory `in`."""

    end: Tree
    resources: list[dict[str, Any]]
    promises: str
    first_floor: str
    second_floor: str
    start: Tree = field(default_factory=dict)


def text(number: int) -> bytes:
    return b"".join(b"option_%d = choice %d\n" % (line, number) for line in range(10))


def read_all(directories: str) -> str:
    return f"find {directories} -type f -size +0 -exec cat {{}} + >/dev/null"


def files(root: Path, count: int) -> Job:
    end = {f"f{number}": text(number) for number in range(count)}
    wanted = [(root / "out" / name, content.decode()) for name, content in end.items()]
    promises = "".join(f'"{path}" create => "true", perms => usual, content => "{body}";\n' for path, body in wanted)
    resources = [res("File", path, ensure="file", mode="0644", content=content) for path, content in wanted]
    return Job(end, resources, f"files: {promises}", "cp -r in/. out", read_all("out"))


def tree(root: Path, count: int) -> Job:
    end = {f"d{number // 100}/f{number}": text(number) for number in range(count)}
    resource = res("File", root / "out", ensure="directory", source=root / "in", recurse=True)
    promise = f'files: "{root}/out" copy_from => same_content("{root}/in"), depth_search => all;'
    return Job(end, [resource], promise, "cp -r in/. out", read_all("in out"))


def tidy(root: Path, count: int) -> Job:
    start = {f"d{number // 100}/f{number}.{('new', 'old')[number % 2]}": text(number) for number in range(count)}
    end = {name: content for name, content in start.items() if name.endswith(".new")}
    promise = f'files: "{root}/out" file_select => old, delete => keep_directories, depth_search => all;'
    floor = "find out -type f -size +0 -name '*.old' -delete"
    return Job(end, [res("Tidy", root / "out", matches="*.old", recurse=True)], promise, floor, floor, start)


def commands(root: Path, count: int) -> Job:
    pairs = [(f"/usr/bin/touch {root}/out/{n}", f"/usr/bin/test -f {root}/out/{n}") for n in range(count)]
    promises = "".join(f'"{make}" unless => returnszero("{test}", "noshell");\n' for make, test in pairs)
    floor = "\n".join(f"{test} || {make}" for make, test in pairs)
    resources = [res("Exec", make, unless=test) for make, test in pairs]
    return Job({str(number): b"" for number in range(count)}, resources, f"commands: {promises}", floor, floor)


def write_tree(directory: Path, contents: Tree) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def read_tree(directory: Path) -> tuple[Tree, set[tuple[int, int]]]:
    """The contents, and what would show that a file was written again."""
    paths = [path for path in directory.rglob("*") if path.is_file()]
    marks = {(path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}, marks


def apply_command(agent: Host, resources: list[dict[str, Any]]) -> list[str]:
    """Puppet is spared the facts of the machine's modules, and a second stored report."""
    (agent.state / "catalog.json").write_text(json.dumps(catalog(*resources)))
    spared = [f"--basemodulepath={agent.state}/none", "--reports=none"] if agent.program == "puppet" else []
    return agent.command("apply", "--catalog", agent.state / "catalog.json", *spared)


def two_commands(contender: str, root: Path, job: Job) -> list[list[str]]:
    if contender == "floor":
        return [["sh", "-c", job.first_floor], ["sh", "-c", job.second_floor]]
    if contender == "CFEngine":
        write_tree(root / "cf", {"inputs/promises.cf": POLICY.format(job.promises).encode()})
        (root / "cf/bin").mkdir()
        (root / "cf/bin/cf-promises").symlink_to(str(shutil.which("cf-promises")))
        return [["env", f"CFENGINE_TEST_OVERRIDE_WORKDIR={root}/cf", "cf-agent", "--no-lock"]] * 2
    agent = Host(root, program="puppet") if contender == "Puppet" else Host(root)
    return [apply_command(agent, job.resources)] * 2


def trial(contender: str, root: Path, make: Callable[[Path, int], Job], count: int) -> list[Cost]:
    job = make(root, count)
    costs = []
    results = []
    write_tree(root / "in", job.end if make in (files, tree) else {})
    write_tree(root / "out", job.start)
    for command in two_commands(contender, root, job):
        costs.append(measure(command, cwd=root))
        results.append(read_tree(root / "out"))
    check(results[0][0] == job.end, f"{contender} made the wrong files")
    check(results[0] == results[1], f"the second run of {contender} changed something")
    shutil.rmtree(root)
    return costs


def compare_one(root: Path, make: Callable[[Path, int], Job], count: int, repeat: int, targets: Targets) -> None:
    trials = {"ragent": repeat, "CFEngine": repeat, "floor": repeat}
    if count <= 1000:
        trials["Puppet"] = 1
    results = {who: [trial(who, root, make, count) for _ in range(number)] for who, number in trials.items()}
    for position, phase in enumerate(("first", "no change")):
        work = f"{make.__name__} {count}, {phase}"
        cost = {who: median(both[position] for both in all_trials) for who, all_trials in results.items()}
        for who, figure in cost.items():
            show(work, who, figure)
        ours = cost["ragent"]
        worst = ours.worst_ratio_to(cost["CFEngine"])
        targets.at_most(f"{work}, ragent / CFEngine, the worst of wall, CPU and memory", worst, 1)
    # These are for the last phase only.
    targets.at_most(f"{work}, CPU / (2 floors + 20 ms)", ours.cpu / (2 * cost["floor"].cpu + 0.02), 1)
    if make is files and count == 1000:
        targets.at_least(f"{work}, CPU of Puppet / ragent", cost["Puppet"].cpu / ours.cpu, 50)


def compare(directory: Path, repeat: int, targets: Targets) -> None:
    sizes = {files: (100, 1000, 10_000), tree: (1000, 10_000), tidy: (1000, 10_000), commands: (200,)}
    for make, counts in sizes.items():
        for count in counts:
            compare_one(directory / "job", make, count, repeat, targets)

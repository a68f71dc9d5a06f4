"""Whole agent runs against a real Puppet Server."""

import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from bench.meter import Cost, Targets, check, measure, median, show
from bench.workloads import read_tree, text
from support import roles, throwaway
from support.agent import Host
from support.facts import differences
from support.mock_server import eventually, running
from support.puppet_server import PACKAGED_MODULES, PuppetServer

IDLE_SECONDS = 30


def opened_connections() -> int:
    """In this network namespace, where only the agent connects to anything."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines() if line[:4] == "Tcp:")
    return int(values[names.index("ActiveOpens")])


def sources(server: PuppetServer, directory: Path, repeat: int, targets: Targets) -> None:
    """500 files in 25 modules."""
    agent = Host(directory, certname="sources.test")
    wanted = {f"m{number % 25}-{number}": text(number) for number in range(500)}
    files = {f"modules/{name.replace('-', '/files/')}": content for name, content in wanted.items()}
    manifest = ""
    for name in wanted:
        manifest += f"file {{ '{agent.files}/{name}': source => 'puppet:///modules/{name.replace('-', '/')}' }}\n"
    files["environment.conf"] = b"modulepath = modules\nenvironment_timeout = unlimited\nstatic_catalogs = false\n"
    server.environment("sources", manifest, files=files)
    agent.run("ssl", "bootstrap", *server.flags).expect(0)
    programs = {"Puppet": "puppet", "ragent": agent.program}
    connections = []

    def run(code: int) -> Cost:
        before = opened_connections()
        cost = measure(agent.command("agent", "--test", "--environment=sources", *server.flags), code)
        connections.append(opened_connections() - before)
        check(read_tree(agent.files)[0] == wanted, f"{agent.program} made the wrong files")
        return cost

    def trial(who: str) -> tuple[Cost, Cost]:
        shutil.rmtree(agent.files)
        agent.files.mkdir()
        agent.program = programs[who]
        return run(2), run(0)

    # The server gets faster as it runs, so it is warmed up, and the agents take turns.
    rounds = [{who: trial(who) for who in programs} for _ in range(1 + repeat)][1:]
    for position, phase in enumerate(("first", "no change")):
        cost = {who: median(each[who][position] for each in rounds) for who in programs}
        for who, figure in cost.items():
            show(f"500 sources, {phase}", who, figure)
        targets.at_least(f"500 sources, {phase}, wall of Puppet / ragent", cost["Puppet"].wall / cost["ragent"].wall, 5)
    targets.at_most("500 sources, connections of ragent", max(connections[-2:]), 8)


def idle_daemon(server: PuppetServer, directory: Path, _: int, targets: Targets) -> None:
    server.environment("idle", "notify { 'ran': }")
    agent = Host(directory, certname="idle.test")
    with running(agent, "--no-daemonize", "--environment=idle", f"--logdest={directory}/log", *server.flags) as daemon:
        tasks = Path(f"/proc/{daemon.pid}/task")

        def total(field: str) -> list[int]:
            found = (re.findall(rf"{field}:\s+(\d+)", path.read_text()) for path in tasks.glob("*/status"))
            return [int(number) for numbers in found for number in numbers]

        eventually(lambda: server.reports(agent.certname) and not (tasks / f"{daemon.pid}/children").read_text())
        time.sleep(2)
        before = sum(total("ctxt_switches"))
        time.sleep(IDLE_SECONDS)
        wake_ups = sum(total("ctxt_switches")) - before
        resident = total("VmRSS")[0] / 1024
    check(server.reports(agent.certname)[-1]["status"] == "changed", "the daemon's run failed")
    show("idle daemon", "ragent", f"{resident:.1f} MiB resident, {wake_ups} wake-ups in {IDLE_SECONDS} s")
    targets.at_most("idle daemon, MiB resident", resident, 8)
    targets.at_most("idle daemon, wake-ups", wake_ups, 0)


def add_debian_lists(host: Any) -> None:
    """Gives the host this machine's package lists, so that apt has as much to read as on a real host."""
    line = "deb [trusted=yes] $(REPO_URI) $(RELEASE) $(COMPONENT)"
    sources = subprocess.check_output(["apt-get", "indextargets", "--format", line, "Identifier: Packages"])
    host.sh("cat >>/etc/apt/sources.list", sources)
    shutil.copytree("/var/lib/apt/lists", host.root / "var/lib/apt/lists", dirs_exist_ok=True)
    check(int(host.sh("apt-cache gencaches >/dev/null; apt-cache pkgnames | wc -l")) > 20_000, "apt has no lists")


def web_role(server: PuppetServer, _: Path, repeat: int, targets: Targets) -> None:
    """The role has a fact, a type and Deferred functions in Ruby. The second environment only has the 30 modules."""
    modules = [path.name for path in PACKAGED_MODULES.iterdir()]
    settings = {"environment.conf": "modulepath = modules\nenvironment_timeout = unlimited\n"}
    server.environment("web", files=roles.files_in(roles.CODE) | settings, modules=modules)
    server.environment("plain", "package { 'tree': }", files=settings, modules=modules)

    def compare(work: str, environment: str, *flags: str) -> float:
        arguments = ("agent", "--test", *server.flags, f"--environment={environment}")
        costs = {}
        sent = []
        for who, program, own in (("Puppet", "puppet", ()), ("ragent", throwaway.INSTALLED_RAGENT, flags)):
            agent.program = program
            command = [*host.entrance, *agent.command(*arguments, *own)]
            if who == "ragent":
                # To fill its caches.
                measure(command)
            costs[who] = median(measure(command) for _ in range(repeat))
            show(work, who, costs[who])
            sent.append(server.facts(agent.certname))
        wrong = differences(*sent)
        check(not wrong, f"the facts differ: {wrong}")
        return costs["Puppet"].cpu / costs["ragent"].cpu

    with roles.used_host() as used, throwaway.start(used) as host:
        agent = host.ragent
        agent.certname = "web.test"
        agent.run("--test", *server.flags, "--environment=web", timeout=1200).expect(2)
        ratio = compare("web role, few packages on offer", "web")
        targets.at_least("web role, few packages on offer, CPU of Puppet / ragent", ratio, 10)
        add_debian_lists(host)
        ratio = compare("web role, Debian's lists", "web")
        targets.at_least("web role, Debian's lists, CPU of Puppet / ragent", ratio, 10)
        compare("30 modules, no Ruby needed", "plain", "--ruby=none")

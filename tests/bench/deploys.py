"""What the deploy stamp spares a real Puppet Server, and how soon a fleet follows a deploy."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench.meter import Targets, check, show
from support import roles, throwaway
from support.agent import Host
from support.mock_server import ONCE, eventually
from support.puppet_server import PuppetServer
from support.watching import configure, content, started

STAMP = "puppet:///modules/stamps/stamp"
# Half an hour lasts a second, and `catalog_reuse` is four hours.
RUNS_IN_A_DAY = 48
RUNS_PER_REUSE = 8
DEPLOYS_AFTER = (19, 30)
AGENTS = 50
POLL_SECONDS = 10
SPLAY_SECONDS = 30
FLEET = 10_000


def compiles(server: PuppetServer, environment: str) -> int:
    return len(re.findall(f"Compiled .* in environment {environment} in ", server.log.read_text()))


def cpu_seconds(server: PuppetServer) -> float:
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    [pid] = (pid for pid in children if str(server.root) in Path(f"/proc/{pid}/cmdline").read_text())
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def deploy(server: PuppetServer, environment: str, root: Path, version: int) -> None:
    """Each node writes the version into a file of its own name."""
    directory = server.root / "code/environments" / environment
    if not directory.exists():
        server.environment(environment, files={"modules/stamps/files/stamp": ""})
    manifest = f"file {{ \"{root}/${{trusted['certname']}}.version\": content => '{version}' }}"
    for name, text in (("manifests/site.pp", manifest), ("modules/stamps/files/stamp", str(version))):
        (directory / "new").write_text(text)
        (directory / "new").rename(directory / name)


def enrolled(server: PuppetServer, directory: Path, certname: str, **settings: object) -> Host:
    agent = Host(directory / certname, certname=certname)
    agent.run("ssl", "bootstrap", *server.flags).expect(0)
    configure(agent, deploy_stamp=STAMP, ruby="none", **settings)
    return agent


def scaled_day(server: PuppetServer, directory: Path, _: int, targets: Targets) -> None:
    deploy(server, "day", directory, 0)
    agent = enrolled(server, directory, "day.test", environment="day")
    # The server's first compile would last for hours of this day.
    agent.run("--test", "--noop", *server.flags)
    before = compiles(server, "day")
    with started(agent, *server.flags, "--runinterval=1", f"--catalog_reuse={RUNS_PER_REUSE}") as daemon:

        def wait_for_runs(count: int) -> None:
            eventually(lambda: daemon.log().count("Applied catalog") >= count)

        for version, runs in enumerate(DEPLOYS_AFTER, 1):
            wait_for_runs(runs)
            deploy(server, "day", directory, version)
            wait_for_runs(runs + 2)
            check(content(directory / "day.test.version") == str(version), "a deploy did not arrive")
        wait_for_runs(RUNS_IN_A_DAY)
    made = compiles(server, "day") - before
    show("a day with two deploys", "catalog_reuse = 4h", f"{made} compiles in {RUNS_IN_A_DAY} runs")
    targets.at_least("a day with two deploys, runs / compiles", RUNS_IN_A_DAY / made, 5)


def server_costs(server: PuppetServer, _: Path, repeat: int, __: Targets) -> None:
    """The server's CPU for the web role, handshakes and reports included, and what a fleet would take."""
    roles.serve(server, "web")
    stamp = server.root / "code/environments/web/modules/stamps/files/stamp"
    stamp.parent.mkdir(parents=True)
    stamp.write_text("1")
    flags = (*server.flags, "--environment=web", f"--deploy_stamp={STAMP}", "--catalog_reuse=4h")
    with roles.used_host() as used, throwaway.start(used) as host:
        agent = host.ragent
        agent.certname = "costs.test"
        agent.run("--test", *flags, timeout=1200).expect(2)

        def cost(work: str, times: int, compiled: bool, *arguments: str) -> float:
            for _ in range(times):
                agent.run(*arguments, *flags).expect(0)
            cpu = cpu_seconds(server)
            before = compiles(server, "web")
            for _ in range(times):
                agent.run(*arguments, *flags).expect(0)
            seconds = (cpu_seconds(server) - cpu) / times
            check(compiles(server, "web") - before == times * compiled, f"{work} had the wrong number of compiles")
            show(f"web role, {work}", "Puppet Server", f"{seconds:8.3f} s CPU")
            return seconds

        compiling = cost("a run that compiles", repeat, True, "--test")
        reusing = cost("a run that reuses", repeat, False, *ONCE)
        polling = cost("a poll", 30 * repeat, False, "--for-daemon=poll")
    daily_compiles = RUNS_IN_A_DAY / RUNS_PER_REUSE + len(DEPLOYS_AFTER)
    with_reuse = daily_compiles * compiling + (RUNS_IN_A_DAY - daily_compiles) * reusing
    days = {
        "without a stamp": RUNS_IN_A_DAY * compiling,
        "catalog_reuse = 4h": with_reuse,
        "and deploy_poll = 5m": with_reuse + 288 * polling,
        "and deploy_poll = 1m": with_reuse + 1440 * polling,
    }
    for settings, seconds in days.items():
        show("10,000 hosts, worked out", settings, f"{FLEET * seconds / 86_400:8.2f} cores on average")
    show("10,000 hosts, worked out", "one deploy", f"{FLEET * compiling / 60:8.1f} core-minutes")


def fleet(server: PuppetServer, directory: Path, _: int, targets: Targets) -> None:
    """50 daemons that would not run again for a day."""
    deploy(server, "fleet", directory, 1)
    names = [f"fleet-{number}.test" for number in range(AGENTS)]
    settings = {"environment": "fleet", "runinterval": "1d", "deploy_splay": SPLAY_SECONDS}
    with ThreadPoolExecutor(4) as pool:
        agents = list(pool.map(lambda name: enrolled(server, directory, name, **settings), names))
    with ExitStack() as stack:
        daemons = []
        for agent in agents:
            daemons.append(stack.enter_context(started(agent, *server.flags)))
            # The first runs are spread out, as a fleet's are.
            eventually(daemons[max(0, len(daemons) - 3)].full_runs)
        eventually(lambda: all(daemon.full_runs() for daemon in daemons))
        for agent in agents:
            configure(agent, deploy_poll=POLL_SECONDS)
            time.sleep(POLL_SECONDS / AGENTS)
        before = compiles(server, "fleet")
        deploy(server, "fleet", directory, 2)
        deployed = time.time()
        versions = [directory / f"{name}.version" for name in names]
        eventually(lambda: all(content(path) == "2" for path in versions))
        eventually(lambda: all(len(daemon.full_runs()) >= 2 for daemon in daemons))
        longest_run = max(daemon.full_runs()[-1]["seconds"] for daemon in daemons)
    last = max(path.stat().st_mtime for path in versions) - deployed
    made = compiles(server, "fleet") - before
    show("50 agents and one deploy", "ragent", f"the last after {last:.1f} s, {made} compiles")
    targets.at_most("50 agents, seconds until all follow a deploy", last, POLL_SECONDS + SPLAY_SECONDS + longest_run)
    targets.at_most("50 agents, compiles for one deploy", made, AGENTS)

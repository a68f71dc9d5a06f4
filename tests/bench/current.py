"""No-change runs on Puppet 8 and OpenVox 9 hosts, against Puppet Server 8."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import layers
from bench.meter import Targets, check, show
from bench.traced import Figures, Trace, medians, trace
from support import roles
from support.agent import module_name
from support.facts import differences
from support.puppet_server import PuppetServer
from support.throwaway import Twins

ENVIRONMENTS = Path(__file__).with_name("environments")
AGENTS = {"trixie": "Puppet 8", "forky": "OpenVox 9"}
DEBIAN_PACKAGES = [f"puppetlabs-{name}" for name in ("apt", "concat", "inifile", "postgresql", "stdlib", "vcsrepo")]
DEBIAN_PACKAGES += ["camptocamp-systemd", "saz-ssh", "voxpupuli-archive"]
ADDED_STATEMENT = b"\nProcess.pid\n"

# What the role takes from elsewhere. The commit is the same on every host.
ORIGINS = """
mkdir -p /run/sshd /srv/origin/shop /srv/origin/packages /etc/facter/facts.d; touch /srv/origin/packages/Packages
echo "postgresql_release=$(ls /usr/lib/postgresql)" >/etc/facter/facts.d/postgresql.txt
cd /srv/origin
echo Welcome >index.html; tar -czf assets.tar.gz --mtime=@0 index.html
cd shop
export GIT_AUTHOR_DATE='2020-01-01 00:00Z' GIT_COMMITTER_DATE='2020-01-01 00:00Z'
git init -q; echo 'exit 0' >serve; git add serve
git -c user.name=Shop -c user.email=shop@shop.test commit -qm Start; git tag v1
"""
# Touches a resource of each module.
DRIFT = """
sed -i s/^workers.*/workers=9/ /etc/shop/shop.ini; sed -i /^UMASK/d /etc/login.defs; echo extra >>/etc/shop/features
sed -i s/^work_mem.*/work_mem=1MB/ /etc/postgresql/*/main/postgresql.conf; echo '# note' >>/etc/ssh/ssh_config
rm -r /opt/shop/code /opt/shop/assets/index.html /etc/tmpfiles.d/shop.conf /etc/apt/apt.conf.d/*no-recommends
chmod 644 /etc/sudoers.d/*admins
"""


@dataclass
class Setting:
    """`modules` has each module's directory by its name."""

    server: PuppetServer
    modules: dict[str, Path]


@contextmanager
def setting(modules: Path | None) -> Iterator[Setting]:
    with layers.puppet_server_8() as (server, packaged):
        if modules:
            yield Setting(server, {path.name: path for path in sorted(modules.glob("*/"))})
        else:
            yield Setting(server, {module_name(package): packaged / package for package in DEBIAN_PACKAGES})


def serve(server: PuppetServer, name: str, modules: dict[str, Path]) -> Path:
    # A server with default settings has no code id, and so no static catalogs.
    settings = {"environment.conf": "modulepath = modules\nenvironment_timeout = unlimited\nstatic_catalogs = false\n"}
    directory = server.environment(name, files=roles.files_in(ENVIRONMENTS / name) | settings)
    for module, source in modules.items():
        shutil.copytree(source, directory / "modules" / module, ignore=shutil.ignore_patterns(".git", "spec"))
    return directory


class Comparison:
    """Twin hosts in one environment: Puppet manages one, and ragent the other."""

    def __init__(self, server: PuppetServer, twins: Twins, environment: str) -> None:
        self.server = server
        self.twins = twins
        self.rival = AGENTS[twins.ours.release]
        self.arguments = ("agent", "--onetime", "--no-daemonize", "--detailed-exitcodes", "--logdest=console")
        self.arguments += (*server.flags, f"--environment={environment}")

    def make_changes(self) -> None:
        """Both agents must report the same events."""
        puppet = self.twins.theirs.puppet
        ragent = self.twins.ours.ragent
        for run in roles.side_by_side(self.arguments, puppet, ragent):
            problems = [line for line in run.output.splitlines() if not line.startswith("Notice:")]
            check(run.code == 2, "\n".join([f"a run gave {run.code}, not 2:", *problems]))
        theirs = roles.comparable_events(roles.puppet_events(puppet))
        ours = roles.comparable_events(ragent.events())
        for reference in theirs.keys() & ours.keys():
            for their_event, our_event in zip(theirs[reference], ours[reference], strict=False):
                # Of a vcsrepo, Puppet can't tell whether a change is corrective.
                if their_event["corrective_change"] is None:
                    our_event["corrective_change"] = None
                    our_event["message"] = our_event["message"].removesuffix(" (corrective)")
        wrong = {it: (theirs.get(it), ours.get(it)) for it in theirs | ours if theirs.get(it) != ours.get(it)}
        check(not wrong, f"the events of {self.rival} and ragent differ: {wrong}")

    def quiet_runs(self, work: str, repeat: int, targets: Targets) -> tuple[Figures, Figures]:
        """Puppet's figures and ragent's, shown with the number of resources. They take turns on one host."""
        host = self.twins.ours
        agent = host.ragent
        programs = {self.rival: "puppet", "ragent": agent.program}
        traces: dict[str, list[Trace]] = {who: [] for who in programs}
        facts = {}
        counts = {}
        # For changed plugins, and ragent's caches.
        agent.run(*self.arguments).expect(0)
        for _ in range(repeat):
            for who, program in programs.items():
                _, *arguments = agent.command(*self.arguments)
                traces[who].append(trace([*host.entrance, program, *arguments]))
                facts[who] = self.server.facts(agent.certname)
                counts[who] = count_resources(agent)
        wrong = differences(facts[self.rival], facts["ragent"])
        check(not wrong, f"the facts differ: {wrong}")
        check(counts[self.rival] == counts["ragent"], f"the numbers of resources differ: {counts}")
        theirs = traces[self.rival]
        ours = traces["ragent"]
        targets.at_most(f"{work}, commands run more often than by {self.rival}", repeats(ours[-1], theirs[-1]), 0)
        figures = medians(theirs, ours[-1]), medians(ours, theirs[-1])
        for who, figure in zip(programs, figures, strict=True):
            show(f"{work} ({counts[who]})", who, figure)
        return figures


def count_resources(agent: Any) -> int:
    """In its last report."""
    counts = {name: count for name, _, count in agent.report()["metrics"]["resources"]["values"]}
    return int(counts["total"])


def repeats(ours: Trace, theirs: Trace) -> int:
    """How many of Puppet's commands ragent ran more often."""
    limits = theirs.commands()
    repeated = [command for command, count in ours.commands().items() if 0 < limits[command] < count]
    for command in repeated:
        show("run more often", "ragent", " ".join(command))
    return len(repeated)


def add_statement_to_plugins(environment: Path) -> None:
    for path in environment.glob("modules/*/lib/**/*.rb"):
        path.write_bytes(path.read_bytes() + ADDED_STATEMENT)


def describe(modules: dict[str, Path]) -> str:
    versions = {name: json.loads((path / "metadata.json").read_text())["version"] for name, path in modules.items()}
    return ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))


def role(setting: Setting, repeat: int, targets: Targets) -> None:
    server = setting.server
    environment = serve(server, "role", setting.modules)
    print(f"The role's modules: {describe(setting.modules)}", flush=True)
    with ExitStack() as stack:
        comparisons = []
        for release in AGENTS:
            packages = layers.installed(release, "role")
            twins = stack.enter_context(roles.twins(server, f"{release}.test", packages, release=release))
            twins.sh(ORIGINS)
            comparisons.append(Comparison(server, twins, "role"))

        for comparison in comparisons:
            comparison.make_changes()
            work = "role"
            theirs, ours = comparison.quiet_runs(work, repeat, targets)
            ratio = f"of {comparison.rival} / ragent"
            targets.at_least(f"{work}, CPU {ratio}", theirs.whole_cpu / ours.whole_cpu, 6)
            targets.at_least(f"{work}, own CPU {ratio}", theirs.own_cpu / ours.own_cpu, 10)
            targets.at_least(f"{work}, memory {ratio}", theirs.memory / ours.memory, 2)

        add_statement_to_plugins(environment)
        for comparison in comparisons:
            comparison.twins.sh(DRIFT)
            comparison.make_changes()
            work = "role, every plugin changed"
            theirs, ours = comparison.quiet_runs(work, min(repeat, 2), targets)
            targets.at_least(f"{work}, CPU of {comparison.rival} / ragent", theirs.whole_cpu / ours.whole_cpu, 4)


def own_ruby(setting: Setting, repeat: int, targets: Targets) -> None:
    """A fact that requires Puppet, a classic type with an autorequire, a Resource API type, and 200 files."""
    serve(setting.server, "site", {})
    with roles.twins(setting.server, "site.test", release="trixie") as twins:
        comparison = Comparison(setting.server, twins, "site")
        comparison.make_changes()
        work = "a site's own Ruby"
        theirs, ours = comparison.quiet_runs(work, repeat, targets)
    targets.at_least(f"{work}, CPU of {comparison.rival} / ragent", theirs.whole_cpu / ours.whole_cpu, 10)

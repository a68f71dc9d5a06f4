"""Ten times the work, for every type: alone, and with a file and a notify after each resource."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.meter import Targets, check, measure, show
from bench.workloads import apply_command
from support import throwaway
from support.agent import res

Resource = dict[str, Any]
MOST_GROWTH = 12
# The smaller of the two sizes.
SIZE = int(os.environ.get("RAGENT_BENCH_SIZE", "1000"))
PACKAGE = (
    "Package: item&\\nStatus: install ok installed\\nVersion: 1\\nArchitecture: all\\nMaintainer: -\\nDescription: -\\n"
)
ADD_USERS = '$SEQ | awk \'{print "u" $1 ":x:" 20000 + $1 ":100::/:/bin/sh"}\' >>/etc/passwd'
ADD_GROUPS = '$SEQ | awk \'{print "g" $1 ":x:" 20000 + $1 ":u" $1}\' >>/etc/group'
SECOND_SOURCE = "sed -Ei 's/^(passwd|group):.*/\\1: files systemd/' /etc/nsswitch.conf"
MAKE_DIRECTORIES = "$SEQ | xargs mkdir; $SEQ | sed 's|$|/index|' | xargs touch"


@dataclass(frozen=True)
class Work:
    """`each` gives the resource with a number. `set_up` runs in /srv, where `$SEQ` prints all the numbers."""

    each: Callable[[int], Resource]
    set_up: str = ""
    once: tuple[Resource, ...] = ()
    # Slow work gets this many times fewer resources.
    fewer: int = 1
    fails: bool = False
    # Each resource is followed by a command, which could change anything.
    between_commands: bool = False


def line(n: int, **more: Any) -> Resource:
    return res("File_line", n, path="/srv/conf", line=f"key{n} = 1", match=f"^key{n} =", **more)


def fragment(n: int) -> Resource:
    return res("Concat_fragment", n, target="/srv/conf", content=f'{{"list": [{n}], "k{n}": 1}}')


def repository(n: int, **more: Any) -> Resource:
    return res("Yumrepo", f"r{n}", baseurl="file:///srv", **more)


def paired_failure(n: int) -> Resource:
    if n % 2:
        return res("Notify", f"held{n}", within="Class[B]", require=f"File[/srv/missing/{n - 1}]")
    return res("File", f"/srv/missing/{n}", within="Class[A]", content="")


CLASSES = res("Class", "A", within="Stage[main]", before="Class[B]"), res("Class", "B", within="Stage[main]")
WORKS = {
    "anchor": Work(lambda n: res("Anchor", n)),
    "concat_file": Work(lambda n: res("Concat_file", f"/srv/{n}")),
    "concat_fragment": Work(fragment, once=(res("Concat_file", "/srv/conf"),)),
    "concat_fragment, JSON": Work(fragment, once=(res("Concat_file", "/srv/conf", format="json"),)),
    "cron": Work(lambda n: res("Cron", n, command=f"/bin/job {n}", user="root", minute=1), fewer=2),
    "exec": Work(lambda n: res("Exec", n, command="/bin/true"), fewer=5),
    "file": Work(lambda n: res("File", f"/srv/{n}", content=str(n))),
    "file, beside a like-named tree": Work(
        lambda n: res("File", f"/srv/{n}/index", ensure="file"),
        f"{MAKE_DIRECTORIES}; mkdir tree; cd tree; {MAKE_DIRECTORIES}",
        (res("File", "/srv/tree", recurse=True, purge=True),),
    ),
    "file, purges": Work(lambda n: res("File", f"/srv/{n}", recurse=True, purge=True), MAKE_DIRECTORIES),
    "file, paired failures": Work(paired_failure, once=CLASSES, fails=True),
    "file_line": Work(line, "$SEQ | sed 's/.*/key& = 0/' >conf"),
    "file_line, in a chain": Work(lambda n: line(n, require=f"File_line[{n - 1}]" if n else None), "touch conf"),
    "filebucket": Work(lambda n: res("Filebucket", n)),
    "group": Work(lambda n: res("Group", f"g{n}", gid=20000 + n), ADD_GROUPS, fewer=10),
    "group, absent, beside systemd": Work(
        lambda n: res("Group", f"gone{n}", ensure="absent"), f"{ADD_GROUPS}; {SECOND_SOURCE}"
    ),
    "host": Work(lambda n: res("Host", f"h{n}", ip="192.0.2.1")),
    "ini_setting": Work(lambda n: res("Ini_setting", n, path="/srv/conf", section=n % 20, setting=f"k{n}", value=1)),
    "ini_subsetting": Work(lambda n: res("Ini_subsetting", n, path="/srv/conf", section=n, setting="k", subsetting=1)),
    "mailalias": Work(lambda n: res("Mailalias", f"a{n}", recipient="root")),
    "mount": Work(lambda n: res("Mount", f"/mnt/{n}", ensure="defined", device="none", fstype="tmpfs")),
    "notify": Work(lambda n: res("Notify", f"own{n}")),
    "package": Work(lambda n: res("Package", f"item{n}"), f"$SEQ | sed 's/.*/{PACKAGE}/' >>/var/lib/dpkg/status"),
    "resources": Work(
        lambda n: res("Host", f"h{n}", ip="192.0.2.1"),
        "$SEQ | sed 's/.*/192.0.2.2 stray&/' >/etc/hosts",
        (res("Resources", "host", purge=True),),
    ),
    "schedule": Work(lambda n: res("Schedule", n, period="daily")),
    "service": Work(lambda n: res("Service", n, ensure="running", provider="base", status="/bin/true"), fewer=5),
    "ssh_authorized_key": Work(lambda n: res("Ssh_authorized_key", n, user="root", type="rsa", key="A" * 540)),
    "sshkey": Work(lambda n: res("Sshkey", f"h{n}", type="rsa", key="A" * 540, target="/srv/conf")),
    "tidy": Work(lambda n: res("Tidy", f"/srv/{n}", recurse=True), MAKE_DIRECTORIES),
    "user": Work(lambda n: res("User", f"u{n}", uid=20000 + n), ADD_USERS, fewer=10),
    "user, absent, beside systemd": Work(
        lambda n: res("User", f"gone{n}", ensure="absent"), f"{ADD_USERS}; {SECOND_SOURCE}"
    ),
    "user, inclusive, beside systemd": Work(
        lambda n: res("User", f"u{n}", groups=[f"g{n}"], membership="inclusive"),
        f"{ADD_USERS}; {ADD_GROUPS}; {SECOND_SOURCE}",
    ),
    "yumrepo": Work(repository, "mkdir /etc/yum.repos.d"),
    "yumrepo, between commands": Work(repository, "mkdir /etc/yum.repos.d", fewer=5, between_commands=True),
    "yumrepo, in one file": Work(lambda n: repository(n, target="/srv/conf")),
}


def resources(work: Work, count: int, is_interleaved: bool) -> list[Resource]:
    listed = list(work.once)
    for n in range(count):
        listed.append(work.each(n))
        if work.between_commands:
            listed.append(res("Exec", f"after{n}", command="/bin/true"))
        if is_interleaved:
            listed += [res("File", f"/opt/{n}", content=str(n)), res("Notify", n)]
    return listed


def trial(work: Work, count: int, is_interleaved: bool, layer: Path) -> list[float]:
    """CPU, memory and bytes written, of the first run and then of the second."""
    figures = []
    with throwaway.start(layer) as host:
        host.sh(f"cd /srv; SEQ='seq 0 {count - 1}'; {work.set_up}")
        command = [*apply_command(host.ragent, resources(work, count, is_interleaved)), "--detailed-exitcodes"]
        # A shell's counters include those of its children.
        counting = ["sh", "-c", '"$@"; echo "code: $?" >/run/cost; cat /proc/$$/io >>/run/cost', "-"]
        for _ in range(2):
            cost = measure([*host.entrance, *counting, *command])
            counters = dict(re.findall(r"(\w+): (\d+)", host.sh("cat /run/cost")))
            check(int(counters["code"]) in ((4, 6) if work.fails else (0, 2)), f"the run gave {counters['code']}")
            figures += [cost.cpu, cost.memory, int(counters["wchar"])]
        changed = {name for name, events in host.ragent.events().items() if events[0]["status"] == "success"}
        check(all(name.startswith(("Notify[", "Exec[")) for name in changed), "the second run changed something")
    return figures


def install_tools(host: throwaway.Throwaway) -> None:
    host.install("cron")
    # Its package would bring all of systemd.
    module = next(Path("/usr/lib").glob("*/libnss_systemd.so.2"))
    host.write(module, module.read_bytes())


def every_type(_: Path, repeat: int, targets: Targets) -> None:
    """Each figure is the least of its trials, since other work on the machine only adds to it."""
    with throwaway.layer(install_tools) as layer:
        for name, work in WORKS.items():
            count = SIZE // work.fewer
            for is_interleaved in (False, True):
                small, large = (
                    [
                        min(it)
                        for it in zip(*(trial(work, n, is_interleaved, layer) for _ in range(repeat)), strict=True)
                    ]
                    for n in (count, 10 * count)
                )
                ratios = [more / less for less, more in zip(small, large, strict=True)]
                cpu, memory, written = (max(ratios[at], ratios[at + 3]) for at in range(3))
                how = "interleaved" if is_interleaved else "alone"
                costs = f"{large[0]:6.2f} s CPU {large[1]:4.0f} MiB"
                show(f"{name} {10 * count}", how, f"{costs}  growth {cpu:.1f} / {memory:.1f} / {written:.1f}")
                targets.at_most(f"{name}, {how}, the worst growth", max(ratios), MOST_GROWTH)

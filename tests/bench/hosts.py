"""Packages and services, on throwaway hosts."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from bench.meter import Targets, check, measure, median, show
from bench.workloads import apply_command
from support import guest, throwaway
from support.agent import catalog, res
from support.packages import build_deb, publish_debs


def install_packages(_: Path, repeat: int, targets: Targets) -> None:
    names = [f"item{number}" for number in range(20)]

    def publish_packages(host: Any) -> None:
        for name in names:
            build_deb(host, name, "1")
        publish_debs(host)

    def install(agent_name: str) -> Any:
        with throwaway.start(repository) as host:
            command = apply_command(getattr(host, agent_name), [res("Package", name) for name in names])
            cost = measure([*host.entrance, *command])
            check(host.sh("dpkg-query -Wf '${db:Status-Status} ' 'item*'") == "installed " * 20, "a package is missing")
            return cost

    with throwaway.layer(publish_packages) as repository:
        cost = {who: median(install(who.lower()) for _ in range(repeat)) for who in ("Puppet", "ragent")}
    for who, figure in cost.items():
        show("20 packages, first", who, figure)
    targets.at_least("20 packages, wall time of Puppet / ragent", cost["Puppet"].wall / cost["ragent"].wall, 3)


def count_processes(directory: Path, _: int, targets: Targets) -> None:
    """In a guest with real systemd. The packages are entries in dpkg's database, which is all that a check reads."""
    packages = [f"item{number}" for number in range(300)]
    services = [f"service{number}" for number in range(50)]
    entry = (
        "Package: {}\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n\n"
    )
    unit = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"

    def set_up(host: Any) -> None:
        host.sh("cat >>/var/lib/dpkg/status", "".join(map(entry.format, packages)).encode())
        for name in services:
            host.write(f"/etc/systemd/system/{name}.service", unit)
        strace = str(shutil.which("strace"))
        for path in (strace, *re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", strace], text=True))):
            if not host.succeeds(f"test -e {path}"):
                host.write(path, Path(path).read_bytes(), "755")

    resources = [res("Package", name, ensure="installed") for name in packages]
    resources += [res("Service", name, ensure="running", enable=True) for name in services]
    with throwaway.layer(set_up) as layer, guest.boot(directory, layer) as host:
        host.sh(f"systemctl enable --now {' '.join(services)}")
        host.write("/root/catalog.json", json.dumps(catalog(*resources)))
        command = shlex.join(host.ragent.command("apply", "--catalog=/root/catalog.json", "--detailed-exitcodes"))
        host.sh(f"strace -f -qq -e trace=clone,clone3,fork,vfork -e status=successful -o /root/trace {command}")
        calls = [line for line in host.sh("cat /root/trace").splitlines() if re.search(r"(clone3?|fork)\(", line)]
    children = sum("CLONE_THREAD" not in call for call in calls)
    show("300 packages, 50 services", "ragent", f"{children} child processes")
    targets.at_most("300 packages and 50 services, child processes", children, 5)

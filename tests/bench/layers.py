"""Throwaway hosts with the packages of tests/bench/extra-packages, and Puppet Server 8 on one of them."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support import extra_packages, throwaway
from support.agent import DEBIAN_MODULES, TEST_CACHE
from support.puppet_server import PuppetServer, serving

LISTS = Path(__file__).with_name("extra-packages")
SERVER_RELEASE = "trixie"


def installed(release: str, name: str) -> Path:
    """A layer with a list's packages. It is kept beside them, and goes when they are fetched again."""
    kept = TEST_CACHE / "extra-packages" / f"{release}-{name}" / "layer"
    if kept.exists():
        return kept

    def install(host: Any) -> None:
        host.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", "755")
        extra_packages.install(host, name, LISTS)
        host.sh("rm /usr/sbin/policy-rc.d; apt-get update")

    print(f"Installing the packages of {release}-{name} in {kept}", flush=True)
    unfinished = kept.with_suffix(".part")
    shutil.rmtree(unfinished, ignore_errors=True)
    with throwaway.layer(install, release=release) as layer:
        # Only cp keeps an overlay's marks of removed files.
        subprocess.run(["cp", "--archive", layer, unfinished], check=True)
    return unfinished.rename(kept)


@contextmanager
def puppet_server_8() -> Iterator[tuple[PuppetServer, Path]]:
    """The running server, and the directory of Debian's module packages on its host."""
    with throwaway.start(installed(SERVER_RELEASE, "server"), release=SERVER_RELEASE) as host:
        home = host.shared / "server"
        home.mkdir()
        with serving(home, host) as server:
            yield server, host.root / DEBIAN_MODULES.relative_to("/")

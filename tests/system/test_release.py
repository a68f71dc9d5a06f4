"""The release build, as packages and through `cargo install`. It takes minutes, so tests/long asks for it."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support import shipped
from support.agent import res
from support.plugins import TrialHost, deferred

__test__ = os.environ.get("RAGENT_TEST_LONG") == "1"


def follow(example, offline="true"):
    """Both builds share one target directory. The tests have no network, and tests/run has fetched the crates."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", shipped.PROJECT / "target")).resolve()
    environment = os.environ | {"CARGO_TARGET_DIR": str(target), "CARGO_NET_OFFLINE": offline, "CARGO_NET_RETRY": "0"}
    return subprocess.check_output(["sh", "-ec", example], cwd=shipped.PROJECT, env=environment, text=True)


def test_one_command_builds_both_packages(throwaway):
    deb, rpm = map(Path, follow(shipped.examples("install", "Building the packages")[0]).split())
    throwaway.install("rpm")
    for package, install, remove in [(deb, "dpkg -i", "dpkg --purge"), (rpm, "rpm -i --nodeps", "rpm --erase")]:
        throwaway.write(f"/root/{package.name}", package.read_bytes())
        throwaway.sh(f"{install} /root/{package.name}")
        assert throwaway.sh("/usr/bin/ragent facts show kernel --value-only") == "Linux\n"
        throwaway.sh(f"{remove} ragent; test ! -e /usr/bin/ragent")


def test_cargo_install_gives_a_whole_agent(tmp_path):
    example = shipped.examples("install", "From source")[0].replace("/usr/local", str(tmp_path))
    # Offline, cargo clones nothing, and online it wants the registry. Here it gets only as far as the clone.
    follow(f"{example.strip()} || :", offline="false")
    follow(example)
    installed = TrialHost(tmp_path / "host", program=str(tmp_path / "bin/ragent")).use(tmp_path)
    installed.apply(res("File", tmp_path / "made", content=deferred("upcase", "by ruby"))).expect(2)
    assert (tmp_path / "made").read_text() == "BY RUBY"


@pytest.mark.parametrize("kind", ["deb", "rpm"])
def test_the_packages_need_no_newer_glibc_than_el7_has(kind):
    package = follow(f"packaging/build {kind}").strip()
    query = ["dpkg-deb", "--field", package, "Depends"] if kind == "deb" else ["rpm", "-qp", "--requires", package]
    needed = re.findall(r"(?:GLIBC_|libc6 \(>= )2\.(\d+)", subprocess.check_output(query, text=True))
    assert max(map(int, needed)) <= 17

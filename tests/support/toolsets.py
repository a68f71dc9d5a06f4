"""Packages that tests/prepare/toolsets has fetched for a few tests."""

import shutil
from pathlib import Path

import pytest

from support.agent import TEST_CACHE

LISTS = Path(__file__).parents[1] / "toolsets"


def install(host, name):
    """Installs those of tests/toolsets/RELEASE-NAME.txt on a throwaway host."""
    toolset = f"{host.release}-{name}"
    cache = TEST_CACHE / "toolsets" / toolset
    if not (cache / "recipe").exists():
        pytest.skip(f"tests/prepare/toolsets has not fetched {toolset}")
    shutil.copytree(cache / "debs", host.root / "srv/toolset")
    host.sh("echo 'deb [trusted=yes] file:/srv/toolset ./' >/etc/apt/sources.list.d/toolset.list; apt-get update")
    host.install(*(LISTS / f"{toolset}.txt").read_text().split())
    host.sh("rm -r /srv/toolset /etc/apt/sources.list.d/toolset.list")

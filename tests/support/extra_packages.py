"""Packages that tests/prepare/extra-packages has fetched for a few tests."""

import shutil
from pathlib import Path

import pytest

from support.agent import TEST_CACHE

LISTS = Path(__file__).parents[1] / "extra-packages"


def install(host, name, lists=LISTS):
    """Installs those of RELEASE-NAME.txt on a throwaway host."""
    package_set = f"{host.release}-{name}"
    cache = TEST_CACHE / "extra-packages" / package_set
    if not (cache / "recipe").exists():
        pytest.skip(f"tests/prepare/extra-packages has not fetched {package_set}")
    shutil.copytree(cache / "debs", host.root / "srv/extra")
    host.sh("echo 'deb [trusted=yes] file:/srv/extra ./' >/etc/apt/sources.list.d/extra.list; apt-get update")
    host.install(*(lists / f"{package_set}.txt").read_text().split())
    host.sh("rm -r /srv/extra /etc/apt/sources.list.d/extra.list")

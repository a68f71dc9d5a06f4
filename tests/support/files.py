"""Scratch trees and mounts for the tests of file, tidy and exec."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.agent import Host, paths_below
from support.scenarios import create_files

NOBODY = 65534


def names(root):
    return {str(path.relative_to(root)) for path in paths_below(root)}


def mode_of(path):
    return path.lstat().st_mode & 0o7777


@pytest.fixture
def mount():
    """Runs mount(8) with the mount point last, and undoes it after the test."""
    points = []

    def run(*arguments):
        subprocess.run(["mount", *arguments], check=True)
        points.append(arguments[-1])

    yield run
    for point in reversed(points):
        subprocess.run(["umount", "--lazy", point], check=True)


@pytest.fixture
def open_host():
    """Like `host`, but in a directory that other users can enter."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Host(Path(directory))


@pytest.fixture
def path(host):
    """A file that exists."""
    create_files(host.files, "file")
    return host.files / "file"


@pytest.fixture
def tree(host):
    """A directory with strays in it, to which `alias` leads as well."""
    create_files(host.files, "tree/stray", "tree/strays/deep")
    (host.files / "alias").symlink_to("tree")
    return host.files / "tree"


@pytest.fixture
def settings(host):
    """The path of puppet.conf."""
    (host.state / "confdir").mkdir(exist_ok=True)
    return host.state / "confdir/puppet.conf"

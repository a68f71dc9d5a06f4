"""What a user gets: ragent's own packages, and the examples in the manual."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from support.agent import RAGENT

PROJECT = Path(__file__).parents[2]
DIRECTORY = tempfile.TemporaryDirectory()
# The tests' own binary is in /usr/local/bin.
AS_INSTALLED = "PATH=/usr/sbin:/usr/bin:/sbin:/bin\ncd /root\n"


@functools.cache
def package(kind, release=1):
    """The `deb` or `rpm` of the binary under test, built once for the session."""
    command = [PROJECT / "packaging/build", "--binary", RAGENT, "--output", DIRECTORY.name, "--release", str(release)]
    environment = os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}
    return Path(subprocess.check_output([*command, kind], env=environment, text=True).strip())


def bring(host, package):
    host.write(f"/root/{package.name}", package.read_bytes())


def examples(page, heading):
    """The code blocks under a heading of docs/PAGE.md."""
    section = (PROJECT / f"docs/{page}.md").read_text().split(f"# {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)

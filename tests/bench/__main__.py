"""Runs the parts of the benchmark. Exits with 1 if a target is missed."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from bench import growth, hosts, served, standalone, workloads
from bench.meter import Targets
from support.puppet_server import PuppetServer, serving

STANDALONE = {
    "workloads": workloads.compare,
    "scale": standalone.scale,
    "growth": growth.every_type,
    "facts": standalone.facts,
    "packages": hosts.install_packages,
    "processes": hosts.count_processes,
}
SERVED = {"sources": served.sources, "daemon": served.idle_daemon, "role": served.web_role}

parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"by default all of: {' '.join(STANDALONE | SERVED)}")
parser.add_argument("--repeat", type=int, default=3, help="trials for each median; Puppet's long runs get one")
options = parser.parse_args()
for unknown in set(options.parts) - set(STANDALONE | SERVED):
    parser.error(f"there is no part named {unknown}")

os.umask(0o022)
targets = Targets()
with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:

    @cache
    def server() -> PuppetServer:
        home = Path(scratch, "server")
        home.mkdir()
        return stack.enter_context(serving(home))

    for name in options.parts or STANDALONE | SERVED:
        directory = Path(scratch, name)
        directory.mkdir()
        if name in STANDALONE:
            STANDALONE[name](directory, options.repeat, targets)
        else:
            SERVED[name](server(), directory, options.repeat, targets)
raise SystemExit(targets.conclude())

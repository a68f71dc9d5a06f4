"""Runs the parts of the benchmark. Exits with 1 if a target is missed."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from bench import current, deploys, growth, hosts, served, standalone, undo, watching, workloads
from bench.meter import Targets
from support.puppet_server import PuppetServer, serving

# A part is called with a scratch directory, the number of trials and the targets.
STANDALONE = {
    "workloads": workloads.compare,
    "scale": standalone.scale,
    "growth": growth.every_type,
    "undo": undo.overhead,
    "facts": standalone.facts,
    "packages": hosts.install_packages,
    "processes": hosts.count_processes,
    "watch-idle": watching.idle_watching,
    "watch-units": watching.unit_repairs,
}
# These get Puppet Server 7 before those.
SERVED = {
    "sources": served.sources,
    "daemon": served.idle_daemon,
    "role": served.web_role,
    "repairs": watching.repair_time,
    "stamp-day": deploys.scaled_day,
    "stamp-costs": deploys.server_costs,
    "stamp-fleet": deploys.fleet,
}
# These get Puppet Server 8 and the modules, in place of the directory.
CURRENT = {
    "modules": current.role,
    "own-ruby": current.own_ruby,
}
PARTS = [*STANDALONE, *SERVED, *CURRENT]

parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"by default all of: {' '.join(PARTS)}")
parser.add_argument("--repeat", type=int, default=3, help="trials for each median; Puppet's long runs get one")
parser.add_argument("--modules", type=Path, help="a directory of modules for the part `modules`; by default Debian's")
options = parser.parse_args()
for unknown in set(options.parts) - set(PARTS):
    parser.error(f"there is no part named {unknown}")
if options.modules and not (options.modules / "stdlib").is_dir():
    parser.error(f"{options.modules.absolute()} has no module stdlib")

os.umask(0o022)
targets = Targets()
with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:

    @cache
    def server() -> PuppetServer:
        home = Path(scratch, "server")
        home.mkdir()
        return stack.enter_context(serving(home))

    @cache
    def current_setting() -> current.Setting:
        return stack.enter_context(current.setting(options.modules))

    for name in options.parts or PARTS:
        directory = Path(scratch, name)
        directory.mkdir()
        if name in STANDALONE:
            STANDALONE[name](directory, options.repeat, targets)
        elif name in SERVED:
            SERVED[name](server(), directory, options.repeat, targets)
        else:
            CURRENT[name](current_setting(), options.repeat, targets)
raise SystemExit(targets.conclude())

"""A watching daemon in a guest with real systemd, served by a mock server outside."""

import json
import shlex
from contextlib import contextmanager

from support.agent import Host, paths_below
from support.guest import BUILT_RAGENT
from support.mock_server import eventually
from support.watching import configure

UNIT = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"


class GuestDaemon:
    def __init__(self, guest, host):
        self.guest = guest
        self.host = host
        self.own = host.state / "vardir/state/ragent"

    def note(self):
        found = self.guest.run(f"cat {self.own}/drift.json")
        return json.loads(found.output)["watch"] if found.code == 0 else {}

    def records(self):
        text = self.guest.sh(f"for run in {self.own}/runs/*.json; do cat $run; echo; done")
        return [json.loads(line) for line in text.splitlines()]

    def wait_for(self, condition, seconds=120):
        """Waits in the guest for a shell's condition."""
        script = shlex.quote(f"until {condition}; do sleep 0.2; done")
        assert self.guest.succeeds(f"timeout {seconds} sh -c {script}"), self.guest.sh(f"cat {self.host.state}/log")


@contextmanager
def watching_in(guest, directory, server, *resources):
    host = Host(directory / "watching", program=BUILT_RAGENT)
    server.admit(host)
    server.identify_as(server.authority.issue("puppet"))
    configure(host, server="puppet", watch="repair", ruby="none", logdest=host.state / "log")
    for path in filter(lambda path: path.is_file(), paths_below(host.state)):
        guest.write(path, path.read_bytes())
    server.serve(*resources)
    guest.sh(f"systemd-run --unit=watching {shlex.join(host.command('--no-daemonize', '--verbose'))}")
    try:
        daemon = GuestDaemon(guest, host)
        eventually(server.reports, seconds=300)
        daemon.wait_for(f'grep -q \'"run":"\' {daemon.own}/drift.json')
        yield daemon
    finally:
        guest.sh("systemctl stop watching")

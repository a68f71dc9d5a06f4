"""The life of one host with real systemd and the real server, as docs/migrating.md tells it.

The tests are the steps of one story, and each starts where the last one ended. An emulated guest is slow, so Puppet's
run in it, and the rarer ways to swap, are left to `tests/long tests/guest/test_swap.py`.
"""

import json
import os
import shlex

import pytest
import yaml

from support import shipped, throwaway
from support.agent import RubyLoader

IS_LONG = "RAGENT_TEST_LONG" in os.environ
STATE = "/var/cache/puppet/state"
LINK = "/etc/systemd/system/puppet.service"
MOTD = "file { '/etc/motd': content => '%s' }\n"
SITE = MOTD + "service { 'puppet': ensure => running, enable => true }\n"
# With an init script beside it, each change to Puppet's unit costs two more reloads of systemd.
WITHOUT_INIT_SCRIPT = "rm -f /etc/init.d/puppet /etc/rc?.d/*puppet"
# Puppet takes a minute to load, and would slow everything else meanwhile.
PAUSE_PUPPET = "systemctl kill --signal=STOP puppet"
STATUS = "systemctl show --property=StatusText ragent"
IDLE = f"[[ $({STATUS}) == *'next run at'* ]]"

# It owns Puppet's unit by its other path, and does on removal what the vendors' packages do.
VENDORS_PACKAGE = """
cd /run; mkdir -p vendor/DEBIAN vendor/usr/lib/systemd/system
cp /lib/systemd/system/puppet.service vendor/usr/lib/systemd/system
printf '%s\\n' 'Package: vendor' 'Version: 1' 'Architecture: all' >vendor/DEBIAN/control
printf '%s\\n' '#!/bin/sh' 'systemctl --no-reload disable puppet.service' 'systemctl stop puppet.service' |
  install /dev/stdin vendor/DEBIAN/prerm
dpkg-deb --build vendor
"""


class Site:
    def __init__(self, guest, server):
        self.guest, self.server, self.sh = guest, server, guest.sh

    def code(self, more="", motd="managed"):
        self.server.environment("swap", SITE % motd + more)

    def follow(self, heading):
        return self.sh(shipped.examples("migrating", heading)[0])

    def wait_until(self, condition):
        """Bash pauses without starting a process, which the emulator is slow at."""
        loop = f"until {condition}; do read -t 1 <>/run/pause || :; done"
        waited = self.guest.run(f"[ -p /run/pause ] || mkfifo /run/pause; timeout 1500 bash -c {shlex.quote(loop)}")
        assert waited.code == 0, self.sh("journalctl --lines 60")

    def report_of(self, action):
        """The report of the run that `action` leads to, once that run has ended."""
        self.sh(f"rm -f {STATE}/last_run_report.yaml")
        action() if callable(action) else self.sh(action)
        self.wait_until(f"test -e {STATE}/last_run_report.yaml -a ! -e {STATE}/agent_catalog_run.lock")
        return yaml.load(self.sh(f"cat {STATE}/last_run_report.yaml"), RubyLoader)

    def run(self):
        self.wait_until(IDLE)
        return self.report_of("systemctl kill --kill-who=main --signal=USR1 ragent")

    def show(self, name, unit="ragent"):
        return self.sh(f"systemctl show --value --property={name} {unit}").strip()

    def states(self, *units):
        """`enabled/active`, for instance."""
        asked = "; ".join(f"echo $(systemctl is-enabled {unit})/$(systemctl is-active {unit})" for unit in units)
        return self.sh(asked).split()


def long(test):
    test.__test__ = IS_LONG
    return test


def changed(report):
    assert report["status"] != "failed", report["logs"]
    return {reference for reference, status in report["resource_statuses"].items() if status["changed"]}


@pytest.fixture(scope="module")
def site(guest, puppet_server):
    """Puppet enrols and converges the host outside the guest, where that takes seconds."""
    settings = f"[main]\nserverport = {puppet_server.port}\ncertname = swap.test\nenvironment = swap\n"
    puppet_server.environment("swap", MOTD % "managed")
    with throwaway.start() as before:
        before.write("/etc/puppet/puppet.conf", settings)
        before.run("echo 127.0.0.1 puppet >>/etc/hosts; puppet agent --test --keylength 2048").expect(2)
        assert "The swap is safe" in before.sh(shipped.examples("migrating", "Look first")[0])
        # Or each check would run Puppet, to learn its facts.
        before.sh("ragent config set ruby none --section main")
        files = before.sh("tar -czC / etc/motd etc/puppet/puppet.conf var/cache/puppet var/lib/puppet | base64")
    guest.sh("base64 -d | tar -xzC /", files.encode())
    guest.write("/etc/default/puppet", "PUPPET_EXTRA_OPTS=--runinterval=2h\n")
    if not IS_LONG:
        guest.sh(WITHOUT_INIT_SCRIPT)
    return Site(guest, puppet_server)


def test_installing_starts_nothing(site):
    assert "comes with ragent's package" in site.guest.run("/opt/ragent swap").expect(1).output
    site.sh("dpkg --install /srv/ragent/1/*.deb")
    assert site.states("ragent", "ragent.timer", "puppet") == ["disabled/inactive"] * 3
    assert site.show("UnitFilePreset") == "disabled"
    assert "does not run ragent" in site.sh("ragent swap --back")


def test_the_swap_finds_nothing_to_change(site):
    site.code()
    site.sh(f"systemctl enable --now puppet; {PAUSE_PUPPET}")
    assert changed(site.report_of(lambda: site.follow("Swap"))) == set()
    assert site.states("ragent", "puppet") == ["enabled/active", "alias/active"]
    assert site.show("Id", "puppet") == "ragent.service"
    assert not site.guest.succeeds("pgrep -x puppet")
    assert "--runinterval=2h" in site.sh(f"ps -o args= {site.show('MainPID')}")
    assert "already runs" in site.sh("ragent swap")
    assert site.sh("puppet config print followed_agent; puppet --version").endswith("vendor_ruby\n7.23.0\n")


def test_ragent_goes_on_from_puppets_state(site):
    site.sh("echo drift >/etc/motd")
    report = site.run()
    assert report["resource_statuses"]["File[/etc/motd]"]["corrective_change"]
    assert site.server.reports("swap.test")[-1]["transaction_uuid"] == report["transaction_uuid"]
    site.wait_until(IDLE)
    assert "The last run made changes; next run at" in site.sh("systemctl status ragent")

    of_resource = site.sh("journalctl --sync; journalctl -o cat PUPPET_RESOURCE='File[/etc/motd]'")
    of_run = site.sh(f"journalctl -o cat PUPPET_RUN={report['transaction_uuid']}")
    assert "content changed" in of_resource and "Applied catalog" not in of_resource
    assert "content changed" in of_run and of_run.count("Applied catalog") == 1


def test_a_reload_keeps_the_process_and_runs(site):
    before = site.show("MainPID")
    assert changed(site.report_of(lambda: site.follow("Watch it"))) == set()
    assert site.show("MainPID") == before


def test_a_run_restarts_its_own_service(site):
    before = site.show("MainPID")
    # The new daemon begins a run at once. Unless this one outlasts that attempt, its report would replace ours.
    outlast = f"until {STATUS} | grep -q skipped; do sleep 1; done"
    after = f"Service['puppet'] -> exec {{ 'afterwards': command => '{outlast}', provider => shell }}"
    site.code(f"File['/etc/motd'] ~> {after}", motd="edited")
    assert changed(site.run()) == {"File[/etc/motd]", "Service[puppet]", "Exec[afterwards]"}
    assert site.show("MainPID") not in (before, "0")
    assert site.show("Id", "puppet") == "ragent.service"


def test_a_run_upgrades_its_own_package(site):
    before, source = site.show("MainPID"), f"/srv/ragent/2/{shipped.package('deb', 2).name}"
    upgrade = f"package {{ 'ragent': ensure => '{source.split('_')[1]}', source => '{source}' }}"
    site.code(upgrade + "\n-> exec { '/bin/touch /root/upgraded': creates => '/root/upgraded' }", motd="edited")
    site.run()
    site.wait_until(f"test /proc/{before}/exe -ef /usr/bin/ragent -a -e /root/upgraded")
    assert site.sh("dpkg-query --show ragent").endswith("-2\n")
    assert site.show("MainPID") == before
    # The upgraded daemon begins a run of its own, which must not reach into the next step.
    site.wait_until(f"[[ $({STATUS}) == *'changed nothing'* ]]")
    assert changed(site.run()) == set()


def test_the_watchdog_restarts_a_frozen_daemon(site):
    assert site.show("WatchdogUSec") == "5min"
    site.code(motd="edited")
    site.wait_until(IDLE)
    site.guest.write("/run/systemd/system/ragent.service.d/watchdog.conf", "[Service]\nWatchdogSec=5\nRestartSec=0\n")
    site.report_of("systemctl daemon-reload; systemctl restart ragent")
    frozen = site.show("MainPID")
    site.report_of(f"kill -STOP {frozen}")
    assert site.show("MainPID") not in (frozen, "0")
    assert "Failed with result 'watchdog'" in site.sh("journalctl --unit ragent")
    site.sh("rm -r /run/systemd/system/ragent.service.d")


def test_going_back_waits_for_the_run(site):
    hold = "exec { 'hold': command => 'touch /run/held; until [ -e /run/go ]; do sleep 1; done', provider => shell }"
    site.wait_until(IDLE)
    site.code(hold, motd="edited")
    site.sh("systemctl kill --kill-who=main --signal=USR1 ragent")
    site.wait_until("test -e /run/held")
    site.code(motd="edited")
    site.sh(f"({shipped.examples('migrating', 'Going back')[0]}) >/run/back 2>&1 &")
    site.wait_until("[[ $(</run/back) == Notice:\\ Waiting* ]]")
    assert site.show("Id", "puppet") == "ragent.service"

    site.sh("touch /run/go")
    site.wait_until("[[ $(</run/back) == *'now runs Puppet'* ]]")
    site.sh(PAUSE_PUPPET)
    assert site.states("ragent", "puppet") == ["disabled/inactive", "enabled/active"]
    assert "/usr/bin/puppet agent" in site.sh(f"ps -o args= {site.show('MainPID', 'puppet')}")
    assert not site.guest.succeeds(f"test -L {LINK} -o -e /var/lib/ragent -o -L /usr/bin/puppet")
    assert site.sh("dpkg-divert --list /usr/bin/puppet") == ""


@long
def test_puppet_finds_nothing_to_change(site):
    report = site.report_of("systemctl restart puppet")
    assert changed(report) == set()
    assert "Service[puppet]" in report["resource_statuses"]


@long
def test_what_stands_in_the_way_changes_nothing(site):
    site.sh(WITHOUT_INIT_SCRIPT)
    before = site.show("MainPID", "puppet")
    site.code("notify { 'a': message => Deferred('nowhere') }")
    assert "cannot call 1 function" in site.guest.run("ragent swap").expect(2).output
    site.code()
    assert "keeps Service[puppet] running" in site.guest.run("ragent swap --timer").expect(1).output
    assert site.show("MainPID", "puppet") == before


@long
def test_starting_one_unit_stops_the_other(site):
    site.server.environment("swap", "service { 'puppet': ensure => stopped, enable => false }")
    assert changed(site.report_of("systemctl start ragent")) == {"Service[puppet]"}
    assert site.states("ragent", "puppet") == ["disabled/active", "disabled/inactive"]
    site.sh("systemctl stop ragent")


@long
def test_a_swap_that_fails_is_undone(site):
    site.sh("systemctl enable puppet; echo RAGENT_OPTS=--mistyped >/etc/default/ragent")
    assert "as it was before" in site.guest.run("ragent swap --force").expect(1).output
    assert site.states("ragent", "puppet") == ["disabled/inactive", "enabled/inactive"]
    site.sh(": >/etc/default/ragent")


@long
def test_a_run_can_make_the_swap(site):
    site.server.environment("swap", shipped.examples("migrating", "A fleet")[0])
    site.guest.run("ragent --test").expect(2)
    assert site.states("ragent", "puppet") == ["enabled/active", "alias/active"]


@long
def test_replacing_the_vendors_package_leaves_ragent_running(site):
    site.sh(VENDORS_PACKAGE + "dpkg --install /run/vendor.deb")
    before = site.show("MainPID")
    site.sh("dpkg --remove vendor")
    assert site.states("ragent", "puppet") == ["enabled/active", "alias/active"]
    assert site.show("MainPID") != before

    site.sh("systemctl stop puppet; dpkg --install /run/vendor.deb")
    assert site.states("ragent") == ["enabled/inactive"]
    site.sh("systemctl start ragent")


@long
def test_the_link_can_be_removed_from_a_running_daemon(site):
    before = site.show("MainPID")
    site.follow("Catalogs that manage Puppet's service")
    assert site.states("ragent", "puppet") == ["enabled/active", "disabled/inactive"]
    assert site.show("MainPID") == before


@long
def test_the_timer_and_removal(site):
    site.server.environment("swap", MOTD % "edited")
    site.guest.write("/etc/cron.d/old", "0 * * * * root puppet agent --onetime\n")
    assert "/etc/cron.d/old seems to start" in site.sh("ragent swap --timer")
    assert site.states("ragent.timer", "ragent", "puppet") == ["enabled/active", *["disabled/inactive"] * 2]
    assert json.loads(site.sh("cat /var/lib/ragent/swap.json"))["puppet_was_enabled"]
    assert changed(site.report_of(f"systemctl start {site.show('Unit', 'ragent.timer')}")) == set()

    site.sh("dpkg --remove ragent")
    assert site.states("puppet") == ["enabled/inactive"]
    assert site.sh("find /etc/systemd/system -lname '*ragent*'; systemctl is-active ragent.timer || :") == "inactive\n"

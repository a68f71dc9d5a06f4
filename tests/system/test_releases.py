"""ragent acts as the installed agent: Puppet 7, Puppet 8 or OpenVox 9."""

import json
import re

import pytest

from support.agent import res
from support.plugins import sensitive
from support.throwaway import on_every_release

# They name this host or this program, or Puppet works them out per environment or per command.
OWN_SETTINGS = {"followed_agent", "http_user_agent", "modulepath", "name", "color", "ciphers", "srv_domain"}
OWN_SETTINGS |= {"catalog_terminus", "catalog_cache_terminus"}
# Debian's patch changes it, and only a server uses it.
OWN_SETTINGS |= {"reports"}


def printed(output):
    return dict(line.partition(" = ")[::2] for line in output.splitlines() if " = " in line)


@on_every_release
def test_the_defaults_are_those_of_the_installed_agent(throwaway):
    theirs = printed(throwaway.sh("puppet config print --section agent"))
    ours = printed(throwaway.sh("ragent config print --section agent"))
    reference = throwaway.sh("ragent config reference").split("## Accepted")[0]
    honoured = [name for name in theirs if f"| `{name}` |" in reference and name not in OWN_SETTINGS]
    assert len(honoured) > 80
    assert {name: ours[name] for name in honoured} == {
        name: re.sub(r'^\[|\]$|"| (?=")', "", theirs[name]) for name in honoured
    }
    assert f" {throwaway.sh('puppet --version').strip()} with Facter " in ours["followed_agent"]


@pytest.mark.parametrize("release", ["trixie"])
def test_settings_beat_the_release_and_no_agent_means_puppet_8(throwaway):
    ask = "ragent config print include_legacy_facts preprocess_deferred --render-as json"
    throwaway.write("/etc/puppet/puppet.conf", "include_legacy_facts = true\n")
    assert json.loads(throwaway.sh(ask)) == {"include_legacy_facts": True, "preprocess_deferred": False}
    assert json.loads(throwaway.sh(f"{ask} --puppet_version 7.34.0"))["preprocess_deferred"] is True
    throwaway.sh("rm -r /usr/lib/ruby/vendor_ruby/puppet")
    assert throwaway.sh("ragent config print followed_agent") == (
        "Puppet 8.10.0 with Facter 4.10.0; no agent is installed\n"
    )


@on_every_release
def test_noop_events_and_the_report_are_those_of_the_installed_agent(twins):
    twins.use_modules("puppetlabs-stdlib", "puppetlabs-inifile", "puppetlabs-host-core", "puppetlabs-mailalias-core")
    for host in (twins.theirs, twins.ours):
        host.write("/usr/share/puppet/modules/trial/lib/puppet/type/lamp.rb", LAMP)
        host.sh(f"ln -s /usr/share/puppet/modules/trial {host.puppet.modules}/trial")
    twins.sh("cd /srv; echo a >edited; echo a >gone; echo a >same; echo a=1 >ini; ln -s a link; useradd old")
    twins.apply(
        res("File", "/srv/new", content="b"),
        res("File", "/srv/edited", content="b", mode="0600", owner="daemon"),
        res("File", "/srv/gone", ensure="absent"),
        res("File", "/srv/same", content="a\n"),
        res("File", "/srv/link", ensure="link", target="b"),
        res("File", "/srv/directory", ensure="directory"),
        res("File", "/srv/secret", content=sensitive("hunter2")),
        res("Exec", "/bin/true"),
        res("Notify", "hello"),
        res("Package", "tree", ensure="present"),
        res("Package", "procps", ensure="absent"),
        res("User", "new", ensure="present"),
        res("User", "old", shell="/bin/false", comment="Old", groups=["adm"], password="$6$x"),
        res("Group", "team", ensure="present"),
        res("Service", "idle", ensure="running", provider="base", start="true", status="false"),
        res("Host", "db", ip="10.0.0.1"),
        res("Mailalias", "ops", recipient="root"),
        res("File_line", "line", path="/srv/same", line="c"),
        res("Ini_setting", "a", path="/srv/ini", setting="a", value="2"),
        res("Lamp", "desk", colour="red"),
        flags=["--noop"],
    )
    theirs, ours = twins.theirs.puppet.report(), twins.ours.ragent.report()
    for key in ("puppet_version", "report_format"):
        assert ours[key] == theirs[key]
    declared = [
        {it for it in report["resource_statuses"] if not re.match("Schedule|Filebucket", it)}
        for report in (theirs, ours)
    ]
    assert declared[0] == declared[1]


LAMP = """
Puppet::Type.newtype(:lamp) do
  newparam(:name)
  newproperty(:colour) do
    def retrieve() 'dark' end
    def change_to_s(_, wanted) "painted #{wanted}" end
  end
end
"""

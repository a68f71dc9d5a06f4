"""The modules' fact files: their native equivalents against the originals, and how the rest run in Ruby.

The originals are those of the throwaway hosts, and those in each directory of $RAGENT_TEST_CACHE/module-releases. To
try another version before you add it to the table, unpack it as module-releases/NAME/puppetlabs-stdlib or the like.
With RAGENT_TEST_RELEASE=NAME, the tests that compare types give Puppet that version too.
"""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.agent import DEBIAN_MODULES, MODULE_RELEASES, modules_of
from support.throwaway import on_every_release

ORIGINALS = sorted(DEBIAN_MODULES.glob("*/lib/facter/*.rb"))
BANNERS = {
    "apache2": "Server version: Apache/2.4.62 (Debian)\nServer built: today",
    "haproxy": "HAProxy version 2.6.12-1+deb12u1 2023/12/16 - https://haproxy.org/\nStatus: supported",
    "iptables": "iptables v1.8.9 (nf_tables)",
    "ip6tables": "ip6tables of no version",
    "mysql": "mysql  Ver 15.1 Distrib 10.11.6-MariaDB, for debian-linux-gnu",
    "mysqld": "mysqld  Ver 10.11.6-MariaDB-0+deb12u1 for debian-linux-gnu",
    "nginx": "nginx version: nginx/1.26.3",
    "redis-server": "Redis server v=7.0.15 sha=00000000:0 malloc=jemalloc-5.3.0",
    "ssh": "OpenSSH_10.0p2 Debian-7, OpenSSL 3.5.1 1 Jul 2025",
    "sudo": "Sudo version 1.9.16p2\nConfigure options: none",
    "svn": "1.14.5",
    "sshd": "unknown option -- V\nOpenSSH_6.6.1p1 Debian-2, OpenSSL 3.0",
    "systemctl": "systemd 252 (252.38-1~deb12u1)\nsystemd-networkd.service disabled enabled",
    "wget": "",
}


def show(agent, *flags, **options):
    """The facts, and what was logged before them."""
    output = agent.run("facts", "show", "--render-as=json", *flags, **options).expect(0).output
    log, brace, rest = output.partition('{"')
    return json.JSONDecoder().raw_decode(brace + rest)[0], log


def install(agent, files):
    directory = agent.state / "vardir/lib/facter"
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


def originals(*names):
    helper = DEBIAN_MODULES / "puppetlabs-stdlib/lib/facter/util/puppet_settings.rb"
    files = {path.name: path.read_text() for path in ORIGINALS if not names or path.stem in names}
    return files if names else files | {"util/puppet_settings.rb": helper.read_text()}


def agree(agent):
    """Without Ruby, the agent must give each fact that the files give in Ruby, and no other."""
    with ThreadPoolExecutor() as pool:
        flags = ["--no-native_facts"], ["--ruby=none"], ["--no-native_facts", "--ruby=none"]
        (theirs, _), (ours, log), (core, _) = pool.map(lambda each: show(agent, *each), flags)
    assert "missing" not in log
    theirs, ours = ({name: facts[name] for name in facts.keys() - core.keys()} for facts in (theirs, ours))
    assert ours == theirs
    return ours


def offer_upgrade(host, package, origin):
    """Makes apt believe in a newer version of an installed package."""
    entry = f"Package: {package}\nVersion: 99:1\nArchitecture: all\nFilename: x.deb\nSize: 1\n"
    host.write(f"/srv/{package}/Packages", entry)
    host.sh(f"""cd /srv/{package}
        printf 'Label: {origin}\\nDate: Sat, 01 Jan 2022 00:00:00 UTC\\nSHA256:\\n %s %s Packages\\n' \\
            $(sha256sum <Packages | cut -c-64) $(stat -c%s Packages) >Release
        echo 'deb [trusted=yes] file:/srv/{package} ./' >/etc/apt/sources.list.d/{package}.list
        apt-get update""")


@pytest.mark.parametrize(
    "modules", ["bookworm", "trixie", "forky", *sorted(it.name for it in MODULE_RELEASES.glob("*/"))]
)
def test_native_facts_are_those_of_the_original_files(throwaway, modules):
    other = {path.name: path.read_text() for path in modules_of(modules).glob("*/lib/facter/*.rb")}
    assert len(ORIGINALS) >= 24 and other
    install(throwaway.ragent, originals() | other)
    bare = agree(throwaway.ragent)
    assert (bare["package_provider"], bare["service_provider"], bare["systemd"]) == ("apt", "debian", False)

    for program, banner in BANNERS.items():
        throwaway.write(f"/usr/local/bin/{program}", f"#!/bin/sh\ncat <<END\n{banner}\nEND\n", "755")
    throwaway.sh("install -D /dev/null /var/lib/apt/periodic/update-success-stamp; touch /run/reboot-required")
    throwaway.sh("cd /etc/apt/sources.list.d; touch b.sources z.sources .hidden.list")
    throwaway.name_process_1("systemd")
    given = {"pe_build": "2023.8.1", "macaddress": "52:54:00:fe:01:9a"}
    throwaway.write("/etc/facter/facts.d/given.json", json.dumps(given))
    offer_upgrade(throwaway, "debconf", "Debian-Security")
    offer_upgrade(throwaway, "adduser", "Debian")
    full = agree(throwaway.ragent)
    assert (full["apt_updates"], full["apt_package_security_updates"]) == (2, ["debconf"])
    assert (full["haproxy_version"], full["ssh_server_version_release"]) == ("2.6.12", "6.6.1")
    assert full["systemd_internal_services"]["systemd-networkd.service"] == "disabled"
    assert len(full) >= len(bare) + 24


def test_simulated_upgrades_are_kept_until_an_input_changes(throwaway):
    install(throwaway.ragent, originals("apt_updates"))
    throwaway.sh("mv /usr/bin/apt-get /usr/bin/apt-get.real")
    throwaway.write("/usr/bin/apt-get", '#!/bin/sh\necho "$1" >>/calls\nexec apt-get.real "$@"\n', "755")

    def look():
        throwaway.write("/calls", "")
        facts, _ = show(throwaway.ragent, "--ruby=none")
        return facts.get("apt_package_updates"), throwaway.sh("cat /calls").count("-s")

    assert [look(), look()] == [(None, 2), (None, 0)]
    offer_upgrade(throwaway, "debconf", "Debian")
    assert [look(), look()] == [(["debconf"], 2), (["debconf"], 0)]
    throwaway.sh("apt-mark hold debconf")
    assert look() == (None, 2)
    throwaway.sh("apt-mark unhold debconf")
    assert look() == (["debconf"], 2)
    throwaway.write("/etc/apt/preferences.d/no", "Package: debconf\nPin: version 99*\nPin-Priority: -1\n")
    assert look() == (None, 2)


def test_apt_is_asked_for_its_settings_only_if_they_may_come_from_elsewhere(throwaway):
    install(throwaway.ragent, originals("apt_updates"))
    offer_upgrade(throwaway, "debconf", "Debian")
    throwaway.write(
        "/usr/local/bin/apt-config", '#!/bin/sh\necho "$1" >>/calls\nexec /usr/bin/apt-config "$@"\n', "755"
    )
    throwaway.write("/root/pins", "Package: debconf\nPin: version 99*\nPin-Priority: -1\n")

    def look(*prefix):
        throwaway.write("/calls", "")
        return show(throwaway.ragent, "--ruby=none", prefix=prefix)[0]["apt_has_updates"], throwaway.sh("cat /calls")

    look()
    assert look() == (True, "")
    throwaway.write("/root/apt.conf", 'Dir::Etc::preferences "/root/pins";\n')
    assert not look("env", "APT_CONFIG=/root/apt.conf")[0]

    throwaway.write("/root/included", "")
    throwaway.write("/etc/apt/apt.conf.d/site", '#include "/root/included";\n')
    look()
    assert look() == (True, "dump\n")
    throwaway.sh("cp /root/apt.conf /root/included")
    assert not look()[0]


def test_an_unknown_version_or_a_second_definition_runs_in_ruby(host):
    files = originals("root_home", "pe_version")
    install(host, files | {"root_home.rb": files["root_home.rb"].replace("[5]", "[0]")})
    assert show(host, "root_home")[0] == {"root_home": "root"}

    rivals = "Facter.add(:root_home) { has_weight 9; setcode { '/own' } }\nFacter.add(:pe_build) { setcode { '1.2' } }"
    reader = "Facter.add(:seen) { setcode { Facter.value(:pe_minor_version) } }"
    install(host, files | {"a.rb": reader, "q.rb": rivals})
    facts, _ = show(host)
    assert [facts[name] for name in ("root_home", "is_pe", "seen")] == ["/own", True, "2"]


def test_only_a_change_to_its_code_sends_a_fact_file_to_ruby(host):
    files = originals("root_home", "puppet_settings")
    files["util/puppet_settings.rb"] = originals()["util/puppet_settings.rb"]
    reformatted = {name: re.sub(r"(?m)^ +", "\t", f"{source}\n# The end.\n") for name, source in files.items()}
    install(host, reformatted)
    facts, log = show(host, "--ruby=none")
    assert (facts["root_home"], facts["puppet_vardir"], log) == ("/root", str(host.state / "vardir"), "")

    for changed, fact in ("root_home.rb", "root_home"), ("util/puppet_settings.rb", "puppet_vardir"):
        install(host, reformatted | {changed: f"{files[changed]}nil\n"})
        assert fact not in show(host, "--ruby=none")[0]


@on_every_release
def test_the_default_providers_are_known_without_ruby(throwaway):
    install(throwaway.ragent, originals("package_provider", "service_provider"))
    assert agree(throwaway.ragent) == {"package_provider": "apt", "service_provider": "debian"}


def test_a_command_runs_again_only_if_a_fact_in_ruby_changes_its_program(throwaway):
    program = "/usr/local/bin/haproxy"
    throwaway.write(program, "#!/bin/sh\necho >>/calls\necho HAProxy version 2.6.1\n", "755")
    for code, version, calls in ("1", "2.6.1", 1), (f"system('sed -i s/2.6/3.0/ {program}')", "3.0.1", 2):
        install(throwaway.ragent, originals("haproxy_version") | {"a.rb": f"Facter.add(:a) {{ setcode {{ {code} }} }}"})
        throwaway.write("/calls", "")
        assert show(throwaway.ragent)[0]["haproxy_version"] == version
        assert throwaway.sh("cat /calls") == "\n" * calls


@pytest.mark.parametrize(
    "code, value",
    [
        ("$LOADED_FEATURES.grep(%r{/pupp.t.rb}).size", 0),
        ("defined?(Puppet) ? 'there' : 'missing'", "there"),
        ("[1].to_yaml rescue 'missing'", "---\n- 1\n"),
        ("require 'facter/util/helper'; HAS", True),
    ],
)
def test_puppet_is_loaded_only_for_facts_that_need_it(host, code, value):
    fact = f"Facter.add(:a) {{ setcode do\n{code}\nend }}"
    install(host, {"a.rb": fact, "util/helper.rb": "HAS = !defined?(Puppet).nil?"})
    # The library's index is kept there.
    (host.state / "vardir/state").mkdir()
    facts, log = show(host, "a")
    assert (facts, log) == ({"a": value}, "")


def test_fact_concurrency_lets_files_wait_for_their_commands_side_by_side(host):
    """Neither end of a FIFO opens alone. The files also read each other's facts, in both directions."""
    os.mkfifo(fifo := host.files / "fifo")
    fact = "Facter.add(:{}) {{ setcode {{ {} }} }}\n".format
    run = "Facter::Core::Execution.execute('{}', timeout: 30)".format
    install(
        host,
        {
            "a.rb": fact("a1", run(f"cat {fifo}") + " + Facter.value(:b2)") + fact("a2", "'a2'"),
            "b.rb": fact("b1", run(f"echo met >{fifo}") + "; Facter.value(:a1)") + fact("b2", "Facter.value(:a2)"),
            "c.rb": fact("c", f"Dir.chdir('/usr') {{ {run('sleep 0.2')}; {run('pwd')} }}"),
            "d.rb": fact("d", run("pwd")),
        },
    )
    facts, log = show(host, "--fact_concurrency=4", cwd="/")
    assert ([facts[name] for name in ("a1", "b1", "c", "d")], log) == (["meta2", "meta2", "/usr", "/"], "")


def test_a_custom_fact_is_kept_only_if_facter_conf_says_so(host):
    fact = "Facter.add(:{}) {{ setcode {{ Process.pid.to_s + rand.to_s }} }}\n".format
    install(host, {"a.rb": fact("slow") + fact("quick")})
    (conf := host.files / "facter.conf").write_text('facts: { ttls: [ { "slow": 1 hour } ] }')
    first, second = (show(host, f"--config-file={conf}")[0] for _ in range(2))
    assert first["slow"] == second["slow"] and first["quick"] != second["quick"]

    install(host, {"a.rb": fact("slow")})
    third = show(host, f"--config-file={conf}")[0]["slow"]
    assert third != first["slow"] and show(host, f"--config-file={conf}", "--ruby=none")[0]["slow"] == third

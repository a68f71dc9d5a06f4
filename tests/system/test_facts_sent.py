"""The facts that reach the server: the installed agent's own, and never an incomplete set."""

import pytest

from support.agent import modules_of, res
from support.facts import differences
from support.mock_server import ONCE, MockServer
from support.throwaway import on_every_release

READERS = """
Facter.add(:by_legacy) { confine osfamily: 'Debian'; setcode { Facter.value(:operatingsystem) } }
Facter.add(:by_path) { setcode { Facter.value('networking.interfaces.lo.mtu') } }
"""


def fact(name, code):
    return f"Facter.add(:{name}) {{ setcode {{ {code} }} }}\n".encode()


def plugins_of(release):
    files = {}
    for module in ("puppetlabs-stdlib", "puppetlabs-apt"):
        library = modules_of(release) / module / "lib"
        files |= {f"plugins/{path.relative_to(library)}": path.read_bytes() for path in library.glob("facter/**/*.rb")}
    return files


@on_every_release
def test_the_server_gets_what_the_installed_agent_sends(throwaway, release, tmp_path):
    throwaway.write("/etc/facter/facts.d/site.yaml", 'site: {rack: 12}\nosfamily_note: "a\\0b"\n')
    throwaway.write("/usr/local/etc/facter/facts.d/local.txt", "local=1\n")
    throwaway.write("/usr/local/lib/site_ruby/facter/on_load_path.rb", fact("on_load_path", "true"))
    throwaway.write("/srv/facts/configured.rb", fact("configured", "true"))
    settings = 'global: { custom-dir: ["/srv/facts"], no-external-facts: true }'
    throwaway.sh(f"echo '{settings}' | tee -a /etc/facter/facter.conf /etc/puppetlabs/facter/facter.conf")
    with MockServer(tmp_path / "mock-server") as server:
        server.files["production"] = plugins_of(release) | {"plugins/facter/readers.rb": READERS.encode()}
        server.admit(throwaway.ragent)

        def sent(program, *flags):
            throwaway.ragent.program = program
            throwaway.ragent.run("agent", "--test", "--no-report", *flags).expect(0)
            return server.facts()

        ragent = throwaway.ragent.program
        sends_legacy = release == "bookworm"
        opposite = "--no-include_legacy_facts" if sends_legacy else "--include_legacy_facts"
        for flags, has_legacy in ((), sends_legacy), ((opposite,), not sends_legacy):
            ours = sent(ragent, *flags)
            assert differences(sent("puppet", *flags), ours) == []
            assert ("osfamily" in ours) == has_legacy and ours["configured"] and ours["site"] == {"rack": 12}
            assert (ours["by_legacy"], ours["package_provider"], ours["on_load_path"]) == ("Debian", "apt", True)


@pytest.mark.parametrize(
    "plugin, content, flag",
    [
        ("pluginfacts/role.sh", b"#!/bin/sh\necho role=web; seq 9999", "--max_fact_output=1k"),
        ("pluginfacts/role.json", b'{"role": [[[["web"]]]]}', "--max_nesting=3"),
        ("plugins/facter/role.rb", fact("role", "sleep"), "--plugin_timeout=5"),
        ("plugins/facter/role.rb", fact("role", "'web'"), "--ruby=none"),
    ],
    ids=["too-large", "too-deep", "hangs", "no-ruby"],
)
def test_a_lost_fact_counts_as_a_failed_catalog_request(host, mock_server, plugin, content, flag):
    mock_server.serve(res("Notify", "as a web server"))
    host.run(*ONCE).expect(2)
    mock_server.files["production"] = {plugin: content}
    mock_server.log.clear()
    output = host.run(*ONCE, flag).output
    assert "Not sending facts" in output and "role" in output and not mock_server.asked("catalog")
    if "nesting" not in flag:
        assert mock_server.reports()[-1]["cached_catalog_status"] == "on_failure"
    host.run("--test", flag).expect(1)


def test_a_script_that_gives_puppet_nothing_either_is_a_warning(host, mock_server):
    mock_server.files["production"] = {"pluginfacts/role.sh": b"#!/bin/sh\nexit 3"}
    assert "role.sh: returned 3" in host.run("--test").expect(0).output


def test_a_fact_sees_what_those_before_it_did(throwaway, tmp_path):
    def run(command):
        return f"Facter::Core::Execution.execute('{command}')"

    with MockServer(tmp_path / "mock-server") as server:
        server.admit(throwaway.ragent)
        server.files["production"] = plugins_of(throwaway.release) | {
            "pluginfacts/first.sh": b"#!/bin/sh\necho 99.1 >/etc/debian_version",
            "plugins/facter/a.rb": fact("a", run("sleep 0.5; echo made >/run/reboot-required")),
            "plugins/facter/b.rb": fact("b", run("cat /run/reboot-required")),
        }
        throwaway.ragent.run("--test").expect(0)
        facts = server.facts()
    assert (facts["os"]["release"]["full"], facts["b"], facts["apt_reboot_required"]) == ("99.1", "made", True)


def test_facts_are_found_on_rubylib(host, mock_server, monkeypatch):
    (host.files / "facter").mkdir()
    (host.files / "facter/rack.rb").write_bytes(fact("rack", "'r12'"))
    monkeypatch.setenv("RUBYLIB", str(host.files))
    host.run("--test").expect(0)
    assert mock_server.facts()["rack"] == "r12"

"""A host that is laid out as by the vendors' all-in-one packages, made from Debian's parts."""

from pathlib import Path

import pytest

from support import throwaway as hosts
from support.agent import res
from support.authority import Authority
from support.mock_server import MockServer

LAYOUT = Path(__file__).parents[1] / "throwaway/vendor-layout"
PUPPET = "/opt/puppetlabs/bin/puppet"
DIRECTORIES = "confdir codedir vardir ssldir rundir logdir publicdir basemodulepath vendormoduledir"
FILES = "hostcert lastrunfile agent_catalog_run_lockfile agent_disabled_lockfile pidfile"


@pytest.fixture(scope="module")
def release():
    return "trixie"


@pytest.fixture(scope="module")
def layers(release):
    with hosts.layer(lambda host: host.sh(LAYOUT.read_text()), release=release) as layer:
        yield (layer,)


def test_every_path_is_the_vendors(throwaway):
    asked = f"config print --section agent {DIRECTORIES} {FILES}"
    assert throwaway.sh(f"ragent {asked}") == throwaway.sh(f"{PUPPET} {asked}")
    assert "/opt/puppetlabs/puppet/lib/ruby/vendor_ruby" in throwaway.sh("ragent config print followed_agent")


def test_the_callers_ruby_is_kept_out_and_the_vendors_commands_are_found(throwaway):
    throwaway.write("/srv/foreign.rb", "abort 'a foreign library was loaded'")
    manifest = """
        exec { 'facter kernel >/srv/kernel; echo "$RUBYOPT$LD_LIBRARY_PATH" >/srv/seen': provider => shell }
        augeas { 'vendored': context => '/files/etc/hosts', changes => 'set 1/alias[last()+1] vendored' }
    """
    from_cron = "env PATH=/usr/bin:/bin RUBYOPT=-r/srv/foreign GEM_HOME=/srv LD_LIBRARY_PATH=/srv:/opt/rh/lib"
    throwaway.write("/etc/hosts", "127.0.0.1 localhost\n")
    throwaway.sh(f"{from_cron} /usr/local/bin/ragent apply", manifest.encode())
    assert throwaway.sh("cat /srv/kernel /srv/seen /etc/hosts") == "Linux\n/opt/rh/lib\n127.0.0.1 localhost vendored\n"


def test_an_authority_that_only_the_vendors_store_has_is_trusted(throwaway, tmp_path):
    with MockServer(tmp_path / "web", Authority()) as web:
        web.files["production"] = {"page": b"trusted"}
        source = f"https://{web.address}/puppet/v3/file_content/page?environment=production"
        throwaway.ragent.apply(res("File", "/srv/page", source=source)).expect(4)
        throwaway.write("/opt/puppetlabs/puppet/ssl/cert.pem", web.authority.bundle)
        throwaway.ragent.apply(res("File", "/srv/page", source=source)).expect(2)
    assert throwaway.sh("cat /srv/page") == "trusted"


def test_ragent_goes_on_from_the_vendors_agent_with_its_certificate_and_locks(throwaway, puppet_server):
    puppet_server.environment("vendor", "host { 'db': ip => '10.0.0.1' }", modules=["host_core"])
    settings = f"server = localhost\nserverport = {puppet_server.port}\ncertname = vendor.test\nenvironment = vendor\n"
    throwaway.write("/etc/puppetlabs/puppet/puppet.conf", settings)
    throwaway.run(f"{PUPPET} agent --test --keylength 2048").expect(2)
    assert "Puppet would change 0 resources, and ragent 0" in throwaway.sh("ragent check --compare")
    throwaway.sh(f"ragent --test; {PUPPET} agent --disable because")
    assert "because" in throwaway.run("ragent --test").expect(1).output


def test_the_vendors_wrapper_leads_to_ragent_once_the_launcher_is_a_link(throwaway):
    launcher = "/opt/puppetlabs/puppet/bin/puppet"
    throwaway.write("/var/lib/ragent/swap.json", '{"format": 1, "puppet_was_enabled": true, "puppet_was_active": true}')
    throwaway.sh(f"touch {launcher}.distrib; cp {launcher} /srv/before; ragent swap --for-package=changed")
    assert throwaway.sh(f"{PUPPET} config print followed_agent").startswith("Puppet 8")
    assert throwaway.succeeds(f"echo 'notify {{ a: }}' | {PUPPET} parser validate")
    throwaway.sh(f"ragent swap --for-package=removing; cmp /srv/before {launcher}; test ! -e {launcher}.distrib")

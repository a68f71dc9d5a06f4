"""Puppet's library is loaded in parts, from an index that never outlives what it describes."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support.agent import res
from support.mock_server import ONCE, MockServer, eventually
from support.scale import scaled
from support.throwaway import on_every_release

SHAPE = Path(__file__).parents[1] / "modules/library_shape.rb"
LIBRARY = "/usr/lib/ruby/vendor_ruby/puppet"
GEM = """
    cd /var/lib/gems/3.*/ 2>/dev/null || { mkdir -p /var/lib/gems/3.1.0; cd /var/lib/gems/3.1.0; }
    mkdir -p specifications gems/lamp-$1/lib
    echo "LAMP = '$1'" >gems/lamp-$1/lib/lamp.rb
    echo "Gem::Specification.new { |s| s.name = 'lamp'; s.version = '$1' }" >specifications/lamp-$1.gemspec
"""
PROBE = """
Puppet::Type.newtype(:probe) do
  newparam(:name)
  newproperty(:code) do
    def retrieve = 'before'
    def sync = eval(should)
  end
end
"""


class Site:
    """A throwaway host and its server."""

    def __init__(self, host, server):
        self.host = host
        self.server = server
        self.output = ""
        server.admit(host.ragent)
        server.serve()

    def run(self, plugins, *flags, code=0, **options):
        self.server.files["production"] = {f"plugins/{path}": text.encode() for path, text in plugins.items()}
        self.output = self.host.ragent.run(*ONCE, "--debug", *flags, **options).expect(code).output

    def fact(self, code):
        self.run({"facter/probe.rb": f"Facter.add(:probe) {{ setcode {{ {code} }} }}"})
        return self.server.facts().get("probe")

    def reason_for_whole(self):
        total = re.search(r"Ruby cost .* total, with (.*)", self.output)[1]
        return total.partition("because ")[2] or None

    def settled_fact(self, code):
        """No index is made of files that have only just changed."""
        values = []
        eventually(lambda: values.append(self.fact(code)) or "only just changed" not in self.output)
        assert values == values[:1] * len(values)
        return values[0]


@pytest.fixture
def site(throwaway, tmp_path):
    with MockServer(tmp_path / "mock-server") as server:
        yield Site(throwaway, server)


@on_every_release
def test_the_parts_add_up_to_the_whole_in_any_order(site):
    def shape(seed, *flags):
        prefix = ["env", f"SEED={seed}", "SHAPE=/srv/shape"]
        site.run({"facter/shape.rb": SHAPE.read_text()}, *flags, prefix=prefix)
        assert "Error" not in re.sub(r"(?m)^Debug.*", "", site.output), site.output
        return json.loads(site.host.sh("cat /srv/shape; rm /srv/shape"))

    whole = shape(0, "--no-ruby_lazy_loading")
    assert len(whole) > 1500
    for seed in range(scaled(1, 20)):
        in_parts = shape(seed)
        assert site.reason_for_whole() == "ObjectSpace is searched"
        assert sorted(in_parts) == sorted(whole)
        for name in whole:
            assert (name, in_parts[name]) == (name, whole[name])


@on_every_release
def test_a_fact_gets_all_that_puppet_would_have_loaded_and_runs_once(site):
    code = """
        File.write('/srv/ran', 'x', mode: 'a')
        [Object.const_get('Pup' + 'pet')[:certname], {a: 1}.to_yaml, Time.parse('2020-01-02 UTC').to_i, _('text'),
         Dir.respond_to?(:mktmpdir), defined?(OpenSSL::SSL), Gem::Version.new('1.10') > Gem::Version.new('1.9'),
         system('true') && $CHILD_STATUS.exitstatus, Digest::SHA256.hexdigest('')[0, 4]]
    """
    expected = [site.host.ragent.certname, "---\n:a: 1\n", 1577923200, "text", True, "constant", True, 0, "e3b0"]
    assert site.fact(code) == expected
    assert site.host.sh("cat /srv/ran") == "x" and site.reason_for_whole() is None
    assert re.search(r"Ruby cost [\d.]+ s  \S+/facter/probe.rb \(loads Puppet's core\)", site.output)

    assert site.fact("require 'puppet'; require 'net/http'; $LOADED_FEATURES.grep(/rubygems.rb|openssl/).size") == 0
    assert "loads Puppet" not in site.output
    assert site.fact("Thread.new { Puppet::Util::Package.versioncmp('2', '10') }.value") == -1
    assert site.reason_for_whole() == "a thread is started"
    assert re.search(r"/facter/probe.rb \(loads the whole of Puppet\)", site.output)


def test_an_edit_to_facter_conf_shows_in_the_next_run(site):
    code = "Facter::Options[:block_list].include?('added')"
    assert site.fact(code) is False
    site.host.sh('sed -i \'s/"EC2"/"added", &/\' /etc/facter/facter.conf')
    assert site.fact(code) is True


def test_what_a_plugin_redefines_stays_redefined(site):
    code = """
        Object.alias_method(:plain_yaml, :to_yaml)
        Object.define_method(:to_yaml) { plain_yaml.upcase }
        ['a'.to_yaml, Psych.dump('b'), 'c'.to_yaml]
    """
    assert site.fact(code) == ["--- A\n", "--- b\n", "--- C\n"]


def test_a_change_to_the_library_or_to_a_gem_shows_in_the_next_run(site):
    code = "[defined?(Puppet::Added), (begin; require 'lamp'; LAMP; rescue LoadError; 'no gem'; end)]"
    assert site.fact(code) == ["", "no gem"]
    site.host.sh(f"echo 'Puppet::Added = 1' >>{LIBRARY}/pal/pal_api.rb")
    assert site.fact(code) == ["constant", "no gem"]
    site.host.sh(f"set 1.0; {GEM}")
    assert site.settled_fact(code) == ["constant", "1.0"] and site.reason_for_whole() is None
    site.host.sh(f"set 2.0; {GEM}")
    assert site.settled_fact(code) == ["constant", "2.0"] and site.reason_for_whole() is None


def test_the_index_outlasts_the_inode_numbers_of_an_overlays_directories(site):
    site.settled_fact("1")
    # This drops the host's root from the kernel's cache.
    subprocess.run(["mount", "-o", "remount", site.host.root], check=True)
    assert site.fact("1") == 1 and site.reason_for_whole() is None
    assert "indexing the library" not in site.output


def test_a_gem_that_the_run_installs_is_found_and_an_upgraded_puppet_is_not_mixed_in(site):
    site.host.write("/srv/install", f"{GEM}\necho 'raise \"new\"' >{LIBRARY}/util/storage.rb")
    site.server.serve(
        res("Exec", "install", command="/bin/sh /srv/install 1.0"),
        res("Probe", "p", code="require 'lamp'; File.write('/srv/seen', [LAMP, Puppet::Util::Storage].join(' '))"),
    )
    site.run({"puppet/type/probe.rb": PROBE}, code=2)
    assert site.host.sh("cat /srv/seen") == "1.0 Puppet::Util::Storage"


def test_an_unknown_release_is_loaded_whole(site):
    site.host.sh(f"sed -i \"s/PUPPETVERSION = .*/PUPPETVERSION = '10.0.0'/\" {LIBRARY}/version.rb")
    assert site.settled_fact("Puppet.version") == "10.0.0"
    assert site.reason_for_whole() == "Puppet 10.0.0 is not known to ragent"


def test_a_part_that_cannot_stand_alone_brings_the_whole_library_and_no_change_is_made_twice(site):
    site.host.sh(f'echo \'ENV["SEEN"] = "1"\' >>{LIBRARY}/util/storage.rb')
    site.host.sh(f"echo 'ENV.fetch(\"SEEN\")' >>{LIBRARY}/pal/pal_api.rb")
    cache = site.host.ragent.state / "vardir/state/ragent/ruby/library"
    assert site.settled_fact("Puppet::Pal.name rescue 'half a library'") == "Puppet::Pal"
    assert "pal_api.rb could not be loaded by itself" in site.reason_for_whole()

    cache.unlink()
    site.server.serve(res("Probe", "p", code="File.write('/srv/ran', 'x', mode: 'a'); Puppet::Pal"))
    site.run({"puppet/type/probe.rb": PROBE}, code=4)
    assert "needs the whole library" in site.output and site.host.sh("cat /srv/ran") == "x"
    site.run({"puppet/type/probe.rb": PROBE}, code=2)


@pytest.mark.parametrize("release", ["trixie"])
def test_the_vendors_layout_is_loaded_in_parts_with_its_modules(site):
    site.host.sh((Path(__file__).parents[1] / "throwaway/vendor-layout").read_text())
    code = "require 'puppet/provider/mount'; Puppet::Type.type(:host).instance_method(:name).source_location.first"
    assert site.settled_fact(code) == "/opt/puppetlabs/puppet/lib/ruby/vendor_ruby/puppet/type.rb"
    assert site.reason_for_whole() is None

"""`ragent apply` on manifests, beside `puppet apply`."""

import pytest

from support.agent import load_yaml
from support.throwaway import comparable, on_every_release

CODE = {
    "hiera.yaml": "version: 5\nhierarchy:\n  - { name: by rack, path: '%{facts.rack}.yaml' }\n",
    "data/r7.yaml": "site::greeting: hello\n",
    "environment.conf": "modulepath = site:$basemodulepath\n",
    "manifests/a.pp": "include site\n",
    "manifests/b.pp": "node default { notice('compiling') @file { '/srv/out/virtual': } }\n",
    "site/site/lib/facter/rack.rb": "Facter.add(:rack) { setcode { 'r7' } }\n",
    "site/site/facts.d/room.txt": "room=cellar\n",
    "site/site/lib/puppet/type/lamp.rb": """
        Puppet::Type.newtype(:lamp) do
          newparam(:name)
          newproperty(:colour) do
            def retrieve() File.exist?('/srv/out/lamp') ? File.read('/srv/out/lamp') : 'dark' end
            def sync() File.write('/srv/out/lamp', should) end
          end
        end
    """,
    "site/site/files/motd": "from a module\n",
    "site/site/files/blob": b"\xff\x00",
    "site/site/templates/page.epp": "<%= $site::greeting %> <%= $facts['room'] %> <%= $trusted['certname'] %>\n",
    "site/site/manifests/init.pp": """
        class site (String $greeting) {
          file { '/srv/out': ensure => directory }
          file { '/srv/out/motd': source => 'puppet:///modules/site/motd' }
          file { '/srv/out/page': content => epp('site/page.epp') }
          file { '/srv/out/blob': content => binary_file('site/blob') }
          file { '/srv/out/secret': content => Sensitive('hunter2') }
          file { '/srv/out/late': content => Deferred('upcase', [$greeting]) }
          lamp { 'desk': colour => 'red', require => File['/srv/out'] }
        }
    """,
}
ENVIRONMENT = "/srv/code/production"
APPLY = ("apply", "--detailed-exitcodes", "--environmentpath=/srv/code", f"{ENVIRONMENT}/manifests")


@on_every_release
def test_an_environment_with_modules_and_hiera_ends_as_under_puppet(twins):
    for path, content in CODE.items():
        twins.write(f"{ENVIRONMENT}/{path}", content)
    puppet, ragent = twins.theirs.puppet, twins.ours.ragent
    ragent.run(*APPLY, "--noop").expect(0)
    assert not twins.ours.succeeds("test -e /srv/out")

    puppet.run(*APPLY).expect(2)
    run = ragent.run(*APPLY).expect(2)
    assert "Notice: Scope(Node[default]): compiling" in run.output and "hunter2" not in run.output
    assert comparable(ragent.events()) == comparable(puppet.events())
    theirs, ours = twins.sh("cd /srv/out; cat page; sha256sum *")
    assert ours == theirs and ours.startswith("hello cellar node.test\n")
    assert not (ragent.state / "vardir/state/classes.txt").exists()


@on_every_release
def test_a_syntax_error_is_puppets(throwaway):
    throwaway.write("/srv/bad.pp", "file { '/srv/made': ensure => file }\nnotify { 'a' }\n")
    theirs, ours = (agent.run("apply", "/srv/bad.pp") for agent in (throwaway.puppet, throwaway.ragent))
    assert ours.expect(1) == theirs and "line: 2" in ours.output
    assert not throwaway.succeeds("test -e /srv/made")


def test_code_comes_from_a_flag_or_from_standard_input(throwaway):
    throwaway.write("/srv/modules/site/manifests/init.pp", "class site { file { '/srv/a': content => 'é' } }")
    throwaway.sh("cd /srv; ragent apply --modulepath modules -e 'include site'")
    throwaway.sh("ragent apply", b"file { '/srv/b': content => 'b' }")
    assert throwaway.sh("cat /srv/a /srv/b") == "éb"
    assert "Could not find file /srv/none.pp" in throwaway.run("ragent apply /srv/none.pp").expect(1).output
    said = throwaway.run("ragent apply --ruby none -e 'notify { a: }'").expect(1).output
    assert "Could not compile the manifest" in said and "ruby = none" in said


@pytest.mark.parametrize("release", ["trixie"])
def test_a_node_classifier_and_report_processors_are_used(throwaway):
    throwaway.write("/srv/classify", "#!/bin/sh\necho '{classes: [site], environment: other}'\n", mode="755")
    site = "/srv/code/other/modules/site"
    throwaway.write(
        f"{site}/manifests/init.pp", "class site { file { '/srv/a': source => 'puppet:///modules/site/a' } }"
    )
    throwaway.write(f"{site}/files/a", "other")
    flags = ["--environmentpath=/srv/code", "--node_terminus=exec", "--external_nodes=/srv/classify", "--reports=store"]
    throwaway.ragent.run("apply", "-e", "", *flags).expect(0)
    assert throwaway.sh("cat /srv/a") == "other"
    (stored,) = (throwaway.ragent.state / "vardir/reports/node.test").iterdir()
    assert load_yaml(stored)["status"] == "changed" and load_yaml(stored)["environment"] == "other"


def test_the_facts_of_modules_that_only_puppet_finds_count_too(throwaway):
    throwaway.write(f"{ENVIRONMENT}/environment.conf", "modulepath = teams/*\n")
    throwaway.write(f"{ENVIRONMENT}/teams/web/site/facts.d/room.txt", "room=cellar\n")
    code = "file { '/srv/room': content => \"${facts['room']}\" }"
    throwaway.ragent.run("apply", "--environmentpath=/srv/code", "-e", code).expect(0)
    assert throwaway.sh("cat /srv/room") == "cellar"

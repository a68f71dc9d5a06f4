"""ragent under the name `puppet`, on a host of its own."""

import pytest

from support.throwaway import on_every_release


@on_every_release
def test_what_ragent_lacks_goes_to_the_installed_agent(throwaway):
    throwaway.sh("mkdir /srv/bin; ln -s /usr/local/bin/ragent /srv/bin/puppet; echo 'notify {' >/srv/bad.pp")
    for arguments in ("--version", "parser validate /srv/bad.pp", "config print modulepath hiera_config"):
        ours, theirs = (throwaway.run(f"{puppet} {arguments}") for puppet in ("/srv/bin/puppet", "puppet"))
        assert ours == theirs
    assert "Unknown option --mistyped" in throwaway.run("/srv/bin/puppet agent --mistyped").expect(1).output


def test_without_an_agent_to_hand_over_to_the_error_says_so(throwaway):
    throwaway.sh("rm -r /usr/lib/ruby/vendor_ruby/puppet; ln -sf /usr/local/bin/ragent /usr/bin/puppet")
    assert throwaway.sh("puppet --version") == "8.10.0\n"
    said = throwaway.run("puppet lookup a").expect(1).output
    assert "Unknown command 'lookup'" in said and "No Puppet or OpenVox is installed" in said


@pytest.mark.parametrize("release", ["trixie"])
def test_without_root_status_reads_the_public_summary_or_says_where_it_looked(throwaway):
    status = "setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/nonexistent ragent status"
    summary = "/var/cache/puppet/public/last_run_summary.yaml"
    assert f"{summary} could not be read" in throwaway.run(status).expect(3).output
    throwaway.write("/etc/puppet/puppet.conf", "lastrunfile = $publicdir/last_run_summary.yaml { mode = 644 }\n")
    throwaway.sh("chmod 755 /var/cache/puppet; ragent apply -e 'notify { a: }'")
    assert throwaway.sh(status).startswith("OK: 1 changed")
    throwaway.sh("ragent apply -e 'exec { \"/bin/false\": }'")
    assert throwaway.run(status).expect(2).output.startswith("CRITICAL: 1 resource failed")
    throwaway.sh("ragent apply -e 'file { \"/srv/made\": content => a }'; ragent undo")
    assert throwaway.run(status).expect(1).output.startswith("WARNING: resources are on hold")
    throwaway.sh("ragent undo --lift")
    assert throwaway.sh(status).startswith("OK")

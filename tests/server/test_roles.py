"""Each role comes from the real server to two equal hosts: through Puppet to one, and through ragent to the other."""

import json

import pytest

from support import facts, roles
from support import throwaway as hosts

PAGE = (roles.CODE / "modules/fleet/files/shop/index.html").read_text()
# Sorted, because the agents may make the databases' objects in another order. A dump also holds a random key.
DUMP = r"cd /; runuser -u postgres -- pg_dumpall | grep -v '^\\\(un\)\?restrict' | sort"


@pytest.fixture(scope="module")
def used_host():
    with roles.used_host() as layer:
        yield layer


@pytest.fixture(scope="module", params=roles.MODULES)
def built(request, puppet_server, used_host):
    role = request.param
    arguments = roles.serve(puppet_server, role)
    with roles.twins(puppet_server, f"{role}.test", used_host) as twins:
        theirs, ours = twins.theirs, twins.ours
        for puppet in (theirs.puppet, ours.puppet):
            roles.give_plugins(puppet, role)
        for run in roles.side_by_side(arguments, theirs.puppet, ours.ragent):
            run.expect(2)
        twins.role, twins.arguments = role, arguments
        twins.events = roles.puppet_events(theirs.puppet), ours.ragent.events()
        yield twins


def test_the_hosts_agree(built):
    for script in (hosts.PACKAGE_LIST, hosts.ACCOUNT_FILES):
        theirs, ours = built.sh(script)
        assert ours.splitlines() == theirs.splitlines()
    assert {"/etc/sudoers.d/teams", "/home/first/.ssh/authorized_keys", "/usr/bin/tree"} < built.ours.touched()
    assert roles.tree_differences(built) == {}


def test_the_events_agree(built):
    theirs, ours = built.events
    assert "Sysctl[kernel.panic]" in ours and ours == theirs


def test_nothing_is_left_to_change_for_either_agent(built):
    for run in roles.side_by_side(built.arguments, built.ours.ragent, built.theirs.ragent):
        run.expect(0)
    built.ours.puppet.run(*built.arguments, timeout=600).expect(0)


def test_the_role_does_its_job(built):
    {"base": check_base, "web": check_web, "db": check_db}[built.role](built)


def check_base(built):
    host = built.ours
    assert host.sh("cat /etc/fleet/badge") == "rack-of-node/03\n"
    assert "fs.protected_fifos=2\n" in host.sh("cat /etc/sysctl.d/80-fleet.conf")
    assert host.sh("ssh-keyscan -p 8022 -t ed25519 127.0.0.1").count(" ssh-ed25519 ") == 1
    secret = host.sh("cat /etc/fleet/pass.conf").split()[1]
    assert len(secret) == 64 and not host.succeeds(f"grep -rq {secret} {host.ragent.state}")


def check_web(built):
    for place in ("8180/front", "8100/", "8100/mirror/index.html"):
        assert built.ours.sh(f"ruby -rnet/http -e 'print Net::HTTP.get(URI(\"http://127.0.0.1:{place}\"))'") == PAGE


def check_db(built):
    query = "psql -h 127.0.0.1 -U keeper stock -Atc \"select 'A'::citext = 'a', current_setting('max_connections')\""
    assert built.ours.sh(f"PGPASSWORD=keeper-word {query}") == "t|40\n"
    assert not built.ours.succeeds(f"PGPASSWORD=auditor-word {query}")
    theirs, ours = built.sh(DUMP)
    assert "CREATE DATABASE ledger" in ours and ours.splitlines() == theirs.splitlines()


def test_every_fact_of_facter_is_present_on_a_throwaway_host(throwaway):
    facter = json.loads(throwaway.sh("facter --json --show-legacy 2>/dev/null"))
    ragent = json.loads(throwaway.sh("ragent facts show --show-legacy --render-as json 2>/dev/null"))
    assert ragent.pop("puppetversion") == throwaway.sh("puppet --version").strip()
    assert len(facter) > 50 and facts.differences(facter, ragent) == []

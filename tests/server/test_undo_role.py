"""A real role is applied and undone."""

import json
import re

from support import roles
from support import throwaway as hosts

INSTALLED = "dpkg-query --show --showformat '${db:Status-Abbrev}${Package}\\n' | sed -n 's/^.i //p'"
# By each resource that the undo must list, the paths that it may leave changed.
LEFT_BY = {
    "Exec[apt_update]": r"/var/lib/apt/.*",
    "Exec[count]": r"/var/lib/fleet(/counts)?",
    "Exec[list notes]": r"/var/cache/fleet/notes",
    "Exec[seal]": r"/var/lib/fleet/is sealed",
    "Sysctl[kernel.panic]": r"/etc/sysctl\.conf",
    "Sysctl[fs.protected_fifos]": r"/etc/sysctl\.d/80-fleet\.conf",
    "User[first]": r"/home/first(/\.(bash_logout|bashrc|profile))?",
    "User[second]": r"/home/second(/\.(bash_logout|bashrc|profile))?",
    "User[robot]": r"/var/lib/robot(/\.(bash_logout|bashrc|profile))?",
    "User[gone]": r"/home/gone(/.*)?",
}
# Their lines come back in another order.
ACCOUNT_FILES = r"/etc/(passwd|group|g?shadow|sub[ug]id)"
ACCOUNTS = "cut -d: -f1-3 /etc/passwd /etc/group | sort"


def lines(host, script):
    return set(host.sh(script).splitlines())


def test_the_host_is_as_before_but_for_what_the_undo_lists(puppet_server):
    arguments = roles.serve(puppet_server, "base")
    with (
        roles.used_host() as used,
        hosts.start(used) as before,
        hosts.start(used) as control,
        hosts.start(used, reaching=puppet_server.port) as host,
    ):
        # Or sudo's own script refuses to let the package go.
        for each in (before, control, host):
            each.sh("usermod -p hash root")
        host.ragent.certname = "undo.test"
        host.ragent.run(*arguments, timeout=1200).expect(2)
        added = lines(host, INSTALLED) - lines(before, INSTALLED)
        output = host.ragent.run("undo", "--json", "--log_level=err", "--restore-keys").output
        left = [item for item in json.loads(output)["items"] if item["result"] != "undone"]

        # What the packages' scripts do is found out on a host that only installs and removes them.
        control.install(*added)
        control.sh(f"DEBIAN_FRONTEND=noninteractive apt-get remove -y {' '.join(added)}")
        assert {"sudo", "openssh-server"} < added and lines(host, INSTALLED) == lines(before, INSTALLED)
        assert lines(before, ACCOUNTS) <= lines(host, ACCOUNTS)
        assert {line.split(":")[0] for line in lines(host, ACCOUNTS) ^ lines(control, ACCOUNTS)} <= {"sshd", "_ssh"}
        differing = roles.tree_differences(hosts.Twins(before, host)).keys()
        unlike_control = differing & roles.tree_differences(hosts.Twins(control, host)).keys()
        explained = "|".join([ACCOUNT_FILES, r"/var/lib/dpkg/status", *LEFT_BY.values()])
        assert {path for path in unlike_control if not re.fullmatch(explained, path)} == set()
        assert LEFT_BY.keys() <= {resource for item in left for resource in item["resources"]}
        # These two read what the undo has removed.
        failed = {item["resources"][0] for item in left if item["result"] == "failed"}
        assert failed <= {"Exec[count]", "Exec[list notes]"}

"""The package on a host that never ran Puppet."""

from support import shipped
from support.shipped import AS_INSTALLED, bring


def test_a_host_that_never_ran_puppet(throwaway, puppet_server):
    puppet_server.environment("fresh", "file { '/root/greeting': content => 'hello' }")
    bring(throwaway, shipped.package("deb"))
    throwaway.sh("dpkg --purge --force-depends puppet-agent; rm -rf /etc/puppet /var/*/puppet; dpkg -i /root/*.deb")
    others = {"serverport": puppet_server.port, "environment": "fresh", "certname": "fresh.test", "keylength": 2048}
    script = "".join(f"ragent config set {name} {value} --section main\n" for name, value in others.items())
    script += shipped.examples("install", "A host that never ran Puppet")[0].replace("puppet.example.com", "localhost")
    throwaway.sh(AS_INSTALLED + script)
    assert throwaway.sh("cat /root/greeting") == "hello"
    assert throwaway.sh("/usr/bin/ragent check").endswith("Nothing on this host needs Ruby.\n")

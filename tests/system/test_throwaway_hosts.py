"""Each throwaway host has the agent that the tests take it for, and runs both agents with its own modules."""

from support.agent import res
from support.throwaway import on_every_release

MAJOR_VERSIONS = {"bookworm": "7", "trixie": "8", "forky": "9"}


@on_every_release
def test_both_agents_work_with_the_modules_of_the_release(twins, release):
    assert twins.theirs.sh("puppet --version").split(".")[0] == MAJOR_VERSIONS[release]
    twins.use_modules("puppetlabs-host-core")
    for host in (twins.theirs, twins.ours):
        agent = host.puppet if host is twins.theirs else host.ragent
        agent.apply(res("Host", "db.test", ip="192.0.2.7"), res("Package", "tree")).expect(2)
        assert host.succeeds("grep -q '^192.0.2.7.db.test' /etc/hosts; test -x /usr/bin/tree")

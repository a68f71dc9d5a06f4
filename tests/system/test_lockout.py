"""Catalogs that would lock a throwaway host out are taken back unaided, and the mended ones then apply."""

import os

import pytest

from support import extra_packages
from support import throwaway as hosts
from support.agent import res

ROLLBACK = ("--test", "--rollback", "--rollback_timeout=3")
RULES = "flush ruleset\ntable inet filter {{\n chain output {{\n  type filter hook output priority 0\n  {}\n }}\n}}\n"


@pytest.fixture
def node(mock_server):
    with hosts.start(reaching=mock_server.server_port) as node:
        mock_server.admit(node.ragent)
        yield node


def test_a_firewall_rule_that_blocks_the_agent(node, mock_server):
    extra_packages.install(node, "nftables")
    node.write("/etc/nftables.conf", RULES.format("accept"))
    # nft needs a capability that commands on a throwaway host lack. The rules only reach the host's own network.
    assert os.readlink(f"/proc/{node.pid}/ns/net") != os.readlink("/proc/self/ns/net")
    node.ragent.entrance = node.entrance[:-1]

    def run(rule):
        mock_server.serve(
            res("File", "/etc/nftables.conf", content=RULES.format(rule), notify="Exec[load]"),
            res("Exec", "load", command="/usr/sbin/nft -f /etc/nftables.conf", refreshonly=True),
        )
        return node.ragent.run(*ROLLBACK)

    blocking = f"tcp dport {mock_server.server_port} drop"
    output = run(blocking).expect(6).output
    assert "the server can't be reached" in output and "Even after" not in output
    run(blocking).expect(4)
    run("tcp dport 9 drop").expect(2)
    assert "dport 9 drop" in node.sh("cat /etc/nftables.conf")
    assert [report["status"] for report in mock_server.reports()] == ["failed", "failed", "changed"]


@pytest.mark.parametrize("harm", ["NoSuchOption yes", "Port 2222"], ids=["does_not_start", "listens_elsewhere"])
def test_a_configuration_that_breaks_sshd(node, mock_server, harm):
    node.install("openssh-server")
    node.sh("service ssh restart")
    answers = "ssh-keyscan -T 20 -t ed25519 127.0.0.1 2>/dev/null | grep -q ssh-ed25519"

    def run(setting):
        mock_server.serve(
            res("File", "/etc/ssh/sshd_config", content=f"{setting}\n", notify="Service[ssh]"),
            res("Service", "ssh", ensure="running"),
        )
        return node.ragent.run(*ROLLBACK, "--rollback_timeout=5", f"--health_command={answers}")

    assert "health_command fails" in run(harm).expect(6).output
    assert node.succeeds(answers)
    run(harm).expect(4)
    run("PermitRootLogin no").expect(2)
    assert node.succeeds(answers)

"""ragent under the name `puppet`, and the commands that runbooks use."""

import json
from pathlib import Path

import pytest
import yaml

from support.agent import RAGENT, Host, res
from support.mock_server import eventually, running
from support.plugins import TRIAL, synced


@pytest.fixture
def named(host, tmp_path):
    """The same host, with the program under Puppet's name."""
    (tmp_path / "puppet").symlink_to(RAGENT)
    return Host(host.state.parent, program=tmp_path / "puppet")


def test_the_agent_is_ragents_and_takes_flags_that_are_cut_short(named, host, mock_server):
    mock_server.serve(res("File", host.files / "a", content="1"))
    named.run("agent", "--onet", "--no-daemon", "--detailed-exitcode").expect(2)
    assert str(host.files / "a") in host.run("history", "show").output
    assert "--de is ambiguous" in named.run("agent", "--de").expect(1).output


@pytest.mark.parametrize("flags", [["--test"], ["agent", "--no-daemonize"]], ids=["one run", "daemon"])
def test_the_holder_of_the_run_lock_has_puppet_in_its_command_line(host, mock_server, flags):
    mock_server.serve(res("Exec", f"touch {host.files}/started; sleep 600", provider="shell"))
    with running(host, *flags):
        eventually((host.files / "started").exists)
        holder = (host.state / "vardir/state/agent_catalog_run.lock").read_text().strip()
        assert b"\0puppet\0agent\0" in Path(f"/proc/{holder}/cmdline").read_bytes()


def test_facts_and_settings_are_printed_as_puppet_prints_them(host):
    assert json.loads(host.run("facts", "os.family").expect(0).output) == {"os.family": "Debian"}
    found = json.loads(host.run("facts", "find").expect(0).output)
    assert list(found) == ["name", "values", "timestamp", "expiration"]
    assert found["name"] == found["values"]["clientcert"] == host.certname
    assert host.run("facts", "find", "--render-as=yaml").output.startswith("--- !ruby/object:Puppet::Node::Facts\n")

    puppet = Host(host.state.parent, program="puppet")
    for form in ("json", "yaml"):
        command = (
            "config",
            "print",
            "splay",
            "runinterval",
            "certname",
            "serverport",
            "keylength",
            f"--render-as={form}",
        )
        assert yaml.safe_load(host.run(*command).output) == yaml.safe_load(puppet.run(*command).output)


def test_synced_types_are_listed_and_described(host, mock_server):
    mock_server.files["production"] = synced(TRIAL / "lib")
    host.run("plugin", "download").expect(0)
    no_modules = f"--modulepath={host.files}"
    assert {"file", "trial_record"} <= set(host.run("resource", "--types", no_modules).expect(0).output.split())
    assert "\ntrial_record " in host.run("describe", "--list", no_modules).expect(0).output
    page = host.run("describe", "trial_record", no_modules).expect(0).output
    assert "ensure (property)\n    The basic property" in page

"""ragent under the name `puppet`, and the commands that runbooks use."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from support.agent import RAGENT, Host, res
from support.mock_server import eventually, running
from support.plugins import TRIAL, synced
from support.throwaway import on_every_release


@pytest.fixture
def named(host, tmp_path):
    """The same host, with the program under Puppet's name."""
    (tmp_path / "puppet").symlink_to(RAGENT)
    return Host(host.state.parent, program=tmp_path / "puppet")


@on_every_release
def test_what_ragent_lacks_goes_to_the_installed_agent(throwaway):
    throwaway.sh("mkdir /srv/bin; ln -s /usr/local/bin/ragent /srv/bin/puppet; echo 'notify {' >/srv/bad.pp")
    for arguments in ("--version", "parser validate /srv/bad.pp", "config print modulepath hiera_config"):
        ours, theirs = (throwaway.run(f"{puppet} {arguments}") for puppet in ("/srv/bin/puppet", "puppet"))
        assert ours == theirs
    assert "Unknown option --mistyped" in throwaway.run("/srv/bin/puppet agent --mistyped").expect(1).output


def test_the_agent_is_ragents_and_takes_flags_that_are_cut_short(named, host, mock_server):
    mock_server.serve(res("File", host.files / "a", content="1"))
    named.run("agent", "--onet", "--no-daemon", "--detailed-exitcode").expect(2)
    assert str(host.files / "a") in host.run("history", "show").output
    assert "--de is ambiguous" in named.run("agent", "--de").expect(1).output


def test_without_an_agent_to_hand_over_to_the_error_says_so(throwaway):
    throwaway.sh("rm -r /usr/lib/ruby/vendor_ruby/puppet; ln -sf /usr/local/bin/ragent /usr/bin/puppet")
    assert throwaway.sh("puppet --version") == "8.10.0\n"
    said = throwaway.run("puppet lookup a").expect(1).output
    assert "Unknown command 'lookup'" in said and "No Puppet or OpenVox is installed" in said


@pytest.mark.parametrize("flags", [["--test"], ["agent", "--no-daemonize"]], ids=["one run", "daemon"])
def test_the_holder_of_the_run_lock_has_puppet_in_its_command_line(host, mock_server, flags):
    mock_server.serve(res("Exec", f"touch {host.files}/started; sleep 600", provider="shell"))
    with running(host, *flags):
        eventually((host.files / "started").exists)
        holder = (host.state / "vardir/state/agent_catalog_run.lock").read_text().strip()
        assert b"\0puppet\0agent\0" in Path(f"/proc/{holder}/cmdline").read_bytes()


def test_enrolment_in_single_steps(tmp_path, puppet_server):
    node = Host(tmp_path, certname="by-hand.example")
    request, certificate = (
        node.state / "ssldir" / it / f"{node.certname}.pem" for it in ("certificate_requests", "certs")
    )
    node.run("ssl", "generate_request", "--keylength=2048", "--server=unused.invalid").expect(0)
    assert "by-hand.example" in subprocess.check_output(["openssl", "req", "-subject", "-in", request], text=True)

    node.run("ssl", "submit_request", *puppet_server.flags).expect(0)
    assert "has not yet been signed" in node.run("ssl", "download_cert", *puppet_server.flags).expect(1).output
    puppet_server.sign(node.certname)
    node.run("ssl", "download_cert", *puppet_server.flags).expect(0)
    assert certificate.exists() and not request.exists()
    node.run("ssl", "verify").expect(0)
    assert "conflict on the server" in node.run("ssl", "submit_request", *puppet_server.flags).expect(1).output


def test_facts_are_uploaded_and_a_catalog_is_downloaded_without_a_run(tmp_path, puppet_server):
    node = Host(tmp_path, certname="steps.test")
    flags = (*puppet_server.flags, "--environment=steps")
    puppet_server.environment("steps", f"file {{ '{node.files}/a': content => $facts['kernel'] }}")
    node.run("ssl", "submit_request", *flags).expect(0)
    node.run("facts", "upload", *flags, env=os.environ | {"FACTER_rack": "r7"}).expect(0)
    assert puppet_server.facts(node.certname)["rack"] == "r7"

    saved = node.run("catalog", "download", *flags).expect(0).output.split()[-1]
    assert list(node.files.iterdir()) == [] and puppet_server.reports(node.certname) == []
    node.run("apply", "--catalog", saved).expect(0)
    assert (node.files / "a").read_text() == "Linux"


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

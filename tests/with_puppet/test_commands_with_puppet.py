"""Settings, `config set` and `filebucket`, with Puppet as the oracle."""

import hashlib
import json
import subprocess

from support.agent import RAGENT, Oracle, res

SETTINGS = """\
server = first.test
[main]
  server = second.test
  masterport = 8141
  vardir = "/srv/puppet/"
  noop = TRUE
  statedir = $vardir/$certname {owner = root, mode = 750}
  prerun_command = /bin/echo a # b
  retired_setting = 1
[agent]
runinterval = 2h
server_list = a.test:1,b.test
[server]
runinterval = 5m
"""

# These have other defaults on purpose.
DIFFERENT = {
    "modulepath",
    "catalog_cache_terminus",
    "ciphers",
    "http_user_agent",
    "srv_domain",
}


def printed(program, *arguments):
    output = subprocess.check_output([program, "config", "print", *arguments], text=True)
    return {name: value.strip() for name, _, value in (line.partition(" =") for line in output.splitlines())}


def test_settings_mean_what_they_do_to_puppet(tmp_path):
    (tmp_path / "puppet.conf").write_text(SETTINGS)
    flags = ("--section", "agent", "--confdir", tmp_path, "--no-report", "--ca_port=1")
    ours, puppets = printed(RAGENT, *flags), printed("puppet", *flags)
    assert puppets.keys() <= ours.keys()

    reference = subprocess.check_output([RAGENT, "config", "reference"], text=True).split("## Layouts")[0]
    honoured = {name for name in puppets if f"| `{name}` |" in reference} - DIFFERENT

    def plain(text):
        return ",".join(json.loads(text)) if text.startswith("[") else text

    assert len(honoured) > 90
    assert {name: ours[name] for name in honoured} == {name: plain(puppets[name]) for name in honoured}


def test_version_and_single_values(host):
    assert host.run("--version").output.startswith("ragent 0.")
    assert host.run("--configprint", "statedir").output == f"{host.state}/vardir/state\n"
    assert host.run("facts", "show", "kernel", "--value-only").output == "Linux\n"
    assert json.loads(host.run("facts", "show", "puppetversion", "--render-as", "json").output) == {
        "puppetversion": "7.23.0"
    }


def test_puppet_reads_what_was_set_in_a_new_file(host):
    values = {"postrun_command": "'/bin/a b' 'c'", "runinterval": "3600", "server": "a.test"}
    for name, value in values.items():
        host.run("config", "set", name, value, "--section", "agent").expect(0)
    for agent in host, Oracle(host.state.parent):
        printed = agent.run("config", "print", *values, "--section", "agent").output
        assert dict(line.split(" = ") for line in printed.splitlines()) == values


def test_the_local_bucket(host):
    path, old = host.files / "a", b"old \xff\n"
    path.write_bytes(old)
    host.apply(res("File", path, content="new", backup="puppet", mode="0640", owner="1")).expect(2)
    checksum = hashlib.sha256(old).hexdigest()
    listing = host.run("filebucket", "list").expect(0).output
    assert listing.startswith(checksum) and listing == Oracle(host.state.parent).run("filebucket", "-l", "list").output
    assert host.run("filebucket", "list", "--todate", "2001-01-01").expect(0).output == ""
    assert subprocess.check_output(host.command("filebucket", "get", "--debug", f"{{sha256}}{checksum}")) == old

    host.run("filebucket", "restore", path, checksum, "--noop").expect(0)
    assert path.read_text() == "new"
    host.run("filebucket", "restore", path, checksum).expect(0)
    assert (path.read_bytes(), path.stat().st_uid, path.stat().st_mode) == (old, 1, 0o100640)
    assert host.run("filebucket", "get", hashlib.sha256(b"new").hexdigest()).output == "new"

    assert "not a regular file" in host.run("filebucket", "restore", host.files, checksum).expect(1).output
    assert "has no {md5}" in host.run("filebucket", "-l", "get", "0" * 32).expect(1).output
    assert "not a whole checksum" in host.run("filebucket", "get", "../../etc").expect(1).output
    next((host.state / "vardir/clientbucket").rglob(f"{checksum}/contents")).write_text("rot")
    assert "is damaged" in host.run("filebucket", "restore", host.files / "b", checksum).expect(1).output
    assert not (host.files / "b").exists()


def test_puppet_and_ragent_both_restore_from_the_local_bucket(host, path):
    host.apply(res("File", path, content="new", backup="puppet")).expect(2)
    digest = hashlib.sha256(b"old\n").hexdigest()
    puppet = Oracle(host.state.parent)
    assert puppet.run("filebucket", "--local", "get", digest).expect(0).output == "old\n"
    host.apply(res("File", path, content="{sha256}" + digest, backup="puppet")).expect(2)
    run = host.apply(res("File", path, content="{sha256}" + "0" * 64, backup="puppet")).expect(4)
    assert "Could not retrieve content" in run.output
    assert path.read_text() == "old\n"


def test_puppet_obeys_a_disable_that_expires(host, mock_server):
    host.run("--disable", "new disks", "--for", "2h").expect(0)
    command = Oracle(host.state.parent).command("agent", "--test")
    assert "(Reason: 'new disks')" in subprocess.run(command, capture_output=True, text=True).stdout

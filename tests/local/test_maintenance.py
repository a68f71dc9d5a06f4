"""`config set`, `plugin download` and `filebucket`."""

import hashlib
import os
import subprocess

import pytest

from support.agent import Oracle, res
from support.mock_server import Answer

UNTIDY = (
    b"\xef\xbb\xbf# caf\xe9 = 1\r\n[main]\r\n\tserver=old.test  \r\n\tstatedir = /a {mode = 750}\r\n\tserver = 2nd\r\n"
    b"\r\n# the agent\r\n[agent]\r\n  # noop = true\r\n[master]\r\nreports ="
)


@pytest.fixture
def settings(host):
    (host.state / "confdir").mkdir(exist_ok=True)
    return host.state / "confdir/puppet.conf"


@pytest.mark.parametrize(
    ("arguments", "old", "new"),
    [
        ("set server new.test", b"=old.test  \r", b"=new.test  \r"),
        ("set statedir /b", b"/a {", b"/b {"),
        ("set splay true", b"2nd\r\n", b"2nd\r\n\tsplay = true\r\n"),
        ("set noop true --section agent", b"[agent]\r\n", b"[agent]\r\nnoop = true\r\n"),
        ("set reports store --section server", b"reports =", b"reports = store"),
        ("set noop true --section user", b"reports =", b"reports =\r\n[user]\r\nnoop = true\r\n"),
        ("delete statedir", b"\tstatedir = /a {mode = 750}\r\n", b""),
        ("delete noop --section agent", b"", b""),
    ],
)
def test_an_edit_leaves_every_other_byte(host, settings, arguments, old, new):
    settings.write_bytes(UNTIDY)
    host.run("config", *arguments.split()).expect(0)
    assert settings.read_bytes() == UNTIDY.replace(old, new)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("runinterval", "soon", "not a duration"),
        ("server", "a\n[agent]", "one line"),
        ("server", "$nothing", "not a setting"),
        ("facts_terminus", "yaml", "cannot honour"),
        ("a b", "c", "can't be the name"),
    ],
)
def test_a_value_that_would_stop_the_agent_is_refused(host, settings, name, value, cause):
    settings.write_bytes(UNTIDY)
    assert cause in host.run("config", "set", name, value).expect(1).output
    assert settings.read_bytes() == UNTIDY


def test_an_edit_keeps_the_link_owner_and_mode_and_can_mend_the_file(host, settings):
    real = host.files / "real.conf"
    real.write_text("runinterval = soon\n[agent]\nserver = a.test\n")
    os.chown(real, 1, 2)
    real.chmod(0o640)
    settings.symlink_to(real)
    assert "The agent can't start" in host.run("config", "set", "splay", "true").expect(0).output
    assert host.run("config", "set", "runinterval", "1h").expect(0).output == ""
    assert "goes by another value of server" in host.run("config", "set", "server", "b.test").expect(0).output
    assert "did you mean server?" in host.run("config", "set", "sever", "c.test").expect(0).output
    assert settings.is_symlink() and (real.stat().st_uid, real.stat().st_gid, real.stat().st_mode) == (1, 2, 0o100640)


def test_puppet_reads_what_was_set_in_a_new_file(host):
    values = {"postrun_command": "'/bin/a b' 'c'", "runinterval": "3600", "server": "a.test"}
    for name, value in values.items():
        host.run("config", "set", name, value, "--section", "agent").expect(0)
    for agent in host, Oracle(host.state.parent):
        printed = agent.run("config", "print", *values, "--section", "agent").output
        assert dict(line.split(" = ") for line in printed.splitlines()) == values


def test_plugin_download(host, mock_server):
    mock_server.serve(environment="ops")
    mock_server.files["ops"] = {"plugins/a.rb": b"a", "pluginfacts/b.txt": b"b=1"}
    download, var = ("plugin", "download", "-E", "ops"), host.state / "vardir"
    last_line = host.run(*download).expect(0).output.splitlines()[-1]
    assert last_line == f"Downloaded these plugins: {var}/facts.d/b.txt, {var}/lib/a.rb"
    assert host.run(*download).expect(0).output == "No plugins downloaded.\n"
    assert "Environment 'gone' not found" in host.run("plugin", "download", "-E", "gone").expect(1).output
    assert (var / "lib/a.rb").read_text() == "a" and not mock_server.asked("catalog")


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


def test_the_servers_bucket(host, mock_server):
    checksum, path = hashlib.md5(b"kept").hexdigest(), host.files / "a"
    mock_server.transient["file_bucket_file"] = [Answer(b"kept")]
    host.run("filebucket", "restore", path, checksum).expect(0)
    assert (path.read_text(), path.stat().st_mode) == ("kept", 0o100600)
    assert mock_server.asked("file_bucket_file")[0].name == f"md5/{checksum}"
    assert "Error 404" in host.run("filebucket", "get", "--remote", checksum).expect(1).output

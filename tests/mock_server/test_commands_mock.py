"""Mistakes on the command line, `plugin download` and `filebucket`, with a server."""

import hashlib

import pytest

from support.mock_server import Answer


def test_a_puppet_conf_that_cannot_be_understood_stops_the_run(host, mock_server):
    with (host.state / "confdir/puppet.conf").open("a") as settings:
        settings.write("[production]\n")
    assert "puppet.conf, line 5" in host.run("--test").expect(1).output
    assert mock_server.connections == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--test --nop", "Unknown option --nop; did you mean --noop?"),
        ("--test now", "takes no arguments"),
        ("--test --facts_terminus yaml", "cannot honour facts_terminus"),
        ("--test --enviroment ops", "did you mean --environment?"),
        ("--test --no-deamonize", "did you mean --no-daemonize?"),
        ("--test --detailed-exticodes", "did you mean --detailed-exitcodes?"),
        ("--test -noop", "did you mean --noop?"),
        ("--test --zzzzzz", "Unknown option --zzzzzz; see --help"),
        ("stauts", "did you mean status?"),
        ("ssl shwo", "did you mean show?"),
        ("config set server", "Wrong arguments for `config set`"),
        ("plugin", "one of the actions download"),
        ("--json", "--json needs one run"),
        ("--for 2h", "--for goes with --disable"),
        ("--disable --for soon", "'soon' is not a duration"),
        ("--test --logdest agent.log", "an absolute path"),
        ("lookup", "Unknown command 'lookup'"),
        ("apply site.pp --execute=x", "only one of a manifest"),
        ("apply --catalog /nonexistent", "/nonexistent"),
        ("config print sever", "no setting named sever; did you mean server?"),
    ],
)
def test_mistakes_are_named(host, mock_server, arguments, cause):
    assert cause in host.run(*arguments.split()).expect(1).output
    assert mock_server.connections == 0


def test_plugin_download(host, mock_server):
    mock_server.serve(environment="ops")
    mock_server.files["ops"] = {"plugins/a.rb": b"a", "pluginfacts/b.txt": b"b=1"}
    download, var = ("plugin", "download", "-E", "ops"), host.state / "vardir"
    last_line = host.run(*download).expect(0).output.splitlines()[-1]
    assert last_line == f"Downloaded these plugins: {var}/facts.d/b.txt, {var}/lib/a.rb"
    assert host.run(*download).expect(0).output == "No plugins downloaded.\n"
    assert "Environment 'gone' not found" in host.run("plugin", "download", "-E", "gone").expect(1).output
    assert (var / "lib/a.rb").read_text() == "a" and not mock_server.asked("catalog")


def test_the_servers_bucket(host, mock_server):
    checksum, path = hashlib.md5(b"kept").hexdigest(), host.files / "a"
    mock_server.transient["file_bucket_file"] = [Answer(b"kept")]
    host.run("filebucket", "restore", path, checksum).expect(0)
    assert (path.read_text(), path.stat().st_mode) == ("kept", 0o100600)
    assert mock_server.asked("file_bucket_file")[0].name == f"md5/{checksum}"
    assert "Error 404" in host.run("filebucket", "get", "--remote", checksum).expect(1).output

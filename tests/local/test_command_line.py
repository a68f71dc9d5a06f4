"""Commands and settings, with Puppet as the oracle for what a puppet.conf means."""

import json
import re
import subprocess

import pytest

from support.agent import RAGENT, catalog, res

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


def test_every_help_text_has_the_shape_that_man_pages_are_made_from(host):
    overview = host.run("--help").expect(0).output
    commands = re.findall(r"^  (\w+) ", overview.split("Commands:\n")[1].split("\n\n")[0], re.M)
    assert {"agent", "status", "history", "why", "plugin", "filebucket"} <= set(commands)
    for text in [overview, *(host.run(command, "--help").expect(0).output for command in commands)]:
        usage, description, *sections, _ = text.split("\n\n")
        assert re.fullmatch(r"Usage: ragent .+(\n       ragent .+)*", usage) and description.endswith(".")
        for section in sections:
            assert re.fullmatch(r"[A-Z][a-z ]+:(\n  \S+( \S+)*  +\S.*)+", section), section
        assert max(map(len, text.splitlines())) <= 120


def test_version_and_single_values(host):
    assert host.run("--version").output.startswith("ragent 0.")
    assert host.run("--configprint", "statedir").output == f"{host.state}/vardir/state\n"
    assert host.run("facts", "show", "kernel", "--value-only").output == "Linux\n"
    assert json.loads(host.run("facts", "show", "puppetversion", "--render-as", "json").output) == {
        "puppetversion": "7.23.0"
    }


def test_apply_as_a_root_that_cannot_give_files_away(host):
    host.apply(res("File", host.files / "a", content="a"), prefix=("unshare", "--map-root-user")).expect(2)
    assert host.report()["status"] == "changed"


def test_apply_reads_standard_input_and_local_modules(host, tmp_path):
    (tmp_path / "modules/m/files").mkdir(parents=True)
    (tmp_path / "modules/m/files/a").write_text("local")
    document = catalog(res("File", host.files / "a", source="puppet:///modules/m/a"))
    command = [
        *host.command("apply", "--catalog", "-", "--modulepath", f"/nonexistent:{tmp_path}/modules"),
        "--color=ansi",
    ]
    output = subprocess.check_output(command, input=json.dumps(document), text=True)
    assert (host.files / "a").read_text() == "local"
    assert output.startswith("\x1b[mNotice: /Stage[main]/Main/File[")

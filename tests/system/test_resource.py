"""`ragent resource` against `puppet resource`, and `ragent describe`."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from support import throwaway as hosts
from support.agent import DEBIAN_MODULES, RAGENT

RECORDS = r"""
groupadd -g 1500 staff2
useradd -u 1500 -g 1500 -G adm,users -c "Ann O'Neil" -p '$6$salt$hash' -e 2031-02-03 -m ann
printf '10.0.0.1 db.test db store # the database\n10.0.0.2 plain.test\n' > /etc/hosts
printf '/dev/sdb1 /data ext4 noatime,ro 0 2\n' > /etc/fstab
printf 'ops: ann, bob\nlog: :include:/var/list\n' > /etc/aliases
mkdir -p /etc/ssh; printf 'db.test,db ssh-ed25519 AAAAC3\n' > /etc/ssh/ssh_known_hosts
printf '# Puppet Name: nightly\nMAILTO=ops\n5,35 2 * * * /bin/backup\n@reboot /bin/up\n' | crontab -u ann -
echo text > /srv/file; ln -s file /srv/link
"""
LISTED = ["user", "group", "host", "mount", "mailalias", "sshkey", "cron", "package", "service", "ssh_authorized_key"]
QUERIES = [
    *([kind] for kind in LISTED),
    ["user", "ann"],
    ["user", "missing"],
    ["group", "missing"],
    ["host", "db.test"],
    ["host", "missing"],
    ["mount", "/data"],
    ["cron", "nightly"],
    ["package", "bash"],
    ["package", "missing"],
    ["file", "/srv/file"],
    ["file", "/srv/link"],
    ["file", "/srv"],
    ["file", "/srv/missing"],
    ["user", "ann", "--to_yaml"],
    ["host", "--to_yaml"],
]
CHANGES = [
    ["file", "/srv/new", "content=abc", "mode=600", "backup=.old", "--param", "backup"],
    ["file", "/srv/file", "ensure=absent", "--noop"],
    ["file", "/srv/link", "ensure=absent"],
    ["host", "new.test", "ensure=present", "ip=10.0.0.3"],
    ["group", "crew", "ensure=present", "gid=1600"],
    ["user", "ann", "shell=/bin/dash"],
]
INCOMPARABLE = "|".join(
    [
        r"package \{[^}]*=> 'gem',\n}\n",  # ragent has no gem provider.
        r"  members +=> .*\n",  # Puppet sees a group's members only with libuser.
        r"  name {9}=> .*\n|  type {9}=> .*\n",  # An sshkey's title holds both.
        r"/tmp/\w+/shared",  # Each throwaway host has its own.
    ]
)

# Puppet takes seconds to start, so it is loaded once and forked for each command line.
MANY_PUPPETS = """
require 'json'; require 'puppet'; require 'puppet/util/command_line'; require 'puppet/application/resource'
puts JSON.generate(JSON.parse(STDIN.read).map { |arguments|
  IO.popen('-') { |child| child ? child.read : Puppet::Util::CommandLine.new('puppet', arguments).execute }
})
"""


@pytest.fixture(scope="module")
def printed():
    """What Puppet and ragent print for each command line, on equal hosts."""

    def set_up(host):
        host.install("cron")
        host.sh(RECORDS)

    lines = QUERIES + CHANGES
    with hosts.layer(set_up) as layer, hosts.start(layer) as theirs, hosts.start(layer) as ours:
        theirs.write("/tmp/many.rb", MANY_PUPPETS)
        for name in ("cron", "host", "mailalias", "mount", "sshkeys"):
            shutil.copytree(DEBIAN_MODULES / f"puppetlabs-{name}-core", theirs.puppet.modules / f"{name}_core")
        modules = f"--basemodulepath={theirs.puppet.modules}"
        commands = json.dumps([theirs.puppet.command("resource", *line, modules)[1:] for line in lines])
        expected = json.loads(theirs.sh("ruby /tmp/many.rb 2>/dev/null", commands.encode()))
        found = [ours.ragent.run("resource", *line).expect(0).output for line in lines]
        yield dict(zip(map(tuple, lines), zip(expected, found, strict=True), strict=True))


@pytest.mark.parametrize("line", QUERIES + CHANGES, ids=" ".join)
def test_prints_what_puppet_prints(printed, line):
    expected, found = printed[tuple(line)]
    assert re.sub(INCOMPARABLE, "", found).strip() == re.sub(INCOMPARABLE, "", expected).strip()


def test_a_failed_change_exits_with_1_and_shows_what_is_there(host):
    run = host.run("resource", "file", host.files / "no/file", "ensure=file").expect(1)
    assert "does not exist" in run.output
    assert "ensure   => 'absent'" in run.output


def test_types_with_nothing_to_list_can_be_set(host):
    ini = host.files / "a.ini"
    line = ["ini_setting", "a", f"path={ini}", "section=s", "setting=k", "value=1", "-p", "path", "-p", "section", "-y"]
    host.run("resource", *line).expect(0)
    shown = yaml.safe_load(host.run("resource", *line).expect(0).output)["ini_setting"]["a"]
    assert shown.items() >= {"ensure": "present", "value": "1", "path": str(ini), "section": "s"}.items()
    assert "Notice: hello" in host.run("resource", "notify", "a", "message=hello").expect(0).output
    host.run("resource", "exec", f"touch {host.files}/ran", "path=/bin").expect(0)
    assert (host.files / "ran").exists()


def test_backslashes_and_quotes_read_back_the_same(host):
    (host.files / "link").symlink_to(r"a\\b\'c")
    assert r"=> 'a\\\\b\\\'c'," in host.run("resource", "file", host.files / "link").expect(0).output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (["resource"], "must specify the type"),
        (["resource", "zone", "--ruby=none"], "Could not find type zone"),
        (["resource", "file"], "cannot be listed"),
        (["resource", "file", "relative"], "fully qualified"),
        (["resource", "file", "FILE", "content="], "Invalid parameter setting content="),
        (["resource", "file", "FILE", "content=a", "colour=red", "--ruby=none"], "no parameter named 'colour'"),
        (["resource", "file", "FILE", "content=a", "-p", "colour"], "no parameter named 'colour'"),
        (["resource", "file", "FILE", "--edit"], "no --edit"),
        (["describe"], "Name a type"),
        (["describe", "zone"], "Could not find type zone"),
    ],
)
def test_a_bad_command_line_is_explained_and_changes_nothing(host, line, message):
    assert message in host.run(*(host.files / "file" if word == "FILE" else word for word in line)).expect(1).output
    assert not list(host.files.iterdir())


def test_every_type_is_listed_and_described(host):
    no_modules = f"--modulepath={host.files}"
    kinds = host.run("resource", "--types", no_modules).expect(0).output.split()
    assert {"file", "user", "schedule", "ini_setting"} < set(kinds)
    listed = host.run("describe", "--list", no_modules).expect(0).output
    assert [line.split()[0] for line in listed.splitlines()] == kinds
    assert host.run("describe", *kinds).expect(0).output.count("\nAttributes\n") == len(kinds)
    short = host.run("describe", "-sm", "exec").expect(0).output
    assert "refreshonly, " in short and "subscribe, " in short and "posix, shell" in short


def test_the_type_reference_is_current():
    page = Path(__file__).parents[2] / "docs/types.md"
    printed = subprocess.check_output([RAGENT, "describe", "--markdown"], text=True)
    assert page.read_text() == printed, "run: ragent describe --markdown > docs/types.md"

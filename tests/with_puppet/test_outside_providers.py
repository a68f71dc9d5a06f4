"""Providers that are programs of their own, with the shipped example among them."""

import shutil
from pathlib import Path

import pytest

from support.agent import res
from support.mock_server import ONCE
from support.plugins import TrialHost

EXAMPLE = Path(__file__).parents[2] / "providers/example/flag.py"
GREETING = """read -r _; echo '{"result": {"protocol": 1}}'; read -r _; echo '{"result": {"properties": ["ensure"]}}'"""


@pytest.fixture
def host(tmp_path):
    host = TrialHost(tmp_path / "ragent").use(tmp_path / "ragent/files")
    (host.state / "confdir/providers").mkdir(parents=True)
    return host


def test_the_example_converges_and_honours_noop(host):
    shutil.copy(EXAMPLE, host.state / "confdir/providers")
    folder = host.files / "flags"

    def apply(*flags, **parameters):
        told = res("Exec", "told", command=f"/bin/touch {host.files}/told", refreshonly=True, subscribe="Flag[ready]")
        resources = res("Flag", "ready", folder=folder, **parameters), res("File", folder, ensure="directory"), told
        return host.apply(*resources, flags=["--ruby=none", *flags])

    apply("--noop", word="yes").expect(0)
    assert list(host.files.iterdir()) == []
    apply(word="yes").expect(2)
    assert (folder / "ready").read_text() == "yes" and (host.files / "told").exists()
    apply(word="yes").expect(0)
    assert "Flag[ready]/word: word changed 'yes' to 'no'" in apply(word="no").expect(2).output
    assert "no parameter named 'colour'" in apply(colour="red").expect(4).output
    apply(ensure="absent").expect(2)
    assert list(folder.iterdir()) == []


def test_pluginsync_delivers_a_provider(host, mock_server):
    mock_server.files["production"] = {"plugins/ragent/providers/flag.py": EXAMPLE.read_bytes()}
    mock_server.serve(res("Flag", "ready", folder=host.files, word="yes"))
    host.run(*ONCE, "--ruby=none").expect(2)
    assert (host.files / "ready").read_text() == "yes"


@pytest.mark.parametrize(
    ("script", "mode", "cause"),
    [
        ("""read -r _; echo '{"result": {"protocol": 2}}'""", 0o755, "speaks protocol 2"),
        (f"{GREETING}; read -r _; echo chatter", 0o755, "not JSON"),
        (f"""{GREETING}; read -r _; echo '{{"result": {{}}}}'""", 0o755, "missing field `changes`"),
        (f"{GREETING}; read -r _; echo 'last words' >&2; exit 9", 0o755, "exit status: 9) after writing: last words"),
        (f"{GREETING}; sleep 600", 0o755, "plugin_timeout"),
        (GREETING, 0o777, "another user can change it"),
    ],
    ids=["version", "chatter", "shape", "exit", "hang", "writable"],
)
def test_a_bad_provider_fails_its_resources_and_no_others(host, script, mode, cause):
    program = host.state / "confdir/providers/odd"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(mode)
    files = [
        res("File", host.files / "after", content="", require="Odd[x]"),
        res("File", host.files / "fine", content=""),
    ]
    host.apply(res("Odd", "x"), *files, flags=["--ruby=none", "--plugin_timeout=3"]).expect(6)
    assert cause in host.failures()["Odd[x]"]
    assert [path.name for path in host.files.iterdir()] == ["fine"]

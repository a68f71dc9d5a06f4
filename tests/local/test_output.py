"""What a run prints for people and for scripts."""

import contextlib
import json
import os
import pty
import re
import subprocess

import pytest

from support.agent import catalog, res
from support.history import ask, until_released
from support.scenarios import create_files

SKIPPING = "Skipping because of failed dependencies"


def on_a_terminal(host, *resources, flags=(), awaited="", **environment):
    """All that the terminal gets. The file `go` is made once `awaited` is among it."""
    (host.state / "catalog.json").write_text(json.dumps(catalog(*resources)))
    command = host.command("apply", "--catalog", host.state / "catalog.json", *flags)[:-1]
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm"} | environment
    screen = b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while part := terminal.read(4096):
                screen += part
                if awaited.encode() in screen:
                    (host.files / "go").touch()
    return screen.decode().replace("\r\n", "\n")


def test_root_causes_take_the_place_of_the_wall_on_the_console_alone(host):
    resources = (
        *(res("Exec", f"alone{number}", command="/bin/false") for number in range(3)),
        res("Exec", "root", command="/bin/false"),
        *(res("Notify", f"n{number}", require="Exec[root]") for number in range(49)),
        res("Notify", "both", require=["Notify[n0]", "Exec[alone2]"]),
    )
    log = host.state / "log"
    output = host.apply(*resources, flags=("--logdest", f"console,{log}")).expect(4).output
    assert output.count(SKIPPING) == 3 and "Dependency Exec[root] has failures: true" in output
    assert [line for line in output.splitlines()[-8:] if not line.startswith(" ")] == [
        "Failed: Exec[root] (/code/site.pp:4), which held back 50 resources",
        "Failed: Exec[alone2] (/code/site.pp:3), which held back 1 resource",
        "Failed: Exec[alone0] (/code/site.pp:1)",
        "For 1 more, see `ragent history show 1`",
        "Summary: 4 failed, 50 held back (environment production, version 1)",
    ]
    messages = [entry["message"] for entry in host.report()["logs"]]
    assert messages.count(SKIPPING) == log.read_text().count(SKIPPING) == 50
    assert messages[-1].startswith("Applied catalog in") and "Summary" not in log.read_text()
    assert host.apply(*resources, flags=("--debug",)).output.count(SKIPPING) == 50


def test_a_directory_that_fails_counts_the_files_that_it_holds_back(host):
    create_files(host.files / "source", "sub/a", "sub/b")
    create_files(host.files / "copy", "sub")
    copy = res("File", host.files / "copy", source=host.files / "source", recurse=True, backup=".bak")
    (host.files / "copy/sub.bak").mkdir()
    assert f"Failed: File[{host.files}/copy/sub], which held back 2 resources" in host.apply(copy).output
    [it] = ask(host, "why", host.files / "copy/sub/a")["resources"]
    assert (it["outcome"], it["held_back_by"][0]["failure"]["resource"]) == (
        "held_back",
        f"File[{host.files}/copy/sub]",
    )


def test_a_terminal_gets_coloured_diffs_and_a_progress_line_that_is_cleared(host):
    create_files(host.files, "a", text="same\nold\n")
    slow = res("Exec", "slow\x1b[2J" + "x" * 200, command=until_released(host), loglevel="debug")
    file = res("File", host.files / "a", content="same\nnew\n")
    screen = on_a_terminal(host, file, slow, flags=["--show_diff"], awaited="] Exec[slow")
    assert "\x1b[31m-old\x1b[0m\n\x1b[32m+new\x1b[0m\n" in screen
    lines = re.findall(r"\r\x1b\[K(\[[^\r]*)", screen)
    assert any(line.startswith("[2/") for line in lines)
    assert all(len(line) < 80 and not {"\n", "\x1b"} & set(line) for line in lines)
    assert re.search(r"Summary: 2 changed [^\r]*\n$", screen)


@pytest.mark.parametrize("environment", [{"NO_COLOR": "1"}, {"TERM": "dumb"}], ids=["NO_COLOR", "dumb"])
def test_plain_text_on_request(host, environment):
    create_files(host.files, "a", text="old\n")
    resources = res("File", host.files / "a", content="new\n"), res("Exec", "/bin/sleep 0.5")
    screen = on_a_terminal(host, *resources, flags=["--show_diff"], **environment)
    assert "\n-old\n+new\n" in screen and not {"\x1b", "\r"} & set(screen)

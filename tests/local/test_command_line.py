"""Help texts, and what `apply` takes."""

import json
import re
import subprocess

from support.agent import catalog, res


def test_every_help_text_has_one_shape(host):
    overview = host.run("--help").expect(0).output
    commands = re.findall(r"^  (\w+) ", overview.split("Commands:\n")[1].split("\n\n")[0], re.M)
    assert {"agent", "status", "history", "why", "plugin", "filebucket"} <= set(commands)
    for text in [overview, *(host.run(command, "--help").expect(0).output for command in commands)]:
        usage, description, *sections, _ = text.split("\n\n")
        assert re.fullmatch(r"Usage: ragent .+(\n       ragent .+)*", usage) and description.endswith(".")
        for section in sections:
            assert re.fullmatch(r"[A-Z][a-z ]+:(\n  +\S+( \S+)*  +\S.*)+", section), section
        assert max(map(len, text.splitlines())) <= 120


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

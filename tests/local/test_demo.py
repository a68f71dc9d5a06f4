"""The README's first command, its example and its links."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.agent import RAGENT

TOP = Path(__file__).parents[2]


def test_the_demo_needs_no_root_and_leaves_nothing():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        shutil.copytree(TOP / "docs/demo", directory / "demo")
        shutil.copy(RAGENT, directory / "ragent")
        (directory / "home").mkdir()
        shutil.chown(directory / "home", "nobody")
        directory.chmod(0o755)
        home = str(directory / "home")
        environment = {"PATH": "/usr/bin:/bin", "RAGENT": str(directory / "ragent"), "HOME": home, "TMPDIR": home}
        done = subprocess.run([directory / "demo/run"], user="nobody", env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "+workers = 4" in done.stdout and done.stdout.count("reloaded") == 2
        assert list((directory / "home").iterdir()) == []


def test_the_readme_shows_an_example_that_the_manual_checks():
    example = re.search(r"```console.*?```", (TOP / "README.md").read_text(), re.S)[0]
    assert f"<!-- example: summary -->\n{example}" in (TOP / "docs/operating.md").read_text()


def test_every_link_in_the_manual_leads_somewhere():
    for page in [TOP / "README.md", *TOP.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / name if name else page).read_text()
            headings = [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in re.findall(r"(?m)^#+ (.*)", text)
            ]
            assert not anchor or anchor in headings, f"{page.name}: {name}#{anchor}"

"""The README's first command."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from support.agent import RAGENT


def test_the_demo_needs_no_root_and_leaves_nothing():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(Path(__file__).parents[1] / "docs/demo", folder / "demo")
        shutil.copy(RAGENT, folder)
        (folder / "home").mkdir()
        shutil.chown(folder / "home", "nobody")
        folder.chmod(0o755)
        home = str(folder / "home")
        environment = {"PATH": "/usr/bin:/bin", "RAGENT": str(folder / "ragent"), "HOME": home, "TMPDIR": home}
        done = subprocess.run([folder / "demo/run"], user="nobody", env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "+workers = 4" in done.stdout and done.stdout.count("reloaded") == 2
        assert list((folder / "home").iterdir()) == []

"""Writes man pages and shell completions from a binary's own help: `python3 packaging/manuals BINARY SHARE-DIRECTORY`."""

import sys
from pathlib import Path

sys.dont_write_bytecode = True

import completions  # noqa: E402
import interface  # noqa: E402
import man  # noqa: E402


def main(binary: str, share: str) -> None:
    program = interface.read(binary)
    files = {
        "bash-completion/completions/ragent": completions.bash(program),
        "fish/vendor_completions.d/ragent.fish": completions.fish(program),
        "zsh/site-functions/_ragent": completions.zsh(program),
        **man.pages(program),
    }
    for name, content in files.items():
        path = Path(share, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")


if len(sys.argv) != 3:
    sys.exit(__doc__)
main(*sys.argv[1:])

"""Holds the examples in docs/ to what the agent prints. RAGENT_REWRITE_EXAMPLES=1 writes them anew."""

import difflib
import os
import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
VARYING = [
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d( [A-Z]+| [+-]\d+)?",
    r"\d+ (second|minute|hour|day)s?",
    r" *\d+\.\d+ s(econds)?( +\d+%)?",
    r"(?<=process )\d+",
    r"\b\d{10}\b",
    r'(?<="seconds": )[-.e\d]+',
    r'(?<="catalog": ")\w{16}',
    r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}",
]


def normalise(text):
    """Without times, ids and the padding that follows from them."""
    return re.sub(r" *… *", "…", re.sub("|".join(VARYING), "…", text))


class Example:
    """A fenced block that follows `<!-- example: NAME -->`. The host's scratch directory appears there as /srv."""

    def __init__(self, host, page, name):
        self.host = host
        self.page = DOCS / page
        self.name = name
        self.text = ""

    def run(self, *arguments, code=0, unseen=(), last_lines=None, **options):
        """`unseen` are flags that only the test needs."""
        output = self.host.run(*arguments, *unseen, **options).expect(code).output
        self.show(f"ragent {shlex.join(map(str, arguments))}", output, last_lines)
        return output

    def show(self, command, output, last_lines=None):
        if last_lines:
            command += f" 2>&1 | tail -n {last_lines}"
            output = "".join(output.splitlines(keepends=True)[-last_lines:])
        text = f"$ {command}\n{output}".replace(str(self.host.files), "/srv")
        self.text += re.sub(r"localhost:\d+", "puppet:8140", text)

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error:
            return
        page = self.page.read_text()
        block = re.search(rf"<!-- example: {self.name} -->\n```console\n(.*?)^```$", page, re.S | re.M)
        assert block, f"{self.page.name} has no example named {self.name}"
        if os.environ.get("RAGENT_REWRITE_EXAMPLES") and normalise(self.text) != normalise(block[1]):
            self.page.write_text(page[: block.start(1)] + self.text + page[block.end(1) :])
            return
        documented = normalise(block[1]).splitlines()
        printed = normalise(self.text).splitlines()
        assert printed == documented, "\n".join(difflib.unified_diff(documented, printed, self.page.name, "printed"))

"""Files that are made durable together are as safe as those that are synced one by one."""

import re

import pytest

from support.agent import res
from support.scale import scaled

COUNT = 700


class Copy:
    """A tree that takes several batches. Half of its files replace older ones."""

    def __init__(self, host):
        self.host, self.source, self.target = host, host.files / "source", host.files / "target"
        self.new = {f"f{number}": f"new {number}" for number in range(COUNT)}
        self.old = {name: "old" for name in list(self.new)[::2]}
        self.source.mkdir()
        self.target.mkdir()
        for name, content in self.new.items():
            (self.source / name).write_text(content)
        self.reset()

    def reset(self):
        for path in self.target.iterdir():
            path.unlink()
        for name, content in self.old.items():
            (self.target / name).write_text(content)

    def run(self, *strace):
        tree = res("File", self.target, ensure="directory", source=self.source, recurse=True, notify="Exec[after]")
        after = res("Exec", "after", command=f"/usr/bin/touch {self.host.files}/refreshed", refreshonly=True)
        prefix = ["strace", "-f", "-o", self.host.state / "trace", *strace] if strace else ()
        return self.host.apply(tree, after, prefix=prefix)

    def contents(self):
        return {path.name: path.read_text() for path in self.target.iterdir()}


@pytest.fixture
def copy(host):
    return Copy(host)


def test_no_file_is_put_in_place_before_a_sync_that_began_after_its_last_change(copy):
    copy.run("-y", "-e", "trace=write,fchmod,fsync,syncfs,renameat").expect(2)
    changed, covered, durable, placed = set(), {}, set(), 0
    for thread, call in (line.split(None, 1) for line in (copy.host.state / "trace").read_text().splitlines()):
        named = set(re.findall(r"\.f\d+\.ragent-tmp", call))
        if call.startswith(("write(", "fchmod(")) and named:
            changed |= named
            for some in (durable, *covered.values()):
                some -= named
        elif call.startswith(("syncfs(", "fsync(")):
            covered[thread] = set(changed) if call.startswith("syncfs") else named
        elif call.startswith("renameat(") and named:
            assert named <= durable, call
            placed += 1
        if re.match(r"(<\.\.\. )?(syncfs|fsync)\b.*= 0$", call):
            durable |= covered.pop(thread)
    assert placed == COUNT and copy.contents() == copy.new


def test_when_no_sync_works_nothing_is_replaced(copy):
    run = copy.run("-e", "trace=fsync,syncfs", "-e", "inject=fsync,syncfs:error=EIO")
    assert run.output.count("Input/output error") >= COUNT and copy.contents() == copy.old
    assert not (copy.host.files / "refreshed").exists()


def test_a_batch_that_fails_is_made_file_by_file(copy):
    copy.run("-e", "trace=syncfs", "-e", "inject=syncfs:error=EIO").expect(2)
    assert copy.contents() == copy.new and len(copy.host.events()) == COUNT + 1


@pytest.mark.parametrize("call", ["fchmod", "renameat"])
def test_a_kill_within_a_batch(copy, call):
    for nth in range(100, COUNT, scaled(400, 25)):
        copy.run("-e", f"trace={call}", "-e", f"inject={call}:signal=KILL:when={nth}").expect(-9)
        found = copy.contents()
        assert all(found.get(name) in (copy.old.get(name), new) for name, new in copy.new.items())
        copy.run().expect(2)
        assert copy.contents() == copy.new
        (copy.host.files / "refreshed").unlink()
        copy.reset()

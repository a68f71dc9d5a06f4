"""What another user does in a directory of their own, or a server puts in a listing, leads nowhere outside the tree."""

import contextlib
import ctypes
import os
import random
import shutil
import signal
import time

import pytest

from support.agent import res, snapshot
from support.files import NOBODY, names
from support.mock_server import ONCE, Answer, listed
from support.scale import figure, scaled

AT_FDCWD, RENAME_EXCHANGE = -100, 2


def fill(directory):
    (directory / "inner").mkdir(parents=True)
    for number in range(10):
        for parent in (directory, directory / "inner"):
            (parent / str(number)).write_text(directory.name)


@contextlib.contextmanager
def swapping(pairs):
    """A process of an ordinary user, which exchanges each pair of names over and over."""
    exchange = ctypes.CDLL(None).renameat2
    if not (pid := os.fork()):
        try:
            os.setuid(NOBODY)
            while True:
                for one, other in pairs:
                    exchange(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE)
                    time.sleep(random.random() / 5000)
        finally:
            os._exit(1)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL


WORK = {
    "chown": lambda tree, _: res("File", tree, recurse=True, owner=NOBODY, group=NOBODY, mode="0666"),
    "copy": lambda tree, source: res("File", tree, recurse=True, source=source, force=True, backup=".old"),
    "purge": lambda tree, _: res("File", tree, ensure="directory", recurse=True, purge=True, force=True),
    "tidy": lambda tree, _: res("Tidy", tree, recurse=True, rmdirs=True),
}


@pytest.mark.parametrize("work", WORK)
def test_symlinks_that_are_swapped_in_meanwhile(open_host, work):
    tree, source, outside, spare = (open_host.files / name for name in ("tree", "source", "outside", "spare"))
    for directory in (outside, source / "a", source / "b"):
        fill(directory)
    before, disturbed, rounds = snapshot(outside), 0, scaled(4, 100)
    for _ in range(rounds):
        fill(tree / "a")
        fill(tree / "b")
        spare.mkdir()
        pairs = []
        for number, (name, target) in enumerate([("a", ""), ("b/inner", "inner"), ("b/0", "0"), ("b/9", "9")]):
            (spare / str(number)).symlink_to(outside / target)
            pairs.append((tree / name, spare / str(number)))
        for directory in (tree, tree / "a", tree / "b", tree / "b/inner", spare):
            os.chown(directory, NOBODY, NOBODY)
        with swapping(pairs):
            # Being traced, the run yields the processor at each call, even on a host with one core.
            run = open_host.apply(WORK[work](tree, source), prefix=["strace", "-o", "/dev/null"])
        assert run.code in (0, 2, 4, 6) and snapshot(outside) == before, run.output
        disturbed += run.code >= 4
        shutil.rmtree(tree, ignore_errors=True)
        shutil.rmtree(spare)
    figure(f"{work}: {rounds} runs among swapped links, which made a resource fail in {disturbed}")


@pytest.mark.parametrize("receiver", ["file", "plugins"])
@pytest.mark.parametrize("path", ["../escaped", "a/../../escaped", "{outside}/escaped", "link/escaped"])
def test_a_listing_cannot_lead_out_of_its_destination(host, mock_server, receiver, path):
    outside = host.files / "outside"
    outside.mkdir()
    link = {"relative_path": "link", "type": "link", "destination": str(outside)}
    listing = Answer([listed("."), link, listed(path.format(outside=outside), b"a")])
    mock_server.transient["file_metadatas"] = [lambda right: right] * (2 if receiver == "file" else 0)
    mock_server.persistent = {
        "file_metadatas": listing,
        "file_metadata": Answer(listed(".")),
        "file_content": Answer(b"a"),
    }
    mock_server.serve(res("File", host.files / "tree", source="puppet:///modules/m/tree", recurse=True))
    assert host.run(*ONCE).code in (1, 6)
    assert not [name for name in names(host.files.parent) if "escaped" in name]


@pytest.mark.parametrize("links", ["manage", "follow"])
def test_a_planted_temporary_name_is_not_written_through(host, links):
    (host.files / "victim").write_text("old")
    (host.files / ".a.ragent-tmp").symlink_to("victim")
    host.apply(res("File", host.files / "a", content="new", mode="0666", links=links)).expect(2)
    assert snapshot(host.files) == {"victim": ("-rw-r--r--", 0, 0, b"old"), "a": ("-rw-rw-rw-", 0, 0, b"new")}

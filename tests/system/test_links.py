"""No symlink costs a file its content, or gives a user a file that is not theirs."""

import os

import pytest

from support.agent import res, snapshot
from support.scenarios import create_files

USER = 65534

# Each changes something at or below the path that it is given.
WRITERS = {
    "content": lambda at: [res("File", at / "conf", content="new", owner=USER)],
    "mode": lambda at: [res("File", at / "conf", mode="0666")],
    "absent": lambda at: [res("File", at / "conf", ensure="absent")],
    "directory": lambda at: [res("File", at / "new", ensure="directory", owner=USER)],
    "link": lambda at: [res("File", at / "conf", ensure="link", target="/elsewhere")],
    "purge": lambda at: [res("File", at / "sub", ensure="directory", recurse=True, purge=True)],
    "tidy": lambda at: [res("Tidy", at / "sub", recurse=True)],
    "concat": lambda at: [res("Concat_file", at / "conf")],
    "file_line": lambda at: [res("File_line", "line", path=at / "conf", line="new")],
    "ini_setting": lambda at: [res("Ini_setting", "ini", path=at / "conf", setting="a", value="1")],
    "host": lambda at: [res("Host", "new", ip="192.0.2.1", target=at / "conf")],
    "yumrepo": lambda at: [res("Yumrepo", "new", ensure="present", target=at / "conf")],
}


def link(path, target, owner=0):
    path.symlink_to(target)
    os.lchown(path, owner, owner)
    return path


@pytest.fixture
def protected(host):
    create_files(host.files, "protected/conf", "protected/sub/file", text="# old\n")
    return host.files / "protected"


@pytest.mark.parametrize("writer", WRITERS)
def test_a_users_link_is_followed_only_to_what_is_theirs(host, protected, writer):
    resources = WRITERS[writer](link(host.files / "app", protected, USER))
    before = snapshot(protected)
    assert "not following the symlink" in host.apply(*resources).expect(4).output
    assert snapshot(protected) == before
    os.chown(protected, USER, USER)
    host.apply(*resources).expect(2)
    assert snapshot(protected) != before


@pytest.mark.parametrize(
    "resource",
    [
        lambda path: res("File", path, content="new", links="follow"),
        lambda path: res("File", path, owner=USER, links="follow"),
        lambda path: res("File_line", "line", path=path, line="new"),
    ],
)
def test_a_users_link_at_the_end_of_a_path(host, protected, resource):
    before = snapshot(protected)
    host.apply(resource(link(host.files / "conf", protected / "conf", USER))).expect(4)
    assert snapshot(protected) == before


def test_a_users_link_as_a_source_copies_no_file_of_roots(host, protected):
    source = link(host.files / "source", protected / "conf", USER)
    host.apply(res("File", host.files / "copy", source=source, links="follow", owner=USER)).expect(4)
    assert not (host.files / "copy").exists()


def test_a_users_link_behind_one_of_roots(host, protected):
    way = link(host.files / "way", link(host.files / "app", protected, USER))
    host.apply(res("File", way / "conf", content="new")).expect(4)
    assert (protected / "conf").read_text() == "# old\n"


@pytest.mark.parametrize("recurse", [None, True])
def test_a_followed_source_that_dangles_replaces_nothing(host, recurse):
    create_files(host.files, "copy/conf" if recurse else "copy", "source/")
    link(host.files / "source/conf", "gone")
    before = snapshot(host.files)
    source = host.files / ("source" if recurse else "source/conf")
    host.apply(res("File", host.files / "copy", source=source, links="follow", recurse=recurse)).expect(4)
    assert snapshot(host.files) == before


@pytest.mark.parametrize("target", ["conf", "./conf", "alias", "here/conf"])
def test_a_link_that_would_lead_to_itself_replaces_nothing(host, target):
    create_files(host.files, "conf")
    link(host.files / "alias", "conf")
    link(host.files / "here", ".")
    before = snapshot(host.files)
    assert "back to itself" in host.apply(res("File", host.files / "conf", target=target)).expect(4).output
    assert snapshot(host.files) == before


def test_a_followed_link_is_never_itself_replaced(host):
    create_files(host.files, "disk/", "real")
    for name, target in [("to_directory", "disk"), ("to_file", "real"), ("dangling", "new")]:
        link(host.files / name, target)
    host.apply(res("File", host.files / "to_directory", content="new", links="follow")).expect(4)
    host.apply(*(res("File", host.files / it, content="new", links="follow") for it in ("to_file", "dangling")))
    assert all((host.files / name).is_symlink() for name in ("to_directory", "to_file", "dangling"))
    assert [(host.files / name).read_text() for name in ("real", "new")] == ["new", "new"]

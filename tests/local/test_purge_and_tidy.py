"""Tidy and purge never remove what is managed, nor anything outside their tree."""

import os

import pytest

from support.agent import res
from support.files import names
from support.scenarios import create_files

REMOVERS = {
    "purge": lambda path, **more: res("File", path, ensure="directory", recurse=True, purge=True, force=True, **more),
    "tidy": lambda path, **more: res("Tidy", path, recurse=True, rmdirs=True, **more),
}


@pytest.fixture(params=REMOVERS)
def remover(request):
    return REMOVERS[request.param]


def converge(host, *resources):
    host.apply(*resources).expect(2)
    host.apply(*resources).expect(0)


@pytest.mark.parametrize("spelling", ["tree", "alias"])
def test_files_that_any_type_manages_stay(host, tree, remover, spelling):
    kept = {"a/file", "a/joined", "b/c/ini", "b/lines", "b/hosts"}
    create_files(tree, *kept, "a/stray", "b/c/stray", "point/", text="# old\n")
    inode, at = (tree / "a/file").stat().st_ino, host.files / spelling
    converge(
        host,
        remover(tree),
        res("File", "by title", path=at / "a/file", content="# old\n"),
        res("Concat_file", at / "a/joined", replace=False),
        res("Ini_setting", "i", path=at / "b/c/ini", section="s", setting="k", value="v"),
        res("File_line", "l", path=at / "b/lines", line="new"),
        res("Host", "h", ensure="present", ip="10.0.0.1", target=at / "b/hosts"),
        res("Mount", at / "point", ensure="defined", device="none", fstype="tmpfs", target=host.files / "fstab"),
    )
    assert names(tree) == kept | {"a", "b", "b/c", "point"}
    assert all((tree / name).read_text().startswith("# old\n") for name in kept)
    assert (tree / "a/file").stat().st_ino == inode


@pytest.mark.parametrize("spelling", ["tree", "alias"])
def test_a_copied_tree_stays(host, tree, remover, spelling):
    create_files(host.files, "source/a/b", "tree/copy/a/b")
    converge(
        host, remover(tree), res("File", host.files / spelling / "copy", source=host.files / "source", recurse=True)
    )
    assert names(tree) == {"copy", "copy/a", "copy/a/b"}
    assert not any("copy" in reference for reference in host.events())


def test_a_tree_whose_source_is_missing_stays(host, tree, remover):
    create_files(tree, "copy/a")
    host.apply(remover(tree), res("File", tree / "copy", source=host.files / "gone", recurse=True, purge=True)).expect(
        6
    )
    assert names(tree) == {"copy", "copy/a"}


@pytest.mark.parametrize(
    "parameters", [{"mode": "nonsense"}, {"noop": True}, {"schedule": "never"}, {"tag": "skipped"}], ids=str
)
def test_the_file_of_a_resource_that_is_not_applied_stays(host, tree, remover, parameters):
    create_files(tree, "a/kept")
    host.apply(remover(tree), res("File", tree / "a/kept", content="new", **parameters), flags=["--skip_tags=skipped"])
    assert names(tree) == {"a", "a/kept"}


def test_the_directories_and_links_on_the_way_to_a_managed_file_stay(host, tree, remover):
    create_files(host.files, "tree/empty/", "outside/")
    (tree / "hop").symlink_to("../outside")
    (host.files / "start").symlink_to("tree/hop")
    files = (res("File", host.files / path, ensure="file") for path in ("alias/empty/new", "start/new"))
    converge(host, remover(tree), *files)
    assert names(tree) == {"empty", "empty/new", "hop"}


def test_a_forced_purge_looks_past_its_limit_for_what_is_managed(host, tree):
    create_files(tree, "a/b/kept")
    converge(host, REMOVERS["purge"](tree, recurselimit=1), res("File", host.files / "alias/a/b/kept", mode="0644"))
    assert names(tree) == {"a", "a/b", "a/b/kept"}


def test_odd_entries_go_and_nothing_behind_a_link_does(host, tree, remover):
    odd = ["new\nline", "-rf", "*", "x" * 255, os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8/inner"), "a]b[c"]
    create_files(tree, *odd, "../outside/precious")
    os.mkfifo(tree / "fifo")
    os.link(host.files / "outside/precious", tree / "hard")
    for name, target in {"link": "../outside", "loop": "loop", "dangling": "gone"}.items():
        (tree / name).symlink_to(target)
    converge(host, remover(tree), res("File", tree / "kept", ensure="file"))
    assert (names(tree), names(host.files / "outside")) == ({"kept"}, {"precious"})
    assert host.report()["status"] == "unchanged"


def test_a_purge_that_follows_links_removes_only_the_stray_link(host, tree):
    create_files(host.files, "outside/precious")
    (tree / "link").symlink_to("../outside")
    converge(host, REMOVERS["purge"](tree, links="follow"))
    assert (names(tree), names(host.files / "outside")) == (set(), {"precious"})


def test_tidy_spares_what_the_same_run_renews_and_the_directories_above_it(host):
    create_files(host.files, "a/b/renewed", "a/old", "c/d/old", days=9)
    for directory in ("a/b", "a", "c/d", "c"):
        os.utime(host.files / directory, (0, 0))
    host.apply(
        res("Exec", "/bin/touch a/b/renewed c/d/new", cwd=host.files, before=f"Tidy[{host.files}]"),
        res("Tidy", host.files, recurse=True, rmdirs=True, age="1w", type="mtime"),
    ).expect(2)
    assert names(host.files) == {"a", "a/b", "a/b/renewed", "c", "c/d", "c/d/new"}


def test_a_directory_that_becomes_a_link_after_tidy_listed_it_is_not_followed(host):
    create_files(host.files, "tree/sub/precious", "outside/precious")
    swap = res("Exec", "/bin/rm -r tree/sub && ln -s ../outside tree/sub", cwd=host.files)
    host.apply(swap, res("Tidy", host.files / "tree", recurse=True))
    assert (host.files / "outside/precious").exists()


def test_nothing_is_removed_after_a_failed_dependency_or_past_max_files(host, tree, remover):
    before = names(tree)
    host.apply(res("Exec", "/bin/false"), remover(tree, require="Exec[/bin/false]")).expect(4)
    host.apply(remover(tree, max_files=2)).expect(4)
    assert names(tree) == before


def test_a_noop_tidy_reports_its_directories_too(host, tree):
    host.apply(res("Notify", "a real change"), REMOVERS["tidy"](tree, noop=True)).expect(2)
    assert f"File[{tree}/strays]" in host.events()
    assert len(names(tree)) == 3


@pytest.mark.parametrize(
    "criterion", [{"age": "6months"}, {"age": "-1d"}, {"age": "1.5h"}, {"age": ""}, {"size": "1p"}]
)
def test_a_doubtful_age_or_size_removes_nothing(host, tree, criterion):
    assert "must be a number" in host.apply(REMOVERS["tidy"](tree, **criterion)).expect(4).output
    assert len(names(tree)) == 3


@pytest.mark.parametrize("schedule, is_listed", [(None, False), ("daily", True)])
def test_only_a_schedule_keeps_a_tidied_file_in_the_state(host, schedule, is_listed):
    (host.files / "a.tmp").touch()
    host.apply(res("Tidy", host.files, recurse=True, matches="*.tmp", schedule=schedule)).expect(2)
    state = (host.state / "vardir/state/state.yaml").read_text()
    assert "Tidy[" in state and ("a.tmp" in state) == is_listed

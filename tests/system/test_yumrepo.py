"""`yumrepo`, with dnf as the reader of what it writes."""

import pytest

from support.agent import res
from support.sandbox import SCRATCH, sandbox

REPOS = "/etc/yum.repos.d"


@pytest.fixture
def box(tmp_path):
    with sandbox(tmp_path) as box:
        yield box


def dnf(box, arguments):
    directories = " ".join(f"--setopt={name}={SCRATCH}/dnf" for name in ("cachedir", "logdir", "persistdir"))
    return box.sh(f"dnf --releasever=9 --noplugins {directories} {arguments} 2>&1")


def messages(box):
    return [event["message"] for events in box.agent.events().values() for event in events]


def test_dnf_reads_what_is_written(box):
    urls = "file:///srv/one/$basearch\nfile:///srv/two"
    resources = [
        res("Yumrepo", "site", descr="Site\nenabled=0", baseurl=urls, enabled=1, gpgcheck=False, priority=-5, cost=9),
        res("Yumrepo", "off", descr="Off", metalink="file:///srv/link", enabled="no", exclude="a* b", target="site"),
    ]
    box.apply(*resources).expect(2)
    assert (box / f"{REPOS}/site.repo").read_text() == (
        "[site]\nname=Site\n  enabled=0\nbaseurl=file:///srv/one/$basearch\n  file:///srv/two\n"
        "enabled=1\ngpgcheck=False\npriority=-5\ncost=9\n"
        "[off]\nname=Off\nenabled=No\nexclude=a* b\nmetalink=file:///srv/link\n"
    )
    listed = dnf(box, "repolist --all").split()
    assert listed[listed.index("status") + 1 :] == ["off", "Off", "disabled", "site", "Site", "enabled=0", "enabled"]
    box.apply(*resources).expect(0)


def test_options_change_in_place_with_puppets_events(box):
    path = box / f"{REPOS}/vendor.repo"
    path.write_bytes(b"# \xe4\n[a]\nname = A\nbaseurl=file:///1\n#x\n  file:///2\ncost=1\nx=y\n\n# next\n[b]\ncost=1")
    path.chmod(0o600)
    wanted = res("Yumrepo", "a", descr="B", baseurl="file:///3", enabled=True, cost="absent", priority=3)
    box.apply(wanted).expect(2)
    assert messages(box) == [
        "descr changed 'A' to 'B'",
        "baseurl changed \"file:///1\\n  file:///2\" to 'file:///3'",
        "defined 'enabled' as 'True'",
        "defined 'priority' as 3",
        "undefined 'cost' from '1'",
    ]
    after = b"# \xe4\n[a]\nname = B\nbaseurl=file:///3\n#x\nx=y\nenabled=True\npriority=3\n\n# next\n[b]\ncost=1"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (after, 0o600)
    box.apply(wanted).expect(0)
    box.apply(res("Yumrepo", "a", ensure="absent")).expect(2)
    assert path.read_bytes() == b"# \xe4\n# next\n[b]\ncost=1"


@pytest.mark.parametrize("main", ["/etc/yum.conf", "/etc/dnf/dnf.conf"])
def test_reposdir_says_where_repositories_are(box, main):
    box.sh(f"cd {SCRATCH}; mkdir one two; printf '[old]\\ncost=1\\n' >one/any.repo")
    (box / main).write_text(f"[main]\nreposdir={SCRATCH}/one,{SCRATCH}/two\n  {SCRATCH}/none\n[inline]\ncost=1\n")
    box.apply(*(res("Yumrepo", name, cost=2) for name in ("old", "inline", "new"))).expect(2)
    assert (box / f"{SCRATCH}/one/any.repo").read_text() == "[old]\ncost=2\n"
    assert (box / f"{SCRATCH}/two/new.repo").read_text() == "[new]\ncost=2\n"
    assert (box / main).read_text().endswith("[inline]\ncost=2\n")


def test_a_repository_moves_to_its_target(box):
    (box / f"{REPOS}/old.repo").write_text("[a]\ncost=1\nx=y\n")
    box.apply(res("Yumrepo", "a", cost=2, target=f"{REPOS}/new")).expect(2)
    assert {path.name: path.read_text() for path in (box / REPOS).iterdir()} == {"new.repo": "[a]\ncost=2\nx=y\n"}


def test_purges_keep_what_is_managed(box):
    for name, text in {"shared": "[a]\ncost=1\n[b]\ncost=1\n", "stray": "[c]\n"}.items():
        (box / f"{REPOS}/{name}.repo").write_text(text)
    repositories = res("Yumrepo", "a", cost=1), res("Yumrepo", "new", cost=1)
    box.apply(*repositories, res("File", REPOS, ensure="directory", recurse=True, purge=True)).expect(2)
    assert sorted(path.name for path in (box / REPOS).iterdir()) == ["new.repo", "shared.repo"]
    box.apply(repositories[0], res("Resources", "yumrepo", purge=True)).expect(2)
    assert {path.name: path.read_text() for path in (box / REPOS).iterdir()} == {"shared.repo": "[a]\ncost=1\n"}
    assert "[main]" in (box / "/etc/dnf/dnf.conf").read_text()


def test_passwords_are_redacted_without_being_marked(box):
    (box / f"{REPOS}/a.repo").write_text("[a]\npassword=canary-old\n")
    wanted = res("Yumrepo", "a", password="canary-new", proxy_password="canary-proxy")
    for flags in (["--noop"], []):
        output = box.apply(wanted, flags=["--debug", "--show_diff", *flags]).output
        kept = [path.read_text() for path in (box.agent.state / "vardir").rglob("*.yaml")]
        assert "[redacted]" in output and "canary" not in output + "".join(kept)
    assert "password=canary-new" in (box / f"{REPOS}/a.repo").read_text()


def test_a_repository_is_found_in_a_file_that_the_run_has_just_made(box):
    box.apply(
        res("Yumrepo", "first", cost=1),
        res("File", f"{REPOS}/by_file.repo", content="[a]\n"),
        res("Yumrepo", "a", cost=1),
        res("Ini_setting", "b", path=f"{REPOS}/by_edit.repo", section="b", setting="cost", value="0"),
        res("Yumrepo", "b", cost=1),
        res("Exec", f"/bin/echo '[c]' >{REPOS}/by_command.repo"),
        res("Yumrepo", "c", cost=1),
    ).expect(2)
    files = {path.stem: path.read_text().split()[0] for path in (box / REPOS).iterdir() if "1" in path.read_text()}
    assert files == {"first": "[first]", "by_file": "[a]", "by_edit": "[b]", "by_command": "[c]"}

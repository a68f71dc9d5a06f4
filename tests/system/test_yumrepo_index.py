"""With many repository files, a watch tells what a command has changed. No way of changing one may escape it."""

import pytest

from support.agent import res
from support.sandbox import SCRATCH, sandbox

REPOS = "/etc/yum.repos.d"
QUEUE_LIMIT = "/proc/sys/fs/inotify/max_queued_events"
SECTION = "printf '[late]\\ncost=1\\n'"
CHANGES = {
    "a new file": f"{SECTION} >{REPOS}/new.repo",
    "in place": f"{SECTION} >>{REPOS}/7.repo",
    "by a rename": f"{SECTION} >/etc/new; mv /etc/new {REPOS}/7.repo",
    "through a hard link": f"{SECTION} >>/etc/hard",
    "through a new hard link": f"ln {REPOS}/7.repo /etc/new; {SECTION} >>/etc/new",
    "behind a symlink": f"{SECTION} >{SCRATCH}/soft",
    "by a mount": f"{SECTION} >/etc/new; mount --bind /etc/new {REPOS}/7.repo",
    "in a new directory": f"rm -r {REPOS}; mkdir {REPOS}; {SECTION} >{REPOS}/new.repo",
    "after an overflow": f"cd {REPOS}; seq 0 $(cat {QUEUE_LIMIT}) | xargs touch; {SECTION} >new.repo",
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_section_that_a_command_adds_is_found(tmp_path, change):
    with sandbox(tmp_path) as box:
        for number in range(40):
            (box / f"{REPOS}/{number}.repo").write_text(f"[r{number}]\ncost=1\n")
        box.sh(f"ln {REPOS}/8.repo /etc/hard; ln -s {SCRATCH}/soft {REPOS}/soft.repo")
        resources = [
            res("Exec", "first", command="/bin/true"),
            res("Yumrepo", "r1", cost=1),
            res("Exec", "second", command=CHANGES[change], provider="shell", path="/usr/bin"),
            res("Yumrepo", "late", cost=1),
        ]
        assert "Could not watch" not in box.apply(*resources, flags=["--debug"]).expect(2).output
        assert set(box.agent.events()) == {"Exec[first]", "Exec[second]"}

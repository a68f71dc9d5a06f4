"""`ragent undo` on what needs root: owners, other file systems, mounts, crontabs, accounts, services and packages."""

import os
import random

import pytest

from support import throwaway as hosts
from support.agent import res
from support.files import NOBODY, mode_of
from support.packages import build_deb, publish_debs
from support.sandbox import HOME, SCRATCH, sandbox
from support.scale import scaled
from support.undo import exact_snapshot, grow_tree, random_catalog, records, undo

INSTALLED = "dpkg-query --show --showformat '${db:Status-Abbrev}${Package} ${Version}\\n' | grep '^.i '"
SERVICE = """\
#!/bin/sh
### BEGIN INIT INFO
# Provides: {0}
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
case $1 in
  start) ! grep -q bad /etc/app.conf && cp /etc/app.conf /run/{0} ;;
  stop) rm /run/{0} ;;
  status) test -e /run/{0} ;;
esac
"""


@pytest.fixture
def box(tmp_path):
    with sandbox(tmp_path) as box:
        yield box


@pytest.mark.parametrize("seed", range(scaled(12, 500)))
def test_a_tree_with_owners_on_another_file_system_comes_back(host, mount, tmp_path, seed):
    chance = random.Random(seed)
    mount("-t", "tmpfs", "-o", "mode=755", "other", host.files)
    source = tmp_path / "source"
    source.mkdir()
    grow_tree(chance, source)
    grow_tree(chance, host.files)
    for path in sorted(host.files.rglob("*")):
        if path.is_fifo() and not path.is_symlink():
            path.unlink()
        elif not path.is_symlink() and chance.random() < 0.5:
            os.chown(path, NOBODY, NOBODY)
            os.setxattr(path, "trusted.mark", b"\xff\0")
    before = exact_snapshot(host.files)
    host.apply(*random_catalog(chance, host.files, source, owners=[0, NOBODY]))
    done = undo(host) if records(host) else {}
    assert exact_snapshot(host.files) == before, done


def test_a_file_that_is_a_mount_point(host, path, mount, tmp_path):
    (tmp_path / "real").write_text("old")
    mount("--bind", tmp_path / "real", path)
    host.apply(res("File", path, content="new")).expect(2)
    undo(host)
    assert (tmp_path / "real").read_text() == "old"


def test_a_program_that_a_user_could_have_changed_is_not_made_setuid_again(host, path):
    path.chmod(0o4755)
    host.apply(res("File", path, owner=NOBODY, mode="0755")).expect(2)
    assert "not made set-ID again" in undo(host)["irreversible"][0]
    assert (path.stat().st_uid, mode_of(path)) == (0, 0o755)


def test_a_users_link_does_not_redirect_an_undo(host):
    home, closed = host.files / "home", host.files / "closed"
    (home / "sub").mkdir(parents=True)
    closed.mkdir()
    (home / "sub/job").write_text("the user's words")
    host.apply(res("File", home / "sub/job", ensure="absent")).expect(2)
    (home / "sub").rmdir()
    (home / "sub").symlink_to(closed)
    os.lchown(home / "sub", NOBODY, NOBODY)
    assert "not following the symlink" in undo(host, code=4)["failed"][0]
    assert os.listdir(closed) == []


def test_mounts_go_back_around_the_files_in_them(box):
    new, gone, changed = (f"{SCRATCH}/{name}" for name in ("new", "gone", "changed"))
    fstab = f"tmpfs {gone} tmpfs size=1m 0 2\ntmpfs {changed} tmpfs defaults 0 0\n"
    (box / "/etc/fstab").write_text(fstab)
    box.sh(f"mkdir {gone} {changed}; mount {gone}; mount {changed}")
    before = box.mounts()
    tmpfs = {"ensure": "mounted", "device": "tmpfs", "fstype": "tmpfs"}
    box.apply(
        res("File", new, ensure="directory"),
        res("Mount", new, require=f"File[{new}]", **tmpfs),
        res("File", f"{new}/inside", content="a"),
        res("Mount", gone, ensure="absent"),
        res("Mount", changed, options="noexec", **tmpfs),
    ).expect(2)
    assert "noexec" in box.mounts()[changed]
    assert list(undo(box.agent, prefix=box.prefix)) == ["undone"]
    assert box.mounts() == before and (box / "/etc/fstab").read_text() == fstab and not (box / new).exists()


def test_a_busy_mount_keeps_its_entry_until_a_second_undo(box):
    point = f"{SCRATCH}/data"
    box.sh(f"mkdir {point}")
    box.apply(res("Mount", point, ensure="mounted", device="tmpfs", fstype="tmpfs")).expect(2)
    with open(box / f"{point}/open", "w"):
        assert "busy" in undo(box.agent, code=4, prefix=box.prefix)["failed"][0]
        assert point in (box / "/etc/fstab").read_text()
    undo(box.agent, prefix=box.prefix)
    assert box.mounts() == {} and (box / "/etc/fstab").read_text() == ""


def test_crontabs_and_keys_of_users(box):
    box.set_crontab("alice", "# mine\n@daily own\n")
    box.set_crontab("root", "@daily own\n")
    jobs = [res("Cron", user, command="/bin/job", user=user) for user in ("alice", "bob", "root")]
    box.apply(*jobs, res("Ssh_authorized_key", "key", user="alice", type="ssh-rsa", key="AAAAB3")).expect(2)
    box.set_crontab("root", "@daily edited\n")
    assert undo(box.agent, prefix=box.prefix)["spared"] == ["Cron[root]: the crontab of root was edited since"]
    assert (box.crontab("alice"), box.crontab("root")) == ("# mine\n@daily own\n", "@daily edited\n")
    assert not (box / "/var/spool/cron/crontabs/bob").exists() and not (box / f"{HOME}/alice/.ssh").exists()


def test_accounts(throwaway):
    throwaway.sh("groupadd team; useradd -m -G audio -c Gone gone; useradd -G audio -p hash.old kept; groupadd fresh")
    accounts = "sort /etc/passwd; cut -d: -f1-3 /etc/group | sort; id kept; id gone || :"
    before = throwaway.sh(accounts)
    throwaway.ragent.apply(
        res("Group", "new", members=["kept"]),
        res("Group", "team", ensure="absent"),
        res("User", "fresh", ensure="present", managehome=True),
        res("User", "gone", ensure="absent", managehome=True),
        res("User", "kept", comment="New", shell="/bin/false", groups=["video"], expiry="2040-01-01", password="new"),
    ).expect(2)
    assert throwaway.sh(accounts) != before
    assert undo(throwaway.ragent)["irreversible"] == [
        "User[kept]: its old value was a secret, and those are not kept",
        "User[gone]: the user's home directory and mail are gone",
        "User[fresh]: the home directory that it made stays",
    ]
    assert throwaway.sh(accounts) == before and "never" in throwaway.sh("chage -l kept | grep Account")


def test_an_account_that_was_changed_since_is_spared(throwaway):
    throwaway.sh("useradd -G sudo alice")
    throwaway.ragent.apply(res("User", "alice", groups=["audio"])).expect(2)
    throwaway.sh("gpasswd -d alice sudo")
    assert undo(throwaway.ragent) == {"spared": ["User[alice]: it was changed since"]}
    assert throwaway.sh("id -Gn alice") == "alice audio\n"


def test_services_are_as_they_were_and_read_the_old_configuration(throwaway):
    throwaway.write("/etc/app.conf", "old")
    for name in ("started", "stopped", "restarted"):
        throwaway.write(f"/etc/init.d/{name}", SERVICE.format(name), "755")
    throwaway.sh("service stopped start; update-rc.d stopped defaults; service restarted start")
    state = "cd /run; grep . st*ed re*ted; find /etc/rc?.d -name 'S*ed' | sort"
    before = throwaway.sh(state)
    for content, code in (("new", 2), ("bad", 6)):
        throwaway.ragent.apply(
            res("Service", "started", ensure="running", enable=True),
            res("Service", "stopped", ensure="stopped", enable=False),
            res("File", "/etc/app.conf", content=content),
            res("Service", "restarted", ensure="running", subscribe="File[/etc/app.conf]"),
        ).expect(code)
        assert list(undo(throwaway.ragent)) == ["undone"]
        assert throwaway.sh(state) == before


class TestPackages:
    @pytest.fixture(scope="class")
    def layers(self):
        def stock(host):
            for version in ("1", "2"):
                build_deb(host, "lib", version)
                build_deb(host, "app", version, f"Depends: lib (= {version})\n")
            build_deb(host, "helper", "1")
            build_deb(host, "tool", "1", "Depends: helper\n")
            build_deb(host, "ground", "1")
            build_deb(host, "top", "1", "Depends: ground\n")
            build_deb(host, "later", "1", "Depends: tool\n")
            publish_debs(host)
            host.install("app=1", "lib=1", "top")

        with hosts.layer(stock) as layer:
            yield [layer]

    def test_versions_go_back_with_their_dependencies(self, throwaway):
        before = throwaway.sh(INSTALLED)
        throwaway.ragent.apply(
            res("Package", "app", ensure="latest", mark="hold"),
            res("Package", "tool"),
            res("Package", "ground", ensure="absent"),
        ).expect(2)
        after = throwaway.sh(INSTALLED)
        preview = undo(throwaway.ragent, "--noop")
        assert "Package[ground]: put back top 1" in preview["pending"]
        assert throwaway.sh(INSTALLED) == after
        assert set(undo(throwaway.ragent)) == {"undone", "irreversible"}
        assert throwaway.sh(INSTALLED) == before

    def test_what_is_not_on_offer_or_is_needed_by_now_stays(self, throwaway):
        throwaway.ragent.apply(res("Package", "app", ensure="2"), res("Package", "tool")).expect(2)
        throwaway.sh("rm /srv/shop/app_1_* /srv/shop/lib_1_*; sed -i /shop/d /etc/apt/sources.list")
        publish_debs(throwaway)
        throwaway.install("later")
        before = throwaway.sh(INSTALLED)
        assert undo(throwaway.ragent)["spared"] == [
            "Package[tool]: to put the packages back would remove later too",
            "Package[app]: app 1 is no longer on offer",
            "Package[app]: lib 1 is no longer on offer",
        ]
        assert throwaway.sh(INSTALLED) == before

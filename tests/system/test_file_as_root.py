"""Files with owners, devices, ACLs, labels and mounts, which only root can set up."""

import os
import shutil
import stat
import subprocess

import pytest

from support.agent import RAGENT, res, snapshot
from support.files import NOBODY, mode_of, names
from support.scenarios import create_files


def acl(path):
    return subprocess.check_output(["getfacl", "-cpn", path], text=True)


def test_a_full_disk_leaves_the_old_file_and_no_litter(host, mount):
    mount("-t", "tmpfs", "-o", "size=64k", "small", host.files)
    create_files(host.files, "file")
    assert "No space left" in host.apply(res("File", host.files / "file", content="x" * 100_000)).expect(4).output
    assert (names(host.files), (host.files / "file").read_text()) == ({"file"}, "old\n")


def test_fifos_and_devices_are_never_read_and_devices_never_replaced(host):
    fifo, device = host.files / "fifo", host.files / "device"
    os.mkfifo(fifo)
    os.mknod(device, stat.S_IFCHR | 0o644, os.makedev(1, 5))
    host.apply(res("File", fifo, ensure="present", content="a", mode="0600"), res("File", device, mode="0600")).expect(
        2
    )
    for wish in ({"content": "a"}, {"ensure": "absent"}):
        host.apply(res("File", device, **wish), res("File", host.files / "copy", source=fifo)).expect(4)
    assert {name: it[0] for name, it in snapshot(host.files).items()} == {"fifo": "prw-------", "device": "crw-------"}
    host.apply(res("File", fifo, content="a", backup="puppet"), flags=["--show_diff"]).expect(2)
    assert fifo.is_file()


def test_new_content_keeps_owner_mode_xattrs_and_acl(host, path):
    os.chown(path, 12, 34)
    path.chmod(0o6750)
    os.setxattr(path, "user.note", b"kept")
    subprocess.run(["setfacl", "-m", "u:56:r", path], check=True)
    before = snapshot(host.files)["file"][:3], acl(path)
    host.apply(res("File", path, content="new")).expect(2)
    assert (snapshot(host.files)["file"][:3], acl(path)) == before
    assert os.getxattr(path, "user.note") == b"kept"


def test_new_content_does_not_gain_the_directories_default_acl(host, path):
    subprocess.run(["setfacl", "-dm", "u:56:r", host.files], check=True)
    host.apply(res("File", path, content="new", mode="0640")).expect(2)
    assert "56" not in acl(path)


@pytest.mark.parametrize("content", [None, "new"])
@pytest.mark.parametrize(("mode", "expected"), [(None, 0o755), ("go-w", 0o755), ("4755", 0o4755), ("u+s", 0o4755)])
def test_a_file_that_changes_hands_stays_set_id_only_if_asked(host, path, content, mode, expected):
    os.chown(path, NOBODY, NOBODY)
    path.chmod(0o4755)
    resource = res("File", path, owner="root", mode=mode, content=content)
    host.apply(resource).expect(2)
    assert (path.stat().st_uid, mode_of(path)) == (0, expected)
    host.apply(resource).expect(0)


def test_a_bind_mounted_file_gets_its_content_and_attributes(host, path, mount):
    create_files(host.files, "real", text="a longer old text")
    mount("--bind", host.files / "real", path)
    resource = res("File", path, content="new", mode="0600", owner=NOBODY)
    assert "written in place" in host.apply(resource).expect(2).output
    assert snapshot(host.files) == dict.fromkeys(["file", "real"], ("-rw-------", NOBODY, 0, b"new"))
    host.apply(resource).expect(0)


def test_an_ordinary_user_manages_their_own_files_and_is_told_about_the_rest(open_host):
    host, files = open_host, open_host.files
    host.program = shutil.copy(RAGENT, host.state)
    create_files(files, "closed/secret", "mine", mode=0o600)
    (files / "closed").chmod(0o700)
    for owned in (host.state, files, files / "mine"):
        os.chown(owned, NOBODY, NOBODY)
    run = host.apply(
        res("File", files / "mine", content="new", mode="0400", backup="puppet"),
        res("File", files / "given", ensure="directory", owner="root"),
        res("File", files / "closed/secret", ensure="absent"),
        res("Exec", "/bin/true", user="root"),
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
        env={"HOME": str(host.state)},
    ).expect(6)
    for message in ("Cannot manage ownership", "Permission denied", "Only root can"):
        assert message in run.output
    assert snapshot(files)["mine"] == ("-r--------", NOBODY, NOBODY, b"new")
    assert (files / "given").is_dir() and (files / "closed/secret").exists()


def test_selinux_contexts_come_from_the_policy_and_the_resource(host, mount, mock_server):
    """The kernel's SELinux is a mock; libselinux and the labels are real."""
    files, policy = host.files, host.state / "selinux"
    mount("-t", "tmpfs", "labelled", files)
    contexts = f"{files}(/.*)?\tsystem_u:object_r:etc_t:s0\n{files}/.*\t-d\tsystem_u:object_r:var_t:s0\n"
    create_files(policy, "config", text="SELINUX=permissive\nSELINUXTYPE=test\n")
    create_files(policy, "test/contexts/files/file_contexts", text=contexts)
    create_files(files, "old", "ignored")
    for name in ("old", "ignored"):
        os.setxattr(files / name, "security.selinux", b"user_u:object_r:tmp_t:s0\0")
    set_up = f"""mount -t tmpfs fake /sys/fs; mkdir -p /sys/fs/selinux /etc/selinux; echo 0 >/sys/fs/selinux/enforce
        mount --bind {policy} /etc/selinux; exec "$@" """
    resources = (
        res("File", files / "old", ensure="file"),
        res("File", files / "ignored", content="new", selinux_ignore_defaults=True),
        res("File", files / "given", content="new", seltype="httpd_t", selrange="s0:c1,c2"),
        res("File", files / "directory", ensure="directory"),
    )
    inside = {"prefix": ["unshare", "--mount", "sh", "-ec", set_up, "sh"]}
    assert "seltype changed 'tmp_t' to 'etc_t'" in host.apply(*resources, **inside).expect(2).output
    assert {name: os.getxattr(files / name, "security.selinux").decode().rstrip("\0") for name in names(files)} == {
        "old": "system_u:object_r:etc_t:s0",
        "ignored": "user_u:object_r:tmp_t:s0",
        "given": "system_u:object_r:httpd_t:s0:c1,c2",
        "directory": "system_u:object_r:var_t:s0",
    }
    host.apply(*resources, **inside).expect(0)
    mock_server.serve(*resources)
    host.run("--test", **inside).expect(0)
    os.setxattr(files / "old", "security.selinux", b"system_u:object_r:tmp_t:s0\0")
    host.run("--test", **inside).expect(2)
    assert [event["corrective_change"] for event in host.events()[f"File[{files}/old]"]] == [True]


@pytest.mark.parametrize("force", [True, False])
def test_a_purge_does_not_empty_a_mounted_file_system(host, tree, mount, force):
    create_files(host.files, "volume/precious", "tree/a/mount point/", "tree/a/stray")
    mount("--bind", host.files / "volume", tree / "a/mount point")
    run = host.apply(res("File", tree, ensure="directory", recurse=True, purge=True, force=force)).expect(2)
    assert f"Not purging {tree}/a/mount point" in run.output
    assert names(tree) - {"strays"} == {"a", "a/mount point", "a/mount point/precious"}


@pytest.mark.parametrize("ensure", ["absent", "file", "/a/link"])
def test_a_forced_removal_with_a_mount_inside_removes_nothing(host, tree, mount, ensure):
    create_files(host.files, "volume/precious", "tree/mount point/")
    mount("--bind", host.files / "volume", tree / "mount point")
    before = names(host.files)
    assert "is mounted at" in host.apply(res("File", tree, ensure=ensure, force=True)).expect(4).output
    assert names(host.files) == before


def test_an_edit_keeps_the_link_owner_and_mode_and_can_mend_the_file(host, settings):
    real = host.files / "real.conf"
    real.write_text("runinterval = soon\n[agent]\nserver = a.test\n")
    os.chown(real, 1, 2)
    real.chmod(0o640)
    settings.symlink_to(real)
    assert "The agent can't start" in host.run("config", "set", "splay", "true").expect(0).output
    assert host.run("config", "set", "runinterval", "1h").expect(0).output == ""
    assert "goes by another value of server" in host.run("config", "set", "server", "b.test").expect(0).output
    assert "did you mean server?" in host.run("config", "set", "sever", "c.test").expect(0).output
    assert settings.is_symlink() and (real.stat().st_uid, real.stat().st_gid, real.stat().st_mode) == (1, 2, 0o100640)

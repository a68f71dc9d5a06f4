"""A file is replaced whole or not at all, and keeps what its resource does not speak of."""

import hashlib
import os
import shutil
import stat
import subprocess

import pytest

from support.agent import RAGENT, Oracle, res, snapshot
from support.files import NOBODY, mode_of, names
from support.scenarios import create_files


@pytest.fixture
def path(host):
    create_files(host.files, "file")
    return host.files / "file"


def acl(path):
    return subprocess.check_output(["getfacl", "-cpn", path], text=True)


@pytest.mark.parametrize(
    "check", ["grep -q good %", "sh -c 'grep -q good %'", 'test "$(cat %)" = good', "grep good '%'"]
)
def test_odd_names_are_copied_and_validated_as_text(host, check):
    odd = ["$(touch ran)", "a;touch ran", "it's", "new\nline", "x" + "é" * 127, os.fsdecode(b"caf\xe9"), "-n"]
    create_files(host.files / "source", *odd, *(f"in {name[:50]}/file" for name in odd), text="good")
    copy = res("File", host.files / "copy", source=host.files / "source", recurse=True, validate_cmd=check)
    host.apply(copy, cwd=host.files).expect(2)
    assert snapshot(host.files / "copy") == snapshot(host.files / "source")
    assert not (host.files / "ran").exists()
    host.apply(copy).expect(0)


def test_a_full_disk_leaves_the_old_file_and_no_litter(host, mount):
    mount("-t", "tmpfs", "-o", "size=64k", "small", host.files)
    create_files(host.files, "file")
    assert "No space left" in host.apply(res("File", host.files / "file", content="x" * 100_000)).expect(4).output
    assert (names(host.files), (host.files / "file").read_text()) == ({"file"}, "old\n")


def test_a_failed_backup_leaves_the_file(host, path):
    bucket = res("Filebucket", "broken", path=path / "bucket")
    assert (
        "Could not back up" in host.apply(bucket, res("File", path, ensure="absent", backup="broken")).expect(4).output
    )
    assert path.read_text() == "old\n"


def test_another_hard_link_keeps_the_old_content(host, path):
    os.link(path, host.files / "other")
    host.apply(res("File", path, content="new")).expect(2)
    assert (path.read_text(), (host.files / "other").read_text()) == ("new", "old\n")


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


@pytest.mark.parametrize("account", ["owner", "group"])
def test_an_unknown_account_writes_nothing_but_passes_under_noop(host, path, account):
    resources = [res("File", it, content="new", **{account: "no-such"}) for it in (path, host.files / "new")]
    before = snapshot(host.files)
    host.apply(*resources, flags=["--noop"]).expect(0)
    assert "no-such" in host.apply(*resources).expect(4).output
    assert snapshot(host.files) == before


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


def test_a_link_is_replaced_and_what_it_led_to_is_untouched(host, path):
    path.chmod(0o600)
    (host.files / "managed").symlink_to(path)
    host.apply(res("File", host.files / "managed", content="new", mode="0666")).expect(2)
    assert (path.read_text(), mode_of(path)) == ("old\n", 0o600)


def test_a_bind_mounted_file_gets_its_content_and_attributes(host, path, mount):
    create_files(host.files, "real", text="a longer old text")
    mount("--bind", host.files / "real", path)
    resource = res("File", path, content="new", mode="0600", owner=NOBODY)
    assert "written in place" in host.apply(resource).expect(2).output
    assert snapshot(host.files) == dict.fromkeys(["file", "real"], ("-rw-------", NOBODY, 0, b"new"))
    host.apply(resource).expect(0)


def test_puppet_and_ragent_both_restore_from_the_local_bucket(host, path):
    host.apply(res("File", path, content="new", backup="puppet")).expect(2)
    digest = hashlib.sha256(b"old\n").hexdigest()
    puppet = Oracle(host.state.parent)
    assert puppet.run("filebucket", "--local", "get", digest).expect(0).output == "old\n"
    host.apply(res("File", path, content="{sha256}" + digest, backup="puppet")).expect(2)
    run = host.apply(res("File", path, content="{sha256}" + "0" * 64, backup="puppet")).expect(4)
    assert "Could not retrieve content" in run.output
    assert path.read_text() == "old\n"


@pytest.mark.parametrize(
    ("flags", "parameters", "shown"),
    [
        (["--show_diff"], {}, "-old\n+new\n"),
        (["--show_diff", "--noop"], {}, "-old\n+new\n"),
        (["--show_diff"], {"sensitive": ["content"]}, "[diff redacted]"),
        (["--show_diff"], {"show_diff": False}, ""),
        ([], {}, ""),
    ],
)
def test_a_diff_is_shown_only_where_allowed(host, path, flags, parameters, shown):
    output = host.apply(res("File", path, content="new\n", **parameters), flags=flags).output
    assert shown in output
    assert ("-old" in output) == ("-old" in shown)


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


@pytest.mark.parametrize("content", ["{sha256}typo", "{md5}" + "0" * 31, "{sha265}" + "0" * 64])
def test_a_mistyped_checksum_is_content_only_from_openvox_9_on(host, content):
    (host.files / "conf").write_text("good")
    assert "no valid one" in host.apply(res("File", host.files / "conf", content=content)).expect(4).output
    assert (host.files / "conf").read_text() == "good"
    for text in (content, "{md5}" + "0" * 32):
        host.apply(res("File", host.files / "conf", content=text), flags=["--puppet_version=openvox 9.0.0"]).expect(2)
        assert (host.files / "conf").read_text() == text


def test_files_in_many_directories_are_written_with_64_descriptors(host):
    paths = [host.files / str(number) / "conf" for number in range(100)]
    for path in paths:
        path.parent.mkdir()
    host.apply(*(res("File", path, content="new") for path in paths), prefix=["prlimit", "--nofile=64"]).expect(2)
    assert all(path.read_text() == "new" for path in paths)


@pytest.mark.parametrize("call", ["fchmod", "renameat"])
def test_a_crash_leaves_no_directory_without_the_mode_of_its_source(host, call):
    (host.files / "source").mkdir(0o751)
    copy = res("File", host.files / "copy", source=host.files / "source", source_permissions="use_when_creating")
    watched = ["-P", host.files, "-P", host.files / "copy", "-P", host.files / ".copy.dir.ragent-tmp"]
    host.apply(copy, prefix=["strace", "-o", "/dev/null", *watched, "-e", f"inject={call}:signal=KILL"]).expect(-9)
    host.apply(copy).expect(2)
    assert sorted(os.listdir(host.files)) == ["copy", "source"]
    assert (host.files / "copy").stat().st_mode & 0o777 == 0o751

"""A file is replaced whole or not at all, and keeps what its resource does not speak of."""

import os

import pytest

from support.agent import needs, res, snapshot
from support.files import mode_of
from support.scenarios import create_files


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


@pytest.mark.parametrize("account", ["owner", "group"])
def test_an_unknown_account_writes_nothing_but_passes_under_noop(host, path, account):
    resources = [res("File", it, content="new", **{account: "no-such"}) for it in (path, host.files / "new")]
    before = snapshot(host.files)
    host.apply(*resources, flags=["--noop"]).expect(0)
    assert "no-such" in host.apply(*resources).expect(4).output
    assert snapshot(host.files) == before


def test_a_link_is_replaced_and_what_it_led_to_is_untouched(host, path):
    path.chmod(0o600)
    (host.files / "managed").symlink_to(path)
    host.apply(res("File", host.files / "managed", content="new", mode="0666")).expect(2)
    assert (path.read_text(), mode_of(path)) == ("old\n", 0o600)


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
@needs("strace")
def test_a_crash_leaves_no_directory_without_the_mode_of_its_source(host, call):
    (host.files / "source").mkdir(0o751)
    copy = res("File", host.files / "copy", source=host.files / "source", source_permissions="use_when_creating")
    watched = ["-P", host.files, "-P", host.files / "copy", "-P", host.files / ".copy.dir.ragent-tmp"]
    host.apply(copy, prefix=["strace", "-o", "/dev/null", *watched, "-e", f"inject={call}:signal=KILL"]).expect(-9)
    host.apply(copy).expect(2)
    assert sorted(os.listdir(host.files)) == ["copy", "source"]
    assert (host.files / "copy").stat().st_mode & 0o777 == 0o751

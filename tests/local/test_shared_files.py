"""What holds for every type that edits part of a file, and where each is more careful than Puppet."""

import base64
import json
import subprocess

import pytest

from support.agent import catalog, needs, res, snapshot

# For each type: a record of somebody else's, a resource's title and parameters, and the line that it adds.
TYPES = {
    "Mount": (b" a /a xfs ro", "/b", dict(ensure="present", device="b", fstype="xfs"), b"b\t/b\txfs\tdefaults\t0\t0"),
    "Host": (b" ::1   a  b #c", "new", dict(ip="192.0.2.1"), b"192.0.2.1\tnew"),
    "Mailalias": (b"a :  b, c", "new", dict(recipient="root"), b"new: root"),
    "Sshkey": (b"@revoked *  ssh-rsa A", "new", dict(type="rsa", key="B"), b"new ssh-rsa B"),
    "Ssh_authorized_key": (b"future  A a", "new", dict(user="root", type="rsa", key="B"), b"ssh-rsa B new"),
    "Yumrepo": (b"[a]", "new", dict(ensure="present"), b"[new]"),
    "File_line": (b"a  ", "new", dict(line="new"), b"new"),
    "Ini_setting": (b"a=1  ", "new", dict(setting="new", value="1"), b"new = 1"),
}


def resource(kind, path, title=None, **changes):
    _, usual, parameters, _ = TYPES[kind]
    where = "path" if kind in ("File_line", "Ini_setting") else "target"
    return res(kind, title or usual, **parameters | {where: path} | changes)


@pytest.mark.parametrize(
    ("start", "ending", "last"),
    [
        (b"# HEADER: by puppet", b"\n", b"\n"),
        (b"# Gr\xf6\xdfe \0\xff", b"\n", b""),
        (b"\xef\xbb\xbf# saved on Windows", b"\r\n", b"\r\n"),
    ],
    ids=["banner", "latin-1", "windows"],
)
def test_other_lines_stay_byte_for_byte(host, start, ending, last):
    for kind, (other, *_) in TYPES.items():
        (host.files / kind).write_bytes(start + ending + other + last)
        (host.files / f"{kind}.link").symlink_to(kind)
    resources = [resource(kind, host.files / f"{kind}.link") for kind in TYPES]
    host.apply(*resources).expect(2)
    for kind, (other, _, _, added) in TYPES.items():
        assert (host.files / kind).read_bytes() == ending.join([start, other, added, b""])

    written = [(host.files / kind).stat() for kind in TYPES]
    host.apply(*resources).expect(0)
    assert [(host.files / kind).stat().st_ctime_ns for kind in TYPES] == [info.st_ctime_ns for info in written]

    host.apply(*(resource(kind, host.files / f"{kind}.link", ensure="absent") for kind in TYPES)).expect(2)
    for kind, (other, *_) in TYPES.items():
        assert (host.files / kind).read_bytes() == ending.join([start, other, b""])


def test_a_purged_directory_keeps_the_files_that_are_edited(host):
    for kind in TYPES:
        (host.files / kind).touch()
    (host.files / "stray").touch()
    directory = res("File", host.files, ensure="directory", recurse=True, purge=True)
    host.apply(*(resource(kind, host.files / kind) for kind in TYPES), directory).expect(2)
    assert {path.name for path in host.files.iterdir()} == set(TYPES)


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("Mount", dict(options="ro 0 0\nx /x xfs ro"), "options"),
        ("Mount", dict(pass_="0\nx /x xfs ro"), "pass"),
        ("Mount", dict(fstype=None), "Field 'fstype' is required"),
        ("Host", dict(comment="a\n192.0.2.6 bank"), "comment"),
        ("Host", dict(host_aliases=["a b"]), "host_aliases"),
        ("Host", dict(ip="192.0.2.300"), "ip"),
        ("Host", dict(ip=None, ensure="present"), "ip is a required"),
        ("Host", dict(title="a b"), "Invalid host name"),
        ("Mailalias", dict(recipient="a\nroot: thief"), "recipient"),
        ("Mailalias", dict(recipient='a","|/bin/sh'), "separator"),
        ("Mailalias", dict(title="root: thief, x"), "separator"),
        ("Sshkey", dict(key="A\n* ssh-rsa B"), "key"),
        ("Sshkey", dict(host_aliases="a,*"), "host_aliases"),
        ("Sshkey", dict(title="#off"), "separator"),
        ("Ssh_authorized_key", dict(title="a\nssh-rsa B b"), "name"),
        ("Ssh_authorized_key", dict(options='from="a" ssh-rsa THIEF "'), "options"),
        ("Ssh_authorized_key", dict(options=["ssh-rsa"]), "separator"),
        ("Ssh_authorized_key", dict(user="nobody-such"), "does not exist"),
        ("Yumrepo", dict(descr="a\n [thief]"), "descr"),
        ("Yumrepo", dict(title="a]\n[b"), "Invalid repository id"),
        ("Yumrepo", dict(baseurl="example.test/repo"), "valid URL"),
        ("File_line", dict(line="a\nb"), "line"),
        ("File_line", dict(match="("), "regular expression"),
        ("File_line", dict(match="^#"), "More than one line"),
        ("File_line", dict(after="^#"), "2 lines match"),
        ("File_line", dict(line="€uro ж", encoding="iso-8859-1"), "lacks"),
        ("Ini_setting", dict(value="1\n[thief]"), "value"),
        ("Ini_setting", dict(setting="a=b"), "separator"),
    ],
)
def test_a_bad_value_is_named_and_changes_nothing(host, kind, changes, cause):
    (host.files / "edited").write_text("# one\n# two\n")
    before = snapshot(host.files)
    run = host.apply(resource(kind, host.files / "edited", **changes))
    assert run.code in (1, 4) and cause in run.output, run.output
    assert snapshot(host.files) == before


@pytest.mark.parametrize(("content", "cause"), [("a=1\n".encode("utf-16"), "UTF-16"), (b"new=0\ra=1\r", "CR alone")])
def test_a_file_that_has_no_lines_to_edit_is_refused(host, content, cause):
    (host.files / "odd").write_bytes(content)
    assert cause in host.apply(resource("Ini_setting", host.files / "odd")).expect(4).output
    assert (host.files / "odd").read_bytes() == content


def test_one_bad_record_does_not_fail_its_neighbours(host):
    path = host.files / "hosts"
    hosts = [
        res("Host", f"h{n}", ensure="present", ip=None if n == 5 else f"10.0.0.{n}", target=path) for n in range(9)
    ]
    host.apply(*hosts).expect(6)
    assert path.read_text() == "".join(f"10.0.0.{n}\th{n}\n" for n in range(9) if n != 5)


def test_types_that_share_a_file_see_each_others_edits(host):
    path = host.files / "hosts"
    host.apply(
        resource("Host", path, "one"),
        res("Exec", f"/bin/echo '192.0.2.1 two' >>{path}"),
        resource("File_line", path, line="# note"),
        resource("Host", path, "two"),
        resource("Host", path, "three"),
    ).expect(2)
    assert path.read_text() == "192.0.2.1\tone\n192.0.2.1 two\n# note\n192.0.2.1\tthree\n"


def test_localhost_keeps_its_line_for_the_other_address_family(host):
    path = host.files / "hosts"
    path.write_bytes(b"127.0.0.1 localhost # f\xfcr alle\n::1 localhost\n")
    host.apply(res("Host", "localhost", ip="127.0.0.2", target=path)).expect(2)
    assert path.read_bytes() == b"127.0.0.2\tlocalhost\t# f\xfcr alle\n::1 localhost\n"


def test_an_alias_is_one_record_with_its_continuation_lines(host):
    path = host.files / "aliases"
    path.write_text("team: a,\n\tb,\n# on leave\n  c\nroot: d\n")
    host.apply(res("Mailalias", "team", recipient=["a", "b", "c"], target=path)).expect(0)
    host.apply(res("Mailalias", "team", file="/etc/team", target=path)).expect(2)
    assert path.read_text() == "team: :include: /etc/team\n# on leave\nroot: d\n"


def test_file_line_reads_and_writes_in_the_given_encoding(host):
    path = host.files / "latin"
    path.write_bytes(b"Gr\xf6\xdfe=1\r\nx\r\n")
    line = resource("File_line", path, line="Größe=2", match="^Größe=1$", encoding="ISO-8859-1")
    host.apply(line).expect(2)
    assert path.read_bytes() == b"Gr\xf6\xdfe=2\r\nx\r\n"
    host.apply(line).expect(0)


def test_file_line_creates_no_file_and_follows_the_one_that_is_managed(host):
    path = host.files / "later"
    assert "No such file" in host.apply(resource("File_line", path)).expect(4).output
    host.apply(resource("File_line", path), res("File", path, ensure="file")).expect(2)
    assert path.read_text() == "new\n"


def test_ini_sections_may_repeat_or_carry_a_comment(host):
    path = host.files / "ini"
    path.write_text("[a] ; first\nx=1\n[b]\nx=1\n[a]\ny=1\n")
    host.apply(resource("Ini_setting", path, section="a", setting="x", value="2")).expect(2)
    assert path.read_text() == "[a] ; first\nx=2\n[b]\nx=1\n[a]\ny=1\n"


@pytest.mark.parametrize("hiding", [dict(show_diff=False), dict(show_diff="md5"), dict(sensitive=["value"])])
def test_a_hidden_ini_value_reaches_no_log_or_report(host, hiding):
    path = host.files / "ini"
    path.write_text("new = canary-old\n")
    run = host.apply(resource("Ini_setting", path, value="canary-new", **hiding), flags=["--show_diff", "--debug"])
    kept = [path.read_text() for path in (host.state / "vardir").rglob("*.yaml")]
    assert "canary" not in run.expect(2).output + "".join(kept)


def test_runs_at_once_lose_no_line(host):
    path = host.files / "shared"
    path.touch()
    runs = []
    for run in range(4):
        lines = [res("File_line", n, path=path, line=f"{run}-{n}", require=f"Notify[{n // 5}]") for n in range(100)]
        pauses = [res("Notify", n, require=f"File_line[{5 * n - 1}]" if n else None) for n in range(20)]
        (host.state / f"{run}.json").write_text(json.dumps(catalog(*lines, *pauses)))
        command = host.command("apply", "--catalog", host.state / f"{run}.json", "--detailed-exitcodes")
        runs.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    assert [run.wait() for run in runs] == [2] * 4
    assert sorted(path.read_text().split()) == sorted(f"{run}-{n}" for run in range(4) for n in range(100))


@pytest.mark.parametrize("kind", TYPES)
@needs("strace")
def test_records_between_other_resources_cost_one_write_and_one_backup(host, kind):
    path = host.files / "edited"
    path.write_text("# old\n")
    resources = []
    for number in range(50):
        title = f"{TYPES[kind][1]}{number}"
        own = {"File_line": dict(line=title), "Ini_setting": dict(setting=title)}.get(kind, {})
        earlier = f"{kind}[{TYPES[kind][1]}{number - 1}]" if number % 2 else None
        resources += [resource(kind, path, title, require=earlier, **own), res("Notify", number)]
        resources.append(res("File", host.files / str(number), content=""))
    host.apply(*resources, prefix=["strace", "-f", "-e", "trace=renameat", "-o", host.state / "trace"]).expect(2)
    assert len(path.read_text().splitlines()) > 50
    assert (host.state / "trace").read_text().count('"edited")') == 1
    assert len(list((host.state / "vardir").glob("clientbucket/**/contents"))) <= 1


def test_a_key_is_found_by_any_name_of_its_type(host):
    path = host.files / "keys"
    newer = base64.b64encode(b"\0\0\0\x0bssh-mldsa44key").decode()
    path.write_text(f"rsa-sha2-512 B new\nno-pty rsa-sha2-256 C old\nssh-mldsa44 {newer} newer\n")
    removals = [resource("Ssh_authorized_key", path, name, ensure="absent") for name in ("old", "newer")]
    host.apply(resource("Ssh_authorized_key", path), *removals).expect(2)
    assert path.read_text() == "rsa-sha2-512 B new\n"


@pytest.mark.parametrize("url", ["s3://bucket/el9", "socks5h://gate.test:1080", "$mirror/el9", "file:///a, file:///b"])
def test_a_yumrepo_takes_any_url_scheme(host, url):
    host.apply(resource("Yumrepo", host.files / "a.repo", baseurl=url)).expect(2)
    assert (host.files / "a.repo").read_text() == f"[new]\nbaseurl={url}\n"


def test_a_new_ini_file_and_a_new_directory_follow_the_umask(host):
    host.apply(
        resource("Ini_setting", host.files / "ini"), res("File", host.files / "d", ensure="directory"), umask=0o27
    )
    assert [(host.files / name).stat().st_mode & 0o777 for name in ("ini", "d")] == [0o640, 0o750]

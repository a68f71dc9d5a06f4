"""Catalogs for the differential test. Each function prepares a directory and returns resources that work in it."""

import base64
import hashlib
import os
import time

from support.agent import res

SCENARIOS = {}


def scenario(build):
    SCENARIOS[build.__name__] = build
    return build


def create_files(root, *names, text="old\n", mode=None, days=0):
    """Makes files, or directories for names that end in a slash."""
    for name in names:
        path = root / name
        if name.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        if mode:
            path.chmod(mode)
        if days:
            then = time.time() - days * 86400
            os.utime(path, (then, then))


def sh(title, command, cwd, **parameters):
    return res("Exec", f"{cwd.name} {title}", command=command, cwd=cwd, path="/usr/bin:/bin", **parameters)


@scenario
def creation(d):
    blob = {"__ptype": "Binary", "__pvalue": base64.b64encode(bytes(range(256))).decode()}
    return [
        res("File", d / "sub/inner", content="later in the catalog than its directory needs\n"),
        res("File", f"{d}/sub/", ensure="directory", mode="640", owner="daemon", group=2),
        res("File", f"{d} by another title", path=d / "titled", ensure="present", owner="1", mode="u=rwx,g=rx,o="),
        res("File", d / "empty", ensure="file"),
        res("File", d / "blank", content="", mode="4750"),
        res("File", d / "blob", content=blob, checksum="md5"),
        res("File", d / "link", ensure="link", target="empty", owner="daemon"),
        res("File", d / "short", ensure=d / "empty"),
        res("File", d / "unmentioned", mode="0600"),
        res("File", d / "gone", ensure="absent", owner="daemon"),
        res("File", d / "secret", content="hush-hush\n", sensitive=["content"], mode="0600"),
    ]


@scenario
def correction(d):
    create_files(d, "content", "all", "kept", "symbolic", "secret", "list", "lite", mode=0o664)
    create_files(d, "directory/", mode=0o700)
    os.chown(d / "content", 1, 1)
    (d / "link").symlink_to("content")
    (d / "followed").symlink_to("lite")
    return [
        res("File", d / "content", content="new\n"),
        res("File", d / "all", content="new\n", owner="daemon", group="12345", mode="0600", loglevel="warning"),
        res("File", d / "kept", content="new\n", replace="no", mode="0644"),
        res("File", d / "symbolic", mode="g-w,a+X,u+x"),
        res("File", d / "secret", content="hush-hush\n", sensitive=["content"]),
        res("File", d / "list", owner=["daemon", "root"], mode=["0600", "0664"]),
        res("File", d / "directory", ensure="directory", mode="0644"),
        res("File", d / "link", target="all", mode="0600"),
        res("File", d / "followed", links="follow", mode="0640"),
    ]


@scenario
def change_of_kind(d):
    create_files(d, "to-directory", "to-link", "doomed", "tree/a/b", "to-file/a", "dir-to-link/a", "present/")
    for name in ("link-to-file", "link-to-directory", "dead"):
        (d / name).symlink_to("present" if name != "dead" else "nowhere")
    os.mkfifo(d / "fifo")
    return [
        res("File", d / "to-directory", ensure="directory"),
        res("File", d / "to-link", ensure="link", target="present"),
        res("File", d / "doomed", ensure="absent"),
        res("File", d / "dead", ensure="absent"),
        res("File", d / "fifo", ensure="absent"),
        res("File", d / "tree", ensure="absent", force=True),
        res("File", d / "to-file", content="x", force=True),
        res("File", d / "dir-to-link", target="present", force=True),
        res("File", d / "link-to-file", ensure="file"),
        res("File", d / "link-to-directory", ensure="directory"),
        res("File", d / "present", ensure="present", content="ignored"),
    ]


@scenario
def sources(d):
    create_files(d, "from/a b", text="source\n", mode=0o751)
    create_files(d, "stale", "pinned", "by-time", days=3)
    (d / "from/link").symlink_to("a b")
    source = d / "from/a b"
    digest = hashlib.sha256(b"source\n").hexdigest()
    return [
        res("File", d / "copy", source=[d / "missing", f"file://{source}"]),
        res("File", d / "stale", ensure="file", source=source),
        res("File", d / "permissions", source=source, source_permissions="use"),
        res("File", d / "pinned", ensure="file", source=source, checksum="sha256", checksum_value=digest),
        res("File", d / "link", source=d / "from/link"),
        res("File", d / "followed", source=d / "from/link", links="follow"),
        res("File", d / "shallow", source=d / "from"),
        res("File", d / "nothing", source=[d / "missing", d / "too"]),
    ]


@scenario
def recursion(d):
    create_files(d, "from/a", "from/sub/b", "from/sub/deep/c", "from/x.swp", "more/a", "more/z", text="source\n")
    (d / "from/link").symlink_to("a")
    for tree in ("purged", "remote", "plain"):
        create_files(d / tree, "a", "stray", "old/stray", "keep.swp", "own/file")
    tree = {"ensure": "directory", "source": d / "from", "recurse": True}
    return [
        res(
            "File",
            d / "purged",
            **tree,
            purge=True,
            force=True,
            ignore=["*.swp"],
            mode="0640",
            notify=f"Exec[{d.name} x]",
        ),
        res("File", d / "purged/own", ensure="directory"),
        res("File", d / "remote", **tree | {"recurse": "remote"}, owner="daemon", group="daemon", purge=True),
        res("File", d / "plain", ensure="directory", recurse=True, group="daemon", recurselimit=1),
        res("File", d / "limited", **tree, recurselimit=2),
        res("File", d / "merged", **tree | {"source": [d / "more", d / "from"]}, sourceselect="all"),
        res("File", d / "mirror", ensure="directory", target=d / "more", recurse=True),
        sh("x", "touch refreshed", d, refreshonly=True),
    ]


@scenario
def backups_and_validation(d):
    create_files(d, "suffix", "default", "valid", "staged", "staging/")
    return [
        res("File", d / "suffix", content="new\n", backup=".bak"),
        res("File", d / "default", ensure="absent", backup=True),
        res("File", d / "valid", content="ok\n", validate_cmd="/bin/grep -q ok @", validate_replacement="@"),
        res("File", d / "staged", content="ok\n", staging_location=d / "staging"),
    ]


@scenario
def tidying(d):
    create_files(d, "age/old", "age/sub/old", "age/sub/deeper/old", "age/managed", "both/old", "rm/sub/old", days=20)
    create_files(d, "age/new", "name/a.tmp", "name/.b.tmp", "name/c.log", "both/new", "single")
    create_files(d, "both/large", text="x" * 2048)
    create_files(d, "rm/sub/", days=20)
    return [
        res("Tidy", d / "age", age="2w", type="mtime", recurse=2),
        res("File", d / "age/managed", ensure="file"),
        res("Tidy", d / "name", matches=["*.tmp", "core.*"], recurse=1),
        res("Tidy", d / "both", age="1week", size="2k", recurse="inf"),
        res("Tidy", d / "rm", age="1", type="mtime", recurse=True, rmdirs=True),
        res("Tidy", d / "single"),
        res("Tidy", d / "missing", recurse=True),
    ]


@scenario
def commands(d):
    create_files(d, "open/", mode=0o777)
    return [
        sh("plain", "touch plain", d, creates=d / "plain"),
        sh("words", ["touch", "two words", "$HOME"], d, unless=[["test", "-e", "two words"]]),
        sh("held", "touch held", d, onlyif=["true", "false"]),
        sh("environment", "echo $A-$HOME-$USER >environment", d, environment=["A=b=c"], creates=d / "environment"),
        sh("user", "id >open/id", d, user="daemon", umask="027", creates=d / "open/id"),
        sh("group", "id >open/gid", d, user="daemon", group="adm", creates=d / "open/gid"),
        sh("codes", "touch codes; exit 3", d, provider="shell", returns=[0, "3"], creates=d / "codes"),
        sh("tries", "echo x >>tries; test $(wc -l <tries) = 2", d, tries="3", creates=d / "tries"),
        sh("fails", "sh -c 'echo why; exit 4'", d),
        sh("secret", "sh -c 'echo hush-hush; exit 4'", d, sensitive=["command"]),
        sh("missing", "no-such-program", d),
        sh("slow", "sleep 9", d, timeout="0.2"),
    ]


@scenario
def refreshes(d):
    def counter(name, **parameters):
        return sh(name, f"echo x >>{name}", d, **{"refreshonly": True} | parameters)

    create_files(d, "two")
    return [
        res("Class", "Sender", within="Stage[main]", notify="Class[Receiver]"),
        res("Class", "Receiver", within="Stage[main]"),
        res("Class", "Receiver::Inner", within=["Stage[main]", "Class[Receiver]"]),
        res("Site::Thing", "one", within="Class[Receiver::Inner]"),
        counter("nested", within="Site::Thing[one]"),
        res("File", d / "one", content="x", within="Class[Sender]", alias="first file"),
        res("File", d / "two", content="x", mode="0600", within="Class[Sender]"),
        counter("direct", subscribe=["File[first file]", f"File[{d}/two]"]),
        counter("chained", subscribe=f"Exec[{d.name} direct]"),
        counter("required", require=f"File[{d}/one]"),
        counter("guarded", subscribe=f"File[{d}/one]", unless="true"),
        counter("other", subscribe=f"File[{d}/one]", refresh="touch instead"),
        counter("trial", subscribe=f"File[{d}/one]", noop=True),
        res("Anchor", "between", subscribe=f"File[{d}/one]", notify=f"Exec[{d.name} anchored]"),
        counter("anchored"),
    ]


@scenario
def failures_and_order(d):
    def step(name, **parameters):
        return sh(name, f"echo {name} >>order", d, unless=f"grep -q {name} order", **parameters)

    return [
        res("Stage", "early", within=None, before="Stage[main]"),
        res("Class", "Early", within="Stage[early]"),
        res("Class", "Broken", within="Stage[main]"),
        res("Class", "Dependent", within="Stage[main]", require="Class[broken]"),
        step("third", require=f"Exec[{d.name} fourth]"),
        step("second"),
        step("fourth"),
        step("first", within="Class[Early]"),
        sh("broken", "false", d, within="Class[Broken]"),
        step("sibling", within="Class[Broken]"),
        step("skipped", within="Class[Dependent]"),
        res("Schedule", "frozen", period="never"),
        step("unscheduled", schedule="frozen", require=f"Exec[{d.name} broken]"),
        step("beyond", require=f"Exec[{d.name} unscheduled]"),
        res("Notify", "hello", message="world", withpath=True),
    ]


@scenario
def concatenation(d):
    create_files(d, "part", text="from a file")
    create_files(d, "plain", "doomed")

    def fragment(file, name, **parameters):
        return res("Concat_fragment", f"{file} {name}", **{"target": d / file} | parameters)

    return [
        res("Concat_file", "titled", path=d / "plain", tag="plain", ensure_newline=True, mode="0600"),
        fragment("plain", "b", content="b", order=5),
        fragment("plain", "a", content="a\n", order="05", target="titled"),
        fragment("plain", "c", source=[d / "missing", d / "part"], target="elsewhere", tag="plain"),
        res("Concat_file", d / "alpha", order="alpha"),
        fragment("alpha", "x", content="x", order="20-api"),
        fragment("alpha", "y", content="y", order=100),
        res("Concat_file", d / "json", format="json-pretty"),
        fragment("json", "1", content='{"z": {"list": [1, 2]}, "a": "é"}'),
        fragment("json", "2", content='{"z": {"list": [2, 3], "b": null}}'),
        res("Concat_file", d / "yaml", format="yaml"),
        fragment("yaml", "1", content="one: 1\nmap:\n  a: b\n"),
        fragment("yaml", "2", content="map:\n  c: d\n"),
        res("Concat_file", d / "empty"),
        res("Concat_file", d / "doomed", ensure="absent"),
    ]

"""A host between two catalogs that differ in every type that writes a file, for runs that are killed or meet faults."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.agent import Host, load_yaml, res, snapshot
from support.files import NOBODY, names
from support.mock_server import ONCE, MockServer, failure

PRIVATE = "for-root-only"
NO_SPACE = "No space left on device"
CRONTAB = Path("/var/spool/cron/crontabs/root")
RECORDS = "vardir/ragent/undo"
CHANGING_CALLS = (
    "write,pwrite64,ftruncate,rename,renameat,renameat2,fsync,fdatasync,syncfs,linkat,unlink,unlinkat,mkdir,mkdirat,symlinkat,"
    "fchmod,fchown,fchownat"
)


@contextlib.contextmanager
def full(disk):
    with contextlib.suppress(OSError), open(disk / "ballast", "wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))
    yield NO_SPACE
    (disk / "ballast").unlink()


def every_writer(files, number):
    """The service and the execs copy what they would load, so that a lost refresh leaves an old file."""
    text = f"version {number}\n" * 500
    is_new = number == 2
    key = {"ensure": "present", "type": "ssh-rsa", "key": f"AAAA{number}"}

    def copy(source, name):
        return f"/bin/cp {files}/{source} {files}/../loaded/{name}"

    service = {"provider": "base", "ensure": "running", "status": "/bin/true", "restart": copy("app.conf", "service")}
    return [
        res("Class", "Config", notify="Service[app]"),
        res("File", files / "app.conf", within="Class[Config]", content=text),
        res("File", files / "private", content=f"{PRIVATE} {number}", mode="0600", backup=".old"),
        res("File", files / "served", source=f"puppet:///modules/m/{number}", backup="puppet", owner=NOBODY),
        res("File", files / "checked", content=text, validate_cmd="/bin/test -s %", notify="Exec[build]"),
        res("File", files / "link", ensure="link", target=str(number)),
        res("File", files / f"directory{number}", ensure="directory"),
        res("File", files / f"directory{number}/new", content=text),
        res("File", files / "gone", ensure="absent" if is_new else "file"),
        res("File", files / "tree", source=f"{files}/../source{number}", recurse=True, purge=True),
        res("Tidy", files / "stale", age="0") if is_new else res("File", files / "stale", content="a"),
        res("Concat_file", files / "joined"),
        res("Concat_fragment", "part", target=str(files / "joined"), content=text),
        res("File_line", "line", path=files / "lines", line=f"a={number}", match="^a="),
        res("Ini_setting", "ini", path=files / "ini", section="s", setting="k", value=number),
        res("Ini_subsetting", "sub", path=files / "sub", setting="k", subsetting="-X", value=number),
        res("Host", "host", ip=f"192.0.2.{number}", target=files / "hosts"),
        res("Mailalias", "alias", recipient=f"user{number}", target=files / "aliases"),
        res("Mount", "/mnt/a", ensure="defined", device=f"/dev/{number}", fstype="xfs", target=files / "fstab"),
        res("Sshkey", "known", target=files / "known_hosts", **key),
        res("Ssh_authorized_key", "key", user="root", target=files / "authorized_keys", **key),
        res("Yumrepo", "repo", baseurl=f"file:///{number}", target=files / "a.repo"),
        res("Cron", "job", command=f"/bin/job {number}", user="root"),
        res("Exec", "build", command=copy("checked", "built"), refreshonly=True, notify="Exec[load]"),
        res("Exec", "load", command=copy("../loaded/built", "chained"), refreshonly=True),
        res("Service", "app", **service),
    ]


@dataclass
class Call:
    """A system call of the run's main thread: the `nth` of its name."""

    name: str
    nth: int
    line: str

    def strace(self, effect):
        injection = f"inject={self.name}:{effect}:when={self.nth}"
        return ["strace", "-o", "/dev/null", "-e", f"trace={self.name}", "-e", injection]


class Upgrade:
    """`reset` puts back the host as the first catalog left it, with a report still to be sent."""

    def __init__(self, root, host, server):
        self.root = root
        self.host = host
        self.server = server
        self.saved = root.with_name("saved")
        (root / "loaded").mkdir()
        for name in ("lines", "ini", "sub", "hosts", "aliases", "fstab", "known_hosts", "a.repo"):
            (host.files / name).write_text("# not ours\n")
        for number in (1, 2):
            (root / f"source{number}").mkdir()
            for name in ("both", f"only{number}"):
                (root / f"source{number}" / name).write_text(f"copy {number}")
        self.serve(1)
        server.persistent["report"] = failure(503)
        host.run(*ONCE).expect(2)
        server.persistent.clear()
        self.old = self.managed()
        self.old_state = self.state()
        self.old_crontab = CRONTAB.read_bytes()
        subprocess.run(["cp", "-a", root, self.saved], check=True)
        self.serve(2)
        host.run(*ONCE).expect(2)
        self.new = self.managed()
        self.new_state = self.state()
        self.loaded = snapshot(root / "loaded")
        assert [b"version 2" in entry[3] for entry in self.loaded.values()] == [True] * 3
        host.run(*ONCE).expect(0)

    def serve(self, number):
        self.server.serve(*every_writer(self.host.files, number), version=number)
        self.server.files["production"] = {
            f"modules/m/{number}": b"%d" % number * 40_000,
            "plugins/library.txt": b"%d" % number,
        }

    def reset(self):
        for name in ("files", "loaded", "state"):
            for path in (self.root / name).iterdir():
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        subprocess.run(["cp", "-a", f"{self.saved}/.", self.root], check=True)
        CRONTAB.write_bytes(self.old_crontab)
        self.server.log.clear()

    def forget_records(self):
        shutil.rmtree(self.host.state / RECORDS)

    def managed(self):
        jobs = [line for line in CRONTAB.read_bytes().splitlines() if not line.startswith(b"#")]
        return snapshot(self.host.files) | {"crontab": jobs}

    def state(self):
        files = {name: entry[3] for name, entry in snapshot(self.host.state).items() if entry[3] is not None}
        return {name: content for name, content in files.items() if not name.startswith(RECORDS)}

    def start(self, prefix=(), arguments=ONCE):
        """Returns the run, and a pipe that ends once it and every command that it started are gone."""
        ours, theirs = os.pipe()
        command = [*prefix, *self.host.command(*arguments)]
        run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, pass_fds=[theirs])
        os.close(theirs)
        return run, open(ours)

    def run_to_end(self, prefix, arguments=ONCE):
        run, pipe = self.start(prefix, arguments)
        with pipe:
            output = run.communicate()[0]
            pipe.read()
        return run.returncode, output

    def calls(self, arguments=ONCE, prepare=None, expected_code=2):
        """Those that change the file system."""
        (prepare or self.reset)()
        trace = self.root.with_name("trace")
        code, output = self.run_to_end(["strace", "-y", "-o", trace, "-e", f"trace={CHANGING_CALLS}"], arguments)
        assert code == expected_code, output
        seen = Counter()
        calls = []
        for line in trace.read_text().splitlines():
            if name := re.match(r"\w+(?=\()", line):
                seen[name[0]] += 1
                calls.append(Call(name[0], seen[name[0]], line))
        return [call for call in calls if str(self.root) in call.line and "<pipe:" not in call.line]

    def assert_whole(self):
        now = self.managed()
        for name in {*now, *self.old, *self.new}:
            if not name.endswith(".ragent-tmp"):
                assert now.get(name) in (self.old.get(name), self.new.get(name)), f"{name} is neither old nor new"
        state = self.state()
        for name in self.old_state.keys() & self.new_state.keys():
            assert name in state, f"{name} is gone"
        for name, content in state.items():
            if content not in (self.old_state.get(name), self.new_state.get(name)):
                assert_complete(self.host.state / name, content)
        for path in (self.root / name for name in names(self.root)):
            if path.is_file() and PRIVATE.encode() in path.read_bytes():
                assert not path.stat().st_mode & 0o007, f"{path} shows a private file's content to all"

    def assert_recovers(self):
        run = self.host.run(*ONCE)
        assert run.code in (0, 2) and "Error" not in run.output and "corrupt" not in run.output, run.output
        assert self.managed() == self.new
        assert snapshot(self.root / "loaded") == self.loaded, f"a refresh was lost:\n{run.output}"
        leftover = r"tmp$|ragent_staging|ragent_owed|\.lock$|\.report$"
        assert not [name for name in names(self.root) if re.search(leftover, name)]


def assert_complete(path, content):
    """For the state files that differ from run to run."""
    last_keys = {
        "last_run_report.yaml": lambda it: "Filebucket[puppet]" in it["resource_statuses"] or it["status"] == "failed",
        "last_run_summary.yaml": lambda it: "total" in it["events"],
        "state.yaml": lambda it: ":checked" in it["Service[app]"],
        "transactionstore.yaml": lambda it: it["resources"]["Service[app]"]["parameters"],
    }
    if path.name in last_keys:
        assert last_keys[path.name](load_yaml(path)), f"{path} is cut short"
    elif path.suffix in (".json", ".jsonl", ".catalog", ".report"):
        assert [json.loads(line) for line in content.splitlines()], f"{path} is empty"
    else:
        assert path.name not in ("classes.txt", "resources.txt", "library.txt", "contents"), f"{path} is cut short"


@pytest.fixture
def is_split():
    """Whether the managed files and the state of `upgrade` each have a file system of their own."""
    return True


@pytest.fixture
def upgrade(tmp_path, mount, is_split):
    root = tmp_path / "host"
    host = Host(root)
    for directory in (host.files, host.state) if is_split else ():
        mount("-t", "tmpfs", "-o", "size=4m,mode=755", "disk", directory)
    mount("-t", "tmpfs", "-o", "mode=755", "cron", CRONTAB.parents[1])
    CRONTAB.parent.mkdir()
    with MockServer(tmp_path / "mock-server") as server:
        server.admit(host)
        yield Upgrade(root, host, server)

"""Puppet and ragent get one catalog on equal hosts, and must give the same events and the same records."""

import pytest

from support.agent import Oracle, res
from support.sandbox import HOME, SCRATCH, sandbox

S = SCRATCH
ALICE_KEYS, BOB_KEYS = f"{HOME}/alice/.ssh/authorized_keys", f"{HOME}/bob/.ssh/authorized_keys"


@pytest.fixture
def pair(tmp_path):
    with sandbox(tmp_path / "ours") as ours, sandbox(tmp_path / "theirs") as theirs:
        yield ours, theirs


def compare(pair, directory, modules, resources, read, flags=()):
    """Compares a noop run and a real one, then runs each agent on the host of the other."""
    ours, theirs = pair
    puppet = Oracle(directory / "puppet", [f"puppetlabs-{name}" for name in modules])
    before = read(ours)
    for mode in (["--noop"], []):
        theirs.apply(*resources, agent=puppet, flags=[*flags, *mode])
        our_run = ours.apply(*resources, flags=[*flags, *mode])
        assert ours.agent.events() == puppet.events()
        assert not mode or read(ours) == before
    our_run.expect(2)
    assert read(ours) == read(theirs)
    theirs.apply(*resources, agent=ours.agent).expect(0)
    ours.apply(*resources, agent=puppet).expect(0)


def words(text):
    return [line.split() for line in text.splitlines() if not line.startswith("# HEADER")]


def test_mounts(pair, tmp_path):
    points = "retuned idle busy leaving listed adopted stray evicted short notified cycled loose".split()
    for box in pair:
        (box / "/etc/fstab").write_text(
            "# the root\nLABEL=root / ext4 defaults 0 1\n"
            + "".join(f"tmpfs {S}/{n} tmpfs size=1m 0 0\n" for n in points[:5] + points[9:])
            + f"tmpfs {S}/short/ tmpfs\n"
        )
        box.sh(f"""
            cd {S}; mkdir {" ".join(points)} new bound source 'with space'
            for n in retuned busy leaving notified cycled; do mount {S}/$n; done
            for n in adopted stray evicted; do mount -t tmpfs tmpfs $n; done
        """)

    def tmpfs(name, ensure, **more):
        return res("Mount", f"{S}/{name}", **{"ensure": ensure, "device": "tmpfs", "fstype": "tmpfs"} | more)

    resources = [
        res("File", f"{S}/new/inner", ensure="directory"),
        tmpfs("new/inner", "mounted", require=f"File[{S}/new/inner]"),
        tmpfs("new", "mounted", options="size=2m,nosuid", atboot=True),
        tmpfs("with space", "mounted"),
        res("Mount", "bind", name=f"{S}/bound/", ensure="mounted", device=f"{S}/source", fstype="none", options="bind"),
        tmpfs("retuned", "mounted", options="size=3m", pass_=2, dump="1"),
        tmpfs("idle", "mounted", options="size=4m"),
        tmpfs("busy", "unmounted", options="size=5m"),
        res("Mount", f"{S}/leaving", ensure="absent"),
        res("Mount", f"{S}/listed", ensure="absent"),
        tmpfs("adopted", "mounted", options="size=6m"),
        tmpfs("stray", "unmounted"),
        res("Mount", f"{S}/evicted", ensure="absent"),
        tmpfs("short", "present", options="ro"),
        tmpfs("defined", "defined"),
        tmpfs("never", "unmounted"),
        tmpfs("loose", None, options="size=7m"),
        tmpfs("unknown", None),
        tmpfs("cycled", "mounted", options="size=8m", remounts=False),
        res("File", f"{S}/trigger", ensure="directory"),
        tmpfs("notified", "mounted", subscribe=f"File[{S}/trigger]"),
        res("Mount", "none", ensure="present", device="/swapfile", fstype="swap", options="sw"),
    ]

    def read(box):
        entries = words((box / "/etc/fstab").read_text().replace("short/", "short"))
        return entries, box.mounts()

    compare(pair, tmp_path, ["mount-core"], resources, read)
    assert "size=3072k" in pair[0].mounts()[f"{S}/retuned"]


def test_hosts_aliases_and_keys(pair, tmp_path):
    files = {
        "/etc/hosts": "127.0.0.1 localhost\n\n# lab\n192.0.2.1 moved m1  m2 # rack 1\n192.0.2.2 bare\n"
        "192.0.2.3 stripped s # old\n192.0.2.4 gone\n192.0.2.5 same a b\n192.0.2.6 stranger\n",
        "/etc/aliases": '# mail\nroot: a,b\nsame: "|/bin/x -a, -b",c\nlist: :include: /etc/old\ngone: x\n'
        "turned: :include: /etc/old\n",
        "/etc/ssh/ssh_known_hosts": "# keys\none,uno ssh-rsa AAAA\none ssh-ed25519 BBBB\ntwo ssh-rsa CCCC\n"
        "gone ssh-rsa DDDD\n",
        ALICE_KEYS: '# mine\nssh-rsa AAAA rotated\nno-pty,command="a, \\"b\\"" ssh-rsa BBBB freed key\n'
        "ssh-rsa CCCC limited\nno-pty ssh-rsa DDDD retuned\nssh-rsa EEEE gone\nssh-rsa FFFF\n"
        'from="a,b" ssh-ed25519 GGGG same\n',
    }
    for box in pair:
        box.sh(f"install -d -o alice -m 700 {HOME}/alice/.ssh; install -o alice -m 644 /dev/null {ALICE_KEYS}")
        for path, text in files.items():
            (box / path).write_text(text)

    def key(name, key, user="alice", type="rsa", **more):
        return res("Ssh_authorized_key", name, user=user, type=type, key=key, **more)

    resources = [
        res("Host", "localhost", ensure="present"),
        res("Host", "moved", ip="192.0.2.9", host_aliases=["m2", "m3"], comment="rack 2"),
        res("Host", "bare", ip="192.0.2.2", host_aliases="b", comment="new"),
        res("Host", "stripped", host_aliases=[], comment=""),
        res("Host", "gone", ensure="absent"),
        res("Host", "same", ip=["192.0.2.50", "192.0.2.5"], host_aliases=["a", "b"]),
        res("Host", "six", name="six.example.test", ip="fe80::1%eth0", host_aliases=["x", "y"], comment="a # b"),
        res("Host", "elsewhere", ip="192.0.2.7", target=f"{S}/hosts"),
        res("Host", "unasked"),
        res("Resources", "host", purge=True),
        res("Mailalias", "root", recipient=["b", "ops@example.test"]),
        res("Mailalias", "same", recipient=["|/bin/x -a, -b", "c"]),
        res("Mailalias", "list", file="/etc/new"),
        res("Mailalias", "turned", recipient="root"),
        res("Mailalias", "gone", ensure="absent"),
        res("Mailalias", "piped", recipient=["|/bin/y z", "/var/mail/x"]),
        res("Mailalias", "included", file="/etc/list"),
        res("Sshkey", "one@ssh-rsa", key="ZZZZ", host_aliases=["eins", "un"]),
        res("Sshkey", "two@ssh-rsa", key="CCCC", host_aliases="zwei"),
        res("Sshkey", "gone@ssh-rsa", ensure="absent"),
        res(
            "Sshkey",
            "[new]:2222@ssh-ed25519",
            name="[new]:2222",
            type="ed25519",
            key="YYYY",
            host_aliases=["192.0.2.8"],
        ),
        key("rotated", "ZZZZ", type="ed25519"),
        key("freed key", "BBBB"),
        key("limited", "CCCC", options=["no-pty", 'command="/bin/x \\"a, b\\""']),
        key("retuned", "DDDD", options="restrict"),
        key("gone", "EEEE", ensure="absent"),
        key("same", "GGGG", type="ssh-ed25519", options=['from="a,b"']),
        key("bob's first", "HHHH", user="bob"),
    ]

    def read(box):
        paths = [*files, f"{S}/hosts", BOB_KEYS]
        found = {path: words((box / path).read_text()) for path in paths if (box / path).exists()}
        return found, box.sh(f"find {HOME} /etc/ssh -printf '%p %m %u\\n' | sort")

    compare(pair, tmp_path, ["host-core", "mailalias-core", "sshkeys-core"], resources, read)


def test_cron_jobs(pair, tmp_path):
    crontab = """\
# by hand
SHELL=/bin/sh
5 4 * * * /bin/adopted  --twice
# Puppet Name: retimed
1,2 3 * 5 * /bin/old
# Puppet Name: settings
B=2
A=1
* * * * * /bin/settings
# Puppet Name: same
B=2
A=1
*/5 1-3 * * 1,4 /bin/same >/dev/null # why
# Puppet Name: gone
C=3
@daily /bin/gone
# Puppet Name: to special
1 1 * * * /bin/a
# Puppet Name: from special
@reboot /bin/b
# Puppet Name: first setting
1 1 * * * /bin/c
7 7 * * * /bin/unwanted
"""
    for box in pair:
        box.set_crontab("alice", crontab)

    def job(name, command=None, user="alice", **more):
        return res("Cron", name, command=command, user=user, **more)

    resources = [
        job("adopted", "/bin/adopted  --twice", minute=5, hour="4", month="*"),
        job("retimed", " /bin/new ", minute=[3, "04"], hour="absent", month="Dec", weekday="Sunday", monthday="1-9/2"),
        job("settings", environment=["A=1", "B=3"]),
        job("same", "/bin/same >/dev/null # why", minute="*/5", weekday=["Mon", 4], environment=["A=1", "B=2"]),
        job("gone", ensure="absent"),
        job("to special", special="weekly"),
        job("from special", special="absent", minute=9),
        job("first setting", environment="MAILTO=ops"),
        job("unwanted", "/bin/unwanted", ensure="absent"),
        job("new", "date +\\%a", user="bob", hour=[2, 14], environment=["PATH=/bin", 'MAILTO=""']),
        job("own", "/bin/own", user=None, special="reboot"),
        job("by target", "/bin/target", user=None, target="bob"),
    ]

    def read(box):
        return [words(box.sh(f"crontab -u {user} -l 2>/dev/null || true")) for user in ("alice", "bob", "root")]

    compare(pair, tmp_path, ["cron-core"], resources, read)


def test_lines_and_ini_settings(pair, tmp_path):
    text = "# top\na=1\nb=2\n\nb=3\nend\n"
    ini = 'top = 1\n\n[one]\n  a = 1\n  ; c = 0\n    b=2\n\n\n[lone]\nx = 1\n[list]\nargs = "-Xa -Xm1 -v"\nl=a:1,b:2\n'
    lines = [
        dict(line="new"),
        dict(line="a=1"),
        dict(line="a=9", match="^a="),
        dict(line="a=9", match="^a=", replace=False),
        dict(line="b=9", match="^b=", multiple=True),
        dict(line="b=2", match="^b="),
        dict(line="b=2", match="^b=", multiple=True, replace_all_matches_not_matching_line=True),
        dict(line="z=1", match="^z="),
        dict(line="z=1", match="^z=", append_on_no_match=False),
        dict(line="z=1", match="^z=", after="^b="),
        dict(line="z=1", after="^a="),
        dict(line="z=1", after="^b=", multiple="true"),
        dict(line="z=1", after="^nowhere"),
        dict(line="filled", match=r"^\s*$"),
        dict(line="a=7", match=r"^a=1\s"),
        dict(line="b=2", ensure="absent"),
        dict(line="b=9", match="^b=", ensure="absent"),
        dict(match="^b=", match_for_absence=True, multiple=True, ensure="absent"),
    ]
    settings = [
        dict(section="one", setting="a", value=" 2 "),
        dict(section="one", setting="b", value=True),
        dict(section="one", setting="c", value=3),
        dict(section="one", setting="d", value="x = y"),
        dict(section="one", setting="d", value="", indent_char="\t", indent_width=1, key_val_separator="="),
        dict(section="one", setting="a"),
        dict(section="one", setting="a", ensure="absent"),
        dict(section="lone", setting="x", ensure="absent"),
        dict(section="two", setting="a", value="1"),
        dict(section="two", setting="a", value="1", force_new_section_creation=False),
        dict(section="two"),
        dict(setting="top", value="2"),
        dict(setting="next", value="2"),
        dict(section="one", setting="a", value="5", refreshonly=True),
        dict(section="one", setting="a", value="5", refreshonly=True, subscribe=f"File[{S}/trigger]"),
        dict(section="s", setting="k", value="v", section_prefix="<", section_suffix=">", key_val_separator=" "),
    ]
    pairs = dict(setting="l", subsetting_separator=",", subsetting_key_val_separator=":")
    subsettings = [
        dict(subsetting="-Xm", value="2"),
        dict(subsetting="-Xs", value="2"),
        dict(subsetting="-Xs", value="2", insert_type="start"),
        dict(subsetting="-Xs", value="2", insert_type="before", insert_value="-Xm"),
        dict(subsetting="-Xs", value="2", insert_type="after", insert_value="-Xa"),
        dict(subsetting="-Xs", value="2", insert_type="index", insert_value=2),
        dict(subsetting="-X", use_exact_match=True),
        dict(subsetting="-X", ensure="absent"),
        dict(subsetting="b", value="3", **pairs),
        dict(subsetting="k", value="3", setting="fresh", quote_char="'"),
        dict(subsetting="a", setting="l", ensure="absent"),
    ]
    resources = [res("File", f"{S}/trigger", ensure="directory")]
    contents = {f"{S}/headed": "[s]\na=1\n"}
    for kind, content, cases, defaults in [
        ("File_line", text, lines, {}),
        ("Ini_setting", ini, settings, {}),
        ("Ini_subsetting", ini, subsettings, {"section": "list", "setting": "args"}),
    ]:
        for number, case in enumerate(cases):
            contents[path := f"{S}/{kind}-{number}"] = content
            resources.append(res(kind, path, path=path, **defaults | case))
    resources += [
        res("Ini_setting", "above", path=f"{S}/headed", setting="g", value="1"),
        res("Ini_setting", "new file", path=f"{S}/created", section="s", setting="a", value="1"),
        res("Ini_setting", "new section", path=f"{S}/created", section="t", setting="a", value="1"),
    ]
    for box in pair:
        for path, content in contents.items():
            (box / path).write_text(content)

    def read(box):
        return {path.name: path.read_text() for path in (box / S).iterdir() if path.is_file()}

    compare(pair, tmp_path, ["stdlib", "inifile"], resources, read, flags=["--show_diff"])

"""`mount`, with real mounts in a namespace. test_shared_files_against_puppet.py has each ensure value."""

import json
import random
import subprocess

import pytest

from support.agent import res
from support.sandbox import SCRATCH, failed, sandbox

POINT = f"{SCRATCH}/data"
ROOT = b"LABEL=root / ext4 defaults 0 1\n"


@pytest.fixture
def box(tmp_path):
    with sandbox(tmp_path) as box:
        (box / POINT).mkdir()
        yield box


def tmpfs(point=POINT, **changes):
    return res("Mount", point, **{"ensure": "mounted", "device": "tmpfs", "fstype": "tmpfs"} | changes)


def repository():
    return res("Yumrepo", "local", baseurl=f"file://{POINT}", require=f"Mount[{POINT}]")


def test_fault_3_an_indented_fstab_line_is_an_ordinary_entry(box):
    before = ROOT + b" /dev/vg0/logs /srv/logs ext4 nodev 0 2\n"
    (box / "/etc/fstab").write_bytes(before)
    box.apply(tmpfs(), repository()).expect(2)
    assert (box / "/etc/fstab").read_bytes() == before + f"tmpfs\t{POINT}\ttmpfs\tdefaults\t0\t0\n".encode()
    assert POINT in box.mounts() and (box / "/etc/yum.repos.d/local.repo").exists()
    box.apply(tmpfs(), repository()).expect(0)


@pytest.mark.parametrize(
    ("damage", "repair"),
    [
        ("rm /etc/fstab; mkdir /etc/fstab", "rmdir /etc/fstab"),
        ("mount --bind -o ro /etc/fstab /etc/fstab", "umount /etc/fstab"),
        (f"rmdir {POINT}", f"mkdir {POINT}"),
    ],
    ids=["unreadable", "unwritable", "unmountable"],
)
def test_fault_3_a_failure_holds_back_dependents_on_every_run_until_it_is_repaired(box, damage, repair):
    box.sh(damage)
    for _ in range(3):
        box.apply(tmpfs(), repository()).expect(4)
        assert failed(box.agent) == {f"Mount[{POINT}]"}
        assert not (box / "/etc/yum.repos.d/local.repo").exists()
    box.sh(repair)
    box.apply(tmpfs(), repository()).expect(2)
    assert POINT in box.mounts() and (box / "/etc/yum.repos.d/local.repo").exists()


def test_options_that_the_kernel_refuses_fail_every_run_and_stay_out_of_fstab(box):
    box.apply(tmpfs(options="size=1m")).expect(2)
    before = (box / "/etc/fstab").read_bytes()
    for _ in range(2):
        assert "remount" in box.apply(tmpfs(options="size=huge"), repository()).expect(4).output
        assert (box / "/etc/fstab").read_bytes() == before


def test_mounting_and_remounting_read_the_target(box):
    target = f"{SCRATCH}/fstab"
    box.apply(tmpfs(target=target, options="size=1m")).expect(2)
    (box / f"{POINT}/kept").touch()
    box.apply(tmpfs(target=target, options="size=2m")).expect(2)
    assert "size=2048k" in box.mounts()[POINT]
    box.sh(f"mount -o remount,size=9m {POINT}")
    box.apply(res("Notify", "poke"), tmpfs(target=target, options="size=2m", subscribe="Notify[poke]")).expect(2)
    assert "size=2048k" in box.mounts()[POINT]
    assert (box / f"{POINT}/kept").exists() and (box / "/etc/fstab").read_bytes() == b""


def test_a_busy_file_system_keeps_its_entry(box):
    box.apply(tmpfs()).expect(2)
    box.sh(f"mkdir {POINT}/inner; mount -t tmpfs tmpfs {POINT}/inner")
    assert "busy" in box.apply(tmpfs(ensure="absent")).expect(4).output
    assert POINT in (box / "/etc/fstab").read_text()


def test_a_point_behind_a_symlink_is_mounted_once(box):
    box.sh(f"ln -s data {SCRATCH}/link")
    box.apply(tmpfs(f"{SCRATCH}/link")).expect(2)
    box.apply(tmpfs(f"{SCRATCH}/link")).expect(0)
    box.apply(tmpfs(f"{SCRATCH}/link", ensure="absent")).expect(2)
    assert box.mounts() == {}
    box.sh(f"mount -t tmpfs tmpfs {POINT}")
    box.apply(tmpfs(f"{SCRATCH}/link", ensure="absent")).expect(0)


def test_files_beneath_come_after_the_mount(box):
    box.apply(res("File", "marker", path=f"{POINT}/marker", content="x"), tmpfs()).expect(2)
    assert (box / f"{POINT}/marker").exists()


def test_purge_spares_the_root_and_what_fstab_does_not_list(box):
    (box / "/etc/fstab").write_bytes(ROOT + f"tmpfs {POINT} tmpfs defaults 0 0\n# note\n".encode())
    box.sh(f"mount {POINT}; mkdir {SCRATCH}/ghost; mount -t tmpfs tmpfs {SCRATCH}/ghost")
    box.apply(res("Resources", "mount", purge=True), flags=["--noop"])
    assert list(box.agent.events()) == [f"Mount[{POINT}]"]
    box.apply(res("Resources", "mount", purge=True)).expect(2)
    assert (box / "/etc/fstab").read_bytes() == ROOT + b"# note\n"
    assert list(box.mounts()) == [f"{SCRATCH}/ghost"]


def test_swap_areas_are_told_apart_by_device(host):
    fstab = host.files / "fstab"
    fstab.write_text("/dev/a none swap sw 0 0\n/dev/b none swap sw 0 0\n")
    swap = {"target": fstab, "device": "/dev/a", "fstype": "swap"}
    host.apply(res("Mount", "none", ensure="present", **swap)).expect(0)
    host.apply(res("Mount", "none", ensure="absent", **swap)).expect(2)
    host.apply(res("Mount", "none", ensure="absent", **swap)).expect(0)
    assert fstab.read_text() == "/dev/b none swap sw 0 0\n"


def findmnt(fstab):
    command = [
        "findmnt",
        "--tab-file",
        fstab,
        "--json",
        "--list",
        "-v",
        "-o",
        "SOURCE,TARGET,FSTYPE,OPTIONS,FREQ,PASSNO",
    ]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["filesystems"]


def generated_fstab(dice):
    def gap():
        return dice.choice([" ", "\t", " \t  "])

    lines = []
    for n in range(200):
        device = dice.choice(
            ["/dev/sda1", 'LABEL="a\\040b"', "//srv/a\\011b", "\\\\srv\\share", "sshfs#u@h:", "ü\\134"]
        )
        point = f"/nowhere/{n}" + dice.choice(["", "/", "\\040x", "#1", "/é", "\\012y"])
        fields = [device, point, dice.choice(["xfs", "ext4,ext3"]), dice.choice(["ro", "a=b,c=#"]), "1", "2", "# why"]
        line = dice.choice(["", " ", "\t"]) + gap().join(fields[: dice.choice([3, 4, 5, 6, 6, 6, 7])])
        lines.append(line + dice.choice(["\n", "\r\n", " \n"]))
        lines.append(dice.choice(["", "", "\n", " \t\n", "# a /b c d 0 0\n", "  #\udce4\n", "junk\n"]))
    return "".join(lines).rstrip("\n").encode(errors="surrogateescape")


@pytest.mark.parametrize("seed", range(3))
def test_every_entry_that_libmount_reads_is_read_alike(host, seed):
    fstab = host.files / "fstab"
    fstab.write_bytes(before := generated_fstab(random.Random(seed)))
    entries = findmnt(fstab)
    assert len(entries) == 200

    def mounts(entries):
        names = {"device": "source", "fstype": "fstype", "options": "options", "dump": "freq", "pass": "passno"}
        values = [(e["target"], {ours: e[theirs] for ours, theirs in names.items()}) for e in entries]
        return [res("Mount", point, ensure="present", target=fstab, **fields) for point, fields in values]

    # All that is left to do is to spell out the numbers that a short line omits.
    host.apply(*mounts(entries)).expect(2)
    changes = {
        (e["property"], e["previous_value"]) for events in host.events().values() for e in events if e["property"]
    }
    assert changes == {("dump", "absent"), ("pass", "absent")}
    entries = [e | {"options": e["options"] or "defaults"} for e in entries]
    assert findmnt(fstab) == entries

    changed = [e | {"source": "#new\tdisk\n/dev/x /injected xfs ro"} if n % 2 else e for n, e in enumerate(entries)]
    host.apply(*mounts(changed)).expect(2)
    assert findmnt(fstab) == changed
    host.apply(*mounts(changed)).expect(0)

    host.apply(*(res("Mount", e["target"], ensure="absent", target=fstab) for e in entries)).expect(2)
    assert fstab.read_bytes() == b"".join(line for line in before.splitlines(True) if b"/nowhere/" not in line)

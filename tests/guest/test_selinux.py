"""Debian's SELinux policy, enforcing, in a qemu guest. Building the policy takes minutes, so tests/long asks for it."""

import subprocess

import pytest

from support import extra_packages, throwaway
from support import guest as guests
from support.agent import res
from support.scale import LONG

__test__ = LONG

ACCOUNT_FILES = " ".join(f"/etc/{name}" for name in ("passwd", "shadow", "group", "gshadow", "subuid", "subgid"))


def set_up(host):
    host.install("libnss-extrausers")
    extra_packages.install(host, "selinux")
    extra_packages.install(host, "mcstrans")
    host.sh("sed -i s/^SELINUX=.*/SELINUX=enforcing/ /etc/selinux/config")
    host.sh("sed -Ei 's/^(passwd|group):.*/& extrausers/' /etc/nsswitch.conf; mkdir -p /var/www")


def label(root):
    contexts = root / "etc/selinux/default/contexts/files/file_contexts"
    # On an overlay, files have another device than their directories, and setfiles would pass over them.
    paths = f"{root}\0".encode() + subprocess.check_output(["find", root, "!", "-type", "d", "-print0"])
    subprocess.run(["setfiles", "-F", "-m", "-r", root, "-0", "-f", "-", contexts], input=paths, check=True)


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    options = {"finish": label, "kernel_options": "security=selinux"}
    with throwaway.layer(set_up) as layer, guests.boot(tmp_path_factory.mktemp("selinux"), layer, **options) as guest:
        yield guest


@pytest.fixture(scope="module", params=["raw", "translated"])
def mode(request):
    return request.param


@pytest.fixture
def enforcing(booted, mode):
    booted.sh(f"systemctl {'start' if mode == 'translated' else 'stop'} mcstrans")
    wanted = ":SystemLow" if mode == "translated" else ":s0"
    booted.sh(f"for try in $(seq 60); do matchpathcon /etc | grep -q {wanted}$ && exit; sleep 1; done; false")
    assert booted.sh("getenforce") == "Enforcing\n"
    return booted


def labels(guest, paths):
    """As the attribute holds them. The system call is lgetxattr."""
    read = 'my ($name, $value) = ("security.selinux", "\\0" x 200); syscall(192, $_, $name, $value, 200)'
    return guest.sh(f"""perl -le 'for (@ARGV) {{ {read}; print unpack "Z*", $value }}' {paths}""").split()


def of_type(*types):
    return [f"system_u:object_r:{name}:s0" for name in types]


def test_files_are_labelled_as_by_puppet(enforcing, mode):
    results = []
    for side, agent in {"theirs": enforcing.puppet, "ours": enforcing.ragent}.items():
        top = f"/var/www/{mode}-{side}"
        enforcing.sh(f"mkdir {top}; cd {top}; touch wrong kept; chcon -u system_u -t etc_t wrong kept")
        resources = [
            res("File", "new", path=f"{top}/new", content="new"),
            res("File", "directory", path=f"{top}/directory", ensure="directory"),
            res("File", "link", path=f"{top}/link", ensure="link", target="new"),
            res("File", "wrong", path=f"{top}/wrong", ensure="file"),
            res("File", "given", path=f"{top}/given", content="new", seltype="httpd_sys_rw_content_t"),
            res("File", "kept", path=f"{top}/kept", content="new", selinux_ignore_defaults=True),
            res("File", "range", path=f"{top}/range", content="new", selrange="SystemLow"),
        ]
        agent.apply(*resources).expect(2)
        names = "new", "directory", "link", "wrong", "given", "range"
        # Puppet reports the values themselves in Base64.
        events = [(event["name"], event["message"]) for event in agent.events()["File[wrong]"]]
        results.append((labels(enforcing, " ".join(f"{top}/{name}" for name in names)), events))
    assert results[1] == results[0]
    assert results[1][0] == of_type(*["httpd_sys_content_t"] * 4, "httpd_sys_rw_content_t", "httpd_sys_content_t")
    assert labels(enforcing, f"{top}/kept") == of_type("etc_t")
    enforcing.ragent.apply(*resources).expect(0)


def test_a_range_in_another_spelling_converges(enforcing, mode):
    resource = res("File", f"/etc/{mode}", content="", selrange="s0:c3,c2,c1")
    enforcing.ragent.apply(resource).expect(2)
    enforcing.ragent.apply(resource).expect(0)
    assert labels(enforcing, f"/etc/{mode}") == ["system_u:object_r:etc_t:s0:c1.c3"]


def test_a_renamed_temporary_file_has_the_label_of_its_final_name(enforcing, mode):
    enforcing.sh("rm -f /etc/aliases /etc/resolv.conf")
    resources = [
        res("File", "/etc/resolv.conf", content=f"# {mode}\n", validate_cmd="/bin/true %"),
        res("Host", f"{mode}.test", ensure="present", ip="192.0.2.1"),
        res("Mailalias", mode, ensure="present", recipient="root"),
    ]
    before = labels(enforcing, "/etc/hosts")
    enforcing.ragent.apply(*resources).expect(2)
    assert labels(enforcing, "/etc/resolv.conf /etc/aliases") == of_type("net_conf_t", "etc_aliases_t")
    assert labels(enforcing, "/etc/hosts") == before == of_type("net_conf_t")


def test_account_files_keep_their_labels(enforcing, mode):
    """A local account in front of a directory's needs useradd's --prefix."""
    number = 3001 + (mode == "raw")
    enforcing.write("/var/lib/extrausers/passwd", f"{mode}:x:{number}:{number}::/:/bin/sh\n")
    enforcing.write("/var/lib/extrausers/group", f"{mode}:x:{number}:\n")
    before = labels(enforcing, ACCOUNT_FILES)
    assert before[1] == of_type("shadow_t")[0]
    for resource in [
        res("Group", mode, gid=number, forcelocal=True),
        res("User", mode, uid=number, gid=mode, forcelocal=True, managehome=True),
        res("User", f"plain-{mode}", password="$6$salt$plum", groups="adm", password_max_age=9, managehome=True),
    ]:
        enforcing.ragent.apply(resource).expect(2)
        assert labels(enforcing, ACCOUNT_FILES) == before
    ours, plain = (label.split(":")[2] for label in labels(enforcing, f"/home/{mode} /home/plain-{mode}"))
    assert ours == plain == "user_home_dir_t"

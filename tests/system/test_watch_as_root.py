"""Watching accounts, packages, crontabs and mounts."""

import os
import subprocess

from support.agent import res
from support.files import names
from support.mock_server import eventually
from support.packages import build_deb, publish_debs
from support.watching import content, watching

KEY = "AAAAC3NzaC1lZDI1NTE5AAAAIJ5x"
HOLD_DPKG = """\
ruby -e 'lock = File.open("/var/lib/dpkg/lock-frontend", "w")
lock.fcntl(6, [1, 0, 0, 0, 0].pack("s2x4q2ix4")); File.write("/run/held", "")
sleep 0.05 until File.exist?("/run/go")' >/dev/null 2>&1 &
"""


def test_accounts_keys_crontabs_and_packages(throwaway, mock_server):
    host = throwaway.ragent
    mock_server.admit(host)
    throwaway.install("cron")
    build_deb(throwaway, "item", "1")
    publish_debs(throwaway)
    user = res("User", "ada", ensure="present", shell="/bin/sh", managehome=True, purge_ssh_keys=True)
    resources = [user, res("Ssh_authorized_key", "own", user="ada", type="ssh-ed25519", key=KEY)]
    resources += [res("Cron", "job", command="/bin/true", user="ada"), res("Resources", "host", purge=True)]
    resources += [res("Host", "localhost", ip="127.0.0.1"), res("Package", "item")]
    resources += [res("File", "/etc/item.conf", content="ours", require="Package[item]")]
    with watching(host, mock_server, *resources) as daemon:
        daemon.settle()
        assert not daemon.repairs()
        throwaway.sh("usermod -s /bin/bash ada; crontab -r -u ada; echo '192.0.2.9 stray' >>/etc/hosts")
        throwaway.sh(f"echo 'ssh-ed25519 {KEY}AAAA stray' >>/home/ada/.ssh/authorized_keys")
        mended = "grep -q ada:/bin/sh /etc/passwd; crontab -l -u ada | grep -q /bin/true"
        purged = "! grep -q stray /etc/hosts /home/ada/.ssh/authorized_keys"
        eventually(lambda: throwaway.succeeds(mended) and throwaway.succeeds(purged))
        assert KEY in throwaway.sh("cat /home/ada/.ssh/authorized_keys")
        daemon.settle()

        throwaway.sh(HOLD_DPKG)
        eventually(lambda: throwaway.succeeds("test -e /run/held"))
        throwaway.sh("DPKG_FRONTEND_LOCKED=1 dpkg --purge item")
        eventually(lambda: "holds the package database" in (daemon.note()["waiting"] or ""))
        assert not throwaway.succeeds("test -e /etc/item.conf")
        throwaway.sh("touch /run/go")
        eventually(lambda: throwaway.succeeds("dpkg --status item; grep -q ours /etc/item.conf"))
        daemon.settle()
        # The daemon publishes what it knows only once no repair is due.
        eventually(lambda: not daemon.drift())
        assert len(daemon.full_runs()) == 1


def test_a_file_system_is_mounted_again_before_its_files_are_written(host, mock_server):
    point = host.files / "data"
    point.mkdir()
    mounted = res("Mount", point, ensure="mounted", device="tmpfs", fstype="tmpfs")
    fstab = content(host.files / "/etc/fstab") or ""
    try:
        with watching(host, mock_server, mounted, res("File", point / "a", content="right")) as daemon:
            subprocess.run(["umount", point], check=True)
            eventually(lambda: os.path.ismount(point) and content(point / "a") == "right")
            daemon.settle()
            (point / "a").write_text("wrong")
            eventually(lambda: content(point / "a") == "right")
    finally:
        subprocess.run(["umount", "--lazy", point], check=False)
        (host.files / "/etc/fstab").write_text(fstab)
    assert names(point) == set()


def test_a_write_through_a_bind_mount_or_a_hard_link_is_seen(host, mock_server, mount):
    bound, source, linked = (host.files / name for name in ("bound", "elsewhere/source", "linked"))
    source.parent.mkdir()
    mount("-t", "tmpfs", "tmpfs", source.parent)
    for path in (bound, source, linked):
        path.write_text("right")
    mount("--bind", source, bound)
    os.link(linked, host.state / "link")
    with watching(host, mock_server, *(res("File", path, content="right") for path in (bound, linked))):
        source.write_text("wrong")
        eventually(lambda: content(bound) == "right")
        (host.state / "link").write_text("wrong")
        eventually(lambda: content(linked) == "right")

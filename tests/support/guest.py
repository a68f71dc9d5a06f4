"""A qemu guest that boots the throwaway host's files with real systemd.

It has a throwaway host's methods and agents, over a serial line, and shows the end of its console if it stops
answering. Its network card leads only to the tests' own loopback, which it knows by the name `puppet`.
"""

import base64
import os
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support import shipped, throwaway
from support.agent import RAGENT, REPORT, Host, Oracle, Run

CACHE = throwaway.HOSTS.with_name("guest")
KERNEL = CACHE / "vmlinuz"
# Off the PATH, which belongs to the packages in /srv/ragent/RELEASE.
BUILT_RAGENT = "/opt/ragent"
QEMU = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-m", "1024"]
# With random addresses, the emulator would translate each program anew whenever it starts.
FAST = "norandmaps mitigations=off init_on_alloc=0 apparmor=0 audit=0 tsc=reliable nosoftlockup"

# A request is a line with a script and its input, a reply a line with the exit code and the output.
CONTROL = """\
#!/bin/sh
exec <>/dev/ttyS1 >&0
stty raw -echo
# The system call is finit_module, which saves installing kmod.
perl -e 'for (@ARGV) { open my $module, "<", $_; syscall(313, fileno $module, my $none = "", 0) }' /srv/modules/*
ip -batch - <<NETWORK
link set eth0 up
address add 10.0.2.15/24 dev eth0
NETWORK
echo ready
while read -r script data; do
  echo "$script" | base64 -d >/run/script
  echo "$data" | base64 -d | /usr/local/sbin/confined sh -e /run/script >/run/output 2>&1
  echo "$? $(base64 -w0 /run/output)"
done
"""
CONTROL_UNIT = """\
[Unit]
After=multi-user.target
[Service]
ExecStart=/usr/local/sbin/control
[Install]
WantedBy=multi-user.target
"""


def set_up(host):
    host.install("systemd-sysv")
    host.write("/usr/local/sbin/control", CONTROL, "755")
    host.write("/etc/systemd/system/control.service", CONTROL_UNIT)
    host.sh("systemctl enable control; systemctl mask getty.target timers.target; systemctl disable puppet")
    # Each of these would run at every reload of systemd, or at boot.
    host.sh("find /lib/systemd/system-generators -type f ! -name '*sysv*' -delete; systemctl mask e2scrub_reap")
    host.sh("echo 10.0.2.2 puppet >>/etc/hosts; rm -r /srv/debian /var/lib/apt/lists/*; : >/etc/apt/sources.list")


def accelerator():
    """A machine can offer KVM that doesn't work, so the kernel has to get as far as missing its root."""
    if os.access("/dev/kvm", os.W_OK) and re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()):
        trial = [*QEMU, "-accel", "kvm", "-kernel", KERNEL, "-append", "console=ttyS0 panic=-1", "-serial", "stdio"]
        with suppress(subprocess.TimeoutExpired):
            if b"mount root" in subprocess.run(trial, input=b"", capture_output=True, timeout=10).stdout:
                return "kvm"
    return "tcg"


class Remote:
    """Makes a `Host` or an `Oracle` run in the guest, taking its catalog there and bringing its report back."""

    guest = None

    def run(self, *arguments, prefix=()):
        catalog = self.state / "catalog.json"
        report = self.state / REPORT
        if catalog.exists():
            self.guest.write(catalog, catalog.read_bytes())
        run = self.guest.run(f"rm -f {report}; {shlex.join([*prefix, *self.command(*arguments)])}")
        written = self.guest.run(f"cat {report}")
        if written.code == 0:
            report.parent.mkdir(parents=True, exist_ok=True)
            report.write_text(written.output)
        return run


class RemoteRagent(Remote, Host):
    pass


class RemotePuppet(Remote, Oracle):
    pass


class Guest(throwaway.Shell):
    def __init__(self, line, directory):
        self.line = line
        self.console = directory / "console"
        self.ragent = RemoteRagent(directory / "ragent", program=BUILT_RAGENT)
        self.puppet = RemotePuppet(directory / "puppet")
        self.ragent.guest = self.puppet.guest = self

    def reply(self):
        with suppress(TimeoutError, ConnectionError):
            if line := self.line.readline():
                return line
        pytest.fail(f"the guest does not answer; its console:\n{self.console.read_text(errors='replace')[-4000:]}")

    def run(self, script, data=b""):
        self.line.write(base64.b64encode(script.encode()) + b" " + base64.b64encode(data) + b"\n")
        self.line.flush()
        code, output = self.reply().split(b" ")
        return Run(int(code), base64.b64decode(output).decode(errors="replace"))


@contextmanager
def boot(directory, *layers, finish=None, kernel_options=""):
    """`finish(root)` has the last word on the files of the disk."""
    if not KERNEL.exists():
        pytest.skip("tests/prepare/guest-kernel has not fetched the kernel")
    with (
        throwaway.layer(set_up, *layers) as systemd,
        throwaway.scratch() as scratch,
        throwaway.overlay(scratch, [*layers, systemd]) as root,
    ):
        (root / throwaway.INSTALLED_RAGENT.lstrip("/")).unlink()
        shutil.copy(RAGENT, root / BUILT_RAGENT.lstrip("/"))
        shutil.copytree(CACHE / "modules", root / "srv/modules")
        for release in (1, 2):
            (root / f"srv/ragent/{release}").mkdir(parents=True)
            shutil.copy(shipped.package("deb", release), root / f"srv/ragent/{release}")
        if finish:
            finish(root)
        subprocess.run(
            ["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, directory / "disk", "2G"], check=True
        )
    ours, theirs = socket.socketpair()
    # The kernel has NVMe and ext4 built in, so it needs no initial RAM disk.
    command = [*QEMU, "-accel", accelerator(), "-kernel", KERNEL]
    command += ["-append", f"root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 {FAST} {kernel_options}"]
    command += ["-drive", f"id=disk,if=none,format=raw,cache=unsafe,file={directory}/disk"]
    command += ["-device", "nvme,drive=disk,serial=root", "-serial", f"file:{directory}/console"]
    command += ["-netdev", "user,id=net,ipv6=off", "-device", "virtio-net-pci,netdev=net,romfile="]
    command += ["-chardev", f"socket,id=control,fd={theirs.fileno()}", "-serial", "chardev:control"]
    with ours, subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]) as qemu:
        try:
            theirs.close()
            ours.settimeout(1800)
            guest = Guest(ours.makefile("rwb"), directory)
            assert guest.reply() == b"ready\n"
            yield guest
        finally:
            qemu.kill()
            (directory / "disk").unlink()


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    """One boot serves the whole session, so each test uses units of its own."""
    with boot(tmp_path_factory.mktemp("guest")) as booted:
        yield booted

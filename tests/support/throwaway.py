"""Throwaway Debian hosts: overlays on the roots that tests/prepare/throwaway-host builds.

A host is in memory, and starts in a fraction of a second. Its process 1 is a shell, so services run from their init
scripts. tests/throwaway has what it is made of: `installed.txt` lists the packages in every host, whose modules are
not on the module path, and `available*.txt` those that a test can install, which are the host's only apt source.
"""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support import private_network
from support.agent import (
    DEBIAN_MODULES,
    HOSTS,
    RAGENT,
    RELEASES,
    Host,
    Oracle,
    Run,
    describe,
    module_name,
    with_plain_checksum,
)
from support.files import names

DEFAULT_RELEASE = RELEASES[0]
# Runs a test that uses `throwaway` or `twins` once with each agent.
on_every_release = pytest.mark.parametrize("release", RELEASES)
ENTER = Path(__file__).parents[1] / "throwaway/enter"
INSTALLED_RAGENT = "/usr/local/bin/ragent"
# As process 1, bash also reaps the daemons that end.
IDLE = "echo ready; while :; do sleep infinity & wait; done"
PACKAGE_LIST = "dpkg-query --show --showformat '${binary:Package} ${Version} ${Status}\\n'; apt-mark showauto"
ACCOUNT_FILES = "cat /etc/passwd /etc/group /etc/gshadow /etc/subuid; cut -d: -f1,2,4- /etc/shadow"


class Shell:
    """What a test can do on any kind of host, given its `run(script, data)`."""

    def sh(self, script, data=b""):
        """The output of a script that must succeed."""
        return self.run(script, data).expect(0).output

    def succeeds(self, script):
        return self.run(script).code == 0

    def write(self, path, content, mode="644"):
        self.sh(f"install -D -m {mode} /dev/stdin '{path}'", content.encode() if isinstance(content, str) else content)

    def install(self, *packages):
        """Installs from tests/throwaway/available.txt, or available-newer.txt after Debian 12."""
        self.sh(f"DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends {' '.join(packages)}")


class Inside:
    """Makes a `Host` or an `Oracle` run on a throwaway host. Its directories have the same paths there."""

    entrance = ()

    def run(self, *arguments, prefix=(), **options):
        return super().run(*arguments, prefix=(*self.entrance, *prefix), **options)


class RagentInside(Inside, Host):
    pass


class PuppetInside(Inside, Oracle):
    pass


class Throwaway(Shell):
    """A running host. Change its files through `sh` and `write`: under `root`, a symlink leads to the machine.

    The directory `shared` has the same path on the machine and on the host.
    """

    def __init__(self, root, upper, shared, pid, release):
        self.root = root
        self.upper = upper
        self.shared = shared
        self.release = release
        self.pid = pid
        namespaces = ("--mount", "--pid", "--uts", "--ipc", "--net", "--root", "--wd")
        self.entrance = ("nsenter", f"--target={pid}", *namespaces, "/usr/local/sbin/confined")
        self.ragent = RagentInside(shared / "ragent", program=INSTALLED_RAGENT)
        self.puppet = PuppetInside(shared / "puppet")
        self.ragent.entrance = self.puppet.entrance = self.entrance

    def run(self, script, data=b""):
        command = [*self.entrance, "sh", "-ec", script]
        done = subprocess.run(command, input=data, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600)
        return Run(done.returncode, done.stdout.decode(errors="replace"))

    def use_modules(self, *packages):
        """Puts this release's modules, such as `puppetlabs-stdlib`, on the module path of both agents."""
        for package in packages:
            self.sh(f"test -d {DEBIAN_MODULES / package}")
            for directory in ("/usr/share/puppet/modules", self.puppet.modules):
                self.sh(f"mkdir -p {directory}; ln -sfn {DEBIAN_MODULES / package} {directory}/{module_name(package)}")

    def name_process_1(self, name):
        """Facts tell the init system by it."""
        self.sh(f"echo {name} >/run/comm")
        subprocess.run([*self.entrance[:-1], "mount", "--bind", "/run/comm", "/proc/1/comm"], check=True)

    def touched(self):
        """Every path that was written or removed since the host started."""
        return {f"/{name}" for name in names(self.upper)}

    def describe(self, path):
        """Kind and mode, owner, group, and content or link target; None if nothing is there."""
        path = self.root / path.lstrip("/")
        return describe(path) if os.path.lexists(path) else None


@contextmanager
def mounted(*arguments):
    subprocess.run(["mount", *arguments], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", arguments[-1]], check=True)


@contextmanager
def scratch():
    """A directory in memory."""
    with tempfile.TemporaryDirectory() as directory, mounted("-t", "tmpfs", "-o", "mode=755", "throwaway", directory):
        yield Path(directory)


@contextmanager
def overlay(directory, layers, release=DEFAULT_RELEASE):
    if not (HOSTS / release / "recipe").exists():
        pytest.skip(f"tests/prepare/throwaway-host has not built the throwaway host of {release}")
    for name in ("root", "upper", "work"):
        (directory / name).mkdir()
    lower = ":".join(map(str, [*reversed(layers), HOSTS / release / "root"]))
    options = f"lowerdir={lower},upperdir={directory}/upper,workdir={directory}/work"
    with mounted("-t", "overlay", "-o", options, "throwaway", directory / "root"):
        yield directory / "root"


@contextmanager
def running(directory, layers, reaching=None, release=DEFAULT_RELEASE):
    with overlay(directory, layers, release) as root, ExitStack() as stack:
        binary = root / INSTALLED_RAGENT.lstrip("/")
        shared = directory / "shared"
        shared_inside = root / shared.relative_to("/")
        shared.mkdir()
        shared_inside.mkdir(parents=True)
        binary.touch()
        stack.enter_context(mounted("--bind", shared, shared_inside))
        stack.enter_context(mounted("--bind", "-o", "ro", RAGENT, binary))
        network = stack.enter_context(private_network.enter(reaching)) if reaching else ()
        command = [*network, ENTER, root, "bash", "-c", IDLE]
        process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE))
        stack.callback(process.kill)
        assert process.stdout.readline() == b"ready\n", "the throwaway host did not start"
        child = subprocess.check_output(["pgrep", "--parent", str(process.pid)])
        yield Throwaway(root, directory / "upper", shared, int(child), release)


@contextmanager
def start(*layers, reaching=None, release=DEFAULT_RELEASE):
    """A fresh host of a Debian release, with the `layers` on top, the last uppermost.

    Given a port in `reaching`, it has a loopback of its own, and only that port leads to the tests' one.
    """
    with scratch() as directory, running(directory, layers, reaching, release) as host:
        yield host


@contextmanager
def layer(set_up, *layers, release=DEFAULT_RELEASE):
    """The files that `set_up(host)` leaves behind, for many hosts to start from."""
    with scratch() as directory:
        with running(directory, layers, release=release) as host:
            set_up(host)
        yield directory / "upper"


class Twins:
    """Two equal hosts: Puppet manages `theirs` and ragent manages `ours`."""

    def __init__(self, theirs, ours):
        self.theirs = theirs
        self.ours = ours

    def sh(self, script):
        return self.theirs.sh(script), self.ours.sh(script)

    def write(self, *arguments):
        self.theirs.write(*arguments)
        self.ours.write(*arguments)

    def use_modules(self, *packages):
        self.theirs.use_modules(*packages)
        self.ours.use_modules(*packages)

    def apply(self, *resources, flags=(), same=(PACKAGE_LIST, ACCOUNT_FILES)):
        """Both agents must give the same exit code and events, and each script in `same` the same output.

        A failure's message is compared up to its cause, which quotes a command line.
        """
        agents = self.theirs.puppet, self.ours.ragent
        with ThreadPoolExecutor() as pool:
            expected, run = pool.map(lambda agent: agent.apply(*resources, flags=flags), agents)
        outputs = f"Puppet:\n{expected.output}\nragent:\n{run.output}"
        assert comparable(self.ours.ragent.events()) == comparable(self.theirs.puppet.events()), outputs
        assert run.code == expected.code, outputs
        for script in same:
            theirs, ours = self.sh(script)
            assert ours.splitlines() == theirs.splitlines()
        return run


def comparable(events):
    def without_cause(event):
        return with_plain_checksum(event) | {"message": event["message"].split(" failed: ")[0]}

    return {reference: [without_cause(event) for event in listed] for reference, listed in events.items()}


@pytest.fixture
def layers():
    """What `throwaway` and `twins` start from. A test module overrides this fixture."""
    return ()


@pytest.fixture
def release():
    """The Debian release of `throwaway` and `twins`. `on_every_release` overrides this fixture."""
    return DEFAULT_RELEASE


@pytest.fixture
def throwaway(layers, release):
    with start(*layers, release=release) as host:
        yield host


@pytest.fixture
def twins(layers, release):
    with start(*layers, release=release) as theirs, start(*layers, release=release) as ours:
        yield Twins(theirs, ours)

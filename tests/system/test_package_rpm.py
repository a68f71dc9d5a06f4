"""The package type with real dnf 4, dnf5 and rpm. Tests that use `twins` have Puppet as their oracle."""

import fcntl
import functools
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest

from support import extra_packages
from support import throwaway as hosts
from support.agent import res
from support.packages import build_rpm, commands, configure_dnf, publish_modules, publish_rpms
from support.undo import undo

RPM_LIST = "rpm -qa --qf '%{NEVRA}\\n' | sort"
with_each_dnf = pytest.mark.parametrize("release", ["bookworm", "forky"], ids=["dnf4", "dnf5"])
with_dnf5 = pytest.mark.parametrize("release", ["forky"], ids=["dnf5"])
MODULES = "cat /etc/dnf/modules.d/*"


def stock(host):
    if host.release == "forky":
        extra_packages.install(host, "dnf5")
        host.sh("ln -sf dnf5 /usr/bin/dnf")
    else:
        host.install("dnf", "rpm")
    host.sh("ln -sf dnf /usr/bin/yum")
    configure_dnf(host)
    for name in ("alpha", "beta", "gamma", "kern"):
        for version in ("1.0", "1.5", "2.0"):
            build_rpm(host, name, version, "Epoch: 3\n" if name == "gamma" else "")
    build_rpm(host, "needs-alpha", "1", "Requires: alpha\n")
    build_rpm(host, "postman", "1", "Provides: mailer\n")
    build_rpm(host, "alpha", "3.0", directory="/srv/testing")
    for version in ("1", "2"):
        build_rpm(host, "snake3.12", version)
        build_rpm(host, "tuned", version, architecture="x86_64_v2")
    profiles = {"server": ["db"], "client": ["db-tools"]}
    modules = {("db", "1"): profiles, ("db", "2"): profiles, ("bare", "1"): {"all": ["bare"]}}
    defaults = [{"module": "db", "stream": "1", "profiles": {"1": ["server"], "2": ["server"]}}]
    publish_modules(host, "streams", modules, defaults)
    publish_rpms(host, "shop")
    publish_rpms(host, "testing", enabled=False)
    host.sh("rpm --initdb; dnf makecache")


@pytest.fixture(scope="module")
def stocked():
    with ExitStack() as stack:
        yield functools.cache(lambda release: stack.enter_context(hosts.layer(stock, release=release)))


@pytest.fixture
def layers(stocked, release):
    return [stocked(release)]


def package(title, ensure=None, provider="dnf", **parameters):
    return res("Package", title, ensure=ensure, provider=provider, **parameters)


def converge(twins, *resources):
    twins.apply(*resources, same=[RPM_LIST]).expect(2)
    twins.ours.ragent.apply(*resources).expect(0)


@with_each_dnf
def test_every_ensure_value(twins, release):
    def step(provider, **wanted):
        converge(twins, *(package(name, ensure, provider) for name, ensure in wanted.items()))

    step("dnf", alpha="1.0", beta="latest", gamma="3:1.5-1", mailer="present", unknown="absent")
    # Puppet sees no updates in dnf5's table.
    step("yum", alpha="latest" if release == "bookworm" else "2.0-1", beta="1.5-1", gamma="absent", mailer="absent")
    twins.sh("rpm -i /srv/shop/needs-alpha-1.rpm")
    assert "is needed by" in twins.ours.ragent.apply(package("alpha", "absent")).expect(4).output
    step("dnf", alpha="purged", beta="2.0-1")


def test_ranges_repositories_and_side_by_side_versions(twins):
    twins.sh("for name in alpha-2.0 kern-1.0 kern-1.5; do rpm -i /srv/shop/$name.rpm; done")
    converge(
        twins,
        package("alpha", "latest", install_options=[{"--enablerepo": "testing"}]),
        package("gamma", ">3:1.0 <3:2.0"),
        package("kern", "1.0-1", install_only=True),
        package("postman", source="/srv/shop/postman-1.rpm"),
    )
    twins.ours.ragent.apply(package("kern", "absent", install_only=True)).expect(2)
    assert "kern" not in twins.ours.sh(RPM_LIST)


def test_plain_rpm(twins):
    def rpm(name, ensure, version, **parameters):
        return package(name, ensure, "rpm", source=f"/srv/shop/{name}-{version}.rpm", **parameters)

    twins.sh("cd /srv/shop; rpm -i alpha-1.0.rpm beta-2.0.rpm gamma-1.0.rpm")
    converge(
        twins,
        rpm("needs-alpha", "present", "1"),
        rpm("alpha", "absent", "1.0", uninstall_options="--nodeps"),
        rpm("beta", "1.0-1", "1.0"),
        rpm("gamma", "latest", "1.5"),
        rpm("postman", "1-1", "1", install_options=["--excludepath", "/opt"]),
    )


def test_one_transaction_each_and_then_one_query(throwaway):
    resources = [package(name) for name in ("alpha", "beta", "mailer")] + [package("unknown", "absent")]
    run = throwaway.ragent.apply(*resources, flags=["--debug"]).expect(2)
    assert [line.split(" install ")[1] for line in commands(run, "dnf")] == ["alpha", "beta", "mailer"]
    resources.insert(1, res("Exec", "/bin/true"))
    assert len(commands(throwaway.ragent.apply(*resources, flags=["--debug"]).expect(2), "rpm")) == 1


@with_each_dnf
def test_a_failed_transaction_blames_the_right_package(throwaway):
    throwaway.ragent.apply(package("alpha"), package("unknown"), package("mailer", allow_virtual=False)).expect(6)
    statuses = [events[0]["status"] for events in throwaway.ragent.events().values()]
    assert statuses == ["success", "failure", "failure"]
    assert throwaway.sh(RPM_LIST) == "alpha-2.0-1.noarch\n"


@with_each_dnf
def test_a_downward_range_a_file_and_an_architecture(throwaway):
    throwaway.sh("rpm -i /srv/shop/alpha-2.0.rpm")
    throwaway.ragent.apply(package("alpha", "<2"), package("/opt/alpha-1.5"), package("beta.noarch", "1.0-1")).expect(2)
    assert list(throwaway.ragent.events()) == ["Package[alpha]", "Package[beta.noarch]"]
    assert throwaway.sh(RPM_LIST) == "alpha-1.5-1.noarch\nbeta-1.0-1.noarch\n"


@with_each_dnf
def test_a_package_removed_in_the_same_run_is_noticed(throwaway):
    throwaway.sh("rpm -i /srv/shop/alpha-2.0.rpm /srv/shop/beta-2.0.rpm")
    throwaway.ragent.apply(package("alpha"), res("Exec", "/usr/bin/rpm -e beta"), package("beta")).expect(2)
    assert "Package[beta]" in throwaway.ragent.events()


@pytest.mark.parametrize(
    ("release", "path", "wanted"),
    [
        ("bookworm", "var/lib/rpm/.rpm.lock", package("alpha", provider="rpm", source="/srv/shop/alpha-1.0.rpm")),
        ("forky", "run/dnf/rpmtransaction.lock", package("alpha")),
    ],
)
def test_waits_for_a_held_lock(throwaway, path, wanted):
    log = throwaway.ragent.state / "log"
    throwaway.sh("mkdir -p /run/dnf")
    log.touch()
    with ThreadPoolExecutor() as pool:
        with open(f"/proc/{throwaway.pid}/root/{path}", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            run = pool.submit(throwaway.ragent.apply, wanted, prefix=["sh", "-c", f'"$@" >{log} 2>&1', "-"])
            while "Waiting for" not in log.read_text():
                assert not wait([run], timeout=0.05).done, log.read_text()
        run.result().expect(2)


@with_each_dnf
def test_red_hat_defaults_to_dnf(throwaway):
    throwaway.sh("mv /etc/debian_version /etc/redhat-release")
    throwaway.ragent.apply(package("alpha", provider=None)).expect(2)
    assert throwaway.ragent.report()["resource_statuses"]["Package[alpha]"]["provider_used"] == "dnf"


def test_a_damaged_database_is_not_taken_for_an_empty_one(throwaway):
    throwaway.sh("rpm -i /srv/shop/alpha-2.0.rpm; cd /var/lib/rpm; rm -f *-shm *-wal; seq 5000 >rpmdb.sqlite")
    assert "Failed to list packages" in throwaway.ragent.apply(package("alpha", "absent")).expect(4).output


@with_each_dnf
def test_options_that_dnf5_has_moved_or_dropped(throwaway):
    throwaway.sh("rpm -i /srv/shop/alpha-1.0.rpm /srv/shop/gamma-1.0.rpm; echo excludepkgs=alpha >>/etc/dnf/dnf.conf")
    resources = [
        package("alpha", "latest", install_options=["--disableexcludes", "all"]),
        package("beta", ">1.0 <2", install_options=["--allowerasing", "--nogpgcheck"], notify="Package[gamma]"),
        package("kern", "1.0-1", install_only=True, install_options=[{"--enablerepo": "testing"}]),
        package("gamma", reinstall_on_refresh=True),
    ]
    throwaway.sh("rm /opt/gamma-1.0")
    throwaway.ragent.apply(*resources).expect(2)
    assert throwaway.sh("ls /opt").split() == ["alpha-2.0", "beta-1.5", "gamma-1.0", "kern-1.0"]
    throwaway.ragent.apply(*resources).expect(0)


@with_dnf5
def test_any_architecture_and_a_name_with_a_dot(throwaway):
    throwaway.write("/etc/dnf/vars/arch", "x86_64_v2")
    throwaway.write("/etc/dnf/vars/basearch", "x86_64")
    throwaway.sh("echo ignorearch=1 >>/etc/dnf/dnf.conf; rm /usr/bin/dnf")
    throwaway.ragent.apply(package("tuned.x86_64_v2", "1-1"), package("snake3.12", "1-1")).expect(2)
    throwaway.ragent.apply(package("tuned", "1-1.x86_64_v2"), package("snake3.12.noarch", "1")).expect(0)
    throwaway.ragent.apply(package("tuned", "latest"), package("snake3.12", "2-1.noarch")).expect(2)
    assert throwaway.sh(RPM_LIST) == "snake3.12-2-1.noarch\ntuned-2-1.x86_64_v2\n"


def test_absent_removes_every_architecture(throwaway):
    for architecture in ("x86_64", "i686"):
        build_rpm(throwaway, "libz", "1", directory=f"/srv/{architecture}", architecture=architecture)
    throwaway.sh("rpm -i /srv/x86_64/libz-1.rpm /srv/i686/libz-1.rpm")
    throwaway.ragent.apply(package("libz", "absent")).expect(2)
    assert throwaway.sh(RPM_LIST) == ""


YUM_3 = """#!/bin/sh
case "$*" in
  *-q*check-update*) dnf "$@" >/dev/null ;;
  *install*:*.noarch) dnf "$@" ;;
  *install*:*) echo "No package available."; exit 1 ;;
  *) dnf "$@" ;;
esac
"""


def test_the_limits_of_yum_3(throwaway):
    """It takes no epoch without an architecture, and prints no updates with -q. A script gives dnf those faults."""
    throwaway.sh("rm /usr/bin/yum; rpm -i /srv/shop/alpha-1.0.rpm")
    throwaway.write("/usr/bin/yum", YUM_3, "755")
    throwaway.ragent.apply(package("gamma", ">3:1.0 <3:2.0", "yum"), package("alpha", "latest", "yum")).expect(2)
    assert throwaway.sh(RPM_LIST) == "alpha-2.0-1.noarch\ngamma-3:1.5-1.noarch\n"


def module(title, ensure=None, **parameters):
    return package(title, ensure, "dnfmodule", **parameters)


def test_module_streams_and_profiles(twins):
    def step(*resources):
        twins.apply(*resources, same=[RPM_LIST, MODULES]).expect(2)
        assert commands(twins.ours.ragent.apply(*resources, flags=["--debug"]).expect(0), "") == []

    step(module("db"), module("bare", "1", enable_only=True))
    step(module("db", "2", flavor="client"), module("bare", "disabled"))
    step(module("db", "2", flavor="server"), module("bare", "absent"))
    step(module("db", "1", enable_only=True))


def test_a_module_is_kept_unless_its_replacement_exists(throwaway):
    throwaway.ragent.apply(module("db", "2"), module("bare", "1")).expect(2)
    for wrong in (module("db", "7"), module("db", flavor="nothing")):
        assert "Could not find module" in throwaway.ragent.apply(wrong).expect(4).output
        assert throwaway.sh(RPM_LIST) == "db-2-1.noarch\n"
    throwaway.ragent.apply(module("db", flavor="client")).expect(2)
    assert throwaway.sh(RPM_LIST) == "db-tools-2-1.noarch\n"
    throwaway.ragent.apply(module("db", "absent")).expect(2)
    assert throwaway.sh(RPM_LIST) == ""


@with_dnf5
def test_dnf5_enables_streams_and_has_no_profiles(throwaway):
    resources = module("db", "2", enable_only=True), module("bare", "disabled"), package("db-tools")
    throwaway.ragent.apply(*resources).expect(2)
    throwaway.ragent.apply(*resources).expect(0)
    assert throwaway.sh(RPM_LIST) == "db-tools-2-1.noarch\n"
    assert "set enable_only" in throwaway.ragent.apply(module("db", "1")).expect(4).output
    throwaway.ragent.apply(module("db", "1", enable_only=True), module("bare", "absent")).expect(2)


@with_each_dnf
def test_undo_puts_versions_back(throwaway):
    throwaway.sh("dnf -qy install gamma-1.0 beta-1.5 kern-1.0")
    before = throwaway.sh(RPM_LIST)
    changes = [package("needs-alpha"), package("gamma", "latest"), package("beta", "absent")]
    throwaway.ragent.apply(*changes, package("kern", "2.0-1", install_only=True)).expect(2)
    assert set(undo(throwaway.ragent)) == {"undone", "irreversible"}
    assert throwaway.sh(RPM_LIST) == before
    throwaway.ragent.apply(package("alpha")).expect(2)
    throwaway.sh("dnf -qy install needs-alpha")
    assert "another package needs them" in undo(throwaway.ragent)["spared"][0]

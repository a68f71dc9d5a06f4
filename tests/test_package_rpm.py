"""The package type with real dnf and rpm. Tests that use `twins` have Puppet as their oracle."""

import fcntl
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from support import throwaway as hosts
from support.agent import res
from support.packages import build_rpm, commands, publish_rpms

RPM_LIST = "rpm -qa --qf '%{NEVRA}\\n' | sort"


def stock(host):
    host.install("dnf", "rpm")
    host.sh("ln -s dnf /usr/bin/yum; mkdir -p /etc/dnf/vars")
    # Debian's rpm keeps a database for each user; Red Hat's has this one.
    host.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
    host.write("/etc/dnf/dnf.conf", "[main]\nreposdir=/etc/yum.repos.d\ninstallonlypkgs=kern\nplugins=0\n")
    for name in ("alpha", "beta", "gamma", "kern"):
        for version in ("1.0", "1.5", "2.0"):
            build_rpm(host, name, version, "Epoch: 3\n" if name == "gamma" else "")
    build_rpm(host, "needs-alpha", "1", "Requires: alpha\n")
    build_rpm(host, "postman", "1", "Provides: mailer\n")
    build_rpm(host, "alpha", "3.0", folder="/srv/testing")
    publish_rpms(host, "shop")
    publish_rpms(host, "testing", enabled=False)
    host.sh("rpm --initdb; dnf makecache")


@pytest.fixture(scope="module")
def layers():
    with hosts.layer(stock) as layer:
        yield [layer]


def package(title, ensure=None, provider="dnf", **parameters):
    return res("Package", title, ensure=ensure, provider=provider, **parameters)


def converge(twins, *resources):
    twins.apply(*resources, same=[RPM_LIST]).expect(2)
    twins.ours.ragent.apply(*resources).expect(0)


def test_every_ensure_value(twins):
    def step(provider, **wanted):
        converge(twins, *(package(name, ensure, provider) for name, ensure in wanted.items()))

    step("dnf", alpha="1.0", beta="latest", gamma="3:1.5-1", mailer="present", unknown="absent")
    step("yum", alpha="latest", beta="1.5-1", gamma="absent", mailer="absent")
    twins.sh("rpm -i /srv/shop/needs-alpha-1.rpm")
    assert "is needed by" in twins.ours.ragent.apply(package("alpha", "absent")).expect(4).output
    step("dnf", alpha="purged", beta="2.0-1")


def test_ranges_repositories_and_side_by_side_versions(twins):
    twins.sh("cd /srv/shop; rpm -i alpha-2.0.rpm kern-1.0.rpm kern-1.5.rpm")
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


def test_one_transaction_and_then_one_query(throwaway):
    resources = [package(name) for name in ("alpha", "beta", "mailer")] + [package("unknown", "absent")]
    run = throwaway.ragent.apply(*resources, flags=["--debug"]).expect(2)
    assert [line.split(" install ")[1] for line in commands(run, "dnf")] == ["alpha beta mailer"]
    resources.insert(1, res("Exec", "/bin/true"))
    assert len(commands(throwaway.ragent.apply(*resources, flags=["--debug"]).expect(2), "rpm")) == 1


def test_a_failed_transaction_blames_the_right_package(throwaway):
    throwaway.ragent.apply(package("alpha"), package("unknown"), package("mailer", allow_virtual=False)).expect(6)
    statuses = [events[0]["status"] for events in throwaway.ragent.events().values()]
    assert statuses == ["success", "failure", "failure"]
    assert throwaway.sh(RPM_LIST) == "alpha-2.0-1.noarch\n"


def test_a_downward_range_a_file_and_an_architecture(throwaway):
    throwaway.sh("rpm -i /srv/shop/alpha-2.0.rpm")
    throwaway.ragent.apply(package("alpha", "<2"), package("/opt/alpha-1.5"), package("beta.noarch", "1.0-1")).expect(2)
    assert list(throwaway.ragent.events()) == ["Package[alpha]", "Package[beta.noarch]"]
    assert throwaway.sh(RPM_LIST) == "alpha-1.5-1.noarch\nbeta-1.0-1.noarch\n"


def test_a_package_removed_in_the_same_run_is_noticed(throwaway):
    throwaway.sh("cd /srv/shop; rpm -i alpha-2.0.rpm beta-2.0.rpm")
    throwaway.ragent.apply(package("alpha"), res("Exec", "/usr/bin/rpm -e beta"), package("beta")).expect(2)
    assert "Package[beta]" in throwaway.ragent.events()


def test_waits_for_a_held_lock(throwaway):
    log, wanted = throwaway.ragent.state / "log", package("alpha", provider="rpm", source="/srv/shop/alpha-1.0.rpm")
    log.touch()
    with ThreadPoolExecutor() as pool:
        with open(throwaway.root / "var/lib/rpm/.rpm.lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            run = pool.submit(throwaway.ragent.apply, wanted, prefix=["sh", "-c", f'"$@" >{log} 2>&1', "-"])
            while "Waiting for" not in log.read_text():
                assert not wait([run], timeout=0.05).done, log.read_text()
        run.result().expect(2)


def test_red_hat_defaults_to_dnf(throwaway):
    throwaway.sh("mv /etc/debian_version /etc/redhat-release")
    throwaway.ragent.apply(package("alpha", provider=None)).expect(2)
    assert throwaway.ragent.report()["resource_statuses"]["Package[alpha]"]["provider_used"] == "dnf"


def test_a_damaged_database_is_not_taken_for_an_empty_one(throwaway):
    throwaway.sh("rpm -i /srv/shop/alpha-2.0.rpm; cd /var/lib/rpm; rm -f *-shm *-wal; seq 5000 >rpmdb.sqlite")
    assert "Failed to list packages" in throwaway.ragent.apply(package("alpha", "absent")).expect(4).output

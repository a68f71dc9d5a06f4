"""The package type with real apt and dpkg. Tests that use `twins` have Puppet as their oracle."""

import subprocess

import pytest

from support import throwaway as hosts
from support.agent import res
from support.packages import build_deb, commands, publish_debs, transactions

ASKS = ". /usr/share/debconf/confmodule; db_get asks/colour; echo $RET >/etc/colour"


def stock(host):
    for name in ("alpha", "beta", "gamma", "delta", "omega"):
        for version in ("1.0-1", "1.5-1", "2.0-1"):
            build_deb(host, name, version)
    build_deb(host, "needs-alpha", "1", "Depends: alpha\n")
    build_deb(host, "postman", "1", "Provides: mailer\n")
    build_deb(host, "broken", "1", postinst="echo no luck; exit 1")
    build_deb(host, "foreign", "1", architecture="i386")
    build_deb(host, "asks", "1", postinst=ASKS, templates="Template: asks/colour\nType: string\nDescription: c\n")
    host.sh("dpkg --add-architecture i386")
    publish_debs(host)


@pytest.fixture(scope="module")
def layers():
    with hosts.layer(stock) as layer:
        yield [layer]


def package(title, ensure=None, **parameters):
    return res("Package", title, ensure=ensure, **parameters)


def version(host, name):
    return host.run(f"dpkg-query -W -f '${{db:Status-Status}} ${{Version}}' {name}").output


def test_every_ensure_value(twins):
    first = [
        package("alpha", "1.0-1"),
        package("beta", ">=1.0 <2.0"),
        package("gamma", "latest"),
        package("the fourth", name="delta", install_options=["--no-install-recommends", {"-o": "Dpkg::Use-Pty=0"}]),
        package("omega", ["1.5-1", "2.0-1"]),
        package("foreign:i386", "installed"),
        package("never-heard-of", "absent"),
        package("nor-of-this", "purged"),
    ]
    twins.apply(*first).expect(2)
    twins.ours.ragent.apply(*first).expect(0)
    second = [
        package("alpha", "latest"),
        package("beta", "1.0-1"),
        package("gamma", "absent"),
        package("delta", "purged"),
        package("omega", ">1.5-1"),
        package("postman"),
    ]
    twins.apply(*second, flags=["--noop"])
    twins.apply(*second).expect(2)
    twins.ours.ragent.apply(*second).expect(0)
    twins.apply(package("gamma", "purged"), package("never-heard-of"), package("alpha", "7")).expect(6)


def test_marks_and_configuration_files(twins):
    twins.sh("apt-get install -y alpha=1.0-1 beta=1.0-1 gamma=1.0-1 omega; apt-mark hold beta gamma omega")
    twins.sh("apt-mark auto alpha; echo mine | tee /etc/alpha.conf >/etc/beta.conf")
    resources = [
        package("alpha", "latest"),
        package("beta", "2.0-1", mark="hold", configfiles="replace"),
        package("gamma", mark="none"),
        package("delta", mark="hold"),
        package("omega", "absent"),
    ]
    twins.apply(*resources).expect(2)
    assert twins.sh("cat /etc/alpha.conf /etc/beta.conf") == ("mine\n2.0-1\n",) * 2
    twins.ours.ragent.apply(*resources).expect(0)


def test_sources_and_responsefile(twins):
    twins.sh("dpkg -i /srv/shop/beta_1.0-1_all.deb /srv/shop/delta_1.0-1_all.deb /srv/shop/omega_1.0-1_all.deb")
    resources = [
        package("asks", responsefile="/etc/answers"),
        res("File", "/etc/answers", content="asks asks/colour string teal\n"),
        package("alpha", provider="dpkg", source="/srv/shop/alpha_1.0-1_all.deb"),
        package("beta", "latest", provider="dpkg", source="/srv/shop/beta_1.5-1_all.deb"),
        package("gamma", "1.5-1", source="/srv/shop/gamma_1.5-1_all.deb"),
        package("delta", "absent", provider="dpkg"),
        package("omega", "purged", provider="dpkg"),
    ]
    twins.apply(*resources).expect(2)
    assert twins.sh("cat /etc/colour") == ("teal\n",) * 2
    twins.ours.ragent.apply(*resources).expect(0)


def test_virtual_packages(twins):
    twins.theirs.install("postman")
    twins.ours.ragent.apply(package("mailer", allow_virtual=True)).expect(2)
    twins.ours.ragent.apply(package("mailer", allow_virtual=True)).expect(0)
    twins.ours.ragent.apply(package("mailer")).expect(0)
    twins.ours.ragent.apply(package("mailer", "absent")).expect(0)
    twins.apply(package("mailer", "absent", allow_virtual=True)).expect(2)
    assert "installed" not in version(twins.ours, "postman")


def test_a_converged_run_asks_once_at_most(throwaway):
    names = ["alpha", "beta", "gamma", "delta"]
    throwaway.install(*names)
    plain = [package(name) for name in names] + [package("omega", "absent"), package("bash", ">=5")]
    assert commands(throwaway.ragent.apply(*plain, flags=["--debug"]).expect(0), "") == []
    run = throwaway.ragent.apply(*(package(name, "latest") for name in names), flags=["--debug"]).expect(0)
    assert len(commands(run, "")) == 1


def test_latest_sees_a_source_added_in_the_same_run(throwaway):
    throwaway.install("alpha", "beta")
    throwaway.sh("cp /etc/apt/sources.list /root/")
    build_deb(throwaway, "beta", "3.0-1", directory="/srv/new")
    publish_debs(throwaway, "/srv/new")
    throwaway.sh("mv /etc/apt/sources.list /root/new.list; mv /root/sources.list /etc/apt/; apt-get update")
    update = res("Exec", "cp /root/new.list /etc/apt/sources.list && apt-get update", path="/usr/bin")
    throwaway.ragent.apply(package("alpha", "latest"), update, package("beta", "latest")).expect(2)
    assert version(throwaway, "beta") == "installed 3.0-1"


@pytest.mark.parametrize(("flags", "expected"), [([], ["alpha beta", "gamma"]), (["--no-batch_changes"], None)])
def test_neighbours_share_a_transaction(throwaway, flags, expected):
    resources = [package("alpha"), package("beta"), package("gamma", require="Package[beta]")]
    run = throwaway.ragent.apply(*resources, flags=["--debug", *flags]).expect(2)
    assert transactions(run) == (expected or ["alpha", "beta", "gamma"])
    assert len(throwaway.ragent.events()) == 3


@pytest.mark.parametrize("culprit", ["never-heard-of", "broken"])
def test_a_failed_transaction_blames_the_right_package(throwaway, culprit):
    throwaway.ragent.apply(
        package("alpha", notify="Exec[/bin/touch /notified]"),
        package(culprit),
        package("omega"),
        res("Exec", "/bin/touch /notified", refreshonly=True),
        res("File", "/dependent", ensure="file", require=f"Package[{culprit}]"),
    ).expect(6)
    statuses = {ref: events[0]["status"] for ref, events in throwaway.ragent.events().items() if "Package" in ref}
    assert statuses == {"Package[alpha]": "success", f"Package[{culprit}]": "failure", "Package[omega]": "success"}
    assert throwaway.succeeds("test -e /notified && test ! -e /dependent")


@pytest.mark.parametrize("parameters", [{}, {"provider": "dpkg", "source": "/srv/shop/alpha_2.0-1_all.deb"}])
def test_waits_for_a_held_lock(throwaway, parameters):
    """The holder lets go once ragent says that it waits."""
    hook = "echo holding; until grep -qs Waiting /root/log; do sleep 0.05; done"
    holder = [*throwaway.entrance, "apt-get", "-qq", "-o", f"DPkg::Pre-Invoke::={hook}", "install", "beta"]
    with subprocess.Popen(holder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "holding\n" in process.stdout
            prefix = ["sh", "-c", '"$@" >/root/log 2>&1', "-"]
            throwaway.ragent.apply(package("alpha", **parameters), prefix=prefix).expect(2)
            assert "Waiting for apt-get (process" in throwaway.sh("cat /root/log")
        finally:
            throwaway.sh("echo Waiting >/root/log")
            process.stdout.read()
    assert version(throwaway, "alpha") == version(throwaway, "beta") == "installed 2.0-1"


def test_uninstall_options_wildcards_and_reinstalling(throwaway):
    throwaway.install("needs-alpha", "gamma")
    throwaway.sh("rm /etc/gamma.conf")
    restore = {"-o": "DPkg::Options::=--force-confmiss"}
    resources = [
        package("needs-alpha", "purged", uninstall_options="--auto-remove"),
        package("beta", "1.*", notify="Package[gamma]"),
        package("gamma", reinstall_on_refresh=True, install_options=[restore]),
    ]
    throwaway.ragent.apply(*resources).expect(2)
    assert "installed" not in version(throwaway, "alpha")
    assert version(throwaway, "beta") == "installed 1.5-1"
    assert throwaway.sh("cat /etc/gamma.conf") == "2.0-1\n"
    throwaway.ragent.apply(*resources).expect(0)


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (package("alpha-"), "is not a Debian package name"),
        (package("--purge"), "must not start with '-'"),
        (package("a.p.a"), "Unable to locate package a.p.a"),
        (package("alph*", "absent"), "must not contain '*'"),
        (package("alpha", ">3"), "No version of alpha matches '>3'"),
        (package("alpha", "absent", mark="hold"), 'You cannot use "mark"'),
        (package("alpha", "1.0-1", provider="dpkg"), "must have features 'versionable'"),
        (package("beta", provider="dpkg"), "without a source"),
        (package("beta", install_options="--simulate"), "Could not find package beta"),
        (package("beta", "disabled"), "must have features 'disableable'"),
        (package("beta", provider="dnf"), "command dnf is missing"),
    ],
)
def test_a_bad_request_fails_and_changes_nothing(throwaway, resource, message):
    throwaway.sh("dpkg -i /srv/shop/alpha_2.0-1_all.deb")
    before = throwaway.sh(hosts.PACKAGE_LIST)
    assert message in throwaway.ragent.apply(resource, flags=["--ruby=none"]).expect(4).output
    assert throwaway.sh(hosts.PACKAGE_LIST) == before


def test_a_failed_upgrade_keeps_the_hold(throwaway):
    throwaway.sh("apt-get install -y alpha; apt-mark hold alpha")
    throwaway.ragent.apply(package("alpha", "7")).expect(4)
    assert throwaway.sh("apt-mark showhold") == "alpha\n"


def test_lists_what_dpkg_lists(throwaway):
    listed = throwaway.ragent.run("resource", "package").expect(0).output
    for line in throwaway.sh("dpkg-query -W -f '${Package} ${Version}\\n'").splitlines():
        name, installed = line.split()
        assert f"'{installed}'" in listed.split(f"package {{ '{name}':")[1].split("}")[0]


def test_a_purge_spares_what_is_managed_under_another_name(throwaway):
    base = throwaway.sh("dpkg-query -W -f '${Package}\\n'").split()
    throwaway.install("postman", "foreign:i386", "alpha", "beta")
    managed = [package("mailer", allow_virtual=True), package("foreign:i386"), package("the second", name="beta")]
    throwaway.ragent.apply(res("Resources", "package", purge=True), *managed, *map(package, base)).expect(2)
    assert list(throwaway.ragent.events()) == ["Package[alpha]"]


def test_a_responsefile_from_another_editor(throwaway):
    throwaway.write("/etc/answers", "\ufeff# ours\r\nasks\tasks/colour\tstring\tteal\r\n")
    throwaway.ragent.apply(package("asks", responsefile="/etc/answers")).expect(2)
    assert throwaway.sh("cat /etc/colour") == "teal\n"


def test_latest_upgrades_the_provider_of_a_virtual_name(throwaway):
    throwaway.install("postman")
    build_deb(throwaway, "postman", "2", "Provides: mailer\n", directory="/srv/new")
    publish_debs(throwaway, "/srv/new")
    throwaway.ragent.apply(package("mailer", "latest")).expect(2)
    assert version(throwaway, "postman") == "installed 2"
    throwaway.ragent.apply(package("mailer", "latest")).expect(0)


UNFINISHED = {
    "unpacked": "dpkg --unpack /srv/shop/alpha_2.0-1_all.deb",
    "half-configured": "install ok half-configured",
    "half-installed": "install reinstreq half-installed",
    "half-removed": "deinstall ok half-installed",
}


@pytest.mark.parametrize("ensure", ["absent", "present"])
@pytest.mark.parametrize("state", UNFINISHED)
def test_an_unfinished_package_is_neither_present_nor_absent(throwaway, state, ensure):
    throwaway.sh(UNFINISHED["unpacked"])
    if state != "unpacked":
        throwaway.sh(f"sed -i 's/install ok unpacked/{UNFINISHED[state]}/' /var/lib/dpkg/status")
    throwaway.ragent.apply(package("alpha", ensure)).expect(2)
    assert version(throwaway, "alpha").startswith("installed") == (ensure == "present")
    throwaway.ragent.apply(package("alpha", ensure)).expect(0)


def test_a_bare_name_means_the_native_package_if_there_is_one(throwaway):
    for architecture in ("amd64", "i386"):
        control = f"Package: libz\nVersion: 1\nArchitecture: {architecture}\nMulti-Arch: same\n"
        throwaway.write("/tmp/libz/DEBIAN/control", f"{control}Maintainer: nobody\nDescription: for tests\n")
        throwaway.sh("mkdir -p /srv/new; dpkg-deb --build /tmp/libz /srv/new")
    publish_debs(throwaway, "/srv/new")
    throwaway.install("libz:i386")
    for ensure, expected in [("present", ["libz:amd64", "libz:i386"]), ("absent", ["libz:i386"])]:
        resources = package("libz", ensure), package("libz:i386"), package("foreign", ensure)
        throwaway.ragent.apply(*resources).expect(2)
        assert throwaway.sh("dpkg --get-selections libz | cut -f1").split() == expected
        throwaway.ragent.apply(*resources).expect(0)

"""Where the default package or service provider is not built in, Puppet's library chooses it."""

import pytest

from support.agent import res

RELEASES = {
    "zypper": 'NAME="openSUSE Leap"\nID="opensuse-leap"\nID_LIKE="suse opensuse"\nVERSION_ID="15.6"\n',
    "pacman": 'NAME="Arch Linux"\nID=arch\n',
    "apk": 'NAME="Alpine Linux"\nID=alpine\nVERSION_ID=3.20.0\n',
}
ROUTED = "The default {} provider of this system is not built into ragent"


def become(host, manager):
    host.sh("rm /etc/debian_version /etc/os-release")
    host.write("/etc/os-release", RELEASES[manager])


@pytest.mark.parametrize("manager", RELEASES)
def test_packages_and_services_go_to_ruby(throwaway, manager):
    become(throwaway, manager)
    resources = res("Package", "tree", ensure="absent"), res("Service", "none", ensure="stopped", status="/bin/false")
    output = throwaway.ragent.apply(*resources, flags=["--debug"]).output
    for kind in ("package", "service"):
        assert f"{ROUTED.format(kind)}, so Ruby takes it" in output
    assert ROUTED.format("package") in throwaway.ragent.run("resource", "package", "tree", "--ruby=none").output


def test_ruby_uses_the_systems_own_tool(throwaway):
    become(throwaway, "pacman")
    throwaway.write("/usr/bin/pacman", '#!/bin/sh\n[ "$1" != --query ] && [ "$1" != -Q ] || echo "tree 2.1-1"\n', "755")
    throwaway.ragent.apply(res("Package", "tree")).expect(0)
    listed = throwaway.ragent.run("resource", "package", "tree").expect(0).output
    assert "'pacman'" in listed and "'2.1-1'" in listed


def test_a_named_provider_needs_no_ruby(throwaway):
    become(throwaway, "zypper")
    throwaway.ragent.apply(res("Package", "bash", provider="dpkg"), flags=["--ruby=none"]).expect(0)
    assert ROUTED.format("package") in throwaway.ragent.apply(res("Package", "bash"), flags=["--ruby=none"]).output

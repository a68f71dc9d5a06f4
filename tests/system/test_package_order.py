"""Neighbouring installs end as Puppet's do one by one, and share a transaction only where that is so."""

import pytest

from support import throwaway as hosts
from support.agent import res
from support.packages import build_deb, publish_debs, transactions


def stock(host):
    for name in ("zebra", "yak", "xerus", "wolf", "libfur", "hay", "straw", "salt", "oats", "bran"):
        build_deb(host, name, "1")
    for name in ("otter", "newt"):
        build_deb(host, name, "1", postinst=f"groupadd --system {name}")
    fields = {
        "mink": "Depends: libfur",
        "lynx": "Depends: libfur (>= 1)",
        "rider": "Depends: zebra",
        "cow": "Depends: hay | straw",
        "goat": "Recommends: salt",
        "pony": "Recommends: oats",
        "mule": "Conflicts: oats",
        "hen": "Depends: bran",
    }
    for name, field in fields.items():
        build_deb(host, name, "1", f"{field}\n")
    publish_debs(host)


@pytest.fixture(scope="module")
def layers():
    with hosts.layer(stock) as layer:
        yield [layer]


def packages(*names):
    return [res("Package", name) for name in names]


def test_accounts_marks_choices_and_events_are_those_of_manifest_order(twins):
    neighbours = [
        packages("otter", "newt"),
        packages("rider", "zebra"),
        packages("cow", "straw"),
        packages("goat", "salt"),
        packages("pony", "mule"),
        [*packages("wolf"), res("Package", "bran", ensure="absent"), *packages("hen")],
    ]
    apart = [resource for at, some in enumerate(neighbours) for resource in [*some, res("Notify", f"next {at}")]]
    twins.apply(*apart).expect(2)


def test_only_what_is_sure_to_end_the_same_is_joined(throwaway):
    names = "zebra", "mink", "lynx", "otter", "newt", "yak", "xerus", "goat", "wolf", "salt"
    run = throwaway.ragent.apply(*packages(*names), flags=["--debug"]).expect(2)
    assert transactions(run) == ["zebra mink lynx", "otter", "newt", "yak xerus", "goat", "wolf"]
    assert "Package[salt]" not in throwaway.ragent.events()


def test_archives_that_have_to_be_downloaded_are_read_too(throwaway):
    throwaway.sh("sed -i s/file:/copy:/ /etc/apt/sources.list; apt-get update")
    run = throwaway.ragent.apply(*packages("yak", "mink", "otter"), flags=["--debug"]).expect(2)
    assert transactions(run) == ["yak mink", "otter"]

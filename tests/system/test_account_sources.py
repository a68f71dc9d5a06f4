"""With long account files, the other sources of NSS are asked one by one. The answers must be the C library's."""

import pytest

from support.agent import res

MANY_ACCOUNTS = """
seq 5000 5200 | sed 's|.*|u&:x:&:&::/:/bin/sh|' >>/etc/passwd
seq 5000 5200 | sed 's|.*|g&:x:&:u&|' >>/etc/group
"""


@pytest.mark.parametrize("sources", ["files extrausers", "extrausers files", "files missing extrausers"])
def test_a_directory_counts_beside_long_files(throwaway, sources):
    throwaway.install("libnss-extrausers")
    throwaway.write("/var/lib/extrausers/passwd", "ann:x:3001:3001:far:/:/bin/sh\nu5001:x:5001:5001:far:/:/bin/sh\n")
    throwaway.write("/var/lib/extrausers/group", "crew:x:3001:u5002\n")
    throwaway.sh(f"{MANY_ACCOUNTS}sed -Ei 's/^(passwd|group):.*/\\1: {sources}/' /etc/nsswitch.conf")
    in_sync = [
        res("User", "ann", comment="far"),
        res("User", "gone", ensure="absent"),
        res("User", "u5000", uid=5000, groups=["g5000"], membership="inclusive"),
        res("User", "u5001", comment=throwaway.sh("getent passwd u5001").split(":")[4]),
        res("User", "u5002", groups=["g5002", "crew"], membership="inclusive"),
        res("Group", "crew", gid=3001),
        res("Group", "g5000", gid=5000),
        res("Group", "gone", ensure="absent"),
    ]
    throwaway.ragent.apply(*in_sync).expect(0)

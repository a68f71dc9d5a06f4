"""A purge of users spares the system's own, however /etc/login.defs spells the limit."""

import base64

from support.agent import res

# In each, a user with the UID 1500 is a system user.
LIMITS = [
    b"\xef\xbb\xbfUID_MIN 2000\r\n",
    b"# old\rUID_MIN 2000\r",
    "UID_MIN 2000\n".encode("utf-16"),
    b'UID_MIN "2000"\n',
    b"UID_MIN 0x7D0\n",
    b"UID_MIN 03720\n",
    b"UID_MIN 1000\nUID_MIN 2000\n",
    b"UID_MIN 2000 # raised\nUID_MIN 1000\n",
]
NO_LIMITS = [b"", b"UID_MIN 2 000\n", b"SYS_UID_MIN 100\n"]


def test_system_users_are_spared(throwaway):
    throwaway.sh("useradd -u 950 low && useradd -u 1500 middle && useradd -u 4000 high")

    def purged(definitions):
        throwaway.sh(f"echo '{base64.b64encode(definitions).decode()}' | base64 -d >/etc/login.defs")
        throwaway.ragent.apply(res("Resources", "user", purge=True), flags=["--noop"])
        return {name for name in ("low", "middle", "high") if f"User[{name}]" in throwaway.ragent.events()}

    for definitions in LIMITS:
        assert purged(definitions) == {"high"}, definitions
    for definitions in NO_LIMITS:
        assert purged(definitions) == {"middle", "high"}, definitions

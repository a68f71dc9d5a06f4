"""Users and groups with the real shadow tools. Tests that use `twins` have Puppet as their oracle."""

import pytest

from support.agent import res
from support.packages import commands
from support.throwaway import ACCOUNT_FILES

HASH, OTHER_HASH = "$6$salt$plumplumplum", "$6$salt$pearpearpear"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
HOMES = "find /home -printf '%p %M %U %G\\n' | sort"


def user(title, **parameters):
    return res("User", title, **parameters)


def group(title, **parameters):
    return res("Group", title, **parameters)


def converge(twins, *resources, noop_first=False):
    if noop_first:
        twins.apply(*resources, flags=["--noop"], same=[ACCOUNT_FILES])
    twins.apply(*resources, same=[ACCOUNT_FILES, HOMES]).expect(2)
    twins.ours.ragent.apply(*resources).expect(0)


def test_the_life_of_accounts(twins):
    ages = {"password_min_age": 1, "password_max_age": "90", "password_warn_days": 5}
    converge(
        twins,
        user("ann", uid="3001", gid="crew", groups=["guests", "adm"], comment="Ånn Ö", managehome=True, **ages),
        user("bob", ensure="present", gid=4002, password=HASH, expiry="2040-02-29", shell="/bin/bash"),
        user("cat", ensure="present", groups=[], home="/srv/cat", system=True),
        user("twin", uid=3001, allowdupe=True, require="User[ann]"),
        user("unmanaged"),
        group("crew", gid=4001),
        group("visitors", name="guests", gid="4002"),
        group("cat", system=True),
        group("copy", gid=4001, allowdupe=True),
    )
    ages = {"password_min_age": 2, "password_max_age": -1, "password_warn_days": "6"}
    converge(
        twins,
        user("ann", uid=3005, gid=["nowhere", "guests"], groups="audio", comment="", shell="/bin/bash", **ages),
        user("bob", password=OTHER_HASH, expiry="absent", home="/srv/bob", groups=["video", "adm"]),
        user("cat", expiry="2041-01-01", gid=100, groups="adm"),
        group("crew", gid=4010),
        noop_first=True,
    )
    converge(
        twins,
        user("twin", ensure="absent"),
        user("ann", ensure="absent", managehome=True),
        user("bob", groups=["audio", "adm"], membership="inclusive"),
        user("cat", groups=[], membership="inclusive"),
        group("crew", ensure="absent"),
    )


def test_members_and_forcelocal_as_with_libuser(twins):
    twins.theirs.install("libuser")
    twins.sh("useradd ann; useradd bob; useradd cat; groupadd -U bob crew; groupadd -U bob,cat band")
    resources = [
        group("crew", members=["ann"]),
        group("band", members=["ann", "cat"], auth_membership=True),
        group("fresh", gid=4000, members="ann", forcelocal=True),
        user("ann", comment="local", forcelocal=True),
    ]
    twins.apply(*resources, same=["grep -E '^(ann|band|fresh):' /etc/passwd /etc/group"]).expect(2)
    # Puppet reports that it keeps bob, and drops him.
    assert twins.ours.sh("grep ^crew: /etc/group").endswith(":bob,ann\n")
    twins.ours.ragent.apply(*resources).expect(0)


def test_one_failed_property_does_not_stop_the_others(twins):
    twins.sh("useradd ann; useradd bob")
    twins.apply(
        user("ann", gid="nowhere", comment="set anyway", shell="/bin/nosh"),
        user("cat", shell="/etc/passwd"),
        user("dan", uid=0),
        group("bob", ensure="absent"),
    ).expect(6)


def test_a_system_user_gets_an_expiry_at_once(throwaway):
    resource = user("robot", system=True, expiry="2040-01-01")
    throwaway.ragent.apply(resource).expect(2)
    throwaway.ragent.apply(resource).expect(0)


def test_accounts_from_a_directory(throwaway):
    throwaway.install("libnss-extrausers")
    throwaway.write("/var/lib/extrausers/passwd", "ann:x:3001:3001::/net/ann:/bin/sh\nbob:x:3002:3001::/:/bin/sh\n")
    throwaway.write("/var/lib/extrausers/group", "crew:x:3001:\nfar away:x:3005:cat\n")
    throwaway.sh("useradd cat; sed -Ei 's/^(passwd|group):.*/& extrausers/' /etc/nsswitch.conf")
    throwaway.ragent.apply(user("ann", uid=3001, gid="crew"), group("crew"), user("cat", groups="far away")).expect(0)

    local = [
        group("crew", gid=3001, forcelocal=True),
        user("ann", uid=3001, gid="crew", forcelocal=True, managehome=True, password=HASH, password_max_age=9),
        user("bob", ensure="absent", forcelocal=True),
        user("cat", groups="adm"),
    ]
    throwaway.ragent.apply(*local).expect(2)
    throwaway.ragent.apply(*local).expect(0)
    assert (
        throwaway.sh("grep -h ^ann: /etc/passwd; stat -c %u /home/ann") == "ann:x:3001:3001::/home/ann:/bin/sh\n3001\n"
    )
    assert throwaway.sh("id -Gn cat") == "cat adm far away\n"


def test_a_password_is_in_no_command_line_log_or_stored_file(throwaway):
    def said(*resources, flags=()):
        return throwaway.ragent.apply(*resources, flags=["--debug", *flags]).output

    output = said(user("ann", password=HASH))
    output += said(user("ann", password=OTHER_HASH), flags=["--noop"])
    output += said(user("ann", password=OTHER_HASH, audit="password"))
    assert OTHER_HASH in throwaway.sh("grep ^ann: /etc/shadow")
    output += said(user("ann", password=f"{HASH}\nroot"), user("bob", password=[HASH, OTHER_HASH]))
    output += throwaway.sh(f"find {throwaway.ragent.state} -type f ! -name catalog.json -exec cat {{}} +")
    assert "chpasswd -e" in output
    assert "plum" not in output and "pear" not in output


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (user("-D", ensure="present"), "must not start with '-'"),
        (user("ann", comment="a\nb:x:0:0::/:"), "Parameter comment must be one line"),
        (user("ann", password="a:b"), "Passwords cannot include ':'"),
        (user("ann", groups="a,b"), "not a comma-separated list"),
        (user("ann", groups=[4]), "not GID numbers"),
        (user("ann", expiry="2041-02-30"), "Parameter expiry must be a date"),
        (user("ann", uid=-1), "Parameter uid"),
        (user("ann", gid="nowhere"), "Could not find group(s) nowhere"),
        (user("ann", purge_ssh_keys="keys"), "must be absolute"),
        (user("ann", ensure="present", roles="admin"), "roles"),
        (group("crew", gid="many"), "Parameter gid"),
        (group("crew", gid=0, forcelocal=True), "GID 0 already exists"),
        (group("adm", members="nobody-at-all"), "nobody-at-all"),
    ],
)
def test_a_bad_request_fails_and_changes_nothing(throwaway, resource, message):
    before = throwaway.sh(ACCOUNT_FILES)
    assert message in throwaway.ragent.apply(resource, flags=["--ruby=none"]).expect(4).output
    assert throwaway.sh(ACCOUNT_FILES) == before


def test_purging_spares_system_and_managed_accounts(twins):
    twins.sh("useradd -u 3001 ann; useradd -u 3002 bob; useradd -u 3003 cat; useradd -r robot")
    purge = res("Resources", "user", purge=True, unless_uid=[3003, 65534])
    twins.apply(purge, user("the first", name="ann", ensure="present")).expect(2)
    assert twins.ours.sh("cut -d: -f1 /etc/passwd | tail -3") == "ann\ncat\nrobot\n"


def test_purge_ssh_keys(throwaway):
    throwaway.sh("useradd -m ann")
    for name in ("authorized_keys", "more"):
        throwaway.write(f"/home/ann/.ssh/{name}", f"# mine\n{KEY} kept {name}\n{KEY} stray {name}\n")
    throwaway.sh("chown -R ann: /home/ann")
    kind, key = KEY.split()
    kept = res("Ssh_authorized_key", "kept authorized_keys", user="ann", type=kind, key=key)
    throwaway.ragent.apply(user("ann", purge_ssh_keys=True), kept, user("bob", uid=3002, purge_ssh_keys=True)).expect(2)
    assert throwaway.sh("cat /home/ann/.ssh/authorized_keys") == f"# mine\n{KEY} kept authorized_keys\n"
    throwaway.ragent.apply(user("ann", purge_ssh_keys=["%h/.ssh/more"])).expect(2)
    assert throwaway.sh("cat /home/ann/.ssh/more") == "# mine\n"


def test_a_group_of_60000(throwaway):
    crowd = [f"student-of-the-year-{number:06}" for number in range(60_000)]
    throwaway.install("libnss-extrausers")
    throwaway.write("/var/lib/extrausers/group", f"campus:x:4001:{','.join(crowd)},ann\n")
    throwaway.write("/root/line", f"town:x:4002:{','.join(crowd)}\n")
    throwaway.sh("useradd ann; useradd bob; cat /root/line >>/etc/group; rm /etc/gshadow")
    throwaway.sh("sed -Ei 's/^group:.*/& extrausers/' /etc/nsswitch.conf")
    resources = [
        group("campus", gid=4001),
        group("town", members=[*crowd[1:], "bob"], auth_membership=True),
        user("ann", groups="campus"),
        user("cat", gid="campus"),
        res("File", "/root/timetable", content="", group="campus"),
    ]
    throwaway.ragent.apply(*resources).expect(2)
    throwaway.ragent.apply(*resources).expect(0)
    assert throwaway.sh("stat -c %g /root/timetable; id -g cat") == "4001\n4001\n"
    assert throwaway.sh("grep ^town: /etc/group") == f"town:x:4002:{','.join(crowd[1:])},bob\n"


def test_many_members_are_added_at_once_and_one_who_is_gone_stays(throwaway):
    throwaway.sh(
        "for name in ann bob cat; do useradd $name; done; groupadd -U cat crew; echo old:x:4000:gone >>/etc/group"
    )
    resources = group("crew", members=["ann", "bob"]), group("old", members=["ann", "bob"])
    assert len(commands(throwaway.ragent.apply(*resources, flags=["--debug"]).expect(2), "gpasswd")) == 3
    assert throwaway.sh("tail -n 2 /etc/group | cut -d: -f4") == "cat,ann,bob\ngone,ann,bob\n"


def test_the_files_do_not_hide_a_directory_that_comes_first(throwaway):
    throwaway.install("libnss-extrausers")
    throwaway.write("/var/lib/extrausers/passwd", "ann:x:3001:3001:far:/net/ann:/bin/sh\n")
    throwaway.sh("useradd -c near ann; sed -i 's/^passwd:.*/passwd: extrausers files/' /etc/nsswitch.conf")
    throwaway.ragent.apply(user("ann", comment="far")).expect(0)
    throwaway.ragent.apply(user("ann", comment="near", forcelocal=True)).expect(0)


def test_odd_lines_are_read_as_by_the_c_library(throwaway):
    throwaway.sh("echo ann:x:3001:3001 >>/etc/passwd; echo 'crew:x:3001:bob, ann' >>/etc/group")
    assert throwaway.sh("getent passwd ann; getent group crew") == "ann:x:3001:3001:::\ncrew:x:3001:bob,ann\n"
    throwaway.ragent.apply(user("ann", uid=3001, comment="", groups="crew")).expect(0)

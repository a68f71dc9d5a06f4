"""Noop, auditing, purging and commands, where they involve other users."""

import pytest

from support.agent import res, snapshot
from support.files import NOBODY, names
from support.scenarios import SCENARIOS, create_files


def test_noop_leaves_every_scenario_untouched_down_to_inodes_and_times(open_host):
    root, resources = open_host.files, []
    for name, build in SCENARIOS.items():
        (root / name).mkdir()
        resources += build(root / name)

    def state():
        stats = {name: (root / name).lstat() for name in names(root)}
        return snapshot(root), {name: (it.st_ino, it.st_mtime_ns, it.st_ctime_ns) for name, it in stats.items()}

    before = state()
    assert open_host.apply(*resources, flags=["--noop", "--show_diff"]).output.count("(noop)") > 50
    assert state() == before
    assert not [path for path in open_host.state.rglob("contents")]


def test_audit_reports_a_change_once_and_repairs_nothing(host):
    create_files(host.files, "a")
    audited = res("File", host.files / "a", audit=["mode", "content"])
    assert "newly-recorded value 0644" in host.apply(audited).expect(0).output
    (host.files / "a").chmod(0o600)
    host.apply(audited)
    [[event]] = host.events().values()
    assert (event["status"], event["historical_value"], event["previous_value"]) == ("audit", "0644", "0600")
    host.apply(audited).expect(0)
    assert not host.events()


def test_purging_users_spares_system_listed_and_managed_ones(throwaway):
    uids = {"daemonish": 990, "stray": 1500, "listed": 1501, "managed": 1502, "invalid": 1503, "renamed": 1504}
    throwaway.sh("\n".join(f"useradd -u {uid} {name}" for name, uid in uids.items()))

    def users():
        return set(throwaway.sh("cut -d: -f1 /etc/passwd").split())

    declared = res("User", "managed"), res("User", "invalid", uid="none"), res("User", "other", name="renamed")
    before = users()
    throwaway.ragent.apply(*declared, res("Resources", "user", purge=True, noop=True)).expect(4)
    assert users() == before
    throwaway.ragent.apply(*declared, res("Resources", "user", purge=True, unless_uid=[1501])).expect(6)
    assert before - users() == {"stray"}
    throwaway.ragent.apply(*declared, res("Resources", "user", purge=True, unless_system_user=900)).expect(6)
    assert before - users() == {"stray", "listed", "daemonish"}
    throwaway.ragent.apply(res("Resources", "user", purge=True, unless_system_user=False), flags=["--noop"])
    doomed = set(throwaway.ragent.events())
    assert "User[games]" in doomed and not doomed & {"User[root]", "User[nobody]", "User[daemon]"}


def sh(host, command, **parameters):
    return res("Exec", "it", command=command, provider="shell", cwd=host.files, **parameters)


@pytest.mark.parametrize(
    ("identity", "expected"),
    [({"user": "nobody"}, f"{NOBODY} {NOBODY}"), ({"user": NOBODY, "group": "daemon"}, f"{NOBODY} 1 {NOBODY}")],
)
def test_a_command_and_its_checks_run_as_the_user_without_roots_groups(open_host, identity, expected):
    command = sh(open_host, "echo $(id -u; id -G)=", onlyif="test $(id -u) != 0", logoutput=True, **identity)
    assert f"returns: {expected}=" in open_host.apply(command, extra_groups=[0, 4]).expect(2).output

"""What becomes of an exec's processes and output."""

import fcntl
import os
import select

import pytest

from support.agent import res
from support.files import names


def sh(host, command, **parameters):
    return res("Exec", "it", command=command, provider="shell", cwd=host.files, **parameters)


def assert_nobody_holds(lock):
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


# Each descendant inherits the lock, which is free only once all have ended.
FAMILY = "exec 9>lock; flock 9; trap '' TERM; (sh -c 'sleep 600' &); setsid sh -c 'sleep 600 & wait' & sleep 600"


def test_a_timeout_ends_children_and_grandchildren_that_ignore_sigterm(host):
    assert "exceeded timeout" in host.apply(sh(host, FAMILY, timeout=1)).expect(4).output
    assert_nobody_holds(host.files / "lock")


@pytest.mark.parametrize("check", ["unless", "onlyif"])
def test_a_check_that_times_out_fails_and_the_command_does_not_run(host, check):
    run = host.apply(sh(host, "touch ran", timeout=0.2, **{check: "sleep 600"})).expect(4)
    assert f"Check '{check}' failed: Command exceeded timeout" in run.output
    assert not names(host.files)


def test_a_background_child_outlives_the_run_and_can_still_print(host):
    for name in ("go", "done"):
        os.mkfifo(host.files / name)
    host.apply(sh(host, "(read _ <go; seq 100000; echo $? >done) &")).expect(2)
    pipes = [os.open(host.files / name, os.O_RDWR) for name in ("go", "done")]
    os.write(pipes[0], b"\n")
    assert select.select([pipes[1]], [], [], 60)[0] and os.read(pipes[1], 9) == b"0\n"
    for pipe in pipes:
        os.close(pipe)


@pytest.mark.parametrize("identity", ["user", "group"])
def test_an_unknown_identity_runs_nothing(host, identity):
    assert f"Invalid {identity}" in host.apply(sh(host, "touch ran", **{identity: "no-such"})).expect(4).output
    assert not names(host.files)


def test_a_failing_refresh_command_fails_the_resource_and_holds_back_dependents(host):
    run = host.apply(
        res("Notify", "change", notify="Exec[it]"),
        sh(host, "touch ran", refresh="exit 3", refreshonly=True),
        res("File", host.files / "after", ensure="file", require="Exec[it]"),
    ).expect(6)
    assert "Failed to call refresh: 'exit 3' returned 3" in run.output
    assert not names(host.files)


def test_tries_stop_at_the_first_success(host):
    host.apply(sh(host, "echo >>count; test $(wc -l <count) = 3", tries=5)).expect(2)
    assert (host.files / "count").read_text() == "\n" * 3


def test_huge_binary_output_is_cut_and_the_report_stays_readable(host):
    run = host.apply(sh(host, r"printf '\377\0\33\n'; head -c 100M /dev/zero | tr '\0' x; false")).expect(4)
    assert "the rest of the output was dropped" in run.output
    assert sum(len(log["message"]) for log in host.report()["logs"]) < 5 << 20


@pytest.mark.parametrize("account", ["user", "group"])
def test_a_guard_whose_account_is_missing_fails_as_a_check(host, account):
    def guarded(guard):
        return res("Exec", guard, command="/bin/true", **{guard: "/bin/true", account: "no-such-account"})

    host.apply(guarded("unless"), guarded("onlyif"), flags=["--noop"]).expect(0)
    assert list(host.events()) == ["Exec[unless]"]
    host.apply(guarded("unless")).expect(4)


def test_an_environment_setting_that_sets_nothing_is_a_warning(host):
    command = res("Exec", """/bin/sh -c '[ "$A$B" = 2 ]'""", environment=["export A=1", "B=2"])
    assert "Cannot understand environment setting" in host.apply(command).expect(2).output


def test_long_output_is_whole_in_a_report_of_few_messages(host):
    host.apply(res("Exec", "seq 20000; false", provider="shell")).expect(4)
    messages = [entry["message"] for entry in host.report()["logs"]]
    assert len(messages) < 1200 and "\n".join(map(str, range(1, 20001))) in "\n".join(messages)


def test_a_refresh_that_fails_is_tried_again_until_it_works(host):
    d = host.files
    resources = (
        res("File", d / "conf", content="new", notify="Exec[reload]"),
        res("Exec", "reload", command=f"/bin/rm {d}/ready", refreshonly=True),
        res("File", d / "after", content="", require="Exec[reload]"),
    )
    for code in (6, 4, 4, 4):
        host.apply(*resources).expect(code)
    assert not (d / "after").exists()
    (d / "ready").touch()
    host.apply(*resources).expect(2)
    host.apply(*resources).expect(0)

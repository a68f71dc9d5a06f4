"""What `status`, `history`, `why` and the logs say is so, whatever the run left out and whatever names it met."""

import time

import pytest

from support.agent import res
from support.history import amend, ask, history_files

FORGING = "a\x1b]0;title\x07\x1b[2J\u202e\rb\nError: forged"


def test_a_run_that_is_dated_in_the_future_is_not_ok(host):
    host.apply().expect(0)
    amend(history_files(host)[0], time=int(time.time()) + 86400)
    assert "dated in the future" in host.run("status").expect(1).output


def test_a_check_that_is_dated_in_the_future_does_not_use_up_a_schedule(host):
    (host.state / "vardir/state").mkdir(parents=True)
    (host.state / "vardir/state/state.yaml").write_text("---\nNotify[n]:\n  :checked: 2099-01-01 00:00:00.0 Z\n")
    host.apply(res("Notify", "n", schedule="daily")).expect(2)


def test_deployments_are_not_flapping(host):
    for number in range(3):
        host.apply(
            res("File", host.files / "version", content=str(number), notify="Exec[reload]"),
            res("File", host.files / "key", content=f"secret {number}", sensitive=["content"]),
            res("Exec", "reload", command="/bin/true", refreshonly=True),
            res("Exec", "install", command=f"/bin/echo {number}"),
            res("Exec", "always", command="/bin/true"),
        ).expect(2)
    assert [it["resource"] for it in ask(host, "history", "flapping")["flapping"]] == ["Exec[always]"]


def test_history_sees_a_deferred_value_become_a_sensitive_one(host):
    call = {"__ptype": "Deferred", "name": "sprintf", "arguments": ["x"]}
    host.apply(res("Notify", "n", message=call, sensitive=["message"]), flags=["--ruby=none"])
    host.apply(res("Notify", "n", message="hunter2", sensitive=["message"]))
    [difference] = ask(host, "history", "diff")["resources"]
    assert difference["parameters"] == {"message": {"from": "Deferred('sprintf')", "to": "[redacted]"}}


@pytest.mark.parametrize("show_diff", [False, "md5"])
def test_history_keeps_no_value_that_show_diff_hides(host, show_diff):
    for value in ("hunter2-old", "hunter2-new"):
        setting = res("Ini_setting", "db", path=host.files / "a.ini", setting="key", value=value, show_diff=show_diff)
        host.apply(setting).expect(2)
    assert not any(b"hunter2" in path.read_bytes() for path in [*history_files(host), *history_files(host, "catalogs")])


def test_why_knows_what_a_purge_did_to_a_file(host):
    keys = host.files / "authorized_keys"
    keys.write_text("")
    resources = res("File", keys, ensure="file"), res("User", "root", purge_ssh_keys=[str(keys)])
    host.apply(*resources).expect(0)
    keys.write_text("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 former@example\n")
    host.apply(*resources).expect(2)
    answers = ask(host, "why", keys)["resources"]
    assert {it["resource"]: it["outcome"] for it in answers} == {f"File[{keys}]": "changed", "User[root]": "changed"}
    assert "former@example" in host.run("why", f"File[{keys}]").expect(0).output
    assert "User[root]" in host.run("why", "/etc/passwd").expect(0).output


@pytest.mark.parametrize("flag, level", [("--log_level=err", None), ("--log_level=notice", "debug")])
def test_a_failed_commands_output_is_on_record_at_any_log_level(host, flag, level):
    failing = res("Exec", "migrate", command="echo locked | tr a-z A-Z; false", provider="shell", loglevel=level)
    assert "Notice" not in host.apply(failing, flags=[flag]).expect(4).output.replace("Notice: Applied", "")
    assert "> LOCKED" in host.run("status").expect(2).output
    assert not any("LOCKED" in log["message"] for log in host.report()["logs"])


def test_a_file_name_neither_steers_a_terminal_nor_forges_a_line(host):
    (host.files / FORGING).touch()
    log = host.state / "log"
    resources = res("Tidy", host.files, recurse=True), res("Notify", FORGING)
    texts = [host.apply(*resources, flags=["--logdest=console", f"--logdest={log}"]).expect(2).output]
    texts += [log.read_bytes().decode(), host.run("history", "show").output, host.run("why", FORGING).output]
    for text in texts:
        assert "forged" in text and not set(text) & set("\x1b\x07\r\u202e")
        assert not any(line.startswith("Error") for line in text.split("\n"))

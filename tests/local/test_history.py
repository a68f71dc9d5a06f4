"""`ragent history` and `ragent why`, and the records behind them."""

import hashlib
import json

import pytest

from support.agent import catalog, res
from support.history import ask, history_files
from support.scenarios import create_files

SECRET = "hunter2-hunter2"


def why(host, subject, *flags, code=0):
    return ask(host, "why", subject, *flags, code=code)["resources"]


def test_history_is_bounded_and_quiet_runs_push_out_no_change(host):
    file, few = res("File", host.files / "a", content="a"), ("--history_runs", "2")
    host.apply(file, flags=few).expect(2)
    for number in range(5):
        host.apply(file, res("File", host.files / f"{number}", ensure="absent"), flags=few).expect(0)
        host.apply(file, flags=(*few, "--noop")).expect(0)
    assert [run["number"] for run in ask(host, "history")["runs"]] == [1, 8, 9, 10, 11]
    assert len(history_files(host, "catalogs")) == 2 + 1, "the latest two, and that of the last noop run"
    assert why(host, host.files / "a")[0]["last_change"]["run"] == 1

    host.apply(res("Notify", "other"), flags=("--history_size", "0")).expect(2)
    assert [run["number"] for run in ask(host, "history")["runs"]] == [11, 12]
    assert why(host, "Notify[other]") and why(host, host.files / "a", "--noop")


def test_a_record_is_abridged_but_the_plan_is_whole(host):
    many = [res("Notify", f"n{number}") for number in range(2100)]
    (host.state / "catalog.json").write_text(json.dumps(catalog(*many)))
    assert len(ask(host, "apply", "--catalog", host.state / "catalog.json", "--noop")["changes"]) == 2100
    assert ask(host, "history", "show")["is_abridged"]
    assert [why(host, f"Notify[n{number}]")[0]["outcome"] for number in (0, 2099)] == ["pending", "unknown"]
    host.apply(*many).expect(2)
    assert "but run 2 had more changes than its record lists" in host.run("why", "Notify[n2099]").output


def test_flapping_takes_three_whole_runs_in_a_row(host):
    def flapping():
        return {it["resource"]: it["runs"] for it in ask(host, "history", "flapping")["flapping"]}

    always, never = res("Exec", "always", command="/bin/true"), res("File", host.files / "a", content="a")
    host.apply(always, never)
    host.apply(always, never)
    host.apply(always, never, flags=("--tags", "file"))
    host.apply(always, never, flags=("--noop",))
    assert flapping() == {}
    host.apply(always, never)
    assert flapping() == {"Exec[always]": 3}
    host.apply(never)
    host.apply(always, never)
    assert flapping() == {}


def test_why_finds_a_resource_by_any_of_its_names(host):
    hosts, tree = host.files / "hosts", host.files / "tree"
    create_files(tree, "deep/file", mode=0o600)
    (host.files / "link").symlink_to(tree)
    host.apply(
        res("File", "table", path=hosts, ensure="file", alias="nick"),
        res("Host", "db.test", ip="192.0.2.1", target=hosts),
        res("File", tree, recurse=True, mode="0644"),
    ).expect(2)
    for name in ("File[table]", "file['nick']", f"File[{hosts}]", "table"):
        assert [it["resource"] for it in why(host, name)] == ["File[table]"]
    assert [it["resource"] for it in why(host, hosts)] == ["File[table]", "Host[db.test]"]
    assert "Host[db.test]" in host.run("why", "hosts", cwd=host.files).expect(0).output
    for path in (tree / "deep/file", host.files / "link/deep/file"):
        [it] = why(host, path)
        assert (it["resource"], it["recurses_to"]) == (f"File[{tree}]", f"{tree}/deep/file")
        assert [(change["from"], change["to"]) for change in it["last_change"]["changes"]] == [("0600", "0644")]
    assert why(host, f"File[{tree}]")[0]["outcome"] == why(host, "class[main]")[0]["outcome"] == "changed"
    assert "did you mean Host[db.test]?" in host.run("why", "Host[db.tset]").expect(1).output

    host.apply(res("Notify", "other")).expect(2)
    assert "Nothing manages table any more. Run 1 was the last to" in host.run("why", "table").expect(1).output
    assert why(host, "table", "--run", "1")[0]["outcome"] == "changed"


def test_why_follows_the_chain_through_containers_to_each_failure(host):
    host.apply(
        res("Class", "Base", within="Stage[main]", before="Class[App]"),
        res("Class", "App", within="Stage[main]"),
        res("Exec", "far", within="Class[Base]", command="/bin/false"),
        res("File", host.files / "no/directory", content=""),
        res("Notify", "end", within="Class[App]", subscribe=f"File[{host.files}/no/directory]"),
        res("Notify", "apart"),
        res("Notify", "unscheduled", schedule="never"),
    ).expect(6)
    [it] = why(host, "Notify[end]")
    near, far = ([(edge["before"], edge["origin"]) for edge in chain["edges"]] for chain in it["held_back_by"])
    assert near == [(f"File[{host.files}/no/directory]", "subscribe")]
    assert far == [("Class[App]", "containment"), ("Class[Base]", "before"), ("Exec[far]", "containment")]
    outcomes = {name: why(host, name)[0]["outcome"] for name in ("end", "far", "apart", "unscheduled", "base")}
    assert outcomes == {
        "end": "held_back",
        "far": "failed",
        "apart": "changed",
        "unscheduled": "skipped",
        "base": "failed",
    }


@pytest.mark.parametrize(
    "damage", [b"", b"\xff{", b'{"format": "x"}', b'{"format": 1, "items": 1}\n{"containers": [7]}\n']
)
def test_damaged_records_are_set_aside(host, damage):
    note = res("Notify", "a")
    host.apply(note)
    host.apply(note)
    history_files(host)[-1].write_bytes(damage)
    told = host.run("status").expect(0).output
    assert "Warning: " in told and "moved to" in told and "Run           1," in told
    history_files(host, "catalogs")[0].write_bytes(damage)
    assert "moved to" in host.run("why", "Notify[a]").expect(1).output
    history_files(host)[0].write_bytes(damage)
    assert "moved to" in host.apply(note).expect(2).output
    assert [(it["run"], it["outcome"]) for it in why(host, "Notify[a]")] == [(3, "changed")]


def test_no_secret_is_kept_or_shown(host):
    def resources(secret):
        path = host.files / "key"
        return (
            res("Class", "Db", within="Stage[main]", root_key=secret),
            res("File", path, content=secret, sensitive=["content"], validate_cmd=f"/bin/true {secret} %"),
            res("File", host.files / "plain", content=secret, show_diff=False),
            res("Exec", "leak", command=f"/bin/sh -c 'echo {secret}; false'", sensitive=["command"]),
            res("Exec", "env", command="/bin/true", environment=[f"KEY={secret}"]),
            res("Notify", "nested", message=[{"__ptype": "Sensitive", "__pvalue": secret}], loglevel="err"),
            res("User", "app", password=secret, schedule="never"),
            res("File", host.files / "web", source=f"https://me:{secret}@localhost/a", schedule="never"),
        )

    told = ""
    for secret, flags in ((f"{SECRET}-1", ()), (f"{SECRET}-2", ("--noop",)), (f"{SECRET}-2", ())):
        told += host.apply(*resources(secret), flags=(*flags, "--json", "--graph", "--show_diff")).output
    questions = ["status", "history", "history show 2", "history show 3", "history diff", "why leak", "why nested"]
    for question in (*questions, f"why {host.files}/key", "status --prometheus"):
        told += host.run(*question.split()).output + host.run(*question.split(), "--json").output
    files = [*history_files(host), *history_files(host, "catalogs"), *(host.state / "vardir/state/graphs").iterdir()]
    told += "".join(path.read_text() for path in files)
    assert "[redacted]" in told and SECRET not in told
    assert hashlib.sha256(f"{SECRET}-1".encode()).hexdigest() not in json.dumps(why(host, host.files / "key"))
